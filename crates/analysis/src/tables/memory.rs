//! Each device's memory in use.

use serde::Serialize;

use crate::view::{Owner, View};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct MemoryRow {
    pub device: u32,
    pub name: Option<String>,
    #[serde(flatten)]
    pub owner: Owner,
    pub peak_bytes: u64,
    pub peak_at_ns: i64,
    /// Still in use at the end.
    pub unfreed_bytes: u64,
    pub allocations: u64,
    pub allocated_bytes: u64,
    pub frees: u64,
}

pub(crate) fn memory(view: &View) -> Vec<MemoryRow> {
    let mut rows: Vec<Option<MemoryRow>> = vec![None; view.trace.devices.len()];
    for event in &view.trace.memory {
        let window = view.window(view.trace.devices[event.device as usize].process);
        if event.time_ns >= window.end || !view.has_device(event.device) {
            continue;
        }
        let at = view.relative(event.time_ns.max(window.start));
        let row = rows[event.device as usize].get_or_insert_with(|| {
            let device = &view.trace.devices[event.device as usize];
            // What was in use before the first event counts too.
            let peak_bytes = event.live_bytes.saturating_add_signed(event.bytes.saturating_neg());
            let (name, owner) = (device.name.clone(), view.owner(device.process));
            MemoryRow {
                device: device.index,
                name,
                owner,
                peak_bytes,
                peak_at_ns: at,
                ..MemoryRow::default()
            }
        });
        let is_earlier = event.time_ns < window.start;
        if is_earlier || event.live_bytes > row.peak_bytes {
            (row.peak_bytes, row.peak_at_ns) = (event.live_bytes, at);
        }
        row.unfreed_bytes = event.live_bytes;
        if !is_earlier {
            row.allocations += u64::from(event.bytes > 0);
            row.allocated_bytes = row.allocated_bytes.saturating_add_signed(event.bytes.max(0));
            row.frees += u64::from(event.bytes < 0);
        }
    }
    rows.into_iter().flatten().collect()
}
