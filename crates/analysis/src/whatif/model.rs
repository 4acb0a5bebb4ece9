//! What is kept of each part for replaying: its graph, and what each change would do to that.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::change::ProposedChange;
use super::hardware::{self, Guesses, HardwareError};
use super::names::{NameKind, NamedChange, similar_names};
use super::overhead;
use crate::findings::Mends;
use crate::mend::{Effect, Mend, Remaining};
use crate::owner::Owner;
use crate::part::Part;
use crate::replay::{self, Built, Edit, Editor, Graph};

/// A report replays at most this many kernels and copies of a part, to stay fast.
const MAX_WORK_IN_REPORT: usize = 250_000;
/// A report joins its ranks only if they have at most this many nodes in all, so that its memory does
/// not grow with their number.
const MAX_NODES_IN_REPORT: usize = 300_000;

/// The one rule that is found across ranks. Its fix is made on the joined graph, and not in a part.
pub(super) const STRAGGLER: &str = "straggler";

/// A remedy that can be tried with no finding. What it mends is often hidden until another fix is made.
pub(super) struct StandingFix {
    pub(super) rule: &'static str,
    pub(super) meaning: &'static str,
    effect: Effect,
}

pub(super) const STANDING_FIXES: &[StandingFix] = &[
    StandingFix {
        rule: "data_loader",
        meaning: "load batches ahead, in more workers",
        effect: Effect::LoadAhead,
    },
    StandingFix {
        rule: "launch_bound",
        meaning: "capture the launches in a graph",
        effect: Effect::CaptureGraphs,
    },
    StandingFix {
        rule: "exposed_communication",
        meaning: "overlap the collectives with other work",
        effect: Effect::OverlapCollectives,
    },
];

/// What the replay is for.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    /// The plan of a report, which may leave steps and ranks out.
    Report,
    /// An answer about these changes, which replays everything.
    WhatIf(&'a [ProposedChange]),
}

impl<'a> Scope<'a> {
    fn changes(self) -> &'a [ProposedChange] {
        match self {
            Self::Report => &[],
            Self::WhatIf(changes) => changes,
        }
    }

    /// A straggler is found from the tables, and any plan may have to mend one.
    pub(crate) fn needs_tables(self) -> bool {
        let is_straggler =
            |change: &ProposedChange| matches!(change, ProposedChange::Fix(STRAGGLER));
        self.changes().is_empty() || self.changes().iter().any(is_straggler)
    }

    pub(crate) fn build(self, part: &Part) -> Built {
        match self {
            Self::Report => replay::build(part, MAX_WORK_IN_REPORT),
            Self::WhatIf(_) => replay::build(part, usize::MAX),
        }
    }
}

/// One of the user's changes, as far as one part tells.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Prepared {
    pub(super) edit: Edit,
    /// What its name stands for, if it has one that is in the part.
    pub(super) name_kind: Option<NameKind>,
    /// Otherwise, the names that are most like it.
    pub(super) similar_names: Vec<(f64, String)>,
    pub(super) guesses: Guesses,
    pub(super) error: Option<HardwareError>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Model {
    pub(super) graph: Graph,
    /// What each finding's remedy does, by the finding's key.
    pub(super) fixes: BTreeMap<String, Edit>,
    /// One for each of the user's changes.
    pub(super) changes: Vec<Prepared>,
}

impl Model {
    /// Sorts parts in a way that does not depend on the order in which they were read.
    pub(super) fn owners(&self) -> Vec<Owner> {
        self.graph
            .processes
            .iter()
            .map(|it| it.owner.clone())
            .collect()
    }
}

/// The models of some parts of a run.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Models {
    pub(super) kept: Vec<Model>,
    /// The number of nodes that count towards a report's limit, with those of the parts that it dropped.
    limited_nodes: usize,
    pub(super) has_dropped_parts: bool,
}

