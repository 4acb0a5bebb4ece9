//! A rank's call of a collective, a send or a receive, as a span's details hold it.
//!
//! PyTorch's hook puts these facts on the op. The importer of flight-recorder dumps puts them on an
//! instant, since a dump has only the time at which each call was made.

use devprof_record::format::{COLLECTIVE_ROOT as ROOT, JOB_RANK as RANK};
pub use devprof_record::format::{JOINED_JOB as JOINED_MARK, LEFT_JOB as LEFT_MARK};
use serde::{Deserialize, Serialize};

use crate::{Details, Names};

/// The name of the instant that marks a trace as a flight recorder's dump.
pub const DUMP_MARK: &str = "flight recorder dump";

const MEMBERS: &str = "group ranks";
const PURPOSE: &str = "group description";
const SEQUENCE: &str = "number in group";
const PEER: &str = "peer";
const ELEMENTS: &str = "elements";
const DTYPE: &str = "element type";
const STATE: &str = "state";

/// How far a call is known to have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallState {
    /// The call was made. It may have succeeded, failed or be under way.
    #[default]
    Called,
    /// It has not finished.
    Pending,
    /// It has not finished, and the device is known to have reached it.
    Started,
    Completed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupCall {
    pub group: String,
    /// What the program calls the group, such as `TENSOR_MODEL_PARALLEL_GROUP`.
    pub purpose: Option<String>,
    /// The group's ranks as a [`rank_list`](crate::rank_list). It is empty if they are unknown.
    pub members: String,
    /// The caller's rank in the whole job.
    pub rank: u32,
    /// A collective's number in its group, or that of a send or a receive between its two ranks.
    /// It counts from 1, and is 0 if it is unknown.
    pub sequence: u64,
    /// The other end of a send or a receive, as a position among the members.
    pub peer: Option<u32>,
    /// The root of a broadcast, a reduce, a gather or a scatter, as a position among the members.
    pub root: Option<u32>,
    pub elements: Option<u64>,
    pub dtype: Option<String>,
    pub state: CallState,
}

/// Says quickly whether a trace with these names can have any call or mark.
pub fn may_be_among(names: &Names) -> bool {
    let signs = [SEQUENCE, DUMP_MARK, JOINED_MARK];
    signs.iter().any(|name| names.find(name).is_some())
}

/// Gives a call or a mark its rank.
pub fn set_rank(details: &mut Details, names: &mut Names, rank: u32) {
    details.set(names, RANK, rank);
}

pub fn rank_in(details: &Details, names: &Names) -> Option<u32> {
    details.get(names, RANK)
}

/// Reads only a call's peer, which is quicker than reading all of it.
pub fn peer_in(details: &Details, names: &Names) -> Option<u32> {
    details.get(names, PEER)
}

impl GroupCall {
    pub fn write(&self, details: &mut Details, names: &mut Names) {
        details.group = Some(names.intern(&self.group));
        details.set(names, MEMBERS, self.members.as_str());
        set_rank(details, names, self.rank);
        details.set(names, SEQUENCE, self.sequence);
        if let Some(purpose) = &self.purpose {
            details.set(names, PURPOSE, purpose.as_str());
        }
        if let Some(peer) = self.peer {
            details.set(names, PEER, peer);
        }
        if let Some(root) = self.root {
            details.set(names, ROOT, root);
        }
        if let Some(elements) = self.elements {
            details.set(names, ELEMENTS, elements);
        }
        if let Some(dtype) = &self.dtype {
            details.set(names, DTYPE, dtype.as_str());
        }
        if self.state != CallState::Called {
            details.set(names, STATE, serde_json::json!(self.state));
        }
    }

    pub fn read(details: &Details, names: &Names) -> Option<Self> {
        Some(Self {
            group: names.text(details.group)?,
            sequence: details.get(names, SEQUENCE)?,
            members: details.get(names, MEMBERS)?,
            rank: rank_in(details, names)?,
            purpose: details.get(names, PURPOSE),
            peer: peer_in(details, names),
            root: details.get(names, ROOT),
            elements: details.get(names, ELEMENTS),
            dtype: details.get(names, DTYPE),
            state: details.get(names, STATE).unwrap_or_default(),
        })
    }
}
