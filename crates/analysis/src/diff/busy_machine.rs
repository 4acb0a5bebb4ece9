//! Tells a change that comes of other programs on the machine from one that is the program's own.

use super::cpu_wait::Load;
use super::verdict::{Judgement, Verdict};

/// The two sides' shares must differ by this much, which an idle machine's own chores never cause.
const MIN_SHARE_DIFFERENCE: f64 = 0.05;
/// A change is inconclusive if waiting for a CPU explains at least this share of it.
const MIN_EXPLAINED: f64 = 0.5;

/// Makes the verdict on a time that the CPU bounds inconclusive, if the two sides' loads explain it.
pub(super) fn reconsider(judgement: &mut Judgement, before: Load, after: Load) {
    let change_ns = judgement.after.time_ns - judgement.before.time_ns;
    let explained_ns =
        after.lost_of(judgement.after.time_ns) - before.lost_of(judgement.before.time_ns);
    if matches!(judgement.verdict, Verdict::Slower | Verdict::Faster)
        && (after.share - before.share).abs() >= MIN_SHARE_DIFFERENCE
        && explained_ns / change_ns >= MIN_EXPLAINED
    {
        judgement.verdict = Verdict::Inconclusive;
    }
}

#[cfg(test)]
mod tests {
    use devprof_trace::ThreadState;

    use super::*;
    use crate::diff::{Diff, Run};
    use crate::options::Options;
    use crate::test_trace::TestTrace;

    /// Ten steps, in each of which the host runs and then waits for a CPU before a kernel of 1 ms.
    fn run(running_us: i64, waiting_us: i64, state: ThreadState) -> Run {
        let mut trace = TestTrace::new();
        let step_us = running_us + waiting_us + 1000;
        for step in 0..10 {
            let start = step * step_us;
            let launch = start + running_us + waiting_us;
            trace.sample(&["work"], ThreadState::Running, start..start + running_us);
            trace.sample(&["work"], state, start + running_us..launch);
            trace.kernel("kernel", launch, launch..launch + 1000);
            let name = format!("ProfilerStep#{step}");
            trace.host(devprof_trace::Kind::Range, &name, start..start + step_us);
        }
        Run::of(&trace.0, &Options::default())
    }

    fn verdict(after: Run) -> (Verdict, bool) {
        let before = run(10_000, 0, ThreadState::Running);
        let diff = Diff::of(before.into(), after.into(), Some(5.0));
        (diff.overall[0].verdict, diff.regressed)
    }

    #[test]
    fn only_a_change_that_other_programs_explain_is_inconclusive() {
        let on_busy_machine = run(10_000, 10_000, ThreadState::Preempted);
        assert_eq!(verdict(on_busy_machine), (Verdict::Inconclusive, false));
        let with_too_many_threads = run(10_000, 10_000, ThreadState::Queued);
        assert_eq!(verdict(with_too_many_threads), (Verdict::Slower, true));
        let also_slower_itself = run(20_000, 3000, ThreadState::Preempted);
        assert_eq!(verdict(also_slower_itself), (Verdict::Slower, true));
    }
}
