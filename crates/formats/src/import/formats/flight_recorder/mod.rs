//! Imports the dumps of PyTorch's flight recorder, which has a file for each rank of a stuck job.
//!
//! `field` makes the pickle and the JSON form look alike. `entry` reads one call, `groups` the
//! process groups, and `dump` adds the calls that a verdict needs to the trace.

mod dump;
mod entry;
mod field;
mod groups;

use std::io::Read;
use std::path::Path;
use std::time::UNIX_EPOCH;

use memchr::memmem;

use crate::import::builder::Builder;
use crate::import::importer::{Importer, Match};
use crate::import::input::Input;
use crate::import::pickle;
use crate::import::refusal::Refusal;

/// PyTorch's default of 2,000 entries takes about 1 MiB.
const MAX_JSON_BYTES: u64 = 64 << 20;

pub(super) struct FlightRecorder;

impl Importer for FlightRecorder {
    fn name(&self) -> Option<&'static str> {
        Some("PyTorch's flight-recorder dumps")
    }

    /// Depending on the version and the form, a dump begins with its groups or with its entries.
    fn recognize(&self, input: &mut Input) -> Result<Match, Refusal> {
        let head = input.head();
        if head.is_empty() {
            let name = input.path().file_name().unwrap_or_default();
            return Ok(Match::Weak.when(self.is_suggested_by(&name.to_string_lossy())));
        }
        let has = |key: &str| memmem::find(head, key.as_bytes()).is_some();
        let is_dump = if pickle::is_pickle(head) {
            // A first entry's frames may fill the head, but no other pickle of PyTorch's has entries.
            has("pg_config") || has("profiling_name") || has("entries") && has("frames")
        } else {
            let is_object = head.trim_ascii_start().starts_with(b"{");
            let has_entry = has("\"entries\"") && has("\"profiling_name\"");
            let has_groups = has("\"pg_config\"") && !has("\"distributedInfo\"");
            is_object && (has_entry || has_groups) && !has("\"traceEvents\"")
        };
        Ok(Match::Certain.when(is_dump))
    }

    fn read(&self, input: &mut Input) -> Result<Builder, Refusal> {
        if input.head().is_empty() {
            return Err(Refusal::Unsupported {
                what: "an empty dump, as a rank leaves if it dies or is stuck while writing one"
                    .into(),
                remedy: "only the other ranks' dumps can show whether it is at fault".into(),
            });
        }
        let file = dump::File {
            rank: rank_in_name(input.path()).ok_or_else(|| Refusal::Unsupported {
                what: "a flight recorder's dump, whose name does not give its rank".into(),
                remedy: dump::NAMING_REMEDY.into(),
            })?,
            written_ns: written_ns(input.path()),
        };
        if pickle::is_pickle(input.head()) {
            return dump::read(pickle::read(input.stream())?.root(), &file);
        }
        dump::read(&read_json(input)?, &file)
    }

    fn is_suggested_by(&self, file_name: &str) -> bool {
        let has_usual_name = file_name.contains("trace_rank_") || file_name.contains("_dump_");
        has_usual_name && file_name.ends_with(|last: char| last.is_ascii_digit())
    }
}

fn read_json(input: &mut Input) -> Result<serde_json::Value, Refusal> {
    let mut bytes = Vec::new();
    let mut stream = input.stream().take(MAX_JSON_BYTES + 1);
    stream.read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_JSON_BYTES {
        return Err(Refusal::Unsupported {
            what: format!(
                "a flight recorder's dump of over {} MiB of JSON",
                MAX_JSON_BYTES >> 20
            ),
            remedy: "dump it as a pickle, or lower TORCH_FR_BUFFER_SIZE".into(),
        });
    }
    // The latest calls are at the end, so the beginning of a dump would give a wrong verdict.
    serde_json::from_slice(&bytes).map_err(|cause| Refusal::Unsupported {
        what: format!("a flight recorder's dump that is damaged or cut short ({cause})"),
        remedy: "copy it again from where it was made".into(),
    })
}

/// A dump does not state its rank. PyTorch puts it at the end of the file's name.
fn rank_in_name(path: &Path) -> Option<u32> {
    let name = path.file_name()?.to_string_lossy();
    let mut numbers = name.rsplit(|letter: char| !letter.is_ascii_digit());
    let rank: i32 = numbers.find(|digits| !digits.is_empty())?.parse().ok()?;
    rank.try_into().ok()
}

fn written_ns(path: &Path) -> Option<i64> {
    let modified = path.metadata().ok()?.modified().ok()?;
    modified
        .duration_since(UNIX_EPOCH)
        .ok()?
        .as_nanos()
        .try_into()
        .ok()
}
