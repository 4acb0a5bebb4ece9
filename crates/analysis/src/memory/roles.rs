//! Infers what each buffer is for, from the phase that allocates it and from how long it lives.
//! `docs/memory.md` states the rules.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::allocators::Allocator;
use super::failure;
use super::ledger::{Buffer, Ledger, NEVER};
use super::role::MemoryRole;
use super::site::Phase;
use super::stretch::Stretch;

/// Older buffers are taken for the model's only if they match this share of the gradients' bytes.
const MIN_MATCHED_SHARE: f64 = 0.9;
/// Adam keeps two tensors for each parameter.
const MAX_STATES: usize = 2;
/// CUDA's allocator gives a tensor of over this size a block that is up to this much larger, rather than
/// split one. It is `kSmallSize` in PyTorch's source.
const MAX_BLOCK_SLACK: u64 = 1 << 20;

/// One backward pass, or one step of an optimizer. Its figures are moments.
#[derive(Clone, Copy)]
struct Run {
    first_allocation: usize,
    last_allocation: usize,
    /// The first allocation of whatever comes next, or [`NEVER`].
    end: usize,
}

/// Makes a stretch's ledger. Only the buffers of PyTorch's allocators get roles.
pub(crate) fn explained<'a>(stretch: &'a Stretch<'a>) -> Option<Ledger<'a>> {
    let mut ledger = Ledger::new(stretch)?;
    if let Some(allocator) = Allocator::of(stretch).filter(|it| it.has_roles()) {
        assign(&mut ledger, failure::last_moment(allocator));
    }
    Some(ledger)
}

fn assign(ledger: &mut Ledger, failed_at: Option<usize>) {
    let passes = runs_of(ledger, Phase::Backward);
    let steps = runs_of(ledger, Phase::Optimizer);
    ledger.backward_starts = passes.iter().map(|it| it.first_allocation).collect();
    let last_allocation = ledger.buffers.last().map_or(0, |buffer| buffer.born);
    for index in 0..ledger.buffers.len() {
        let buffer = ledger.buffers[index];
        ledger.buffers[index].role = match ledger.phase_of(&buffer) {
            _ if buffer.is_earlier() => role_of_earlier(ledger, &buffer),
            Phase::Backward if outlives_run(ledger, &buffer, &passes) => MemoryRole::Gradients,
            Phase::Optimizer if outlives_run(ledger, &buffer, &steps) => MemoryRole::OptimizerState,
            Phase::Backward | Phase::Optimizer | Phase::ZeroGrad => MemoryRole::Temporaries,
            Phase::Setup => MemoryRole::Parameters,
            // The backward pass that it was kept for never came.
            Phase::Forward if is_cut_off(&buffer, &passes, failed_at) => MemoryRole::Activations,
            phase => role_in_forward_pass(&buffer, phase, &passes, last_allocation),
        };
    }
    match_gradients(ledger, &passes, !steps.is_empty());
}

fn runs_of(ledger: &Ledger, wanted: Phase) -> Vec<Run> {
    // Another thread may allocate in the middle of a run, so only a known phase ends one. A model without
    // modules has no such forward pass.
    let has_modules = ledger.sites.all.iter().any(|it| it.phase == Phase::Forward);
    let mut runs = Vec::<Run>::new();
    for buffer in ledger.buffers.iter().filter(|it| !it.is_earlier()) {
        let phase = ledger.phase_of(buffer);
        match runs.last_mut().filter(|run| run.end == NEVER) {
            Some(run) if phase == wanted => run.last_allocation = buffer.born,
            Some(run) if phase != Phase::Other || !has_modules => run.end = buffer.born,
            None if phase == wanted => runs.push(Run {
                first_allocation: buffer.born,
                last_allocation: buffer.born,
                end: NEVER,
            }),
            _ => {}
        }
    }
    runs
}

