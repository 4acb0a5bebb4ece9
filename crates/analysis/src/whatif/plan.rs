//! Puts the findings' fixes in the order that gains most soonest.

use std::borrow::Cow;

use devprof_table::Row;
use rayon::prelude::*;
use serde::Serialize;

use super::drawing::{self, Drawing};
use super::model::STANDING_FIXES;
use super::simulation::{Baseline, Prediction, Simulation};
use crate::findings::{Finding, key_of};
use crate::replay::Edit;
use crate::timeline::PathParts;

/// The plan is made of at most this many of the findings, the costliest first.
const MAX_FINDINGS: usize = 8;
/// A fix is left out if the plan would gain less than this share of the present time by it.
const MIN_GAIN: f64 = 0.01;

/// The fixes that are worth making, in the best order. It is null where there is nothing to replay.
#[derive(Clone, Debug, PartialEq, Serialize, Row)]
pub struct Plan {
    #[serde(flatten)]
    pub baseline: Baseline,
    /// The critical path with no change.
    #[column(nested)]
    pub path: PathParts,
    /// Whether all steps and ranks were replayed. A report leaves some out of a very large trace.
    pub is_whole: bool,
    /// It is empty if the trace is not understood.
    #[column(rows)]
    pub fixes: Vec<PlannedFix>,
    #[serde(skip)]
    pub(crate) drawing: Option<Drawing>,
}

/// One fix of a plan, with the time once it and those before it are made.
#[derive(Clone, Debug, PartialEq, Serialize, Row)]
pub struct PlannedFix {
    /// The rule of its finding.
    pub rule: String,
    /// The function of its finding, for a rule that has one finding for each.
    pub function: Option<String>,
    /// Whether the report has a finding for it. One that matters only after other fixes may have none.
    pub has_finding: bool,
    /// What it gains beyond the fixes before it.
    #[column(label = "gains")]
    pub gain_ns: i64,
    #[serde(flatten)]
    pub after: Prediction,
}

/// Something that could be mended.
struct Fix<'a> {
    rule: String,
    function: Option<String>,
    /// The index of its finding.
    finding: Option<usize>,
    edit: Cow<'a, Edit>,
    /// It cannot shorten a step by more than this, whatever else has been mended.
    most_gain_ns: f64,
}

type Candidate<'a> = &'a Fix<'a>;

impl Simulation {
    /// Also gives each finding its predicted gain. The findings are in the order of their cost.
    pub(crate) fn plan(&self, findings: &mut [Finding]) -> Plan {
        let mut plan = Plan {
            baseline: self.baseline.clone(),
            path: self.path.clone(),
            is_whole: !self.graph().is_cut_short && !self.has_dropped_parts,
            fixes: Vec::new(),
            drawing: None,
        };
        if plan.baseline.not_understood.is_some() {
            return plan;
        }
        let fixes = self.possible_fixes(findings);
        let mut candidates: Vec<(Candidate, f64)> = fixes
            .par_iter()
            .map(|fix| (fix, self.time_with(&[fix])))
            .collect();
        for &(fix, ns) in &candidates {
            if let Some(index) = fix.finding.filter(|_| !self.graph().is_cut_short) {
                let gain_ns = (self.baseline.replayed_ns as f64 - ns.round()).max(0.0);
                findings[index].predicted_gain_ns =
                    Some((gain_ns * self.process().divisor()) as i64);
            }
        }
        candidates.retain(|(fix, _)| fix.finding.is_none_or(|index| index < MAX_FINDINGS));

        let chosen = self.without_idle_fixes(self.best_order(candidates));
        if chosen.is_empty() {
            return plan;
        }
        let edits = edits_of(&chosen);
        let predict_each = || {
            let places = (0..edits.len()).into_par_iter();
            Vec::from_par_iter(places.map(|place| self.predict(&edits[..=place])))
        };
        let (predictions, drawing) = rayon::join(predict_each, || drawing::draw(self, &edits));
        plan.drawing = drawing;
        let mut before_ns = self.baseline.replayed_ns;
        for (fix, after) in chosen.iter().zip(predictions) {
            let gain_ns = before_ns - after.predicted_ns;
            before_ns = after.predicted_ns;
            plan.fixes.push(PlannedFix {
                rule: fix.rule.clone(),
                function: fix.function.clone(),
                has_finding: fix.finding.is_some(),
                gain_ns,
                after,
            });
        }
        plan
    }

