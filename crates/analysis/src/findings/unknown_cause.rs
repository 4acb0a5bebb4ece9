//! What to say of idle time for which the trace shows no cause.

use crate::timeline::{Cause, Timeline};

/// A clause on what little is known.
pub(super) fn in_words(cause: Cause) -> &'static str {
    match cause {
        Cause::Host => {
            "the next work had not been launched, and the trace does not show what the host did"
        }
        Cause::BetweenKernels => "it paused between short kernels",
        Cause::Dependency => "queued work waited for an event, a queue or a process",
        Cause::Unknown => "the trace lacks the launches that would tell why",
    }
}

/// What to record next, or to do.
pub(super) fn remedy(cause: Cause, timeline: &Timeline) -> &'static str {
    let process = &timeline.view.trace.processes[timeline.device.process as usize];
    // Only devprof's own sampler notes a process's parent.
    let is_sampled = process.parent_pid.is_some();
    match cause {
        Cause::Host if is_sampled => {
            "The samples have no stack for that time. Mend what the warnings above name, or record \
             again with a higher --sample-rate."
        }
        Cause::Host => {
            "Record the host's stacks: run the program under `devprof record` on Linux, which \
             samples them, or give torch.profiler with_stack=True."
        }
        Cause::BetweenKernels => "Fuse small kernels, or use a larger batch.",
        Cause::Dependency => {
            "Record the other ranks and any other process on this device too, to see what that work \
             waits for. Queue other work beside it."
        }
        Cause::Unknown if timeline.host.launching.is_some() => {
            "The trace has other launches. Record from before this work is launched, and on every \
             thread."
        }
        Cause::Unknown => "Record the host's API calls too.",
    }
}
