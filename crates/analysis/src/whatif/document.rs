//! Shows an answer, and the plan of a report.

use devprof_table::{
    Bar, Bars, Block, Colour, Document, Medium, Paragraph, Series, Table, Tone, Unit, percent,
};
use devprof_text::counted;

use super::answer::WhatIf;
use super::model::STANDING_FIXES;
use super::plan::{Plan, PlannedFix};
use super::simulation::{Baseline, Prediction};
use crate::labels::time;
use crate::timeline::PathParts;

impl WhatIf {
    pub fn document(&self) -> Document<'_> {
        let mut document = Document::new();
        self.capture.describe(&mut document);
        document.gap();
        document.paragraph(self.baseline.in_words());
        if let Some(reason) = &self.baseline.not_understood {
            document.paragraph(Paragraph::new(reason).tone(Tone::Alert));
        }
        if self.changes.is_empty() {
            self.add_plan(&mut document);
        } else {
            self.add_prediction(&mut document);
        }
        if !self.warnings.is_empty() {
            document.gap();
            document.warnings(&self.warnings);
        }
        document
    }

    fn add_plan<'a>(&'a self, document: &mut Document<'a>) {
        if self.plan.is_empty() && self.baseline.not_understood.is_none() {
            document.paragraph("No finding has a fix that would gain 1% of that.");
        }
        document.table(plan_table(&self.baseline, &self.plan));
        add_note_on_next_fixes(document, &self.plan);
        document.gap();
        document.paragraph(
            "Ask about changes of your own with --fix, --faster, --remove or --hardware.",
        );
    }

    fn add_prediction<'a>(&'a self, document: &mut Document<'a>) {
        let prediction = &self.prediction;
        let sentence = format!(
            "With {}, it would take {} ({}), which is {}.",
            if self.changes.len() == 1 {
                "this change"
            } else {
                "these changes"
            },
            time(prediction.predicted_ns),
            prediction.range(),
            difference(self.baseline.replayed_ns, prediction.predicted_ns)
        );
        document.gap();
        document.paragraph(Paragraph::new(sentence).tone(Tone::Strong));
        let mut details = format!("It would then be bound by {}.", prediction.bound_by.noun());
        if let Some((before, after)) = self.measured_device_ns.zip(self.predicted_device_ns)
            && time(before) != time(after)
        {
            details += &format!(
                " The device's own time goes from {} to {}.",
                time(before),
                time(after)
            );
        }
        if let Some(share) = self.guessed_share.filter(|&share| share > 0.0) {
            details += &format!(
                " For {} of the device's time, the new length is only a guess.",
                percent(share)
            );
        }
        document.paragraph(details);
        let table = Table::of("Changes", &self.changes)
            .columns(&["change", "predicted_ns", "gain_ns"])
            .name_suffix(|row| {
                row.taken_for
                    .map_or(String::new(), |it| format!(" ({})", it.in_words()))
            })
            .wrap_names()
            .all_rows();
        document.table(table);
    }
}

impl Baseline {
    fn subject(&self) -> &'static str {
        if self.steps.is_some() { "step" } else { "run" }
    }

    fn in_words(&self) -> String {
        let measured = match self.steps {
            Some(1) => format!("The one step takes {}", time(self.measured_ns)),
            Some(steps) => format!(
                "A step takes {}, as the mean of {}",
                time(self.measured_ns),
                counted(steps, "step", "steps")
            ),
            None => format!(
                "The run has no steps, and its work takes {}",
                time(self.measured_ns)
            ),
        };
        format!(
            "{measured}. A replay with no change gives {}, an error of {}.",
            time(self.replayed_ns),
            percent(self.error_share.abs())
        )
    }
}

impl Prediction {
    fn range(&self) -> String {
        format!("{} to {}", time(self.low_ns), time(self.high_ns))
    }
}

impl PlannedFix {
    fn name(&self) -> String {
        match &self.function {
            Some(function) => format!("{} {function}", self.rule),
            None if self.rule == "host_function" => "small host functions".into(),
            None => self.rule.clone(),
        }
    }
}

fn difference(before_ns: i64, after_ns: i64) -> String {
    let share = (after_ns - before_ns).abs() as f64 / before_ns.max(1) as f64;
    let direction = if after_ns < before_ns { "less" } else { "more" };
    match (after_ns - before_ns).abs() {
        0 => "no gain".into(),
        ns => format!("{} or {} {direction}", time(ns), percent(share)),
    }
}

