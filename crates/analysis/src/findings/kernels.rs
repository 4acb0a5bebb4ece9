//! What the rules about busy time look at, and how they say where they found it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use devprof_machine::Ceilings;
use rustc_hash::FxHashMap;

use super::cases::{Cases, Problem};
use crate::ceilings::{Processor, ceilings_of};
use crate::charges::{Charge, Charges, OpRun, SiteId};
use crate::intervals::{add, sum};
use crate::labels::time;
use crate::mend::{Effect, Mend, Remaining};
use crate::part::Part;
use crate::periods::PeriodId;
use crate::roofline::LeastTimes;
use crate::timeline::Timeline;
use crate::view::View;
use crate::work::Work;

/// The kernels of one device in one period, or with no device the ops of one process.
pub(crate) struct KernelScope<'a> {
    pub(super) view: &'a View<'a>,
    pub(super) charges: &'a Charges,
    /// The CPU has none.
    pub(super) timeline: Option<&'a Timeline<'a>>,
    /// For each queue or thread, what it ran, in order.
    pub(super) sequences: Vec<Vec<OpRun<'a>>>,
    pub(super) ceilings: Option<Ceilings>,
}

/// The charges of each processor in each period, as a slice for each of its tracks.
pub(super) struct ChargesByTrack<'a>(FxHashMap<(Processor, PeriodId), Vec<&'a [Charge]>>);

impl<'a> ChargesByTrack<'a> {
    pub(super) fn of(Part { view, charges, .. }: &'a Part) -> Self {
        let key_of = |charge: &Charge| {
            let row = charge.row as usize;
            (view.trace.spans.track[row], view.period_of(row))
        };
        let mut all = FxHashMap::<_, Vec<_>>::default();
        for of_track in charges.all.chunk_by(|a, b| key_of(a) == key_of(b)) {
            let (track, period) = key_of(&of_track[0]);
            let track = &view.trace.tracks[track as usize];
            let processor = match track.device {
                Some(device) => Processor::Device(device),
                None => Processor::CpuOfProcess(track.process),
            };
            all.entry((processor, period)).or_default().push(of_track);
        }
        Self(all)
    }

    /// The charges of a processor's work in a period that began at `from_ns` or later, as a slice
    /// for each track.
    pub(super) fn from(
        &self,
        view: &View,
        processor: Processor,
        period: PeriodId,
        from_ns: i64,
    ) -> Vec<&'a [Charge]> {
        let is_earlier = |charge: &Charge| view.trace.spans.start[charge.row as usize] < from_ns;
        let tracks = self.0.get(&(processor, period)).into_iter().flatten();
        tracks
            .map(|it| &it[it.partition_point(is_earlier)..])
            .collect()
    }
}

impl<'a> KernelScope<'a> {
    /// Returns `None` if the processor did no work. `tracks` has the charges of each of its tracks.
    pub(super) fn new(
        part: &'a Part<'a>,
        processor: Processor,
        tracks: &[&'a [Charge]],
        timeline: Option<&'a Timeline<'a>>,
    ) -> Option<Self> {
        (!tracks.is_empty()).then(|| Self {
            view: part.view,
            charges: &part.charges,
            timeline,
            sequences: tracks.iter().map(|it| part.charges.op_runs(it)).collect(),
            ceilings: ceilings_of(part.view, processor).ok(),
        })
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = &OpRun<'a>> + Clone {
        self.sequences.iter().flatten()
    }

    /// For each site, whether the name of its kernel passes a test. Each site is tested once.
    pub(super) fn kernel_names_where(&self, test: impl Fn(&str) -> bool) -> Vec<bool> {
        let mut known = FxHashMap::default();
        let names = self.charges.sites.iter().map(|site| site.work.name);
        let passes = names.map(|name| {
            *known
                .entry(name)
                .or_insert_with(|| test(&self.view.trace.names[name]))
        });
        passes.collect()
    }

    /// The time that matrix products would take at the ceilings.
    pub(super) fn least_ns(&self, work: &Work) -> Option<i64> {
        LeastTimes::of(work, self.ceilings.as_ref()?, false).limit_ns()
    }

    pub(super) fn least_ns_of(&self, run: &OpRun) -> Option<i64> {
        self.least_ns(&run.work(self.view)?)
    }

    /// What its messages call one piece of work.
    pub(super) fn nouns(&self) -> [&'static str; 2] {
        match self.timeline {
            Some(_) => ["kernel", "kernels"],
            None => ["op", "ops"],
        }
    }
}

/// What a rule could gain at each site.
#[derive(Default)]
pub(super) struct Gains {
    cases: Cases,
    by_site: BTreeMap<SiteId, i64>,
    pub(super) mend: Mend,
}

impl Gains {
    /// Counts a case in one kernel, unless it gains nothing.
    pub(super) fn add(&mut self, scope: &KernelScope, charge: &Charge, gain_ns: i64) {
        self.add_case(scope, charge.row as usize, charge.site, gain_ns);
        self.save(scope, std::slice::from_ref(charge), gain_ns);
    }

