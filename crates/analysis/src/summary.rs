//! Reduces each part of a run to figures that merge, and turns those into a report.

use devprof_trace::Trace;
use serde::{Deserialize, Serialize};

use crate::capture::{CaptureRow, Captures};
use crate::findings::{Finding, Findings};
use crate::groups::Groups;
use crate::options::Options;
use crate::part::Part;
use crate::report::Report;
use crate::tables::{Merged, TableSummaries, Tables};
use crate::timeline::Host;
use crate::view::View;
use crate::whatif::{Models, ProposedChange, Scope, Simulation, WhatIf, WhatIfError};

/// The figures of some parts of a run, before they are sorted and rounded.
///
/// It is serialised to travel from a Dask worker. Both ends are the same version of devprof, so
/// that form is not permanent.
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    captures: Captures,
    groups: Groups,
    tables: TableSummaries,
    findings: Findings,
    models: Models,
}

impl Summary {
    pub fn of(trace: &Trace, options: &Options) -> Self {
        Self::for_scope(trace, options, Scope::Report)
    }

    /// Keeps what [`into_what_if`](Self::into_what_if) needs for these changes.
    pub fn for_what_if(trace: &Trace, options: &Options, changes: &[ProposedChange]) -> Self {
        Self::for_scope(trace, options, Scope::WhatIf(changes))
    }

    fn for_scope(trace: &Trace, options: &Options, replay_scope: Scope) -> Self {
        let view = &View::new(trace, options);
        let needs_tables = replay_scope.needs_tables();
        let mut summary = Self::default();
        rayon::scope(|scope| {
            if needs_tables {
                scope.spawn(|_| summary.groups = Groups::of(view));
            }
            scope.spawn(|_| summary.captures = Captures::of(view));
            let hosts = Host::all(view);
            let part = Part::new(view, &hosts);
            rayon::join(
                || (summary.findings, summary.models) = findings_and_models(&part, replay_scope),
                || {
                    if needs_tables {
                        summary.tables = TableSummaries::of(&part);
                    }
                },
            );
        });
        summary
    }

    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        self.captures.merge(other.captures);
        self.groups.merge(other.groups);
        self.tables.merge(other.tables);
        self.findings.merge(other.findings);
        self.models.merge(other.models);
        self
    }

    pub fn into_report(self, options: &Options) -> Report {
        let mut finished = self.finish(options);
        let plan = finished
            .simulation
            .map(|it| it.plan(&mut finished.findings));
        Report::new(
            finished.capture,
            finished.findings,
            plan,
            finished.tables,
            &options.sort,
        )
    }

    /// `changes` must be those that the summaries were made for.
    pub fn into_what_if(
        self,
        options: &Options,
        changes: &[ProposedChange],
    ) -> Result<WhatIf, WhatIfError> {
        let mut finished = self.finish(options);
        let simulation = finished.simulation.ok_or_else(|| {
            options
                .selection()
                .map_or(WhatIfError::NothingToReplay, WhatIfError::NothingSelected)
        })?;
        simulation.answer(changes, &mut finished.findings, finished.capture)
    }

    fn finish(self, options: &Options) -> Finished {
        let mut capture = self.captures.into_row();
        capture.selection = options.selection();
        let mut merged = Merged {
            options,
            groups: self.groups,
            warnings: &mut capture.warnings,
        };
        let (tables, simulation) = rayon::join(
            || self.tables.into_tables(&mut merged),
            || Simulation::new(self.models),
        );
        Finished {
            capture,
            findings: self.findings.into_rows(&tables, options),
            tables,
            simulation,
        }
    }
}

/// What the merged summaries of a whole run come to.
struct Finished {
    capture: CaptureRow,
    tables: Tables,
    findings: Vec<Finding>,
    simulation: Option<Simulation>,
}

/// A brief report replays nothing.
fn findings_and_models(part: &Part, scope: Scope) -> (Findings, Models) {
    if part.view.options.brief {
        return (Findings::of(part).0, Models::default());
    }
    // The graph is built on one thread and takes longest, so it starts first.
    let (built, (findings, mends)) = rayon::join(|| scope.build(part), || Findings::of(part));
    (findings, Models::of(part, built, &mends, scope))
}

#[cfg(test)]
mod tests {
    use devprof_trace::{Direction, Kind};

    use super::*;
    use crate::test_trace::{TestTrace, copy_of};

    #[test]
    fn a_summary_gives_the_same_report_after_travelling_from_a_worker() {
        let mut trace = TestTrace::with_stall(|trace| {
            trace.copy(Kind::Wait, copy_of(Direction::DeviceToHost, 4), 100..120);
            trace.kernel("ncclKernel_AllReduce", 130, 130..150);
        });
        trace.host(Kind::Range, "ProfilerStep#1", 0..300);
        let open = trace.host(Kind::Op, "mm", 190..250);
        trace.0.spans.unfinished[open] = true;

        let options = Options::default();
        let packed = rmp_serde::to_vec_named(&Summary::of(&trace.0, &options)).unwrap();
        let arrived = Summary::default().merge(rmp_serde::from_slice(&packed).unwrap());
        assert_eq!(arrived.into_report(&options), trace.report());
    }
}
