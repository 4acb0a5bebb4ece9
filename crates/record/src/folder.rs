//! Claiming a trace folder: who may write into it, and as which part.
//!
//! A folder holds one run. Each rank that has a `devprof record` of its own is a *part*, numbered by its
//! rank; a run without ranks is part 0.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, io};

use crate::launcher::Launcher;
use crate::session::{self, Session, Snapshot};
use crate::settings::Limits;
use crate::sys::ProcessId;

pub const MANIFEST: &str = "manifest.json";
pub const FORMAT: &str = "devprof-trace";
/// The version of the folder's layout and tables.
pub const VERSION: u32 = 1;
pub const RAW: &str = "raw";
/// Holds `N.json` for each part whose tables are whole.
pub const PARTS: &str = "parts";
pub const TABLES: [&str; 7] = ["processes", "devices", "tracks", "details", "spans", "memory", "counters"];

/// When no launcher names the job, a rank joins only a run that is running or began this recently.
const JOIN_WITHIN: Duration = Duration::from_secs(600);

/// `run` must need no escaping.
pub fn manifest(run: Option<&str>) -> String {
    let run = run.map_or("null".into(), |run| format!("\"{run}\""));
    format!("{{\"format\": \"{FORMAT}\", \"version\": {VERSION}, \"run\": {run}}}\n")
}

pub fn raw_part(trace: &Path, part: u32) -> PathBuf {
    trace.join(RAW).join(part.to_string())
}

pub fn finished_part(trace: &Path, part: u32) -> PathBuf {
    trace.join(PARTS).join(format!("{part}.json"))
}

/// The numbers that name the entries of a folder such as [`RAW`] or [`PARTS`], in order.
pub fn numbered(folder: &Path) -> Vec<u32> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let number = |name: &str| {
        name.strip_suffix(".json").or(name.strip_suffix(".parquet")).unwrap_or(name).parse().ok()
    };
    let mut parts: Vec<_> = entries.filter_map(|entry| number(entry.file_name().to_str()?)).collect();
    parts.sort_unstable();
    parts
}

/// `NAME.devprof` itself, and then `NAME-2.devprof`, `NAME-3.devprof`...
pub fn alternatives(trace: &Path) -> impl Iterator<Item = PathBuf> {
    let numbered = (2..u32::MAX).map_while(move |number| {
        let mut name = trace.file_stem()?.to_owned();
        name.push(format!("-{number}"));
        if let Some(extension) = trace.extension() {
            name.extend([".".as_ref(), extension]);
        }
        Some(trace.with_file_name(name))
    });
    std::iter::once(trace.to_owned()).chain(numbered)
}

/// Why a folder cannot be recorded into.
#[derive(Debug)]
pub enum Refusal {
    /// It holds another run's trace.
    OtherRun,
    /// Another run is recording into it now.
    InUse,
    /// It is a file, or holds something other than a trace.
    NotATrace,
    Io(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::OtherRun => f.write_str("it holds the trace of another run"),
            Self::InUse => f.write_str("another run is recording into it"),
            Self::NotATrace => f.write_str("it exists and is not a devprof trace"),
            Self::Io(error) => error.fmt(f),
        }
    }
}

/// A request for a place in a trace folder.
pub struct Claim {
    pub limits: Limits,
    /// Replace another run's trace.
    pub force: bool,
    pub command: String,
    pub launcher: Launcher,
    /// If set, a session that this process or an ancestor opened is joined, and this owns a new one.
    pub(crate) family: Option<ProcessId>,
}

impl Claim {
    pub fn new(limits: Limits, command: String) -> Self {
        Self { limits, force: false, command, launcher: Launcher::from_environment(), family: None }
    }

    /// Opens a session in `trace`.
    pub fn at(&self, trace: &Path) -> Result<Session, Refusal> {
        if trace.exists() && !trace.is_dir() {
            return Err(Refusal::NotATrace);
        }
        fs::create_dir_all(trace)?;
        // Ranks start together. Where folders cannot be locked, making the part's folder still decides.
        let _lock = fs::File::open(trace).inspect(|folder| drop(folder.lock()));
        match fs::read_to_string(trace.join(MANIFEST)) {
            Ok(manifest) if manifest.contains(FORMAT) => {
                if let Some(session) = self.rejoin(trace) {
                    return Ok(session?);
                }
                if manifest != self.manifest() || !self.may_join(trace) {
                    self.replace(trace)?;
                }
            }
            _ if is_empty(trace)? => self.write_manifest(trace)?,
            _ => return Err(Refusal::NotATrace),
        }
        let raw = raw_part(trace, self.launcher.rank.unwrap_or(0));
        fs::create_dir_all(trace.join(RAW))?;
        fs::create_dir(&raw)?;
        let owner = self.family.unwrap_or_else(ProcessId::current);
        Ok(Session::create(&raw, &self.limits, owner, &self.command)
            .inspect_err(|_| drop(fs::remove_dir(&raw)))?)
    }

    /// Opens a session in the first of the [`alternatives`] that is free.
    pub fn at_or_after(&self, trace: &Path) -> Result<Session, Refusal> {
        let mut outcomes = alternatives(trace).map(|candidate| self.at(&candidate));
        outcomes
            .find(|outcome| matches!(outcome, Ok(_) | Err(Refusal::Io(_))))
            .unwrap_or(Err(Refusal::OtherRun))
    }

