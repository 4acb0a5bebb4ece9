//! Adds what the sampler saw to the trace, as far as it is in the time that is kept.

use std::io;
use std::path::Path;

use devprof_record::session::Snapshot;
use devprof_record::settings::KeepLast;

use super::builder::Builder;
use super::sample_files::read_sample_files;

/// This must come after the events are read, which decide where `--keep-last` cuts.
pub(super) fn add_samples(
    builder: &mut Builder,
    folder: &Path,
    session: Option<&Snapshot>,
) -> io::Result<()> {
    let lacks_some = read_sample_files(builder, folder)?;
    let keep_last = session.and_then(|session| session.keep_last);
    if lacks_some && keep_last.is_none() {
        let warning = "some samples of the host are missing: they outgrew their eighth of the room \
                       (raise --max-size), or their files are damaged";
        builder.trace.capture.warnings.push(warning.into());
    }
    let from_ns = kept_from_ns(builder, keep_last);

    let trace = &mut builder.trace;
    let kept_of_process: Vec<_> = trace
        .processes
        .iter()
        .map(|process| builder.windows.of_sampled(process.pid.unwrap_or(0) as u32))
        .collect();
    let kept_of = |track: u32| &kept_of_process[trace.tracks[track as usize].process as usize];
    let mut samples = Vec::with_capacity(trace.samples.len());
    for sample in std::mem::take(&mut trace.samples) {
        for stretch in kept_of(sample.track).touching(sample.stretch()) {
            samples.extend(sample.cut_to(&(stretch.start.max(from_ns)..stretch.end)));
        }
    }
    trace.samples = samples;
    trace.pauses.retain(|pause| {
        pause.stretch().end >= from_ns && kept_of(pause.track).contains(pause.start_ns)
    });
    trace.sort_samples();
    Ok(())
}

fn kept_from_ns(builder: &Builder, keep_last: Option<KeepLast>) -> i64 {
    let last_sample_ns = builder.trace.samples.iter().map(|it| it.end_ns()).max();
    match (keep_last, last_sample_ns) {
        (Some(KeepLast::Time(time)), Some(end_ns)) if builder.last_event_ns == i64::MIN => {
            end_ns.saturating_sub(time.as_nanos().try_into().unwrap_or(i64::MAX))
        }
        (Some(_), _) => builder.complete_from_ns,
        (None, _) => i64::MIN,
    }
}
