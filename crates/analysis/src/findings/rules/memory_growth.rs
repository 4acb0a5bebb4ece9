//! Each step leaves more memory in use than the one before.

use devprof_text::{bytes, counted};

use crate::findings::finding::Finding;
use crate::findings::rule::{Check, Rule};
use crate::labels::without_folders;
use crate::tables::memory::{Growth, MemoryRow};

pub(super) const RULE: Rule = Rule {
    name: "memory_growth",
    holds_when: "What some lines hold at the end of a step never falls, has risen three times and \
                 was still rising near the end, by 16 KiB a step or more",
    cost: "In bytes: the growth in one step",
    checks: &[Check::Memory(check)],
};

fn check(row: &MemoryRow) -> Option<Finding> {
    let growth = row.growth.as_ref()?;
    let worst = growth.sites.first()?;
    let mut message = format!(
        "Memory grew by {} a step, over {}.",
        bytes(growth.bytes_per_step),
        counted(growth.steps, "step", "steps")
    );
    if growth.counts_backward_passes {
        message += " The trace marks no steps, so each backward pass counts as one.";
    }
    if let Some(source) = &worst.source {
        let source = without_folders(source);
        message += &match growth.sites.len() {
            1 => format!(" What piles up is allocated at {source}."),
            _ => format!(
                " {} of that is allocated at {source}.",
                bytes(worst.bytes_per_step)
            ),
        };
    }
    Some(Finding {
        cost_bytes: Some(growth.bytes_per_step),
        message: format!("{message} {}", outlook(row, growth)),
        remedy:
            "Find the list, dict or attribute that keeps that tensor. Keep `.item()` or a copy \
                 on the CPU instead, and `.detach()` whatever is carried into the next step."
                .into(),
        count: growth.steps,
        at_ns: Some(growth.at_ns),
        inside: worst.made_in.clone(),
        module: worst.module.clone(),
        source: worst.source.clone(),
        ..Finding::default()
    })
}

fn outlook(row: &MemoryRow, growth: &Growth) -> String {
    const GIB: u64 = 1 << 30;
    let per_gib = counted(GIB / growth.bytes_per_step, "step", "steps");
    match growth.capacity_bytes.zip(growth.steps_left) {
        Some((_, 0)) => "There is no room for another step.".into(),
        Some((capacity, steps)) => format!(
            "At that rate, {} runs out within {}.",
            bytes(capacity),
            counted(steps, "more step", "more steps")
        ),
        None if row.is_of_host() => {
            format!("It is the host's memory, of which each GiB that is free lasts {per_gib}.")
        }
        None if row.is_of_allocator() => format!(
            "Each GiB that is free lasts {per_gib}; name the GPU with --hardware for the steps \
             that are left."
        ),
        None => format!("Each GiB that is free lasts {per_gib}."),
    }
}
