//! What the report says of a hang.

use devprof_table::Row;
use serde::Serialize;

use crate::collective_names::CollectiveKind;

/// Which ranks a stuck job waits for, and why. It is `null` unless ranks wait for each other at the
/// end of the trace.
#[derive(Clone, Debug, PartialEq, Serialize, Row)]
pub struct HangRow {
    /// The ranks to blame. It is empty if the job is stuck and the trace does not show who is.
    pub ranks: Vec<u32>,
    /// The verdict, in words.
    pub message: String,
    /// The call that the first of those ranks holds up.
    #[column(nested)]
    pub collective: Option<HeldCall>,
    /// Where the ranks were last seen, with those to blame first.
    #[column(rows)]
    pub last_seen: Vec<LastSeen>,
}

/// A collective, a send or a receive that cannot finish.
#[derive(Clone, Debug, PartialEq, Serialize, Row)]
pub struct HeldCall {
    /// What it does, such as `all_reduce` or `send_recv`.
    pub kind: CollectiveKind,
    /// Its number in its process group, counting from 1.
    #[column(unit = Id)]
    pub sequence: Option<u64>,
    /// PyTorch's name for the process group.
    pub group: String,
    /// The program's description of the group.
    pub group_description: Option<String>,
    /// The group's ranks.
    pub group_ranks: Vec<u32>,
}

/// Ranks that are in the same state, at the same call and with the same stack.
#[derive(Clone, Debug, PartialEq, Serialize, Row)]
pub struct LastSeen {
    /// Those ranks.
    pub ranks: Vec<u32>,
    /// For ranks to blame: `late`, `too_late`, `stopped`, `died`, `exited`, `kernel`, `mismatch`,
    /// `deadlock` or `no_dump`. For the others: `waiting` or `elsewhere`.
    pub state: State,
    /// The call that they hold up or wait in.
    pub call: Option<String>,
    /// The innermost function of the user's own code. A dump has only that of the latest call.
    pub function: Option<String>,
    /// That function's file.
    pub file: Option<String>,
    /// The line in that file.
    #[column(unit = Id)]
    pub line: Option<u32>,
    /// How long all of them have been on that line.
    #[column(label = "there for")]
    pub there_ns: Option<i64>,
    /// The user's own frames, from the innermost out.
    pub stack: Vec<String>,
}

/// Rows are in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Died,
    Exited,
    Stopped,
    Kernel,
    Late,
    TooLate,
    Mismatch,
    Deadlock,
    NoDump,
    Waiting,
    Elsewhere,
}
