//! Finds the ranks that a stuck job waits for, from a recording or from flight-recorder dumps.
//!
//! | File | Job |
//! |---|---|
//! | `call`, `place`, `rank` | Reduce one part of a run to each rank's latest calls, and where it is |
//! | `job` | Lines up the ranks' calls in each process group |
//! | `mismatch` | Finds ranks that made different calls |
//! | `waits` | Works out which rank waits for which |
//! | `timeouts` | Finds ranks that gave up waiting, and those that came after that |
//! | `blame` | Follows the waits to the ranks that wait for nobody |
//! | `row`, `verdict` | The result, and its words |
//! | `dumps` | Says what dumps show when they have no verdict |
//!
//! A wrong verdict is worse than none, so a rank about which too little is known is not blamed.

mod blame;
mod call;
mod dumps;
mod job;
mod mismatch;
mod place;
mod rank;
mod row;
#[cfg(test)]
mod tests;
mod timeouts;
mod verdict;
mod waits;

pub(crate) use dumps::remarks_on_dumps;
pub(crate) use rank::Rank;
pub use row::HangRow;
pub(crate) use verdict::{ranks_in_words, verdict};
