//! All ranks keep waiting for the same one.

use std::cmp::Reverse;

use crate::findings::finding::Finding;
use crate::findings::rule::{Check, Rule};
use crate::intervals::share;
use crate::labels::time;
use crate::tables::Tables;
use crate::tables::ranks::RankRow;

/// A rank that comes last less often than this may do so by chance.
const MIN_TIMES_LAST: u64 = 3;

pub(super) const RULE: Rule = Rule {
    name: "straggler",
    holds_when: "The others waited for one rank twice as long as for any other, and as the \
                 clocks' uncertainty explains",
    cost: "The time that all waited for it alone",
    checks: &[Check::AcrossRanks(check)],
};

fn check(Tables { ranks, .. }: &Tables) -> Option<Finding> {
    let mut paired: Vec<&RankRow> = ranks.iter().filter(|rank| rank.late_ns.is_some()).collect();
    paired.sort_by_key(|rank| Reverse(rank.late_ns));
    let [latest, runner_up, ..] = paired[..] else {
        return None;
    };
    let cost_ns = latest.late_ns?;
    let uncertainty_ns = ranks
        .iter()
        .filter_map(|rank| rank.clock_uncertainty_ns)
        .max()?;
    let noise_ns = uncertainty_ns.saturating_mul(latest.last as i64);
    if latest.last < MIN_TIMES_LAST || cost_ns / 2 <= noise_ns.max(runner_up.late_ns?) {
        return None;
    }
    let (difference, remedy) = match &latest.difference {
        Some(words) => (
            format!(" Against the mean of the others, it spent {words}."),
            "Share that work evenly among the ranks, or do it beside the steps. If the work is the \
             same, look for a slower host or a throttled device.",
        ),
        None => (
            String::new(),
            "Record the host's stacks on every rank, which `devprof record` does, and compare that \
             rank with another (--rank or --pid).",
        ),
    };
    Some(Finding {
        cost_ns,
        share: share(cost_ns, latest.window_ns)?,
        message: format!(
            "The others waited {} for {}, which was the last to join {} of {} collectives.{difference}",
            time(cost_ns),
            name_of(latest),
            latest.last,
            latest.paired
        ),
        remedy: remedy.into(),
        count: latest.last,
        owner: latest.owner.clone(),
        device: latest.device,
        devices: 1,
        ..Finding::default()
    })
}

fn name_of(row: &RankRow) -> String {
    match (row.owner.rank, row.owner.pid) {
        (Some(rank), _) => format!("rank {rank}"),
        (None, Some(pid)) => format!("process {pid}"),
        (None, None) => format!("device {}", row.device.unwrap_or(0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::Options;
    use crate::summary::Summary;
    use crate::test_trace::{TestTrace, US};

    /// Makes a rank that joins each of six all-reduces this many microseconds into it.
    fn rank(rank: u32, delays: [i64; 6]) -> Summary {
        let mut trace = TestTrace::new();
        trace.0.processes[0].rank = Some(rank);
        for (step, delay) in (0..).step_by(1000).zip(delays) {
            trace.kernel(
                "ncclKernel_AllReduce",
                step + delay,
                step + delay..step + 900,
            );
        }
        Summary::of(&trace.0, &Options::default())
    }

    fn straggler(first: [i64; 6], second: [i64; 6]) -> Option<Finding> {
        let report = rank(0, first)
            .merge(rank(1, second))
            .into_report(&Options::default());
        report.findings.into_iter().find(|it| it.rule == RULE.name)
    }

    #[test]
    fn a_rank_that_is_always_last_is_blamed() {
        let finding = straggler([0; 6], [500; 6]).unwrap();
        assert_eq!((finding.owner.rank, finding.cost_ns), (Some(1), 3000 * US));
    }

    #[test]
    fn ranks_that_take_turns_are_not() {
        assert_eq!(
            straggler([500, 0, 500, 0, 500, 0], [0, 500, 0, 500, 0, 500]),
            None
        );
    }
}
