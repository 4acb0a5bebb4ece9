//! The last steps of assembling: removing what is not to be kept, and describing what was lost.

use devprof_record::session::Snapshot;

use super::builder::{Builder, non_empty};
use super::dependencies::{StatedTracks, add_dependencies};
use super::endings::{AbruptEndings, Kills, close_spans_of_stopped_workers, may_hang};
use super::losses::has_exited_with_0;
use super::replayed::UnknownLaunches;
use super::rows::contains_row;
use crate::{Trace, mark_fallbacks, mark_traced_ops, shorten_impossible_work};

pub(super) fn finish(
    mut builder: Builder,
    session: Option<&Snapshot>,
    is_running: bool,
    kills: &Kills,
) -> Trace {
    let dropped_by_driver = builder.reported.dropped;
    let (unwanted, stated_tracks) = link_work(&mut builder);
    let unknown_launches = mark_replayed_work(&mut builder);
    remove_unwanted_spans(&mut builder, unwanted);
    if let Some(session) = session {
        remove_spans_with_lost_ends(&mut builder, session);
    }
    if lacks_beginning(&builder) {
        remove_beginning(&mut builder);
    }
    state_kept_time(&mut builder, session, is_running);

    let mut trace = builder.trace;
    trace.memory.sort_by_key(|event| event.time_ns);
    trace.counters.sort_by_key(|sample| sample.time_ns);
    trace.capture.origin_ns = builder.clock.origin_ns;
    trace.capture.command = session.and_then(|session| non_empty(&session.command));

    if has_exited_with_0(session) {
        close_spans_of_stopped_workers(&mut trace, &builder.lives, kills);
    }
    let abrupt = AbruptEndings::find(&trace, &builder.lives, kills);
    builder
        .losses
        .describe(&mut trace.capture, session, is_running, &abrupt);
    if let (Some(middle), Some(session)) = (&builder.middle, session) {
        middle.describe(&mut trace.capture, builder.complete_from_ns, session);
    }
    trace.capture.dropped = trace.capture.dropped.saturating_add(dropped_by_driver);
    trace.count_refused_spans();
    trace.capture.has_event_ids = stated_tracks.are_all_of(&trace);

    shorten_impossible_work(&mut trace);
    builder.windows.describe(&mut trace);
    unknown_launches.describe(&mut trace);
    mark_traced_ops(&mut trace);
    mark_fallbacks(&mut trace);
    trace
}

/// Ties work to its launches and to what waited for it. Returns the rows that are outside the
/// window, and the tracks whose waits are all known.
fn link_work(builder: &mut Builder) -> (Vec<u32>, StatedTracks) {
    let is_whole_window = builder.windows.saved.is_some() && !lacks_beginning(builder);
    let has_discarded_events = builder.losses.discarded > 0 && !is_whole_window;
    let mut reported = std::mem::take(&mut builder.reported);
    let outside_window = reported.finish(
        &mut builder.trace,
        has_discarded_events,
        &mut builder.untimed,
    );
    let programs = std::mem::take(&mut builder.programs);
    let stated_tracks = add_dependencies(&mut builder.trace, programs, &mut reported);
    (outside_window, stated_tracks)
}

fn mark_replayed_work(builder: &mut Builder) -> UnknownLaunches {
    let mut unknown = UnknownLaunches::default();
    for replayed in std::mem::take(&mut builder.replayed) {
        replayed.mark_work(&mut builder.trace, &builder.clock, &mut unknown);
    }
    unknown
}

/// Removes the spans that are `unwanted` already, have no time, or are in a removed middle.
///
/// They go in one pass, since removing rows renumbers the others.
fn remove_unwanted_spans(builder: &mut Builder, mut unwanted: Vec<u32>) {
    builder.losses.untimed = builder.untimed.len() as u64;
    unwanted.append(&mut builder.untimed);
    unwanted.sort_unstable();
    remove_middle(builder, &mut unwanted);
    extend_open_host_spans(builder);
    if !unwanted.is_empty() {
        builder
            .trace
            .retain_spans(|_, _, row| !contains_row(&unwanted, row));
    }
}

