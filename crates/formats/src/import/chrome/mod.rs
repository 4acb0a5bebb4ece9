//! Chrome's trace JSON, of which PyTorch's is a dialect.

mod arguments;
mod event;
mod merge;
mod places;

use serde::Deserialize;

use super::builder::Builder;
use super::json::{self, Salvage};
use super::stream::Stream;
use super::{Refusal, rocprof};
use merge::Merger;

#[derive(Deserialize)]
struct DeviceProperties {
    id: u32,
    name: String,
}

#[derive(Deserialize)]
struct DistributedInfo {
    rank: u32,
    world_size: Option<u32>,
}

/// They come before or after the events, as the writer pleased.
const KEYS: [&str; 10] = [
    "ph",
    "traceEvents",
    "deviceProperties",
    "computeProperties",
    "distributedInfo",
    "baseTimeNanoseconds",
    "host_name",
    "INFO",
    "WARNING",
    rocprof::KEY,
];

pub(super) fn read(stream: &mut Stream) -> Result<Builder, Refusal> {
    let mut merger = Merger::default();
    if json::opens_array(stream) {
        let salvage = events(stream, &mut merger);
        if salvage.kept == 0 {
            return Err(Refusal::NotATrace("it is a list with no trace event in it".into()));
        }
        if salvage.is_cut {
            merger.builder.note_cut();
        } else if !salvage.is_closed && salvage.dropped == 0 {
            let warning = "the list of events is not closed; the format allows that, but the writer may have been stopped";
            merger.builder.trace.capture.warnings.push(warning.into());
        }
        let mut is_closed = salvage.is_closed;
        while is_closed && json::seek(stream, &["ph"]).is_some() {
            is_closed = events(stream, &mut merger).is_closed;
        }
        return Ok(merger.finish());
    }

    let (mut has_events, mut is_closed, mut devices) = (false, false, Vec::<DeviceProperties>::new());
    while let Some(key) = json::seek(stream, &KEYS) {
        let builder = &mut merger.builder;
        match key {
            rocprof::KEY if !has_events => return Ok(rocprof::read(stream)),
            // Events after the end of their list show that damage ended it.
            "traceEvents" | "ph" if json::opens_array(stream) || key == "ph" && is_closed => {
                let salvage = events(stream, &mut merger);
                if salvage.is_cut || !salvage.is_closed && salvage.dropped == 0 {
                    merger.builder.note_cut();
                }
                (has_events, is_closed) = (true, salvage.is_closed);
            }
            "deviceProperties" | "computeProperties" => {
                devices.extend(json::value::<Vec<_>>(stream).unwrap_or_default())
            }
            "distributedInfo" => {
                if let Some(DistributedInfo { rank, world_size }) = json::value(stream) {
                    (builder.rank, builder.trace.capture.world_size) = (Some(rank), world_size);
                }
            }
            "baseTimeNanoseconds" => builder.base_ns = json::value(stream).unwrap_or(0),
            "host_name" => builder.host = json::value(stream),
            "INFO" | "WARNING" => {
                let is_full = |line: &String| {
                    line.contains("stopped early? = 1") || line.contains("Exceeded max GPU buffer")
                };
                if json::value::<Vec<String>>(stream).is_some_and(|lines| lines.iter().any(is_full)) {
                    builder.gap("PyTorch's buffers for GPU events filled up, so later ones are missing; profile fewer steps".into());
                }
            }
            _ => {}
        }
    }
    if !has_events {
        return Err(Refusal::NotATrace("it has no list of `traceEvents`, or is cut before it".into()));
    }
    let mut builder = merger.finish();
    for device in &mut builder.trace.devices {
        let named =
            devices.iter().find(|properties| properties.id == device.index && !properties.name.is_empty());
        device.name = named.map(|properties| properties.name.clone()).or(device.name.take());
    }
    Ok(builder)
}

fn events(stream: &mut Stream, merger: &mut Merger) -> Salvage {
    let salvage = json::read_array(stream, event::parse, |batch| merger.merge(batch));
    merger.builder.count(salvage);
    salvage
}
