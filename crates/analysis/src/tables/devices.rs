//! How busy each device was.

use serde::Serialize;

use super::share;
use crate::intervals::{Intervals, length, shared};
use crate::view::{Owner, View};

/// A device as one process used it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DeviceRow {
    pub id: u32,
    pub name: Option<String>,
    #[serde(flatten)]
    pub owner: Owner,
    pub start_ns: i64,
    /// From the first start to the last end of its kernels and copies.
    pub span_ns: i64,
    /// Their union.
    pub busy_ns: i64,
    pub idle_ns: i64,
    pub busy_share: Option<f64>,
    pub clock_uncertainty_ns: Option<i64>,
    pub clock_drift_ppm: Option<f64>,
}

/// A row for each device that did work in the window.
pub(crate) fn devices(view: &View) -> Vec<DeviceRow> {
    let mut work = vec![Vec::new(); view.trace.devices.len()];
    for (device, rows) in view.queues() {
        let inside = |row| {
            Some(shared(&view.stretch(row), &view.window)).filter(|part| !part.is_empty() || view.counts(row))
        };
        work[device as usize].extend(rows.filter(|&row| view.is_timed_work(row)).filter_map(inside));
    }
    let row = |(device, work): (&devprof_trace::Device, _)| {
        let busy = Intervals::union(work);
        let (extent, busy_ns) = (busy.extent()?, busy.total());
        Some(DeviceRow {
            id: device.index,
            name: device.name.clone(),
            owner: view.owner(device.process),
            start_ns: view.relative(extent.start),
            span_ns: length(&extent),
            busy_ns,
            idle_ns: length(&extent) - busy_ns,
            busy_share: share(busy_ns, length(&extent)),
            clock_uncertainty_ns: device.clock_uncertainty_ns,
            clock_drift_ppm: device.clock_drift_ppm,
        })
    };
    view.trace.devices.iter().zip(work).filter_map(row).collect()
}