/// Removes the samples in the middle, and adds the rows of its spans to `unwanted`, which stays in
/// ascending order.
fn remove_middle(builder: &mut Builder, unwanted: &mut Vec<u32>) {
    let Some(middle) = &builder.middle else {
        return;
    };
    let end_ns = builder.complete_from_ns;
    let time = middle.start_ns..end_ns;
    builder
        .losses
        .discard_samples(&mut builder.trace, |ns| time.contains(&ns));

    let mut in_middle = Vec::new();
    for row in 0..builder.trace.spans.len() {
        // A row that is already unwanted must not be counted as a loss again.
        if middle.removes(&builder.trace, row, end_ns, &builder.lives)
            && !contains_row(unwanted, row)
        {
            in_middle.push(row as u32);
        }
    }
    builder.losses.discarded += in_middle.len() as u64;
    unwanted.append(&mut in_middle);
    unwanted.sort_unstable();
    builder.windows.split_at(middle.start_ns);
}

/// A host span that never ended was open for as long as its process is known to have lived.
fn extend_open_host_spans(builder: &mut Builder) {
    let spans = &mut builder.trace.spans;
    for row in 0..spans.len() {
        if !spans.unfinished[row] {
            continue;
        }
        let track = &builder.trace.tracks[spans.track[row] as usize];
        if track.device.is_none() {
            let last_seen_ns = builder.lives[track.process as usize].last_seen_ns;
            spans.duration[row] = last_seen_ns.saturating_sub(spans.start[row]).max(0);
        }
    }
}

/// A span whose end may have found no room is no evidence of a hang.
fn remove_spans_with_lost_ends(builder: &mut Builder, session: &Snapshot) {
    if session.lost_ends == 0 {
        return;
    }
    let last_loss_ns = session
        .last_lost_end
        .map_or(i64::MAX, |ticks| builder.clock.ns(ticks));
    builder.losses.dropped += builder
        .trace
        .retain_spans(|spans, _, row| !spans.unfinished[row] || spans.start[row] > last_loss_ns);
}

/// Says whether `--keep-last` has removed the beginning of the run.
fn lacks_beginning(builder: &Builder) -> bool {
    builder.middle.is_none() && builder.complete_from_ns > i64::MIN
}

/// Removes what ended before the time from which every thread's events are there.
fn remove_beginning(builder: &mut Builder) {
    let from_ns = builder.complete_from_ns;
    let trace = &mut builder.trace;
    builder.losses.discard_samples(trace, |ns| ns < from_ns);
    builder.losses.discarded += trace.retain_spans(|spans, track, row| {
        if !spans.unfinished[row] {
            return spans.end(row) >= from_ns;
        }
        // The end of an earlier span may have gone with another thread's log, so it stays only if
        // it can be a hang.
        spans.start[row] >= from_ns || may_hang(track, &builder.lives)
    });
}

/// States which stretch of the run the trace covers, if that is not the whole.
fn state_kept_time(builder: &mut Builder, session: Option<&Snapshot>, is_running: bool) {
    let window = builder.windows.time.clone();
    let mut from_ns = window.start;
    if lacks_beginning(builder) && builder.losses.discarded > 0 {
        from_ns = from_ns.max(builder.complete_from_ns);
    }
    if from_ns > builder.clock.origin_ns {
        builder.trace.capture.kept_from_ns = Some(from_ns);
    }

    let Some(session) = session else {
        return;
    };
    let has_window_end = session.window.end != u64::MAX;
    let has_outlived_window = match session.last_sample {
        Some(last) => builder.clock.ns(last.before) > window.end,
        None => is_running,
    };
    if has_window_end && has_outlived_window {
        builder.trace.capture.kept_to_ns = Some(window.end);
    }
}
