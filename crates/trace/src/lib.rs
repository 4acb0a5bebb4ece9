//! Internal to devprof: the trace model, assembling raw recordings into it, and its Parquet store.

mod assemble;
mod call_tree;
mod clock;
pub mod drafts;
mod error;
mod fallbacks;
mod folder;
pub mod graphs;
pub mod group_call;
mod impossible;
mod labels;
mod links;
mod model;
pub mod nearly_sorted;
pub mod rank_list;
pub mod shown;
mod store;
#[cfg(test)]
mod testing;
mod traced_ops;
pub mod vocabulary;
mod waits;

pub use assemble::{
    AssembledWindow, Follower, News, StepFollower, WindowRequest, assemble_window,
    processes_not_yet_tracing, time_since_progress,
};
pub use call_tree::{CallTree, Edge, Lane, Node, OpenSpans, Visitor, is_scope};
pub use devprof_record::format::host_record::{PauseKind, STOPPED_BY_SIGNAL, ThreadState};
pub use devprof_record::format::{
    Direction, IS_MODULE, Kind, OPTIMIZER_IS_NEW, OPTIMIZER_NUMBER, OPTIMIZER_STEP, Role, Route,
    allocator, ggml, llama, suspension,
};
pub use devprof_text::is_library;
pub use error::Error;
pub use fallbacks::mark_fallbacks;
pub use folder::{Folder, Part, mask_secrets};
pub use impossible::shorten_impossible_work;
pub use labels::{SpanLabels, WorkLabels};
pub use links::{CorrelatedRow, Correlation, Links};
pub use model::*;
pub use traced_ops::mark_traced_ops;
pub use waits::{Stream, StreamSync, StreamSyncs};
