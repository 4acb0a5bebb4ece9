//! The reasons why a program cannot be recorded.

use std::env::JoinPathsError;
use std::io;
use std::path::PathBuf;

use devprof_record::folder::ClaimError;

/// A failure before or at the start of the program. Each message gives the cause and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("--duration 0 would record nothing; give a time such as 10s")]
    ZeroDuration,
    #[error("cannot run {program}: {cause}")]
    NotRunnable {
        program: PathBuf,
        cause: NotRunnable,
    },
    #[error("cannot run {program}: {cause}; check it, and any interpreter that it names")]
    Start { program: PathBuf, cause: io::Error },
    #[error("cannot find devprof's own program: {cause}; start devprof by its full path")]
    OwnProgram { cause: io::Error },

    #[error("--pid cannot be used here, as {reason}; start the program with `devprof record`")]
    CannotSample { reason: &'static str },
    #[error("--pid only samples, so with --sample-rate 0 it would record nothing; give a rate")]
    AttachWithoutSamples,
    #[error("no program is running as process {pid}; find its id with `ps` or `pgrep`")]
    NoSuchProcess { pid: u32 },
    #[error("cannot catch Ctrl-C: {cause}; raise `ulimit -n` and `ulimit -u`")]
    Signals { cause: io::Error },

    #[error("this devprof cannot record {api}, as {reason}; leave it out of --api")]
    ApiUnavailable {
        api: &'static str,
        reason: &'static str,
    },
    #[error(
        "cannot unpack the recording library ({}); set XDG_CACHE_HOME to a folder of yours",
        list(.0)
    )]
    Unpack(Vec<UnpackFailure>),
    #[error("cannot add to {variable}: {cause}; set XDG_CACHE_HOME to another folder")]
    PathList {
        variable: &'static str,
        cause: JoinPathsError,
    },
    #[error(
        "{api} cannot be recorded, as {library} has a space in it; set XDG_CACHE_HOME to another \
         folder"
    )]
    SpaceInLibraryPath { api: &'static str, library: PathBuf },

    #[error("--capture-range nvtx needs the range's name; add --nvtx-capture RANGE")]
    NvtxRangeUnnamed,
    #[error("--nvtx-capture goes only with --capture-range nvtx; leave one of them out")]
    NvtxRangeUnused,
    #[error("--capture-range-end needs --capture-range; add that, or leave it out")]
    CaptureEndWithoutRange,
    #[error(
        "that capture range needs {api} to be recorded; {}",
        .conflict.as_deref().unwrap_or("add it to --api")
    )]
    CaptureRangeNeedsApi {
        api: &'static str,
        /// Says which other profiler holds the API, if one does.
        conflict: Option<String>,
    },

    #[error("{}; leave out --signposts", devprof_record::signposts::ONLY_APPLE)]
    SignpostsUnavailable,
    #[error("a .gputrace is made by Metal, which is only on macOS; leave out --gputrace")]
    GpuTraceUnavailable,
    #[error("--gputrace needs Metal to be recorded; add it to --api")]
    GpuTraceNeedsMetal,

    #[error(
        "cannot record into {folder}: {cause}; choose another folder with -o{}",
        force_hint(.cause)
    )]
    FolderRefused { folder: PathBuf, cause: ClaimError },
    #[error(transparent)]
    Tracy(#[from] devprof_live::ListenError),
}

impl Error {
    /// Whether the fault lies with this machine and not with the command line. Such a fault may
    /// strike one rank of a job and spare the others.
    pub(crate) fn is_local_to_machine(&self) -> bool {
        matches!(
            self,
            Self::Unpack(_) | Self::FolderRefused { .. } | Self::Tracy(_)
        )
    }

    pub(crate) fn unpacking(folder: PathBuf, cause: io::Error) -> Self {
        Self::Unpack(vec![UnpackFailure { folder, cause }])
    }
}

/// Why the program that the user named cannot be started.
#[derive(Debug, thiserror::Error)]
pub enum NotRunnable {
    #[error("it is a folder; name the program in it")]
    Folder,
    #[error("it is not on PATH; write ./{0} for the one here")]
    OnlyInCurrentFolder(PathBuf),
    #[error("it is not executable; use chmod +x, or name its interpreter")]
    NotExecutable,
    #[error("it is not on PATH; check the name, or give its path")]
    NotOnPath,
    #[error("there is no such file; check the path")]
    NoSuchFile,
}

/// A folder that the embedded files could not be written to.
#[derive(Debug, thiserror::Error)]
#[error("{folder}: {cause}")]
pub struct UnpackFailure {
    pub(crate) folder: PathBuf,
    pub(crate) cause: io::Error,
}

fn list(failures: &[UnpackFailure]) -> String {
    let texts: Vec<_> = failures.iter().map(ToString::to_string).collect();
    texts.join("; ")
}

fn force_hint(cause: &ClaimError) -> &'static str {
    match cause {
        ClaimError::OtherRun => ", or replace it with --force",
        _ => "",
    }
}
