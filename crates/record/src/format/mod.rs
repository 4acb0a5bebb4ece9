//! The bytes of a raw recording, which the writer and the reader share.

pub mod allocator;
pub(crate) mod chunk;
mod decode;
mod detail;
mod event_id;
mod field;
pub(crate) mod file_name;
pub mod ggml;
pub mod host_record;
mod kind;
pub(crate) mod live;
pub mod llama;
mod module_range;
mod order;
mod record;
mod step_names;
pub mod suspension;
mod words;

pub use chunk::VERSION;
pub use decode::{Entry, Records};
pub use detail::{
    COLLECTIVE_ROOT, Detail, Details, Direction, JOB_RANK, JOINED_JOB, LEFT_JOB, Role, Route,
    Shape, details, take_graph_node, take_sequence,
};
pub use event_id::EventId;
pub(crate) use event_id::METADATA_LANE;
pub use field::FixedWidth;
pub(crate) use field::{Output, clip};
pub use kind::Kind;
pub use module_range::IS_MODULE;
pub use order::{OrderAction, SyncKind};
pub use record::{Record, SampleSource, Timed};
pub use step_names::{OPTIMIZER_IS_NEW, OPTIMIZER_NUMBER, OPTIMIZER_STEP};
pub(crate) use words::{ShortTag, WORD_BYTES, first_word, repeat_words, whole_span};