    pub(super) fn add_run(&mut self, scope: &KernelScope, run: &OpRun, gain_ns: i64) {
        self.add_case(scope, run.first_row(), run.site_id, gain_ns);
        self.save(scope, run.charges, gain_ns);
    }

    /// Counts a case, and leaves it to the caller to say what it saves.
    pub(super) fn add_case(&mut self, scope: &KernelScope, row: usize, site: SiteId, gain_ns: i64) {
        if gain_ns > 0 {
            let at_ns = scope.view.trace.spans.start[row];
            self.cases.add_work(gain_ns, at_ns, site);
            add(self.by_site.entry(site).or_default(), gain_ns);
        }
    }

    /// Says that the remedy saves some of the time of this work. A brief report replays nothing.
    pub(super) fn save(&mut self, scope: &KernelScope, charges: &[Charge], gain_ns: i64) {
        if gain_ns <= 0 || scope.view.options.brief {
            return;
        }
        let remaining =
            Remaining::after_saving(gain_ns, sum(charges.iter().map(|charge| charge.ns)));
        self.mend.extend(charges.iter().map(|charge| Effect::Scale {
            row: charge.row as usize,
            remaining,
        }));
    }

    /// Says that the remedy also changes what it costs the host to launch this work.
    pub(super) fn scale_launches(
        &mut self,
        scope: &KernelScope,
        charges: &[Charge],
        remaining: Remaining,
    ) {
        if scope.timeline.is_some() && !scope.view.options.brief {
            let rows = charges.iter().map(|charge| charge.row as usize);
            self.mend
                .extend(rows.map(|row| Effect::ScaleLaunch { row, remaining }));
        }
    }

    /// Says that the remedy leaves no kernels of their own to launch for this work.
    pub(super) fn drop_launches(&mut self, scope: &KernelScope, charges: &[Charge]) {
        self.scale_launches(scope, charges, Remaining::AFTER_REMEDY);
    }

    pub(super) fn count(&self) -> u64 {
        self.cases.count
    }

    /// The site of the case that gains most.
    pub(super) fn worst_site(&self) -> Option<SiteId> {
        self.cases.worst?.site
    }

    /// Adds to the evidence which modules the gain is in.
    pub(super) fn into_problem(
        self,
        scope: &KernelScope,
        evidence: String,
        remedy: &'static str,
    ) -> Option<Problem> {
        const MAX_MODULES: usize = 2;
        let mut by_module = BTreeMap::<&str, i64>::new();
        for (&site, &ns) in &self.by_site {
            if let Some(class) = scope.charges.module_class(scope.charges.site(site)) {
                add(by_module.entry(class).or_default(), ns);
            }
        }
        let mut modules = Vec::from_iter(by_module);
        modules.retain(|&(_, ns)| ns >= self.cases.cost_ns / 10);
        modules.sort_by_key(|&(_, ns)| Reverse(ns));
        let costliest = modules.iter().take(MAX_MODULES);
        let parts: Vec<String> = costliest
            .map(|&(class, ns)| format!("{} in {class}", time(ns)))
            .collect();
        let mut message = evidence;
        // One module alone is named with the worst case.
        if parts.len() > 1 {
            message += &format!(" Of the gain, there is {}.", parts.join(" and "));
        }
        (self.cases.count > 0).then_some(Problem {
            cases: self.cases,
            message,
            remedy,
            mend: self.mend,
        })
    }
}
