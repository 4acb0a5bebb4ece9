use super::NameId;
use crate::{Direction, Role, Route};

/// An index into [`Trace::details`](super::Trace::details).
pub type DetailsId = u32;

/// What is known of a span besides its name and time. Spans that agree share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Details {
    /// A copy's size, an op's memory traffic, or what a fallback copied.
    pub bytes: Option<u64>,
    pub flops: Option<u64>,
    /// A whole graph of kernels, timed as one.
    pub graph: bool,
    pub direction: Option<Direction>,
    pub blocking: Option<bool>,
    pub route: Option<Route>,
    /// Work items in each dimension, and in one group.
    pub threads: Option<[u64; 3]>,
    pub block: Option<[u64; 3]>,
    pub file: Option<NameId>,
    pub line: Option<u32>,
    pub tensors: Vec<Tensor>,
    /// Anything else that the source gives: a key, and a value as JSON text.
    pub attributes: Vec<(NameId, NameId)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    pub role: Role,
    pub device: Option<NameId>,
    pub dtype: NameId,
    pub shape: Box<[u64]>,
    pub buffer: Option<u64>,
}
