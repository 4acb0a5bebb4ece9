//! What the names in GPU traces mean. CUDA's and HIP's differ only in their prefix.

use std::borrow::Cow;

use devprof_trace::{Direction, Kind};

fn moves_data(call: &str) -> bool {
    call.contains("Memcpy") || call.contains("Memset")
}

/// Whether a call that copies or fills is the form that the API calls synchronous.
pub(super) fn blocks(call: &str) -> bool {
    moves_data(call) && !call.contains("Async") && !call.contains("Graph")
}

pub(super) fn kind_of_call(call: &str) -> Kind {
    let waits = call.contains("Synchronize")
        || call.starts_with("hsa_signal_wait")
        || blocks(call) && call.contains("Memcpy");
    if waits { Kind::Wait } else { Kind::Call }
}

/// Whether a call that succeeds must have a kernel. Copies of no bytes rightly have nothing.
pub(super) fn launches_kernel(call: &str) -> bool {
    call.contains("Launch") && (call.contains("Kernel") || call.contains("GraphLaunch"))
}

pub(super) fn direction(name: &str) -> Direction {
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
pub(super) fn demangled(symbol: &str) -> Cow<'_, str> {
    let symbol = symbol.strip_suffix(" [clone .kd]").or(symbol.strip_suffix(".kd")).unwrap_or(symbol);
    let demangle = || cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok();
    symbol.starts_with("_Z").then(demangle).flatten().map_or(symbol.into(), Cow::Owned)
}

/// Reads `train.py(12): step` as a file and a line.
pub(super) fn place(frame: &str) -> Option<(&str, u32)> {
    let (file, line) = frame.rsplit_once("): ")?.0.rsplit_once('(')?;
    Some((file, line.parse().ok()?))
}
