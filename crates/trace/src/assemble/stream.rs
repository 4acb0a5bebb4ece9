//! Reads one stream, which is what one copy of the recorder wrote, into the trace.

use std::io;

use devprof_record::read;
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::context::StreamContext;
use super::declarations::Declarations;
use super::events::EventReader;
use super::rows::LaneRows;

/// Returns the rows of each lane, by the lane's number.
pub(super) fn read_stream(
    builder: &mut Builder,
    stream: &read::Stream,
    mut declarations: Declarations,
) -> io::Result<FxHashMap<u32, LaneRows>> {
    let process = add_process(builder, stream, &mut declarations);
    let mut reader = EventReader::new(StreamContext::new(builder, declarations, process, stream));
    let mut rows_of_lane = FxHashMap::default();
    for lane in &stream.lanes {
        rows_of_lane.insert(lane.number, reader.read_lane(lane)?);
    }
    reader.finish(&rows_of_lane, stream.pid);
    Ok(rows_of_lane)
}

/// Adds the stream's process to the trace, with all that the metadata lane says of it.
fn add_process(
    builder: &mut Builder,
    stream: &read::Stream,
    declarations: &mut Declarations,
) -> u32 {
    let process = builder.process(stream.pid, declarations.process.take());
    let life = &mut builder.lives[process as usize];
    // After an `exec` the earlier program has no exit of its own.
    life.has_exited |= declarations.has_exited;
    // Streams come oldest first, so after an `exec` this is the later program's answer.
    life.is_worker = declarations.is_worker;
    if let Some(ticks) = declarations.last_record {
        life.last_seen_ns = life.last_seen_ns.max(builder.clock.ns(ticks));
    }

    // A running program may have made a lane since its files were listed.
    let lacks_lane = declarations.lane_count > stream.lanes.len() && !stream.running;
    builder.losses.damaged += u64::from(lacks_lane);

    let capture = &mut builder.trace.capture;
    move_new_texts(&mut declarations.warnings, &mut capture.warnings);
    move_new_texts(&mut declarations.gaps, &mut capture.gaps);
    for named in declarations.thread_names.drain(..) {
        let track = builder.thread(process, named.thread_id, "");
        builder.trace.tracks[track as usize].name = Some(named.name);
    }
    process
}

fn move_new_texts(from: &mut Vec<String>, to: &mut Vec<String>) {
    for text in from.drain(..) {
        if !to.contains(&text) {
            to.push(text);
        }
    }
}
