//! The answer to a question about some changes, which is also the JSON of `devprof whatif`.

use std::collections::BTreeSet;

use devprof_table::Row;
use devprof_text::{count, counted};
use rayon::prelude::*;
use serde::Serialize;

use super::change::ProposedChange;
use super::hardware::HardwareError;
use super::model::{Prepared, STRAGGLER};
use super::names::NameKind;
use super::plan::PlannedFix;
use super::simulation::{Baseline, Prediction, Simulation};
use crate::capture::CaptureRow;
use crate::findings::Finding;
use crate::json::SCHEMA_VERSION;
use crate::labels::listed;
use crate::mend::Remaining;
use crate::replay::Edit;

/// With fewer steps than this, little of one step can be seen to overlap the next.
const MIN_STEPS_TO_OVERLAP: u64 = 3;

#[derive(Debug, thiserror::Error)]
pub enum WhatIfError {
    #[error(
        "there is nothing to replay: the trace has no device work, ops or samples, or has \
         lost most of its kernels; `devprof report` shows what it holds"
    )]
    NothingToReplay,
    #[error(
        "there is nothing to replay in {0}; `devprof report --all` shows the steps, ranks and devices that there are"
    )]
    NothingSelected(String),
    #[error(
        "no kernel, op, module, class, range or host function is called {name:?}; the nearest names are {}",
        listed(similar)
    )]
    UnknownName { name: String, similar: Vec<String> },
    #[error(
        "--link needs the sizes of collectives and of their groups, and the trace has none; try --faster communication=FACTOR"
    )]
    NoCollectiveSizes,
    #[error(transparent)]
    Hardware(#[from] HardwareError),
}

/// What some changes would do together. With none, it has the plan for the findings.
#[derive(Clone, Debug, Serialize, Row)]
pub struct WhatIf {
    /// The version of this JSON.
    pub schema: u32,
    #[serde(flatten)]
    pub baseline: Baseline,
    #[serde(flatten)]
    pub prediction: Prediction,
    /// The time of all kernels and copies in a mean step, on the device that has most. It is null with
    /// no device.
    pub measured_device_ns: Option<i64>,
    /// The same after the changes.
    pub predicted_device_ns: Option<i64>,
    /// With `--hardware`, the share of the device time whose new length is only a guess, since what
    /// bounds it is not known.
    pub guessed_share: Option<f64>,
    /// Each change by itself.
    #[column(rows)]
    pub changes: Vec<ChangeRow>,
    /// If no change was asked about, the findings' fixes in the best order.
    #[column(rows)]
    pub plan: Vec<PlannedFix>,
    /// What the answer had to assume or leave out.
    pub warnings: Vec<String>,
    /// How complete the trace is.
    #[column(nested)]
    pub capture: CaptureRow,
}

/// One change, with none of the others.
#[derive(Clone, Debug, Serialize, Row)]
pub struct ChangeRow {
    /// The change in words.
    pub change: String,
    /// What its name was taken for: `kernel`, `op`, `module`, `class`, `range`, `host_function` or
    /// `part_of_kernel`.
    pub taken_for: Option<NameKind>,
    /// The time with this change alone.
    #[column(label = "alone")]
    pub predicted_ns: i64,
    /// What it gains alone.
    #[column(label = "gains")]
    pub gain_ns: i64,
}

impl Simulation {
    /// `changes` are those that the models were made with.
    pub(crate) fn answer(
        mut self,
        changes: &[ProposedChange],
        findings: &mut [Finding],
        capture: CaptureRow,
    ) -> Result<WhatIf, WhatIfError> {
        let mut edits = Vec::new();
        let mut name_kinds = Vec::new();
        let mut warnings = Vec::new();
        let mut guessed_share = None;
        for (change, (edit, of_parts)) in changes.iter().zip(std::mem::take(&mut self.changes)) {
            let edit = match change {
                ProposedChange::Link(bytes_per_s) => self.link_edit(*bytes_per_s, &mut warnings)?,
                ProposedChange::Fix(STRAGGLER) => {
                    let finding = findings.iter().find(|it| it.rule == STRAGGLER);
                    let fix = finding.and_then(|it| self.fix_of(it));
                    fix.unwrap_or_default().into_owned()
                }
                ProposedChange::Hardware(_) => {
                    guessed_share = Some(sum_up_guesses(&of_parts, &mut warnings)?);
                    edit
                }
                _ => edit,
            };
            name_kinds.push(name_kind(change, &of_parts)?);
            if edit.is_empty() {
                warnings.push(format!(
                    "nothing in the replayed time would change if you were to {change}"
                ));
            }
            edits.push(edit);
        }

        let all: Vec<&Edit> = edits.iter().collect();
        let prediction = self.predict(&all);
        warnings.extend(self.assumptions());
        let device_ns =
            |edits: &[&Edit]| self.likely(edits).device_ns().map(|ns| ns.round() as i64);
        let (measured_device_ns, predicted_device_ns) =
            rayon::join(|| device_ns(&[]), || device_ns(&all));
        let rows = changes.par_iter().zip(&edits).zip(name_kinds);
        Ok(WhatIf {
            schema: SCHEMA_VERSION,
            baseline: self.baseline.clone(),
            prediction,
            measured_device_ns,
            predicted_device_ns,
            guessed_share,
            changes: rows
                .map(|((change, edit), kind)| self.row_of(change, edit, kind))
                .collect(),
            plan: if changes.is_empty() {
                self.plan(findings).fixes
            } else {
                Vec::new()
            },
            warnings,
            capture,
        })
    }

