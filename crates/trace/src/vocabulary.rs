//! What the names in GPU traces mean. CUDA's and HIP's differ only in their prefix.

use std::borrow::Cow;

use crate::{Details, Direction, Kind, Names, Role, Tensor};

// Keys of attributes. The first two are PyTorch's.
pub const REGISTERS: &str = "registers per thread";
pub const SHARED_BYTES: &str = "shared memory";
pub const DOMAIN: &str = "nvtx domain";

fn moves_data(call: &str) -> bool {
    call.contains("Memcpy") || call.contains("Memset")
}

/// Whether a call that copies or fills is the form that the API calls synchronous.
pub(crate) fn blocks(call: &str) -> bool {
    moves_data(call) && !call.contains("Async") && !call.contains("Graph")
}

/// CUPTI adds the version of CUDA that brought a call to its name, as in `_v7000`.
pub fn unversioned(call: &str) -> &str {
    let is_version = |digits: &str| digits.len() >= 4 && digits.bytes().all(|byte| byte.is_ascii_digit());
    call.rsplit_once("_v").filter(|(_, digits)| is_version(digits)).map_or(call, |(name, _)| name)
}

pub fn kind_of_call(call: &str) -> Kind {
    let waits = call.contains("Synchronize")
        || call.starts_with("hsa_signal_wait")
        || blocks(call) && call.contains("Memcpy");
    if waits { Kind::Wait } else { Kind::Call }
}

/// Whether a call that succeeds must have a kernel. Copies of no bytes rightly have nothing.
pub(crate) fn launches_kernel(call: &str) -> bool {
    call.contains("Launch") && (call.contains("Kernel") || call.contains("GraphLaunch"))
}

pub fn direction(name: &str) -> Direction {
    const WORDS: [(&[&str], Direction); 6] = [
        (&["Memset", "Fill"], Direction::Fill),
        (&["HtoD", "HtoA", "H2D", "HostToDevice", "HOST_TO_DEVICE"], Direction::HostToDevice),
        (&["DtoH", "AtoH", "D2H", "DeviceToHost", "DEVICE_TO_HOST"], Direction::DeviceToHost),
        (
            &["DtoD", "AtoA", "AtoD", "DtoA", "D2D", "DeviceToDevice", "DEVICE_TO_DEVICE"],
            Direction::DeviceToDevice,
        ),
        (&["HtoH", "H2H", "HostToHost", "HOST_TO_HOST"], Direction::HostToHost),
        (&["PtoP", "P2P"], Direction::Peer),
    ];
    WORDS
        .iter()
        .find(|(words, _)| words.iter().any(|word| name.contains(word)))
        .map_or(Direction::Unknown, |row| row.1)
}

/// A kernel's name as its author wrote it. AMD's tools add `.kd` to the symbol.
pub fn demangled(symbol: &str) -> Cow<'_, str> {
    let symbol = symbol.strip_suffix(" [clone .kd]").or(symbol.strip_suffix(".kd")).unwrap_or(symbol);
    let demangle = || cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok();
    symbol.starts_with("_Z").then(demangle).flatten().map_or(symbol.into(), Cow::Owned)
}

/// Reads `train.py(12): step` as a file and a line.
pub fn place(frame: &str) -> Option<(&str, u32)> {
    let (file, line) = frame.rsplit_once("): ")?.0.rsplit_once('(')?;
    Some((file, line.parse().ok()?))
}

/// PyTorch's `emit_nvtx` makes each name unique, as in `aten::mm, seq = 4, op_id = 9, sizes = [[2, 3], [3, 4]]`.
pub fn nvtx_range<'a>(names: &mut Names, text: &'a str) -> (Kind, &'a str, Details) {
    let Some(end) = [", seq = ", ", op_id = ", ", sizes = "].iter().filter_map(|part| text.find(part)).min()
    else {
        return (Kind::Range, text, Details::default());
    };
    let sizes = text.split_once(", sizes = ").and_then(|(_, sizes)| {
        serde_json::Deserializer::from_str(sizes).into_iter::<Vec<Box<[u64]>>>().next()?.ok()
    });
    let tensor = |shape| Tensor {
        role: Role::Input,
        device: None,
        dtype: names.intern(""),
        shape,
        strides: None,
        buffer: None,
    };
    let tensors =
        sizes.unwrap_or_default().into_iter().filter(|shape| !shape.is_empty()).map(tensor).collect();
    let is_op = text.contains(", seq = ")
        || text[..end].contains("::") && text.starts_with(|first: char| !first.is_uppercase());
    (if is_op { Kind::Op } else { Kind::Range }, &text[..end], Details { tensors, ..Details::default() })
}
