//! *Details*: the optional facts about a span, stored as a run of tagged values.
//!
//! They refer to nothing else in the stream, so a reader can treat equal bytes as equal details.

use super::field::{Field, Output, numbered, tagged};

/// The name of the instant at which a process joins a job. Its attribute [`JOB_RANK`] is its rank.
pub const JOINED_JOB: &str = "init_process_group";
pub const JOB_RANK: &str = "rank";
/// The name of the instant at which a rank that `multiprocessing` started begins to end by itself.
/// Such a process may run no exit handlers.
pub const LEFT_JOB: &str = "rank ends";
/// The attribute of a collective that gives its root, as a position among the group's ranks.
pub const COLLECTIVE_ROOT: &str = "root";

/// With the longest text, details of this size still fit in the smallest chunk.
const MAX_DETAILS_BYTES: usize = 2048;

numbered! {
    /// Where a copy goes.
    Direction {
        HostToDevice = 0,
        DeviceToHost = 1,
        DeviceToDevice = 2,
        HostToHost = 3,
        /// The copy goes from one device to another.
        Peer = 4,
        /// The destination is set to a pattern, as by a memset.
        Fill = 5,
        Unknown = 6,
    }
}

impl Direction {
    pub const ALL: [Self; 7] = [
        Self::HostToDevice,
        Self::DeviceToHost,
        Self::DeviceToDevice,
        Self::HostToHost,
        Self::Peer,
        Self::Fill,
        Self::Unknown,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::HostToDevice => "host_to_device",
            Self::DeviceToHost => "device_to_host",
            Self::DeviceToDevice => "device_to_device",
            Self::HostToHost => "host_to_host",
            Self::Peer => "peer",
            Self::Fill => "fill",
            Self::Unknown => "unknown",
        }
    }
}

numbered! {
    /// What carries a copy.
    Route {
        /// The device's copy engine moves the bytes.
        Engine = 0,
        /// The CPU moves the bytes.
        Memcpy = 1,
        /// It is a map, an unmap or a migration, which moves nothing if memory is shared.
        Mapped = 2,
    }
}

impl Route {
    pub const ALL: [Self; 3] = [Self::Engine, Self::Memcpy, Self::Mapped];

    pub fn name(self) -> &'static str {
        match self {
            Self::Engine => "engine",
            Self::Memcpy => "memcpy",
            Self::Mapped => "mapped",
        }
    }
}

numbered! {
    /// Whether a tensor is read or written. A copy's source is its input.
    Role {
        Input = 0,
        Output = 1,
    }
}

/// A tensor's dimensions. They are borrowed from the program when written, and still encoded when
/// read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape<'a> {
    Plain(&'a [usize]),
    Encoded(&'a [u8]),
}

impl Shape<'_> {
    pub fn to_vec(self) -> Vec<u64> {
        match self {
            Self::Plain(sizes) => sizes.iter().map(|&size| size as u64).collect(),
            Self::Encoded(mut bytes) => std::iter::from_fn(|| u64::take(&mut bytes)).collect(),
        }
    }
}

impl<'a> Field<'a> for Shape<'a> {
    fn put(&self, out: &mut Output) {
        match *self {
            Self::Encoded(bytes) => bytes.put(out),
            Self::Plain(sizes) => {
                // The length in bytes comes first, so the sizes are encoded once to measure it.
                let mut measured = Output::new(&mut []);
                put_sizes(sizes, &mut measured);
                (measured.len as u64).put(out);
                put_sizes(sizes, out);
            }
        }
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        Field::take(input).map(Self::Encoded)
    }
}

#[inline]
fn put_sizes(sizes: &[usize], out: &mut Output) {
    for &size in sizes {
        (size as u64).put(out);
    }
}