    fn manifest(&self) -> String {
        manifest(self.launcher.rank.map(|_| self.launcher.run.as_str()))
    }

    fn write_manifest(&self, trace: &Path) -> io::Result<()> {
        let draft = trace.join(format!(".{}.tmp", self.launcher.rank.unwrap_or(0)));
        fs::write(&draft, self.manifest())
            .and_then(|()| fs::rename(&draft, trace.join(MANIFEST)))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    fn rejoin(&self, trace: &Path) -> Option<io::Result<Session>> {
        self.family.filter(|_| !self.force)?;
        let lineage = ProcessId::lineage();
        let ours = |raw: &PathBuf| {
            Snapshot::read(raw)
                .is_ok_and(|state| lineage.contains(&state.owner) && state.is_on_this_machine())
        };
        raw_parts(trace).find(ours).map(|raw| Session::join(&raw))
    }

    fn may_join(&self, trace: &Path) -> bool {
        let Some(rank) = self.launcher.rank else { return false };
        let age =
            fs::metadata(trace.join(MANIFEST)).and_then(|file| file.modified()).map(|time| time.elapsed());
        let recent = age.is_ok_and(|age| age.unwrap_or_default() < JOIN_WITHIN);
        let taken = raw_part(trace, rank).exists() || finished_part(trace, rank).exists();
        !taken && (self.launcher.named || recent || is_running(trace))
    }

    fn replace(&self, trace: &Path) -> Result<(), Refusal> {
        if !self.force {
            return Err(if is_running(trace) { Refusal::InUse } else { Refusal::OtherRun });
        }
        clear(trace)?;
        Ok(self.write_manifest(trace)?)
    }
}

/// Removes a trace's parts and nothing else, unless one is being recorded.
pub fn clear(trace: &Path) -> Result<(), Refusal> {
    if is_running(trace) {
        return Err(Refusal::InUse);
    }
    for name in [PARTS, RAW].iter().chain(&TABLES) {
        match fs::remove_dir_all(trace.join(name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}

fn raw_parts(trace: &Path) -> impl Iterator<Item = PathBuf> {
    numbered(&trace.join(RAW)).into_iter().map(|part| raw_part(trace, part))
}

fn is_running(trace: &Path) -> bool {
    raw_parts(trace).any(|raw| session::is_running(&raw))
}

/// Another rank's draft of the manifest does not count.
fn is_empty(trace: &Path) -> io::Result<bool> {
    let is_draft = |name: &str| name.starts_with('.') && name.ends_with(".tmp");
    Ok(trace.read_dir()?.flatten().all(|entry| is_draft(&entry.file_name().to_string_lossy())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launcher::tests::launcher;

    fn claim(variables: &[(&str, &str)]) -> Claim {
        Claim { launcher: launcher(variables), ..Claim::new(Limits::default(), String::new()) }
    }

    #[test]
    fn a_rerun_is_refused_even_for_a_rank_that_the_first_run_lacked() {
        let folder = tempfile::tempdir().unwrap();
        let rank =
            |rank, step| claim(&[("SLURM_PROCID", rank), ("SLURM_JOB_ID", "9"), ("SLURM_STEP_ID", step)]);
        drop(rank("0", "0").at(folder.path()).unwrap());
        drop(rank("1", "0").at(folder.path()).unwrap());
        assert!(matches!(rank("1", "0").at(folder.path()), Err(Refusal::OtherRun)));
        assert!(matches!(rank("2", "1").at(folder.path()), Err(Refusal::OtherRun)));
        assert!(matches!(claim(&[]).at(folder.path()), Err(Refusal::OtherRun)));
    }

    #[test]
    fn an_unnamed_run_closes_to_latecomers() {
        let folder = tempfile::tempdir().unwrap();
        drop(claim(&[("RANK", "0")]).at(folder.path()).unwrap());
        let manifest = fs::File::options().write(true).open(folder.path().join(MANIFEST)).unwrap();
        manifest.set_modified(std::time::SystemTime::now() - 2 * JOIN_WITHIN).unwrap();
        assert!(matches!(claim(&[("RANK", "1")]).at(folder.path()), Err(Refusal::OtherRun)));
    }

    #[test]
    fn forced_ranks_replace_the_old_run_but_not_each_other() {
        let folder = tempfile::tempdir().unwrap();
        for rank in ["0", "1", "2"] {
            drop(claim(&[("RANK", rank)]).at(folder.path()).unwrap());
        }
        fs::write(folder.path().join("notes.txt"), "mine").unwrap();
        for rank in ["1", "0"] {
            drop(Claim { force: true, ..claim(&[("RANK", rank)]) }.at(folder.path()).unwrap());
        }
        assert_eq!(numbered(&folder.path().join(RAW)), [0, 1]);
        assert!(folder.path().join("notes.txt").exists());
    }

    #[cfg(unix)]
    #[test]
    fn force_spares_other_files_and_running_recordings() {
        let folder = tempfile::tempdir().unwrap();
        let forced = Claim { force: true, ..claim(&[]) };
        let _running = forced.at(&folder.path().join("trace")).unwrap();
        assert!(matches!(forced.at(&folder.path().join("trace")), Err(Refusal::InUse)));
        assert!(matches!(forced.at(folder.path()), Err(Refusal::NotATrace)));
    }
}
