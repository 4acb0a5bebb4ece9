//! Stores one part of a trace as Parquet tables, with a JSON file that vouches for them.
//! `docs/trace-format.md` has the schema.

mod column;
mod details;
mod dictionary;
mod reader;
mod samples;
mod tables;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use devprof_record::folder::finished_part;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::drafts::Draft;
use crate::{Capture, Error, Trace};
use reader::Reader;
use writer::Table;

/// The JSON file of a part. It is written last, so a part is finished once it exists.
#[derive(Serialize, Deserialize)]
struct PartFile {
    capture: Capture,
    /// The CRC-32 of each table's file, so that damage cannot turn into wrong numbers.
    checksums: BTreeMap<String, u32>,
}

fn table_path(folder: &Path, table: &str, part: u32) -> PathBuf {
    folder.join(table).join(format!("{part}.parquet"))
}

/// Writes a part. If that fails, the tables that were already written are removed.
pub(crate) fn write(folder: &Path, part: u32, trace: &Trace) -> Result<(), Error> {
    let mut file = PartFile {
        capture: trace.capture.clone(),
        checksums: BTreeMap::new(),
    };
    let outcome = write_files(folder, part, trace, &mut file);
    if outcome.is_err() && !finished_part(folder, part).exists() {
        for table in file.checksums.keys() {
            let _ = fs::remove_file(table_path(folder, table, part));
        }
    }
    outcome
}

fn write_files(folder: &Path, part: u32, trace: &Trace, file: &mut PartFile) -> Result<(), Error> {
    for stored in tables::ALL {
        let table = (stored.write)(&|rows| Table::new(stored.name, part, rows), trace);
        let path = table_path(folder, stored.name, part);
        let bytes = table
            .encode()
            .map_err(io::Error::other)
            .map_err(Error::writing(&path))?;
        write_atomically(&path, &bytes)?;
        file.checksums
            .insert(stored.name.to_owned(), crc32fast::hash(&bytes));
    }
    let path = finished_part(folder, part);
    let json = serde_json::to_vec_pretty(file)
        .map_err(io::Error::from)
        .map_err(Error::writing(&path))?;
    write_atomically(&path, &json)
}

/// Makes a file that is either complete on the disk itself, or absent.
fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(Path::new("."));
    // The draft is hidden, so that a query of the whole folder skips one that a kill has left.
    let name = path.file_name().unwrap_or_default().display();
    let draft = folder.join(format!(".{name}.{}.tmp", std::process::id()));
    if let Err(cause) = write_and_rename(folder, &draft, path, bytes) {
        let _ = fs::remove_file(&draft);
        return Err(Error::writing(path)(cause));
    }
    // Not every system can sync a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

fn write_and_rename(folder: &Path, draft: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    devprof_record::sys::check_file_limit(bytes.len() as u64)?;
    let _removed_on_signal = Draft::create(|| {
        fs::create_dir_all(folder)?;
        File::create(draft)?;
        Ok(draft)
    })?;
    let mut file = File::options().write(true).open(draft)?;
    file.write_all(bytes)?;
    file.sync_data()?;
    fs::rename(draft, path)
}

/// When a finished part's recording began.
pub(crate) fn origin_ns(folder: &Path, part: u32) -> Result<i64, Error> {
    let file: PartFile = read_json(&finished_part(folder, part))?;
    Ok(file.capture.origin_ns)
}

pub(crate) fn read(folder: &Path, part: u32) -> Result<Trace, Error> {
    let file: PartFile = read_json(&finished_part(folder, part))?;
    let mut trace = Trace {
        capture: file.capture,
        ..Trace::default()
    };
    for stored in tables::ALL {
        let path = table_path(folder, stored.name, part);
        let checksum = file.checksums.get(stored.name).copied();
        // The release that wrote this part did not have the table.
        if checksum.is_none() && !path.exists() {
            continue;
        }
        let bytes = fs::read(&path).map_err(Error::reading(&path))?;
        if checksum != Some(crc32fast::hash(&bytes)) {
            return Err(Error::damaged(
                &path,
                "its checksum is not the one that was stored",
            ));
        }
        (stored.read)(&Reader::open(path, bytes)?, &mut trace)?;
    }
    let last_details = trace.captured.iter().map(|scope| scope.details).max();
    if last_details.is_some_and(|id| id as usize >= trace.details.len()) {
        let path = table_path(folder, tables::CAPTURED, part);
        return Err(Error::damaged(&path, "a scope's details do not exist"));
    }
    // Without this table, a process is listed once for each of its capture ranges.
    if !file.checksums.contains_key(tables::CAPTURE_RANGES) {
        trace.join_repeated_processes();
    }
    Ok(trace)
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let bytes = fs::read(path).map_err(Error::reading(path))?;
    let text = devprof_codec::decode_text(&bytes).map_err(|cause| Error::damaged(path, cause))?;
    serde_json::from_str(&text).map_err(|cause| Error::damaged(path, cause))
}