tagged! {
    /// One fact about a span.
    Detail {
        /// The line of the program that recorded the span.
        1 Source { file: &'a str, line: u32 },
        /// The floating-point operations that the work does.
        2 Flops { flops: u64 },
        /// The bytes that the work reads and writes, or that a copy moves.
        3 Bytes { bytes: u64 },
        /// The op is a whole graph, not one kernel.
        4 Graph {},
        /// The span is a copy. It is `blocking` if the host waits for it.
        5 Copy { direction: Direction, blocking: bool, route: Option<Route> },
        /// A kernel's total number of threads in each dimension.
        6 Threads { size: [u64; 3] },
        /// The threads in one block, or work group, in each dimension.
        7 Block { size: [u64; 3] },
        /// An operand of an op, or one end of a copy.
        8 Tensor {
            role: Role,
            device: &'a str,
            dtype: &'a str,
            shape: Shape<'a>,
            buffer: Option<u64>,
        },
        /// A kernel's registers for each thread, and shared memory for each block.
        9 Resources { registers: u32, shared_bytes: u64 },
        /// Whether the host's end of a copy is pageable memory, and so not pinned.
        10 Pageable { pageable: bool },
        /// The two devices of a peer copy.
        11 Peers { from: u32, to: u32 },
        /// The span is from NVTX. The default domain has no name.
        12 Nvtx { domain: &'a str },
        /// It replaces `Copy` when only the launching call shows whether the copy blocks.
        13 Direction { direction: Direction },
        /// A named number, which the trace keeps as an attribute of the span.
        14 Attribute { key: &'a str, value: u64 },
        /// The strides of the preceding `Tensor`, in elements.
        15 Strides { strides: Shape<'a> },
        /// An op's argument that is not a tensor, as Python would print it.
        16 Argument { position: u32, text: &'a str },
        /// Autograd's sequence number, which a forward op shares with its backward op. It differs
        /// for each event, so it comes first, and does not replace the details of the op's site.
        17 Sequence { number: u32 },
        /// The work ran for this node of a graph. It comes before any other detail.
        18 GraphNode { node: u64 },
        /// The op is a rank's call in a process group. The trace's `GroupCall` explains each field.
        24 Collective {
            group: &'a str,
            members: &'a str,
            rank: u32,
            sequence: u64,
            peer: Option<u32>,
            elements: u64,
            dtype: &'a str,
        },
    }
}

/// A buffer on the stack into which details are encoded. A detail that does not fit in its `N`
/// bytes is left out.
#[derive(Clone)]
pub struct Details<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Default for Details<N> {
    #[inline]
    fn default() -> Self {
        const {
            assert!(
                N <= MAX_DETAILS_BYTES,
                "details must fit in the smallest chunk"
            )
        };
        Self {
            bytes: [0; N],
            len: 0,
        }
    }
}

impl<const N: usize> Details<N> {
    #[inline(always)]
    pub fn push(&mut self, detail: Detail) {
        let mut out = Output::new(&mut self.bytes[self.len..]);
        out.push_byte(detail.tag());
        detail.put_fields(&mut out);
        if self.len + out.len <= N {
            self.len += out.len;
        }
    }

    /// Adds details that are already encoded, unless they do not all fit.
    #[inline]
    pub fn extend(&mut self, encoded: &[u8]) {
        if let Some(room) = self.bytes.get_mut(self.len..self.len + encoded.len()) {
            room.copy_from_slice(encoded);
            self.len += encoded.len();
        }
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// Decodes details, up to the first damaged one.
pub fn details(mut bytes: &[u8]) -> impl Iterator<Item = Detail<'_>> {
    std::iter::from_fn(move || Detail::take_fields(*bytes.split_off_first()?, &mut bytes))
}

/// Takes a leading [`Detail::Sequence`] off encoded details, and returns its number.
#[inline]
pub fn take_sequence(bytes: &mut &[u8]) -> Option<u32> {
    let (&tag, mut rest) = bytes.split_first()?;
    if tag != (Detail::Sequence { number: 0 }).tag() {
        return None;
    }
    let number = u32::take(&mut rest)?;
    *bytes = rest;
    Some(number)
}

/// Takes a leading [`Detail::GraphNode`] off encoded details, and returns its id.
#[inline]
pub fn take_graph_node(bytes: &mut &[u8]) -> Option<u64> {
    let (&tag, mut rest) = bytes.split_first()?;
    if tag != (Detail::GraphNode { node: 0 }).tag() {
        return None;
    }
    let node = u64::take(&mut rest)?;
    *bytes = rest;
    Some(node)
}
