//! Groups charges by the user's function that they are under, and says what it called.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use devprof_table::percent;

use super::account::IdleCharge;
use super::stacks::{FunctionId, HostStacks, NodeId};
use crate::functions::is_plumbing;
use crate::intervals::{add, sum};
use crate::labels::{listed, without_folders};

/// A chain of calls is followed for as long as it has this share of the time that it began with.
const MAIN_SHARE: f64 = 0.6;
/// Where the time divides, the branches with this share are named.
const BRANCH_SHARE: f64 = 0.2;
const MAX_BRANCHES: usize = 3;
const MAX_NAMES_IN_CHAIN: usize = 7;
/// Fewer samples than this may have fallen on a function by chance.
const MIN_SAMPLES: u32 = 3;

/// The charges under one function: the innermost of the user's own, or else the outermost.
pub(crate) struct Culprit<'a> {
    stacks: &'a HostStacks,
    pub(crate) charges: Vec<IdleCharge>,
    pub(crate) ns: i64,
    /// The frame to name: the function at its costliest line. Where none of the code is the user's,
    /// it is the innermost Python frame that has most of the time, or else the outermost native one.
    pub(crate) frame: NodeId,
}

/// Some frames from the outermost in, with the time of the stack that they end.
type Calls = (Vec<NodeId>, i64);

fn heaviest<K: Ord>(weights: impl IntoIterator<Item = (K, i64)>) -> Vec<(K, i64)> {
    let mut totals = BTreeMap::<K, i64>::new();
    for (key, ns) in weights {
        add(totals.entry(key).or_default(), ns);
    }
    let mut sorted = Vec::from_iter(totals);
    sorted.sort_by_key(|&(_, ns)| Reverse(ns));
    sorted
}

impl<'a> Culprit<'a> {
    /// Groups the charges that have a stack. The costliest comes first.
    pub(crate) fn all(
        stacks: &'a HostStacks,
        charges: impl IntoIterator<Item = IdleCharge>,
    ) -> Vec<Self> {
        let mut by_function = BTreeMap::<FunctionId, Vec<IdleCharge>>::new();
        for charge in charges {
            if let Some(stack) = charge.stack {
                let lead = stacks.node(stacks.node(stack).lead);
                by_function.entry(lead.function).or_default().push(charge);
            }
        }
        let groups = by_function.into_values();
        let mut all: Vec<Self> = groups.filter_map(|it| Self::new(stacks, it)).collect();
        all.sort_by_key(|culprit| Reverse(culprit.ns));
        all
    }

    fn new(stacks: &'a HostStacks, charges: Vec<IdleCharge>) -> Option<Self> {
        let leads = charges
            .iter()
            .filter_map(|it| Some((stacks.node(it.stack?).lead, it.ns)));
        let leads = heaviest(leads);
        let lines = heaviest(leads.iter().map(|&(lead, ns)| (stacks.node(lead).line, ns)));
        let (line, _) = *lines.first()?;
        let &(frame, _) = leads
            .iter()
            .find(|(lead, _)| stacks.node(*lead).line == line)?;
        let mut culprit = Self {
            stacks,
            ns: sum(charges.iter().map(|charge| charge.ns)),
            charges,
            frame,
        };
        if !stacks.function_of(frame).is_users() {
            let (chain, _) = culprit.follow(culprit.calls_below(), 0);
            let is_worth_naming = |&id: &NodeId| {
                let function = stacks.function_of(id);
                !function.is_native()
                    && function.file.is_some()
                    && !is_plumbing(function.bare_name())
            };
            let has_symbol = |&id: &NodeId| {
                let function = stacks.function_of(id);
                !function.is_span && function.is_native() && !function.name.starts_with(['(', '_'])
            };
            let in_python = chain.iter().copied().rfind(is_worth_naming);
            let in_native_code = || chain.iter().copied().find(has_symbol);
            culprit.frame = in_python.or_else(in_native_code).unwrap_or(frame);
        }
        Some(culprit)
    }

    /// Whether enough samples, or any exact measurement, show it.
    pub(crate) fn is_certain(&self) -> bool {
        let samples = self.charges.iter().map(|charge| charge.samples);
        samples.fold(0, u32::saturating_add) >= MIN_SAMPLES
    }

    pub(crate) fn time_where(&self, test: impl Fn(&IdleCharge) -> bool) -> i64 {
        sum(self.charges.iter().filter(|it| test(it)).map(|it| it.ns))
    }

    /// For each of its long gaps, its first moment there and its time. The costliest comes first.
    pub(crate) fn by_gap(&self) -> Vec<(i64, i64)> {
        let mut gaps = BTreeMap::new();
        for charge in &self.charges {
            let gap = charge.place.long_gap.unwrap_or(charge.place.at_ns);
            let (first_ns, ns) = gaps.entry(gap).or_insert((charge.first_ns, 0));
            *first_ns = charge.first_ns.min(*first_ns);
            add(ns, charge.ns);
        }
        heaviest(gaps.into_values())
    }

    /// Names it as in `collate (train.py:12)`.
    pub(crate) fn name(&self) -> String {
        name_of_frame(self.stacks, self.frame)
    }

    /// The calls that have most of its time, as in `save → write`. They may be none.
    pub(crate) fn main_calls(&self) -> Option<String> {
        let (chain, _) = self.follow(self.calls_below(), 0);
        self.in_words(&chain)
    }