    fn row_of(
        &self,
        change: &ProposedChange,
        edit: &Edit,
        taken_for: Option<NameKind>,
    ) -> ChangeRow {
        let predicted_ns = self.likely(&[edit]).step_ns().round() as i64;
        ChangeRow {
            change: change.to_string(),
            taken_for,
            predicted_ns,
            gain_ns: self.baseline.replayed_ns - predicted_ns,
        }
    }

    /// An exchange takes a latency, which is at most the shortest that was seen, and its bytes' time.
    fn link_edit(&self, bytes_per_s: f64, warnings: &mut Vec<String>) -> Result<Edit, WhatIfError> {
        /// A small all-reduce on eight H100s takes this long. Azure's results, which `efficiencies.rs`
        /// cites, give 1 KiB a bus bandwidth of 0.07 GB/s.
        const MAX_LATENCY_NS: f64 = 25_000.0;
        let graph = self.graph();
        let mut edit = Edit::default();
        for collective in &graph.collectives {
            let measured_ns = graph.nodes[collective.exchange as usize].ns;
            if let Some(bytes) = collective.bus_bytes.filter(|_| measured_ns > 0.0) {
                let new_ns = measured_ns.min(MAX_LATENCY_NS) + bytes / bytes_per_s * 1e9;
                edit.scaled.push((
                    collective.exchange,
                    Remaining::exactly((new_ns / measured_ns) as f32),
                ));
            }
        }
        if edit.is_empty() {
            return Err(WhatIfError::NoCollectiveSizes);
        }
        let unsized_count = graph.collectives.len() - edit.scaled.len();
        if unsized_count > 0 {
            let collectives = counted(
                unsized_count as u64,
                "collective keeps its",
                "collectives keep their",
            );
            warnings.push(format!("{collectives} measured time, for want of a size"));
        }
        Ok(edit)
    }

    fn assumptions(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(steps) = self
            .baseline
            .steps
            .filter(|&it| it < MIN_STEPS_TO_OVERLAP && self.has_device())
        {
            warnings.push(format!(
                "with only {}, work that could overlap the next step is not seen to; record more",
                counted(steps, "step", "steps")
            ));
        }
        let collectives = &self.graph().collectives;
        let unjoined = collectives.iter().filter(|it| !it.is_joined).count();
        if unjoined > 0 {
            warnings.push(format!(
                "{} of {} could not be matched with other ranks', so a wait for those cannot be told \
                 from the exchange, and a faster one may gain nothing; give every rank's trace",
                count(unjoined as u64),
                counted(collectives.len() as u64, "collective", "collectives")
            ));
        }
        if self.process().lacks_event_ids {
            let warning =
                "the trace has no ids of events, so how its queues wait for each other is guessed";
            warnings.push(warning.into());
        }
        if self.process().lacks_devices {
            let warning = "--device leaves out devices that the program may also wait for, so it may gain less than this";
            warnings.push(warning.into());
        }
        warnings.extend(self.baseline.unexplained_warning());
        warnings
    }
}

/// Returns the share of the device time that was guessed.
fn sum_up_guesses(of_parts: &[Prepared], warnings: &mut Vec<String>) -> Result<f64, HardwareError> {
    if let Some(error) = of_parts.iter().find_map(|it| it.error.clone()) {
        return Err(error);
    }
    let guesses = of_parts.iter().map(|it| &it.guesses);
    warnings.extend(BTreeSet::from_iter(
        guesses.clone().flat_map(|it| it.warnings.clone()),
    ));
    let all_ns: f64 = guesses.clone().map(|it| it.all_ns).sum();
    if all_ns == 0.0 {
        return Err(HardwareError::NoDevice);
    }
    Ok(guesses.map(|it| it.guessed_ns).sum::<f64>() / all_ns)
}

/// A name need only be in one part.
fn name_kind(
    change: &ProposedChange,
    of_parts: &[Prepared],
) -> Result<Option<NameKind>, WhatIfError> {
    let (ProposedChange::Faster { name, .. } | ProposedChange::Remove { name }) = change else {
        return Ok(None);
    };
    if let Some(kind) = of_parts.iter().filter_map(|it| it.name_kind).min() {
        return Ok(Some(kind));
    }
    let best = of_parts.iter().map(|it| &it.similar_names);
    let likeness = |names: &&Vec<(f64, String)>| names.first().map_or(0.0, |it| it.0);
    let best = best.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    Err(WhatIfError::UnknownName {
        name: name.clone(),
        similar: best
            .into_iter()
            .flatten()
            .map(|(_, name)| format!("{name:?}"))
            .collect(),
    })
}
