//! Lists the collectives that each device or host of one part took part in.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::clock_fit::Participation;
use super::row::RankRow;
use crate::collective::{Collective, collectives_on_host};
use crate::idle::{Account, Profile};
use crate::intervals::{add, length};
use crate::part::Part;
use crate::periods::PeriodId;
use crate::totals::join_rows;
use crate::view::View;

/// A member's collectives in one process group, for each cycle of its profiler. The key is the
/// number of the cycle's first step, or without steps the number of the cycle.
pub(super) type Cycles = BTreeMap<u64, Vec<Participation>>;

/// A device or a host that takes part in collectives.
#[derive(Serialize, Deserialize)]
pub(super) struct Member {
    /// Its row, without the figures that take other members to work out.
    pub(super) row: RankRow,
    /// What it spent its time on, outside its collectives.
    pub(super) profile: Profile,
    /// Its collectives, by the name of their process group.
    pub(super) groups: BTreeMap<String, Cycles>,
}

impl Member {
    /// Makes one for each device with collectives, or if there is none, for each process with
    /// collectives on the host.
    pub(super) fn all(part: &Part) -> Vec<Self> {
        let mut members = Self::on_devices(part);
        if members.is_empty() {
            members = Self::on_hosts(part);
        }
        join_rows(members, Self::is_same, Self::add_cycle)
    }

    fn on_devices(part: &Part) -> Vec<Self> {
        let mut members = Vec::new();
        for (timeline, account) in part.timelines.iter().zip(&part.idle.of_devices) {
            let rows: Vec<_> = timeline.collective_rows().collect();
            if !rows.is_empty() {
                members.push(Self {
                    profile: profile(part, account, Some(timeline.id)),
                    ..Self::new(part.view, &rows, length(&timeline.window))
                });
            }
        }
        members
    }

    fn on_hosts(part: &Part) -> Vec<Self> {
        let view = part.view;
        let mut rows = collectives_on_host(view);
        rows.sort_by_key(|&row| (view.period_of(row), view.trace.spans.start[row]));
        let mut members = Vec::new();
        for rows in rows.chunk_by(|&a, &b| view.period_of(a) == view.period_of(b)) {
            let id = view.period_of(rows[0]);
            let period = &view.periods[id];
            let began = period.claims.start.max(view.trace.capture.origin_ns);
            let ended = view.trace.spans.end(rows[rows.len() - 1]);
            let account = part.idle.of_processes.iter().find(|it| it.period == id);
            members.push(Self {
                profile: account
                    .map(|it| profile(part, it, None))
                    .unwrap_or_default(),
                ..Self::new(view, rows, length(&(began..ended)))
            });
        }
        members
    }

    /// `rows` are the collectives of one device or process in one period. There is at least one.
    fn new(view: &View, rows: &[usize], window_ns: i64) -> Self {
        let track = view.trace.track_of(rows[0]);
        let mut groups = BTreeMap::<&str, Vec<Participation>>::new();
        for &row in rows {
            let (collective, group) = Collective::of(view, row);
            groups.entry(group).or_default().push(Participation {
                time: view.stretch(row),
                kind: collective.kind,
                is_on_host: track.device.is_none(),
            });
        }
        let cycle = cycle_key(view, view.period_of(rows[0]));
        let groups = groups
            .into_iter()
            .map(|(name, list)| (name.into(), Cycles::from([(cycle, list)])));
        Self {
            row: RankRow {
                owner: view.owner(track.process),
                device: track.device.map(|id| view.trace.devices[id as usize].index),
                window_ns,
                collectives: rows.len() as u64,
                ..RankRow::default()
            },
            profile: Profile::default(),
            groups: groups.collect(),
        }
    }

    /// Processes with no pid cannot be told from each other, so they are never taken to be one.
    fn is_same(&self, other: &Self) -> bool {
        self.row.owner.pid.is_some()
            && self.row.owner == other.row.owner
            && self.row.device == other.row.device
    }

    fn add_cycle(&mut self, later: Self) {
        self.row.collectives += later.row.collectives;
        add(&mut self.row.window_ns, later.row.window_ns);
        self.profile.merge(later.profile);
        for (group, cycles) in later.groups {
            let known = self.groups.entry(group).or_default();
            for (cycle, collectives) in cycles {
                known.entry(cycle).or_default().extend(collectives);
            }
        }
    }
}

/// `device` is the index in the trace of the device that the account is of.
fn profile(part: &Part, account: &Account, device: Option<u32>) -> Profile {
    let view = part.view;
    let mut profile = Profile::default();
    profile.add_idle_time(&part.idle.stacks, &account.charges);
    let work = part.charges.all.iter().filter(|charge| {
        let row = charge.row as usize;
        view.trace.track_of(row).device == device && view.period_of(row) == account.period
    });
    part.add_work_to(&mut profile, work.copied());
    profile
}

/// Returns the number by which other ranks know the same cycle.
fn cycle_key(view: &View, id: PeriodId) -> u64 {
    let period = &view.periods[id];
    // A profiler's cycles count their steps on, while each capture range may count from 0.
    let steps_are_unique =
        view.trace.capture.cycles > 0 || view.periods.of_process(period.process).len() == 1;
    match view.steps(id).first() {
        Some(step) if steps_are_unique => step.number,
        _ => period.number as u64,
    }
}
