//! Where the time of a step or of a rank went, in a form that can be compared with another's.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use devprof_trace::{PauseKind, ThreadState};
use serde::{Deserialize, Serialize};

use super::account::{Activity, IdleCharge};
use super::culprit::Culprit;
use super::stacks::HostStacks;
use crate::intervals::add;
use crate::labels::{listed, time};

/// A difference is named if it is at least this share of what is to be explained.
const MIN_SHARE: f64 = 0.2;
const MAX_DIFFERENCES: usize = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Entry {
    ns: i64,
    /// It completes "it spent 2 s more".
    words: String,
}

/// The key says what two profiles must agree on for an entry to be the same.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Profile(BTreeMap<String, Entry>);

impl Profile {
    pub(crate) fn add(&mut self, words: String, ns: i64) {
        self.add_as(words.clone(), words, ns);
    }

    fn add_as(&mut self, key: String, words: String, ns: i64) {
        add(
            &mut self.0.entry(key).or_insert(Entry { ns: 0, words }).ns,
            ns,
        );
    }

    pub(crate) fn add_idle_time(&mut self, stacks: &HostStacks, charges: &[IdleCharge]) {
        for charge in charges {
            let words = match charge.activity {
                Activity::Paused(PauseKind::Collection, _) => "collecting garbage",
                Activity::Paused(PauseKind::Compile, _) => "compiling",
                Activity::Sampled(ThreadState::Gil) => "waiting for the GIL",
                Activity::Sampled(state) if state.lacks_cpu() => "waiting for a CPU",
                _ => continue,
            };
            self.add(words.into(), charge.ns);
        }
        let own = charges.iter().filter(|it| it.activity.is_functions_own());
        for culprit in Culprit::all(stacks, own.copied()) {
            let function = stacks.function_of(culprit.frame);
            let key = format!(
                "{} {}",
                function.name,
                function.file.as_deref().unwrap_or("")
            );
            let calls = culprit.main_calls().map(|calls| format!(" → {calls}"));
            let words = format!("in {}{}", culprit.name(), calls.unwrap_or_default());
            self.add_as(key, words, culprit.ns);
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (key, entry) in other.0 {
            self.add_as(key, entry.words, entry.ns);
        }
    }

    /// Says on what this profile spent more than the mean of some others, whose sum is `others`.
    /// The words complete "it spent". They are `None` if nothing explains much of `excess_ns`.
    pub(crate) fn excess_over(
        &self,
        others: &Self,
        count: usize,
        excess_ns: i64,
    ) -> Option<String> {
        let mut differences = Vec::new();
        for (key, entry) in &self.0 {
            let usual_ns = others
                .0
                .get(key)
                .map_or(0, |it| it.ns / count.max(1) as i64);
            let more_ns = entry.ns.saturating_sub(usual_ns);
            if more_ns > 0 && more_ns as f64 >= MIN_SHARE * excess_ns as f64 {
                differences.push((more_ns, &entry.words));
            }
        }
        differences.sort_by_key(|&(ns, _)| Reverse(ns));
        let largest = differences.into_iter().take(MAX_DIFFERENCES);
        let parts: Vec<String> = largest
            .map(|(ns, words)| format!("{} more {words}", time(ns)))
            .collect();
        (!parts.is_empty()).then(|| listed(&parts))
    }
}
