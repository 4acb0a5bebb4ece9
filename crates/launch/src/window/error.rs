//! The reasons why a window cannot be taken.

use std::io;
use std::path::PathBuf;

/// Each message gives the cause and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum WindowError {
    #[error("a window of no length would hold nothing; give a time such as 10s")]
    ZeroLength,
    #[error("the window was ended before it began, so nothing is saved")]
    EndedAtOnce,
    #[error(
        "the recording in {0} has ended, so it has no window to give; unless it stood by, \
         `devprof report` reads it"
    )]
    Ended(PathBuf),
    #[error("the recording in {0} runs on another machine; take the window there")]
    OtherMachine(PathBuf),
    #[error(
        "the recording in {folder} belongs to another user, whose id is {owner}; only that user can \
         take a window, as with `sudo -u '#{owner}' devprof window`"
    )]
    OtherUser { folder: PathBuf, owner: u32 },
    #[error(
        "the recording in {0} was not started for windows; start it with --standby, or with \
         --keep-last and no --duration or capture range. `devprof report` reads it while it runs"
    )]
    NotForWindows(PathBuf),
    #[error(
        "the recording in {0} stands by, and so keeps no recent events; use --next, or start it \
         with --keep-last in place of --standby"
    )]
    KeepsNothing(PathBuf),
    #[error(
        "the recording in {folder} keeps only its last {kept}; take a window no longer than that, \
         or start it with a larger --keep-last"
    )]
    LongerThanKept { folder: PathBuf, kept: String },
    #[error("a window of {0} is already being taken; wait until that command has ended")]
    Busy(PathBuf),
    #[error("cannot ask the recording in {folder}: {cause}; check that folder's permissions")]
    Unreachable { folder: PathBuf, cause: io::Error },
    #[error("{0} already exists; give -o a folder that is new or empty")]
    OutputTaken(PathBuf),
    #[error("cannot make {folder}: {cause}; choose another folder with -o")]
    OutputRefused { folder: PathBuf, cause: io::Error },
    #[error(
        "the disk of {0} is nearly full, and its free space is left to the program; make room, or \
         choose another disk with -o"
    )]
    DiskNearlyFull(PathBuf),
    #[error("cannot catch Ctrl-C: {0}; raise `ulimit -n` and `ulimit -u`")]
    Signals(io::Error),
    #[error(transparent)]
    Trace(#[from] devprof_trace::Error),
}
