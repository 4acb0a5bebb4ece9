//! The figures of one device.

use std::cmp::Reverse;

use devprof_table::Row;
use serde::{Deserialize, Serialize};

use super::hardware::DeviceHardware;
use super::queue::{QueueRow, queues_of};
use crate::intervals::{add, length};
use crate::owner::Owner;
use crate::timeline::{Breakdown, Timeline};

/// Each device that did work, once for each process that used it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Row)]
pub struct DeviceRow {
    /// The device's number within its process.
    #[column(label = "device", unit = Id)]
    pub id: u32,
    /// The device's model.
    pub name: Option<String>,
    #[serde(flatten)]
    pub hardware: DeviceHardware,
    #[serde(flatten)]
    pub owner: Owner,
    /// When its first kernel or copy began.
    pub start_ns: i64,
    /// When its window begins.
    pub window_start_ns: i64,
    /// The time that is judged: the span widened to whole steps, from the first step that launched
    /// work on it to the last, so that idle time before a step's first kernel counts. It equals the
    /// span if there are no steps, or if the device does under a hundredth of the work of its
    /// process's busiest.
    #[column(label = "whole steps")]
    pub window_ns: i64,
    /// They divide the window.
    #[serde(flatten)]
    pub time: Breakdown,
    /// Model FLOPs utilisation, from 0 to 1: the time that the counted FLOPs of matrix products
    /// would take at the peak for their type, over the time of the steps after the warm-up, or without steps
    /// the time from the first work to the last.
    /// It is unknown if over half of those products' time has no formula.
    #[column(label = "MFU", unit = Share)]
    pub mfu: Option<f64>,
    /// The share of the products' time whose FLOPs are in the MFU.
    #[column(label = "counted for MFU")]
    pub mfu_counted_share: Option<f64>,
    /// How far its times may be from their true place on the host's clock.
    #[column(label = "clock uncertainty", short = "clock")]
    pub clock_uncertainty_ns: Option<i64>,
    /// How much faster than its stated rate its clock ran, in parts per million.
    pub clock_drift_ppm: Option<f64>,
    /// Its queues or streams, with the busiest first.
    #[column(rows)]
    pub queues: Vec<QueueRow>,
}

impl DeviceRow {
    pub(super) fn of(timeline: &Timeline, time: &Breakdown) -> Self {
        let Timeline { view, device, .. } = timeline;
        let mut row = Self {
            id: device.index,
            name: device.name.clone(),
            hardware: DeviceHardware::of(view, timeline.id),
            owner: view.owner(device.process),
            start_ns: view.relative(timeline.span.start),
            window_start_ns: view.relative(timeline.window.start),
            window_ns: length(&timeline.window),
            time: Breakdown {
                span_ns: length(&timeline.span),
                ..time.clone()
            },
            mfu: None,
            mfu_counted_share: None,
            clock_uncertainty_ns: device.clock_uncertainty_ns,
            clock_drift_ppm: device.clock_drift_ppm,
            queues: Vec::new(),
        };
        if !view.options.brief {
            row.queues = queues_of(timeline);
            row.sort_queues();
        }
        row
    }

    pub(super) fn is_same_device(&self, other: &Self) -> bool {
        self.owner == other.owner && self.id == other.id
    }

    /// Adds the row of a later cycle of the same process. The time between the two counts nowhere.
    pub(super) fn add_cycle(&mut self, later: Self) {
        add(&mut self.window_ns, later.window_ns);
        self.time.add(&later.time);
        for queue in later.queues {
            let mut known = self.queues.iter_mut();
            match known.find(|known| known.id == queue.id && known.name == queue.name) {
                Some(known) => known.add_cycle(&queue),
                None => self.queues.push(queue),
            }
        }
        self.sort_queues();
    }

    fn sort_queues(&mut self) {
        self.queues.sort_by_key(|queue| Reverse(queue.total_ns));
    }
}