/// The runs that begin after a moment.
fn after(runs: &[Run], moment: usize) -> &[Run] {
    &runs[runs.partition_point(|run| run.first_allocation <= moment)..]
}

/// Whether a buffer is still there when the run that allocated it is over.
fn outlives_run(ledger: &mut Ledger, buffer: &Buffer, runs: &[Run]) -> bool {
    let begun = &runs[..runs.len() - after(runs, buffer.born).len()];
    let Some(run) = begun
        .last()
        .filter(|run| buffer.freed > run.last_allocation)
    else {
        return false;
    };
    buffer.freed > run.end || ledger.phase_of_free(buffer) != Some(ledger.phase_of(buffer))
}

fn role_of_earlier(ledger: &mut Ledger, buffer: &Buffer) -> MemoryRole {
    match (ledger.phase_of(buffer), ledger.phase_of_free(buffer)) {
        (Phase::Setup, _) => MemoryRole::Parameters,
        (Phase::Backward, _) | (_, Some(Phase::ZeroGrad)) => MemoryRole::Gradients,
        (Phase::Optimizer, _) | (_, Some(Phase::Optimizer)) => MemoryRole::OptimizerState,
        _ => MemoryRole::Other,
    }
}

fn is_cut_off(buffer: &Buffer, passes: &[Run], failed_at: Option<usize>) -> bool {
    let next_pass = after(passes, buffer.born).first();
    let next_start = next_pass.map_or(NEVER, |pass| pass.first_allocation);
    failed_at.is_some_and(|moment| moment < next_start && buffer.is_live_at(moment))
}

fn role_in_forward_pass(
    buffer: &Buffer,
    phase: Phase,
    passes: &[Run],
    last_allocation: usize,
) -> MemoryRole {
    let later = after(passes, buffer.born);
    let Some(pass) = later.first() else {
        return if buffer.freed < last_allocation {
            MemoryRole::Temporaries
        } else if phase == Phase::Forward {
            MemoryRole::Activations
        } else {
            MemoryRole::Other
        };
    };
    // A model's output is often held until the next step replaces it.
    let latest_free = match phase {
        Phase::Forward => later.get(1).map_or(NEVER, |next| next.first_allocation),
        _ => pass.last_allocation,
    };
    if buffer.freed < pass.first_allocation {
        MemoryRole::Temporaries
    } else if buffer.freed <= latest_free {
        MemoryRole::Activations
    } else {
        MemoryRole::Other
    }
}

/// How many buffers there are of each size.
type Sizes = FxHashMap<u64, usize>;

/// Nothing marks the allocation of a parameter, and it is often before the trace. But each has a gradient
/// of its size, and so has each tensor of the optimizer's state.
fn match_gradients(ledger: &mut Ledger, passes: &[Run], has_optimizer_run: bool) {
    let Some(first) = ledger.buffers.iter().find(is_gradient).copied() else {
        return;
    };
    let next_pass = after(passes, first.born).first();
    let end = next_pass.map_or(NEVER, |pass| pass.first_allocation);
    // A forward pass makes no parameter.
    let may_be_parameter = |ledger: &Ledger, it: &Buffer| {
        it.is_live_at(first.born) && (it.is_earlier() || ledger.phase_of(it) != Phase::Forward)
    };
    let gradients = ledger.buffers.iter().filter(is_gradient);
    let mut sizes = sizes_of(gradients.take_while(|gradient| gradient.born < end));
    let older = ledger.buffers.iter().filter(|it| it.born < first.born);
    let older_sizes = sizes_of(older.filter(|it| may_be_parameter(ledger, it)));
    set_workspaces_aside(ledger, end, &mut sizes, &older_sizes);
    if !claim(ledger, &sizes, MemoryRole::Parameters, may_be_parameter) {
        return;
    }
    let mut names = ledger.stretch.view.trace.names.iter();
    if has_optimizer_run || names.any(|name| name.starts_with("Optimizer.step#")) {
        for _ in 0..MAX_STATES {
            claim(ledger, &sizes, MemoryRole::OptimizerState, |_, it| {
                it.role == MemoryRole::Other && it.is_earlier() && it.freed == NEVER
            });
        }
    }
}

