//! What tables and rules are computed from: one part of a run, with the results that they share.

use devprof_text::simplify_symbol;
use devprof_trace::NameId;
use rustc_hash::FxHashMap;

use crate::charges::{Charge, Charges, SiteId};
use crate::class::Class;
use crate::idle::{Idle, Profile};
use crate::intervals::add;
use crate::serving::{self, Server};
use crate::timeline::{self, Breakdown, CriticalPath, Host, Timeline};
use crate::view::View;

/// One rank's trace, or one file of another profiler.
pub(crate) struct Part<'a> {
    /// The trace, its call tree, and what the options select of it.
    pub(crate) view: &'a View<'a>,
    /// The class, op, module and line of each kernel.
    pub(crate) charges: Charges,
    /// What the host did, for each period.
    pub(crate) hosts: &'a [Host],
    /// The batches and requests of each process that runs a language model.
    pub(crate) servers: Vec<Server>,
    /// What each device did, in each period in which it worked.
    pub(crate) timelines: Vec<Timeline<'a>>,
    /// For each of the timelines, where the time of its window went.
    pub(crate) breakdowns: Vec<Breakdown>,
    /// What the host was doing while each device waited for it.
    pub(crate) idle: Idle,
    /// One for each period that has device work. A brief report has none.
    pub(crate) critical_paths: Vec<CriticalPath>,
    /// The time that each kernel spends on those paths, by its name.
    pub(crate) critical_ns: FxHashMap<NameId, i64>,
}

impl<'a> Part<'a> {
    pub(crate) fn new(view: &'a View<'a>, hosts: &'a [Host]) -> Self {
        let (part, charges) =
            rayon::join(|| Self::without_charges(view, hosts), || Charges::of(view));
        Self { charges, ..part }
    }

    fn without_charges(view: &'a View<'a>, hosts: &'a [Host]) -> Self {
        let timelines = timeline::timelines(view, hosts);
        let mut critical_ns = FxHashMap::default();
        let (breakdowns, (critical_paths, idle)) = rayon::join(
            || {
                timelines
                    .iter()
                    .map(|it| it.breakdown(&it.window))
                    .collect()
            },
            || {
                rayon::join(
                    || critical_paths(view, &timelines, &mut critical_ns),
                    || Idle::of(view, hosts, &timelines),
                )
            },
        );
        Self {
            view,
            charges: Charges::default(),
            hosts,
            servers: serving::find(view),
            timelines,
            breakdowns,
            idle,
            critical_paths,
            critical_ns,
        }
    }

    /// Adds some kernels, or on the CPU ops, to a profile. Collectives are left out, since much of
    /// their time is a wait for other ranks.
    pub(crate) fn add_work_to(&self, profile: &mut Profile, work: impl Iterator<Item = Charge>) {
        let mut by_site = FxHashMap::<SiteId, i64>::default();
        for charge in work {
            add(by_site.entry(charge.site).or_default(), charge.ns);
        }
        for (site, ns) in by_site {
            let site = self.charges.site(site);
            let op = self.charges.op_name(self.view, site);
            let name = op.unwrap_or(&self.view.trace.names[site.work.name]);
            if site.class != Class::Communication {
                profile.add(format!("running {}", simplify_symbol(name)), ns);
            }
        }
    }
}

fn critical_paths(
    view: &View,
    timelines: &[Timeline],
    critical_ns: &mut FxHashMap<NameId, i64>,
) -> Vec<CriticalPath> {
    if view.options.brief {
        return Vec::new();
    }
    let mut by_period: Vec<&Timeline> = timelines.iter().collect();
    by_period.sort_by_key(|timeline| timeline.period);
    by_period
        .chunk_by(|a, b| a.period == b.period)
        .filter_map(|of_period| timeline::critical_path(of_period, critical_ns))
        .collect()
}
