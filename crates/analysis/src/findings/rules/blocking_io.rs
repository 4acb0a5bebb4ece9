//! The device waits while the host reads or writes.

use crate::findings::cases::Problem;
use crate::findings::host::HostScope;
use crate::findings::rule::{Check, Rule};

pub(super) const RULE: Rule = Rule {
    name: "blocking_io",
    holds_when: "As for `host_function`, where most of the function's time was in a file, a socket \
                 or a pipe",
    cost: "The function's idle time",
    checks: &[Check::Functions(check)],
};

const REMEDY: &str = "Read ahead or write behind in another thread, move less, or use faster \
                      storage. If it waits for requests, leave that time out with --from and --to.";

fn check(host: &HostScope) -> Vec<Problem> {
    let culprits = host.named_culprits(true);
    let remedy = |culprit| host.remedy_for_outside_wait(culprit).unwrap_or(REMEDY);
    culprits.map(|it| host.problem_of(it, remedy(it))).collect()
}
