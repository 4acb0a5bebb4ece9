//! Says which of the sampler's sources a process lacks, why, and what to do about it.

use std::io;

pub(super) fn no_task(program: &str) -> String {
    format!(
        "{program} has no stacks, and its waits for the GIL, locks and sockets count as sleep, as it \
         handed over no task port that can be read. That takes devprof's library, which Python loads \
         through PYTHONPATH and other programs through --api metal, and a fork hands one over only in \
         Python. Apple's own programs cannot, so use a Python from Homebrew, conda or uv. macOS may also \
         need its developer mode, which `DevToolsSecurity -enable` turns on"
    )
}

pub(super) fn no_threads(program: &str, error: &io::Error) -> String {
    format!(
        "{program} is not sampled, as its threads cannot be listed: {error}. Run devprof as the \
         program's user"
    )
}
