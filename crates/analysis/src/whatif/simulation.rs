//! The graph of a whole run, and what replaying it says.

use std::borrow::Cow;
use std::collections::BTreeMap;

use devprof_table::{Row, percent};
use serde::Serialize;

use super::model::{Model, Models, Prepared, STRAGGLER};
use crate::bound_by::BoundBy;
use crate::findings::{Finding, key_of};
use crate::mend::Outcome;
use crate::replay::{Edit, Graph, Process, Replay, Replayer, join_collectives};
use crate::timeline::PathParts;

/// A replay with no change that is further than this from the measured time does not understand the
/// trace.
const MAX_ERROR: f64 = 0.05;
/// What a change does to caches, clocks and contention is not modelled. A range allows this share of the
/// gain for that, and as much of the new time. `docs/benchmarks.md` says how it was chosen.
const UNMODELLED: f64 = 0.1;
/// A change that gains nothing upsets little, but its range still allows this share of the time.
const LEAST_UNMODELLED: f64 = 0.02;

/// A replay of the trace with no change, beside what was measured. The times are those of a mean step
/// after the warm-up, or of the run if it has no steps. With several ranks they are the slowest one's.
#[derive(Clone, Debug, PartialEq, Serialize, Row)]
pub struct Baseline {
    /// How many steps were replayed. It is null for a run that has none.
    pub steps: Option<u64>,
    /// The time in the trace.
    pub measured_ns: i64,
    /// The time that follows from the dependencies.
    pub replayed_ns: i64,
    /// How far that is from the measured time, as a share of it.
    pub error_share: f64,
    /// The share of the time in which work waited for something that is not in the trace. The replay
    /// keeps each such wait as long as it was.
    pub unexplained_share: f64,
    /// Why the error is over 5%, in which case no prediction can be trusted. Otherwise it is null.
    pub not_understood: Option<String>,
}

impl Baseline {
    /// A clause that warns of much unexplained time.
    pub(super) fn unexplained_warning(&self) -> Option<String> {
        (self.unexplained_share > MAX_ERROR).then(|| {
            format!(
                "for {} of the time, work waited for something that is not in the trace, such as \
                 its launch or another process; those waits are kept, unless a fix is aimed at them",
                percent(self.unexplained_share)
            )
        })
    }
}

/// A replay with some changes.
#[derive(Clone, Debug, PartialEq, Serialize, Row)]
pub struct Prediction {
    /// The likely time.
    #[column(label = "time")]
    pub predicted_ns: i64,
    /// The time if all goes well.
    pub low_ns: i64,
    /// The time if the remedies are incomplete, and work depends on more than the trace shows.
    pub high_ns: i64,
    /// What takes the largest part of the critical path then, as in the verdict.
    #[column(label = "then bound by")]
    pub bound_by: BoundBy,
    /// That path.
    #[column(nested)]
    pub path: PathParts,
}

pub(crate) struct Simulation {
    pub(super) replayer: Replayer,
    pub(super) baseline: Baseline,
    /// The critical path with no change.
    pub(super) path: PathParts,
    /// The findings' remedies, by their keys.
    fixes: BTreeMap<String, Edit>,
    /// For each of the user's changes, what it does to all parts, and what else each part says of it.
    pub(super) changes: Vec<(Edit, Vec<Prepared>)>,
    pub(super) has_dropped_parts: bool,
    /// The index of the slowest process, with no change.
    slowest: usize,
}

impl Simulation {
    /// Returns `None` if there is nothing to replay.
    pub(crate) fn new(models: Models) -> Option<Self> {
        let mut parts = models.kept;
        parts.sort_by_cached_key(Model::owners);
        drop_other_meanings(&mut parts);
        let mut changes: Vec<(Edit, Vec<Prepared>)> = Vec::new();
        changes.resize_with(parts.first()?.changes.len(), Default::default);
        let mut graph = Graph::default();
        let mut fixes = BTreeMap::<String, Edit>::new();
        for model in parts {
            let first_node = graph.nodes.len() as u32;
            graph.append(model.graph);
            for (key, edit) in model.fixes {
                fixes.entry(key).or_default().append(edit, first_node);
            }
            for ((edit, of_parts), mut prepared) in changes.iter_mut().zip(model.changes) {
                edit.append(std::mem::take(&mut prepared.edit), first_node);
                of_parts.push(prepared);
            }
        }
        join_collectives(&mut graph);
        let mut replayer = Replayer::new(graph);
        let (slowest, measured_ns) = replayer.graph.slowest_measured();
        let unchanged = replayer.replay(&[], Outcome::Likely);
        let path = unchanged.path();
        let process = &replayer.graph.processes[slowest];
        let baseline = baseline(process, measured_ns, unchanged.step_ns(), &path);
        // A few long delays are the system's hiccups, and not a sign of something that sets the pace.
        replayer.uses_pins = baseline.unexplained_share > MAX_ERROR;
        Some(Self {
            baseline,
            path,
            replayer,
            fixes,
            changes,
            has_dropped_parts: models.has_dropped_parts,
            slowest,
        })
    }

    pub(super) fn graph(&self) -> &Graph {
        &self.replayer.graph
    }

    pub(super) fn process(&self) -> &Process {
        &self.graph().processes[self.slowest]
    }

