//! Explaining why a recording has no device work.

use devprof_trace::{Trace, vocabulary};
use serde::{Deserialize, Serialize};

use crate::apis::{self, Evidence, Hooks};
use crate::loaded_apis::LoadedApis;

/// What the launcher knows about a run, beyond what is in its trace.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunFacts {
    pub(crate) loaded: LoadedApis,
    pub(crate) hooks: Hooks,
    /// The names that were given to `--api`.
    pub(crate) requested: Vec<String>,
    pub(crate) command_line: String,
    /// Some process began to record, though perhaps outside the time window.
    pub(crate) had_streams: bool,
    /// `--delay` or `--duration` was given.
    pub(crate) has_time_window: bool,
}

/// Returns the likely reasons why `trace` has no device work. It is empty if there is some.
pub(crate) fn explain(trace: &Trace, facts: &RunFacts) -> Vec<String> {
    let mut warnings = Vec::new();
    if trace.tracks.iter().any(|track| track.device.is_some()) {
        return warnings;
    }
    let has_events = has_events(trace);
    if !has_events {
        warnings.push(nothing_captured(trace, &facts.hooks));
        if facts.has_time_window {
            let warning = "only the window of --delay and --duration was recorded; check that the \
                program was at work in it";
            warnings.push(warning.into());
        }
    }
    for api in apis::ALL {
        let evidence = Evidence {
            trace,
            has_events,
            had_streams: facts.had_streams,
            has_time_window: facts.has_time_window,
            command_line: &facts.command_line,
            is_requested: facts.requested.iter().any(|name| name == api.name),
            is_hooked: facts.hooks.is_on(api),
            is_loaded: facts.loaded.contains(api),
        };
        warnings.extend((api.explain_absence)(&evidence));
    }
    warnings
}

/// Events that were recorded and then lost count too.
fn has_events(trace: &Trace) -> bool {
    // The sampler keeps a counter of its own.
    let mut counters = trace.counter_tracks.iter();
    let has_counter = counters.any(|it| &trace.names[it.name] != vocabulary::THROTTLED);
    let kept = trace.spans.len() + trace.memory.len() + usize::from(has_counter);
    kept > 0 || trace.capture.dropped > 0 || trace.capture.discarded > 0
}

fn nothing_captured(trace: &Trace, hooks: &Hooks) -> String {
    let mut sources = String::new();
    let hooked = apis::ALL.iter().filter(|api| hooks.is_on(api));
    for api in hooked.filter(|api| !api.looked_for.is_empty()) {
        sources += api.looked_for;
        sources += ", ";
    }
    if !sources.is_empty() {
        sources += "and ";
    }
    let but_samples = match trace.samples.is_empty() {
        true => "",
        false => " but samples of the host",
    };
    format!(
        "nothing was captured{but_samples}: devprof looked for {sources}events from the devprof \
         crate or header, in the program and its children"
    )
}
