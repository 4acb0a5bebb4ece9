//! Shows the findings as a numbered list.

use devprof_table::{Advice, Block, Link, Medium};
use devprof_text::{bytes, count, counted};

use super::finding::Finding;
use crate::capture::CaptureRow;
use crate::labels::OwnerLabels;
use crate::links::Target;
use crate::section::Section;
use crate::tables::Tables;
use crate::tables::headings::RANKS;

pub(crate) fn section(
    findings: &[Finding],
    capture: &CaptureRow,
    tables: &Tables,
) -> Section<'static> {
    let mut section = Section::new("findings", "Findings");
    let body = &mut section.body;
    if findings.is_empty() {
        // With most kernels missing no rule was run, and a warning says so.
        let kernels: u64 = tables.kernels.iter().map(|row| row.count).sum();
        if !tables.devices.is_empty() && capture.untimed <= kernels {
            body.only(Medium::Text, |text| {
                text.heading("Findings: none that is worth much of a device's time");
            });
            body.only(Medium::Page, |page| {
                page.note("No rule found anything to fix.")
            });
        }
        return section;
    }

    let of_devices = tables.devices.iter().map(|row| &row.owner);
    let of_ranks = tables.ranks.iter().map(|row| &row.owner);
    let of_findings = findings.iter().map(|finding| &finding.owner);
    let owners = OwnerLabels::among(of_devices.chain(of_ranks).chain(of_findings));
    body.only(Medium::Text, |text| {
        text.heading("Findings (each with the most that it could gain; the gains overlap)");
    });
    let list = findings
        .iter()
        .map(|finding| advice(finding, owners, capture, tables));
    let mut section = section.block(Block::Advice(list.collect()));
    if let Some(note) = warm_up_note(capture, tables) {
        section.body.note(note);
    }
    section
}

/// With a selection of time, the findings are about all of it.
fn warm_up_note(capture: &CaptureRow, tables: &Tables) -> Option<String> {
    let steps = tables.step_time.as_ref()?.warm_up_steps;
    (steps > 0 && capture.selection.is_none()).then(|| {
        format!(
            "The findings leave out the warm-up, which is {}; --from 0 includes it.",
            counted(steps, "step", "steps")
        )
    })
}

fn advice(finding: &Finding, owners: OwnerLabels, capture: &CaptureRow, tables: &Tables) -> Advice {
    let mut whole = match (allocator_of(finding, tables), finding.device) {
        (Some(name), _) => owners.label(&finding.owner, name),
        (None, Some(id)) => owners.device(&finding.owner, id, None),
        (None, None) => owners.label(&finding.owner, "the run"),
    };
    if finding.devices > 1 {
        whole += &format!(" (the worst of {})", count(finding.devices));
    }
    Advice {
        name: finding.rule.clone(),
        gain_ns: finding.cost_ns,
        size: size_of(finding),
        predicted_gain_ns: finding.predicted_gain_ns,
        has_knock_on_gains: finding.predicted_gain_ns
            > Some(finding.cost_ns.saturating_add(finding.cost_ns / 20)),
        share: finding.share,
        whole,
        evidence: finding.message.clone(),
        worst: worst_case(finding, capture),
        remedy: finding.remedy.clone(),
        link: Some(Link::to(&target(finding))),
    }
}

/// What a finding about memory has in place of a gain in time.
fn size_of(finding: &Finding) -> Option<String> {
    let size = bytes(finding.cost_bytes?);
    Some(match finding.rule.as_str() {
        "memory_growth" => format!("{size} a step"),
        "out_of_memory" => format!("{size} asked for"),
        _ => format!("{size} to save"),
    })
}

/// An allocator's number among the devices would be taken for that of another GPU.
fn allocator_of<'a>(finding: &Finding, tables: &'a Tables) -> Option<&'a str> {
    let mut allocators = tables.memory.iter().filter(|row| row.is_of_allocator());
    let own =
        allocators.find(|row| row.owner == finding.owner && Some(row.device) == finding.device);
    own?.name.as_deref()
}

fn worst_case(finding: &Finding, capture: &CaptureRow) -> Option<String> {
    let mut place = format!("at {}", capture.moment(finding.at_ns?));
    if let Some(name) = &finding.inside {
        place += &format!(", inside {name}");
    }
    if let Some(module) = &finding.module {
        place += &format!(", in {module}");
    }
    if let Some(function) = &finding.function {
        place += &format!(", in {function}");
    }
    if let Some(source) = &finding.source {
        place += &format!(", from {source}");
    }
    Some(place)
}

/// Only a finding across ranks has no moment.
fn target(finding: &Finding) -> Target<'_> {
    match finding.at_ns {
        Some(at_ns) => Target::Moment {
            owner: &finding.owner,
            device: finding.device,
            at_ns,
            length_ns: finding.cost_ns / finding.count.max(1) as i64,
        },
        None => Target::Section { title: RANKS },
    }
}
