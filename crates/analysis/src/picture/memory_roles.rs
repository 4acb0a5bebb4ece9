//! The memory of PyTorch's allocators over time, split by role.

use devprof_trace::{Trace, allocator};
use serde::Serialize;

use super::memory::STRETCHES;
use crate::memory::{Allocator, MemoryRole, Stretch, explained};
use crate::options::Options;
use crate::owner::Owner;
use crate::view::View;

#[derive(Serialize)]
pub(super) struct RoleChart {
    #[serde(flatten)]
    owner: Owner,
    device: u32,
    name: Option<String>,
    /// The roles, from the bottom of the chart up.
    roles: [&'static str; MemoryRole::ALL.len()],
    /// Each has a time since the trace began, and the bytes of each role from then on.
    points: Vec<(i64, [u64; MemoryRole::ALL.len()])>,
}

/// A chart for each allocator. Like the timeline, it shows the whole trace whatever is selected.
pub(super) fn charts(trace: &Trace) -> Vec<RoleChart> {
    let mut names = trace.devices.iter().filter_map(|it| it.name.as_deref());
    if !names.any(|name| name.starts_with(allocator::DEVICE_PREFIX)) {
        return Vec::new();
    }
    let options = Options::default();
    let view = View::new(trace, &options);
    let mut charts = Vec::new();
    for of_device in Stretch::all(&view).chunk_by(|a, b| a.device_id == b.device_id) {
        if !of_device
            .iter()
            .filter_map(Allocator::of)
            .any(Allocator::has_roles)
        {
            continue;
        }
        let device = of_device[0].device();
        let parts = (STRETCHES as usize).div_ceil(of_device.len());
        charts.push(RoleChart {
            owner: view.owner(device.process),
            device: device.index,
            name: device.name.clone(),
            roles: MemoryRole::ALL.map(MemoryRole::name),
            points: of_device.iter().flat_map(|it| points(it, parts)).collect(),
        });
    }
    charts
}

fn points(stretch: &Stretch, parts: usize) -> Vec<(i64, [u64; MemoryRole::ALL.len()])> {
    let moments = thinned(stretch, parts);
    let times = moments
        .iter()
        .map(|&it| stretch.view.relative(stretch.time_of(it)));
    let mut points: Vec<_> = times.map(|ns| (ns, [0; MemoryRole::ALL.len()])).collect();
    if let Some(ledger) = explained(stretch) {
        for role in MemoryRole::ALL {
            let curve = ledger.curve(|buffer| buffer.role == role);
            for ((_, bytes), &moment) in points.iter_mut().zip(&moments) {
                bytes[role as usize] = curve[moment] as u64;
            }
        }
    }
    // What was allocated while nothing was recorded has no buffer.
    for ((_, bytes), &moment) in points.iter_mut().zip(&moments) {
        let known = bytes.iter().copied().fold(0, u64::saturating_add);
        bytes[MemoryRole::Other as usize] += stretch.in_use_at(moment).saturating_sub(known);
    }
    points
}

/// Cuts the time into equal parts, and keeps the first peak and the last moment of each.
fn thinned(stretch: &Stretch, parts: usize) -> Vec<usize> {
    let first_ns = stretch.time_of(0);
    let part_ns = stretch.time_of(stretch.events.len()).abs_diff(first_ns) / parts as u64 + 1;
    let mut kept = Vec::new();
    let mut before = 0;
    let by_part = stretch.events.chunk_by(|a, b| {
        a.time_ns.abs_diff(first_ns) / part_ns == b.time_ns.abs_diff(first_ns) / part_ns
    });
    for events in by_part {
        let moments = before + 1..=before + events.len();
        kept.extend(moments.rev().max_by_key(|&it| stretch.in_use_at(it)));
        before += events.len();
        kept.push(before);
    }
    kept.dedup();
    kept
}
