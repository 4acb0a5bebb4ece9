//! Says what flight-recorder dumps show when they have no verdict.
//!
//! Dumps hold nothing else to report, and ranks that are all stuck in one collective look the same
//! as ranks that were dumped in the middle of it.

use std::collections::BTreeMap;

use devprof_text::{count, counted};

use super::job::Job;
use super::rank::Rank;
use super::verdict::ranks_in_words;
use super::waits::Waits;

const MAX_LISTED_CALLS: usize = 3;

/// Gives nothing for a recording.
pub(crate) fn remarks_on_dumps(ranks: &[Rank]) -> Vec<String> {
    let job = ranks.iter().all(|it| it.is_dump).then(|| Job::new(ranks));
    let Some(job) = job.flatten() else {
        return Vec::new();
    };
    let mut remarks = vec![unfinished_calls(&job)];
    let missing = Vec::from_iter(job.without_dumps.iter().copied());
    if !missing.is_empty() {
        remarks.push(format!(
            "{} missing ({}); for a verdict, put the dumps of all ranks in one folder and give that",
            counted(missing.len() as u64, "dump is", "dumps are"),
            ranks_in_words(&missing)
        ));
    }
    remarks
}

fn unfinished_calls(job: &Job) -> String {
    let waits = Waits::of(job);
    let mut by_call = BTreeMap::<String, Vec<u32>>::new();
    for &rank in job.ranks.keys() {
        if let Some(call) = waits.call_waited_in(rank) {
            by_call.entry(call.in_words()).or_default().push(rank);
        }
    }
    let Some((call, waiters)) = by_call.first_key_value() else {
        return "no call is unfinished, so there is no sign of a hang".into();
    };
    let has_everyone = waiters.len() == job.ranks.len() && job.without_dumps.is_empty();
    if has_everyone && waiters.len() > 1 {
        return format!(
            "all {} ranks are in {call}, and none is behind; if the job was stuck, look at the \
             network and the devices",
            count(waiters.len() as u64)
        );
    }
    let mut parts = Vec::new();
    for (call, waiters) in by_call.iter().take(MAX_LISTED_CALLS) {
        let verb = if waiters.len() == 1 { "is" } else { "are" };
        parts.push(format!("{} {verb} in {call}", ranks_in_words(waiters)));
    }
    if by_call.len() > MAX_LISTED_CALLS {
        parts.push(format!("in all, {} calls are unfinished", by_call.len()));
    }
    format!("no rank is known to hold up another: {}", parts.join("; "))
}
