//! The layout of a trace folder, and how to remove exactly what devprof wrote into one.
//!
//! A folder holds one run. Each rank that has a `devprof record` of its own is a *part*, numbered
//! by its rank. A run without ranks is part 0.
//!
//! ```text
//! manifest.json     marks the folder as a trace, and names the run
//! raw/N/            the session of part N, until its tables are made
//! parts/N.json      says that the tables of part N are whole
//! TABLE/N.parquet   one table of part N
//! ```

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::format::file_name::{FileName, SAMPLES_SUFFIX, parse_kill_marker};
use crate::session;

pub const MANIFEST: &str = "manifest.json";
/// The value of `format` in the manifest.
pub const FORMAT: &str = "devprof-trace";
/// The version of the folder's layout and tables.
pub const VERSION: u32 = 1;
/// The subfolder that holds a folder of raw files for each part.
pub const RAW: &str = "raw";
/// The subfolder that holds `N.json` for each part whose tables are whole.
pub const PARTS: &str = "parts";
/// The file among a part's raw files that is locked while a window is taken from it.
pub const WINDOW_LOCK: &str = "window.lock";
/// The subfolders that hold the tables, with a Parquet file for each part.
pub const TABLES: [&str; 13] = [
    "processes",
    "devices",
    "tracks",
    "details",
    "spans",
    "memory",
    "counters",
    "capture_ranges",
    "stacks",
    "captured",
    "samples",
    "pauses",
    "dependencies",
];

/// Why a folder cannot be recorded into. Callers add the path and the remedy, since the way to
/// force a replacement differs between the command, Rust and Python.
#[derive(Debug, thiserror::Error)]
pub enum ClaimError {
    #[error("it holds the trace of another run")]
    OtherRun,
    #[error("another run is recording into it")]
    InUse,
    /// The path is a file, or a folder that holds something other than a trace.
    #[error("it exists and is not a devprof trace")]
    NotATrace,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Returns the text of a manifest. `run` must need no escaping in JSON.
pub fn manifest(run: Option<&str>) -> String {
    let run = run.map_or("null".into(), |run| format!("\"{run}\""));
    format!("{{\"format\": \"{FORMAT}\", \"version\": {VERSION}, \"run\": {run}}}\n")
}

/// Whether `text` is a trace's manifest, and not some other file of that name.
pub(crate) fn is_manifest(text: &str) -> bool {
    let compact: String = text.split_whitespace().collect();
    compact.contains(&format!("\"format\":\"{FORMAT}\""))
}

/// The folder of a part's raw files.
pub fn raw_part(trace: &Path, part: u32) -> PathBuf {
    trace.join(RAW).join(part.to_string())
}

/// The file that exists once a part's tables are whole.
pub fn finished_part(trace: &Path, part: u32) -> PathBuf {
    trace.join(PARTS).join(format!("{part}.json"))
}

/// Lists, in order, the parts that have an entry in a folder such as [`RAW`] or [`PARTS`]. An entry
/// is named by its part's number followed by `suffix`.
pub fn numbered(folder: &Path, suffix: &str) -> Vec<u32> {
    let Ok(entries) = folder.read_dir() else {
        return Vec::new();
    };
    let mut parts: Vec<_> = entries
        .flatten()
        .filter_map(|entry| parse_part(entry.file_name().to_str()?, suffix))
        .collect();
    parts.sort_unstable();
    parts
}

/// Accepts only a number as devprof writes it, so that a user's `01` or `+1` is left alone.
fn parse_part(name: &str, suffix: &str) -> Option<u32> {
    let digits = name.strip_suffix(suffix)?;
    let part: u32 = digits.parse().ok()?;
    (part.to_string() == digits).then_some(part)
}

/// Lists the parts that have raw files, or are about to.
pub fn unfinished_parts(trace: &Path) -> Vec<u32> {
    let mut parts = numbered(&trace.join(RAW), "");
    parts.retain(|&part| is_raw_folder(&raw_part(trace, part)));
    parts
}

/// An empty folder is about to get raw files. One that holds only the user's files is not a part.
fn is_raw_folder(path: &Path) -> bool {
    let entries = match path.read_dir() {
        Ok(entries) => entries,
        Err(error) => return error.kind() != io::ErrorKind::NotADirectory,
    };
    let mut entries = entries.flatten().peekable();
    entries.peek().is_none()
        || entries.any(|entry| is_raw_file(&entry.file_name().to_string_lossy()))
}

pub(crate) fn raw_parts(trace: &Path) -> impl Iterator<Item = PathBuf> {
    numbered(&trace.join(RAW), "")
        .into_iter()
        .map(|part| raw_part(trace, part))
        .filter(|raw| raw.is_dir())
}

/// Whether any part of the trace is being recorded.
pub(crate) fn is_running(trace: &Path) -> bool {
    raw_parts(trace).any(|raw| session::is_running(&raw))
}

/// Yields `NAME.devprof` itself, and then `NAME-2.devprof`, `NAME-3.devprof` and so on.
pub fn alternatives(trace: &Path) -> impl Iterator<Item = PathBuf> {
    let others = (2..u32::MAX).map_while(|number| with_number(trace, number));
    std::iter::once(trace.to_owned()).chain(others)
}

fn with_number(trace: &Path, number: u32) -> Option<PathBuf> {
    let mut name = trace.file_stem()?.to_owned();
    name.push(format!("-{number}"));
    if let Some(extension) = trace.extension() {
        name.push(".");
        name.push(extension);
    }
    Some(trace.with_file_name(name))
}

/// Removes a trace's parts, unless one is being recorded. The manifest and the user's files stay.
pub fn clear(trace: &Path) -> Result<(), ClaimError> {
    if is_running(trace) {
        return Err(ClaimError::InUse);
    }
    remove_files(&trace.join(PARTS), |name| is_part_file(name, ".json"))?;
    for raw in raw_parts(trace) {
        remove_raw(&raw)?;
    }
    let _ = fs::remove_dir(trace.join(RAW));
    for table in TABLES {
        remove_files(&trace.join(table), |name| is_part_file(name, ".parquet"))?;
    }
    Ok(())
}

/// Removes a part's raw files, and their folder if that leaves it empty.
pub fn remove_raw(raw: &Path) -> io::Result<()> {
    remove_files(raw, is_raw_file)
}

fn remove_files(folder: &Path, is_ours: impl Fn(&str) -> bool) -> io::Result<()> {
    // The target of a link may belong to another trace.
    if folder.is_symlink() {
        return fs::remove_file(folder);
    }
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        if is_ours(&entry.file_name().to_string_lossy())
            && let Err(error) = fs::remove_file(entry.path())
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(error);
        }
    }
    // This fails, as it should, if the user has files in the folder.
    let _ = fs::remove_dir(folder);
    Ok(())
}

fn is_raw_file(name: &str) -> bool {
    name == session::FILE
        || name == WINDOW_LOCK
        || FileName::parse(name).is_some()
        || parse_kill_marker(name).is_some()
        || parse_part(name, SAMPLES_SUFFIX).is_some()
}

/// Whether `name` is a part's number followed by `suffix`, or a draft of such a file.
fn is_part_file(name: &str, suffix: &str) -> bool {
    parse_part(final_name_of_draft(name).unwrap_or(name), suffix).is_some()
}

/// A file is first written as `.NAME.PID.tmp`, which a kill may leave behind.
fn final_name_of_draft(name: &str) -> Option<&str> {
    let name_and_pid = name.strip_prefix('.')?.strip_suffix(".tmp")?;
    let (name, _pid) = name_and_pid.rsplit_once('.')?;
    Some(name)
}