    /// A sentence on what it called, with a space before it, or nothing.
    pub(crate) fn calls_sentence(&self) -> String {
        let (chain, below) = self.follow(self.calls_below(), 0);
        let mut branches = Vec::new();
        for (_, calls) in self
            .branches(below, chain.len())
            .into_iter()
            .take(MAX_BRANCHES)
        {
            let share = sum(calls.iter().map(|(_, ns)| *ns)) as f64 / self.ns as f64;
            let (branch, _) = self.follow(calls, chain.len());
            if let Some(words) = self.in_words(&branch).filter(|_| share >= BRANCH_SHARE) {
                branches.push(format!("{} in {words}", percent(share)));
            }
        }
        let branches = listed(&branches);
        match self.in_words(&chain) {
            Some(main) if branches.is_empty() => format!(" Most of that is in {main}."),
            Some(main) => format!(" Most of that is in {main}, with {branches}."),
            None if branches.is_empty() => String::new(),
            None => format!(" It spends {branches}."),
        }
    }

    /// For each charge, the frames inside the function.
    fn calls_below(&self) -> Vec<Calls> {
        let stacks = heaviest(
            self.charges
                .iter()
                .filter_map(|it| Some((it.stack?, it.ns))),
        );
        let calls = stacks.into_iter().map(|(stack, ns)| {
            let lead = self.stacks.node(stack).lead;
            let inside = self.stacks.path_from(stack).take_while(|&id| id != lead);
            let mut frames: Vec<NodeId> = inside.collect();
            frames.reverse();
            (frames, ns)
        });
        calls.collect()
    }

    /// Groups calls by their function at a depth, with the costliest group first.
    fn branches(&self, calls: Vec<Calls>, depth: usize) -> Vec<(i64, Vec<Calls>)> {
        let mut groups = BTreeMap::<FunctionId, (i64, Vec<Calls>)>::new();
        for (frames, ns) in calls.into_iter().filter(|(frames, _)| frames.len() > depth) {
            let group = groups
                .entry(self.stacks.node(frames[depth]).function)
                .or_default();
            add(&mut group.0, ns);
            group.1.push((frames, ns));
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|&(ns, _)| Reverse(ns));
        groups
    }

    /// Follows the costliest call inwards from a depth. Returns the frames that it passed, and the
    /// calls that go through all of them.
    fn follow(&self, mut calls: Vec<Calls>, depth: usize) -> (Vec<NodeId>, Vec<Calls>) {
        let min_ns = MAIN_SHARE * sum(calls.iter().map(|(_, ns)| *ns)) as f64;
        let mut chain = Vec::new();
        loop {
            let depth = depth + chain.len();
            let function_of =
                |frames: &[NodeId]| Some(self.stacks.node(*frames.get(depth)?).function);
            let by_function = calls
                .iter()
                .filter_map(|(it, ns)| Some((function_of(it)?, *ns)));
            match heaviest(by_function).first() {
                Some(&(function, ns)) if ns as f64 >= min_ns => {
                    calls.retain(|(frames, _)| function_of(frames) == Some(function));
                    chain.push(calls[0].0[depth]);
                }
                _ => return (chain, calls),
            }
        }
    }

    /// Of native frames, only the first and the last are named.
    fn in_words(&self, chain: &[NodeId]) -> Option<String> {
        // Where the named frame is itself on the chain, what led to it needs no repeating.
        let named_function = self.stacks.node(self.frame).function;
        let is_named = |&id: &NodeId| self.stacks.node(id).function == named_function;
        let chain = &chain[chain.iter().position(is_named).unwrap_or(0)..];
        let functions = chain.iter().map(|&id| self.stacks.function_of(id));
        let mut functions: Vec<_> = functions
            .filter(|it| !is_plumbing(it.bare_name()))
            .collect();
        // A name in brackets is only that of a library, which matters only where the chain ends.
        let mut last = functions.pop()?;
        functions.retain(|function| !function.name.starts_with('('));
        if last.name.starts_with('(') && functions.last().is_some_and(|it| it.is_native()) {
            last = functions.pop()?;
        }
        let first_native = functions.iter().position(|function| function.is_native());
        let named = functions.iter().enumerate();
        let named = named.filter(|&(index, it)| !it.is_native() || Some(index) == first_native);
        let mut names: Vec<&str> = named.map(|(_, it)| it.bare_name()).collect();
        names.push(last.bare_name());
        names.dedup();
        if names[0] == self.stacks.function_of(self.frame).bare_name() {
            names.remove(0);
        }
        if names.len() > MAX_NAMES_IN_CHAIN {
            // The names in the middle of the Python frames are the ones that say what was going on.
            names.splice(MAX_NAMES_IN_CHAIN - 1..names.len() - 1, ["…"]);
        }
        (!names.is_empty()).then(|| names.join(" → "))
    }
}

/// Names a frame as in `collate (train.py:12)`.
pub(crate) fn name_of_frame(stacks: &HostStacks, frame: NodeId) -> String {
    let name = stacks.function_of(frame).bare_name();
    match stacks.source(frame) {
        Some(source) if name == "<unknown>" => without_folders(&source).into(),
        Some(source) => format!("{name} ({})", without_folders(&source)),
        None => name.into(),
    }
}