impl Models {
    pub(crate) fn of(part: &Part, built: Built, mends: &Mends, scope: Scope) -> Self {
        let changes = scope.changes();
        if built.graph.windows.is_empty() {
            return Self::default();
        }
        let editor = Editor::new(part, &built);
        let mut fixes = BTreeMap::new();
        // With changes of the user's own there is no plan, and so no use for the other fixes.
        if changes.is_empty() {
            let mut effects: BTreeMap<&str, &[Effect]> = mends
                .iter()
                .map(|(key, mend)| (key.as_str(), mend.as_slice()))
                .collect();
            for standing in STANDING_FIXES {
                effects.insert(standing.rule, std::slice::from_ref(&standing.effect));
            }
            fixes.par_extend(
                effects
                    .into_par_iter()
                    .map(|(key, mend)| (key.to_owned(), editor.edit(mend))),
            );
        }
        let preparer = Preparer {
            part,
            built: &built,
            editor: &editor,
            mends,
        };
        let changes = changes
            .iter()
            .map(|change| preparer.prepare(change))
            .collect();
        let graph = built.graph;
        Self {
            limited_nodes: if matches!(scope, Scope::Report) {
                graph.nodes.len()
            } else {
                0
            },
            kept: vec![Model {
                graph,
                fixes,
                changes,
            }],
            has_dropped_parts: false,
        }
    }

    /// Past a report's limit, the first rank stands for all.
    pub(crate) fn merge(&mut self, mut other: Self) {
        self.kept.append(&mut other.kept);
        self.limited_nodes += other.limited_nodes;
        self.has_dropped_parts |= other.has_dropped_parts;
        if self.limited_nodes > MAX_NODES_IN_REPORT && self.kept.len() > 1 {
            self.kept.sort_by_cached_key(Model::owners);
            self.kept.truncate(1);
            self.has_dropped_parts = true;
        }
    }
}

struct Preparer<'a> {
    part: &'a Part<'a>,
    built: &'a Built,
    editor: &'a Editor<'a>,
    mends: &'a Mends,
}

impl Preparer<'_> {
    fn prepare(&self, change: &ProposedChange) -> Prepared {
        match change {
            ProposedChange::Fix(rule) => self.of_mend(&self.fix(rule)),
            ProposedChange::Faster { name, factor } => {
                self.of_name(name, Remaining::exactly((1.0 / factor) as f32), false)
            }
            ProposedChange::Remove { name } => self.of_name(name, Remaining::NOTHING, true),
            // The time of an exchange is known only once the ranks are joined.
            ProposedChange::Link(_) => Prepared::default(),
            ProposedChange::Hardware(system) => {
                match hardware::rescale(self.part, self.built, system) {
                    Ok((mend, guesses)) => Prepared {
                        guesses,
                        ..self.of_mend(&mend)
                    },
                    Err(error) => Prepared {
                        error: Some(error),
                        ..Prepared::default()
                    },
                }
            }
            ProposedChange::WithoutOverhead => self.of_mend(&overhead::removal(self.part.view)),
        }
    }

    fn of_mend(&self, mend: &[Effect]) -> Prepared {
        Prepared {
            edit: self.editor.edit(mend),
            ..Prepared::default()
        }
    }

    fn fix(&self, rule: &str) -> Mend {
        if let Some(standing) = STANDING_FIXES.iter().find(|it| it.rule == rule) {
            return vec![standing.effect.clone()];
        }
        let of_rule = self
            .mends
            .iter()
            .filter(|(key, _)| key.split(' ').next() == Some(rule));
        of_rule.flat_map(|(_, mend)| mend).cloned().collect()
    }

    fn of_name(&self, name: &str, remaining: Remaining, is_removal: bool) -> Prepared {
        let part = self.part;
        match (NamedChange {
            part,
            name,
            remaining,
            is_removal,
        })
        .find()
        {
            Some((kind, mend)) => Prepared {
                name_kind: Some(kind),
                ..self.of_mend(&mend)
            },
            None => Prepared {
                similar_names: similar_names(part, name),
                ..Prepared::default()
            },
        }
    }
}