    fn possible_fixes(&self, findings: &[Finding]) -> Vec<Fix<'_>> {
        let mut fixes = Vec::new();
        for (index, finding) in findings.iter().enumerate() {
            let is_about_function = key_of(finding) != finding.rule;
            fixes.extend(self.fix_of(finding).map(|edit| Fix {
                rule: finding.rule.clone(),
                function: finding.function.clone().filter(|_| is_about_function),
                finding: Some(index),
                most_gain_ns: edit.most_gain_ns(self.graph()),
                edit,
            }));
        }
        for standing in STANDING_FIXES {
            if findings.iter().all(|finding| finding.rule != standing.rule) {
                fixes.extend(self.standing_fix(standing.rule).map(|edit| Fix {
                    rule: standing.rule.into(),
                    function: None,
                    finding: None,
                    most_gain_ns: edit.most_gain_ns(self.graph()),
                    edit: Cow::Borrowed(edit),
                }));
            }
        }
        fixes
    }

    fn time_with(&self, fixes: &[Candidate]) -> f64 {
        self.likely(&edits_of(fixes)).step_ns()
    }

    /// Takes the fix that gains most, again and again. Each comes with the time once it is made. One that
    /// gains nothing is still taken, since the next may then gain.
    fn best_order<'a>(&self, singly: Vec<(Candidate<'a>, f64)>) -> Vec<(Candidate<'a>, f64)> {
        let (mut rest, times): (Vec<Candidate>, Vec<f64>) = singly.into_iter().unzip();
        let good_enough_ns = self.time_with(&rest) + MIN_GAIN * self.baseline.replayed_ns as f64;
        let mut order: Vec<(Candidate, f64)> = Vec::new();
        let mut next = fastest(times.into_iter().enumerate());
        while let Some((index, ns)) = next {
            order.push((rest.remove(index), ns));
            if ns < good_enough_ns {
                break;
            }
            let made: Vec<Candidate> = order.iter().map(|&(fix, _)| fix).collect();
            next = self.best_next(&made, ns, &rest);
        }
        order
    }

    /// The index of the fix that gains most after some that leave `made_ns`, with the time then. Fixes
    /// that cannot gain as much as one that has been tried are not replayed.
    fn best_next(
        &self,
        made: &[Candidate],
        made_ns: f64,
        rest: &[Candidate],
    ) -> Option<(usize, f64)> {
        let mut by_promise: Vec<usize> = (0..rest.len()).collect();
        by_promise.sort_by(|&a, &b| rest[b].most_gain_ns.total_cmp(&rest[a].most_gain_ns));
        let mut best: Option<(usize, f64)> = None;
        for batch in by_promise.chunks(rayon::current_num_threads()) {
            let least_ns = made_ns - rest[batch[0]].most_gain_ns;
            if best.is_some_and(|(_, best_ns)| least_ns > best_ns) {
                break;
            }
            let try_fix =
                |&index: &usize| (index, self.time_with(&[made, &[rest[index]]].concat()));
            let tried = Vec::from_par_iter(batch.par_iter().map(try_fix));
            best = fastest(tried.into_iter().chain(best));
        }
        best
    }

    /// Leaves out each fix that gains next to nothing in its place, unless a later one needs it.
    fn without_idle_fixes<'a>(&self, order: Vec<(Candidate<'a>, f64)>) -> Vec<Candidate<'a>> {
        let present_ns = self.baseline.replayed_ns as f64;
        let mut chosen: Vec<Candidate> = order.iter().map(|&(fix, _)| fix).collect();
        let mut final_ns = order.last().map_or(present_ns, |&(_, ns)| ns);
        for place in (0..order.len()).rev() {
            let before_ns = place.checked_sub(1).map_or(present_ns, |it| order[it].1);
            if before_ns - order[place].1 >= MIN_GAIN * present_ns {
                continue;
            }
            let mut without = chosen.clone();
            without.remove(place);
            let without_ns = if place == without.len() {
                before_ns
            } else {
                self.time_with(&without)
            };
            if without_ns - final_ns < MIN_GAIN * present_ns {
                chosen = without;
                final_ns = without_ns;
            }
        }
        chosen
    }
}

fn edits_of<'a>(fixes: &[Candidate<'a>]) -> Vec<&'a Edit> {
    fixes.iter().map(|fix| &*fix.edit).collect()
}

/// Of some indices with their times, picks the one with the least time. A tie goes to the lowest index.
fn fastest(times: impl Iterator<Item = (usize, f64)>) -> Option<(usize, f64)> {
    times.min_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)))
}