fn sizes_of<'b>(buffers: impl Iterator<Item = &'b Buffer>) -> Sizes {
    let mut sizes = Sizes::default();
    for buffer in buffers {
        *sizes.entry(buffer.bytes).or_default() += 1;
    }
    sizes
}

/// cuBLAS keeps a workspace for each thread, of 32 MiB on an H100, so autograd's thread makes one in the
/// first backward pass, which ends at `end`. Unlike a gradient, it has no parameter of its size, but
/// a twin that a forward pass made and kept.
fn set_workspaces_aside(
    ledger: &mut Ledger,
    end: usize,
    gradient_sizes: &mut Sizes,
    older_sizes: &Sizes,
) {
    let kept = ledger
        .buffers
        .iter()
        .filter(|it| it.freed == NEVER && it.born < end);
    let twins = sizes_of(kept.filter(|it| ledger.phase_of(it) == Phase::Forward));
    for buffer in ledger.buffers.iter_mut().take_while(|it| it.born < end) {
        if is_gradient(&&*buffer)
            && buffer.freed == NEVER
            && twins.contains_key(&buffer.bytes)
            && let Some(count) = gradient_sizes.get_mut(&buffer.bytes)
            && *count > older_sizes.get(&buffer.bytes).copied().unwrap_or(0)
        {
            *count -= 1;
            buffer.role = MemoryRole::Other;
        }
    }
}

fn is_gradient(buffer: &&Buffer) -> bool {
    buffer.role == MemoryRole::Gradients && !buffer.is_earlier()
}

/// Gives a role to one buffer for each of `sizes`, if nearly all have one. Buffers that have the role
/// already are counted first, and then the oldest of unknown use.
fn claim(
    ledger: &mut Ledger,
    sizes: &Sizes,
    role: MemoryRole,
    is_candidate: impl Fn(&Ledger, &Buffer) -> bool,
) -> bool {
    let mut wanted = sizes.clone();
    let mut claimed = Vec::new();
    let has_blocks = Allocator::of(ledger.stretch).is_some_and(Allocator::counts_cuda_blocks);
    let slack = if has_blocks { MAX_BLOCK_SLACK } else { 0 };
    for present_role in [role, MemoryRole::Other] {
        for (index, buffer) in ledger.buffers.iter().enumerate() {
            if buffer.role == present_role
                && is_candidate(ledger, buffer)
                && take_size(&mut wanted, buffer.bytes, slack)
            {
                claimed.push(index);
            }
        }
    }
    if total_bytes(&wanted) > (1.0 - MIN_MATCHED_SHARE) * total_bytes(sizes) {
        return false;
    }
    for index in claimed {
        ledger.buffers[index].role = role;
    }
    true
}

/// Takes the size that is nearest to `bytes` out of `wanted`, if there is one within `slack`.
fn take_size(wanted: &mut Sizes, bytes: u64, slack: u64) -> bool {
    if let Some(count @ 1..) = wanted.get_mut(&bytes) {
        *count -= 1;
        return true;
    }
    let is_near = |size: u64| size.min(bytes) > slack && size.abs_diff(bytes) <= slack;
    let near = wanted
        .iter_mut()
        .filter(|(size, count)| **count > 0 && is_near(**size));
    // Of two that are equally near, the larger is likelier, since gradients reuse freed blocks.
    let nearest = near.min_by_key(|(size, _)| (size.abs_diff(bytes), Reverse(**size)));
    nearest.map(|(_, count)| *count -= 1).is_some()
}

fn total_bytes(sizes: &Sizes) -> f64 {
    let products = sizes
        .iter()
        .map(|(&bytes, &count)| bytes as f64 * count as f64);
    products.sum()
}