fn plan_table<'a>(baseline: &Baseline, fixes: &'a [PlannedFix]) -> Table<'a> {
    let subject = baseline.subject();
    Table::of("Fixes, in the best order", fixes)
        .computed("range", Unit::Text, |fix| fix.after.range())
        .columns(&["rule", "predicted_ns", "range", "bound_by"])
        .short_label("predicted_ns", subject)
        .print("rule", |fix| fix.name())
        .print("bound_by", |fix| fix.after.bound_by.noun().into())
        .all_rows()
        .into()
}

/// A fix that has no finding has no other place to say what it is.
fn add_note_on_next_fixes(document: &mut Document, fixes: &[PlannedFix]) {
    for standing in STANDING_FIXES {
        if fixes
            .iter()
            .any(|fix| !fix.has_finding && fix.rule == standing.rule)
        {
            document.note(format!(
                "{} has no finding. It means: {}.",
                standing.rule, standing.meaning
            ));
        }
    }
}

impl Plan {
    /// The first fixes in one sentence, for a report's first screen.
    pub(crate) fn in_short(&self, max_fixes: usize) -> Option<String> {
        if self.baseline.not_understood.is_some() {
            return Some("No gains are predicted, and --only plan says why.".into());
        }
        let (first, later) = self.fixes.split_first()?;
        let part = if self.is_whole {
            ""
        } else {
            ", by a part of the trace"
        };
        let mut sentence = format!(
            "Best order{part}: {} (a {} of {}, bound by {})",
            first.name(),
            self.baseline.subject(),
            time(first.after.predicted_ns),
            first.after.bound_by.noun()
        );
        for fix in later.iter().take(max_fixes - 1) {
            let after = &fix.after;
            sentence += &format!(
                ", {} ({}, {})",
                fix.name(),
                time(after.predicted_ns),
                after.bound_by.noun()
            );
        }
        Some(sentence + ".")
    }
}

/// Adds a report's plan to its verdict.
pub(crate) fn add_plan<'a>(document: &mut Document<'a>, plan: &'a Plan) {
    if let Some(reason) = &plan.baseline.not_understood {
        document.note(format!("No gains are predicted. {reason}"));
    }
    if plan.fixes.is_empty() {
        return;
    }
    document.table(plan_table(&plan.baseline, &plan.fixes));
    add_note_on_next_fixes(document, &plan.fixes);
    document.warnings(plan.baseline.unexplained_warning().as_slice());
    if !plan.is_whole {
        document.note(format!(
            "This is for a part of the trace, in which a {} takes {}; `devprof whatif` replays all of it.",
            plan.baseline.subject(),
            time(plan.baseline.measured_ns)
        ));
    }
    document.only(Medium::Page, |page| {
        page.note(plan.baseline.in_words());
        page.heading("The critical path after each fix");
        page.push(Block::Bars(path_bars(plan)));
        if let Some(drawing) = &plan.drawing {
            page.heading(format!(
                "A typical {}, before and after all the fixes",
                plan.baseline.subject()
            ));
            page.widget("step_drawing", move || drawing);
        }
    });
}

fn path_bars(plan: &Plan) -> Bars {
    let series = [
        ("compute", Colour::Blue),
        ("communication", Colour::Purple),
        ("copies", Colour::Orange),
        ("data loader", Colour::Yellow),
        ("host", Colour::Sky),
        ("latency", Colour::Green),
        ("unknown", Colour::Grey),
    ];
    let after_fixes = plan
        .fixes
        .iter()
        .map(|fix| path_bar(format!("+ {}", fix.name()), &fix.after.path));
    Bars {
        series: series
            .map(|(label, colour)| Series::new(label, colour))
            .into(),
        bars: std::iter::once(path_bar("now".into(), &plan.path))
            .chain(after_fixes)
            .collect(),
        shows_shares: true,
    }
}

fn path_bar(label: String, path: &PathParts) -> Bar {
    let parts = [
        path.compute_ns,
        path.communication_ns,
        path.copies_ns,
        path.data_loader_ns,
        path.host_ns,
        path.latency_ns,
        path.unknown_ns,
    ];
    let parts_ns: Vec<f64> = parts.iter().map(|&ns| ns as f64).collect();
    Bar {
        label,
        total_ns: parts_ns.iter().sum(),
        parts_ns,
    }
}
