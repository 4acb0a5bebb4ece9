//! An allocation failed.

use devprof_text::{bytes, count};

use crate::findings::finding::Finding;
use crate::findings::rule::{Check, Rule};
use crate::tables::memory::{Cause, Failure, MemoryRow};

pub(super) const RULE: Rule = Rule {
    name: "out_of_memory",
    holds_when: "One of PyTorch's allocators could not meet a request",
    cost: "In bytes: what was asked for",
    checks: &[Check::Memory(check)],
};

fn check(row: &MemoryRow) -> Option<Finding> {
    let failure = row.out_of_memory.as_ref()?;
    let mut message = format!(
        "A request for {} failed with {} in use. {}",
        bytes(failure.requested_bytes),
        bytes(failure.allocated_bytes),
        verdict(failure)
    );
    if failure.count > 1 {
        message += &format!(" It is the last of {} that failed.", count(failure.count));
    }
    Some(Finding {
        cost_bytes: Some(failure.requested_bytes),
        message,
        remedy: remedy(row, failure).into(),
        count: failure.count,
        at_ns: Some(failure.at_ns),
        inside: failure.made_in.clone(),
        module: failure.module.clone(),
        source: failure.source.clone(),
        ..Finding::default()
    })
}

fn verdict(failure: &Failure) -> String {
    let cached = bytes(failure.cached_bytes());
    match (failure.cause, failure.device_free_bytes.map(bytes)) {
        (Cause::Limit, free) => format!(
            "It was a limit on this process, since the device had {} free.",
            free.unwrap_or_default()
        ),
        (Cause::Fragmentation, None) => format!(
            "It was fragmentation: the allocator held another {cached} that was free, but not in \
             one piece."
        ),
        (Cause::Fragmentation, Some(free)) => format!(
            "It was fragmentation: {cached} was free in the allocator and {free} on the device, but \
             not in one piece."
        ),
        (Cause::RealUse, Some(free)) => format!(
            "It was real use: only {cached} was free in the allocator, and {free} on the device."
        ),
        (Cause::RealUse, None) if failure.reserved_bytes.is_some() => format!(
            "It was real use as far as the trace shows: only {cached} was free in the allocator, \
             and what the device had left is not recorded."
        ),
        (Cause::RealUse, None) => "It was real use, since this allocator keeps no cache.".into(),
    }
}

fn remedy(row: &MemoryRow, failure: &Failure) -> &'static str {
    match failure.cause {
        Cause::Limit => "Raise or remove torch.cuda.set_per_process_memory_fraction.",
        Cause::Fragmentation if failure.is_expandable == Some(true) => {
            "Expandable segments are on already, so look for memory that other streams or the pools \
             of CUDA graphs hold, or lower the batch size."
        }
        Cause::Fragmentation => "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
        Cause::RealUse if row.is_of_host() => {
            "Lower the batch size or the sequence length, or shrink the largest of what \
             `--only memory` lists. Check too how much of the host's memory this process may use."
        }
        Cause::RealUse => {
            "Lower the batch size or the sequence length, or shrink the largest of what \
             `--only memory` lists. Check too that no other process is on the device."
        }
    }
}