    /// What mending a finding does, unless none of it is in the replayed time.
    pub(super) fn fix_of(&self, finding: &Finding) -> Option<Cow<'_, Edit>> {
        if finding.rule != STRAGGLER {
            return self
                .fixes
                .get(&key_of(finding))
                .filter(|it| !it.is_empty())
                .map(Cow::Borrowed);
        }
        let mut processes = self.graph().processes.iter();
        let straggler = processes.position(|it| it.owner == finding.owner)?;
        (self.graph().collectives.iter().any(|it| it.is_joined) && self.graph().processes.len() > 1)
            .then(|| Cow::Owned(Edit::without_straggler(straggler)))
    }

    /// What the remedy of one of the [`STANDING_FIXES`](super::model::STANDING_FIXES) does.
    pub(super) fn standing_fix(&self, rule: &str) -> Option<&Edit> {
        self.fixes.get(rule).filter(|it| !it.is_empty())
    }

    pub(super) fn has_device(&self) -> bool {
        self.graph()
            .lanes
            .iter()
            .any(|lane| lane.role.device().is_some())
    }

    pub(super) fn likely(&self, edits: &[&Edit]) -> Replay<'_> {
        self.replayer.replay(edits, Outcome::Likely)
    }

    pub(super) fn predict(&self, edits: &[&Edit]) -> Prediction {
        let replay = |outcome| self.replayer.replay(edits, outcome);
        let (likely, (best, worst_ns)) = rayon::join(
            || replay(Outcome::Likely),
            || {
                rayon::join(
                    || replay(Outcome::Best),
                    || replay(Outcome::Worst).step_ns(),
                )
            },
        );
        let likely_ns = likely.step_ns();
        let margin_ns = if edits.iter().all(|edit| edit.is_empty()) {
            0.0
        } else {
            self.margin_ns(likely_ns)
        };
        // The time that the replay could not explain may still be there afterwards.
        let missed_ns = (self.baseline.measured_ns - self.baseline.replayed_ns) as f64;
        let low_ns = best.step_ns().min(likely_ns) - margin_ns + missed_ns.min(0.0);
        // However much is gained, the work that remains must still be done.
        let least_ns = (1.0 - 2.0 * UNMODELLED) * best.busiest_lane_ns();
        let path = likely.path();
        Prediction {
            predicted_ns: likely_ns.round() as i64,
            low_ns: low_ns.max(least_ns).min(likely_ns).round() as i64,
            high_ns: (worst_ns.max(likely_ns) + margin_ns + missed_ns.max(0.0)).round() as i64,
            bound_by: path.bound_by(self.has_device()),
            path,
        }
    }

    /// Allows for what is not modelled, and for two standard errors of the mean step.
    fn margin_ns(&self, predicted_ns: f64) -> f64 {
        let gain_ns = (self.baseline.replayed_ns as f64 - predicted_ns).abs();
        let of_time_ns = (UNMODELLED * predicted_ns).min(LEAST_UNMODELLED * predicted_ns + gain_ns);
        let scatter = 2.0 * relative_standard_error(&self.process().steps_ns);
        UNMODELLED * gain_ns + of_time_ns + scatter * predicted_ns
    }
}

/// A name stands for the same kind of thing in every part. One that is a kernel's on one rank is not
/// taken for a part of another kernel's name on the next.
fn drop_other_meanings(parts: &mut [Model]) {
    for change in 0..parts.first().map_or(0, |part| part.changes.len()) {
        let kind = parts
            .iter()
            .filter_map(|part| part.changes[change].name_kind)
            .min();
        for prepared in parts.iter_mut().map(|part| &mut part.changes[change]) {
            if prepared.name_kind != kind {
                prepared.edit = Edit::default();
            }
        }
    }
}

/// The standard error of the mean of some times, as a share of that mean.
fn relative_standard_error(times: &[i64]) -> f64 {
    let count = times.len() as f64;
    let mean = times.iter().map(|&ns| ns as f64).sum::<f64>() / count;
    if times.len() < 2 || mean <= 0.0 {
        return 0.0;
    }
    let squares: f64 = times.iter().map(|&ns| (ns as f64 - mean).powi(2)).sum();
    (squares / (count - 1.0) / count).sqrt() / mean
}

fn baseline(process: &Process, measured_ns: f64, replayed_ns: f64, path: &PathParts) -> Baseline {
    let error_share = (replayed_ns - measured_ns) / measured_ns.max(1.0);
    Baseline {
        steps: Some(process.steps_ns.len() as u64).filter(|&count| count > 0),
        measured_ns: measured_ns.round() as i64,
        replayed_ns: replayed_ns.round() as i64,
        error_share,
        unexplained_share: path.unknown_ns as f64 / replayed_ns.max(1.0),
        not_understood: (error_share.abs() > MAX_ERROR)
            .then(|| why_not_understood(process, error_share)),
    }
}

fn why_not_understood(process: &Process, error_share: f64) -> String {
    let direction = if error_share < 0.0 {
        "shorter"
    } else {
        "longer"
    };
    let cause = if process.has_contradictions {
        "Work seems to start before it was launched, so the device's clock disagrees with the host's."
    } else {
        "Its times contradict the order of its threads, queues or ranks, so some of those wait for \
         each other in a way that it does not show."
    };
    format!(
        "The trace is not understood: a replay with no change is {} {direction} than what was measured. {cause}",
        percent(error_share.abs())
    )
}
