//! Pairs the members' collectives up, and works out from that who waited for whom.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::clock_fit::{ClockFit, MIN_PAIRS, Participation, fit};
use super::member::{Cycles, Member};
use super::row::RankRow;
use crate::idle::Profile;
use crate::intervals::add;

/// One member's collectives, to be paired with other members' lists.
struct List {
    /// The index of the member's row.
    member: usize,
    collectives: Vec<Participation>,
    /// How it lines up with the first list, once that is known.
    fit: ClockFit,
}

/// When a member joined a collective, by the clock of the first list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Arrival {
    at_ns: i64,
    member: usize,
}

/// Returns the members' rows, filled in. A lone member has nobody to be compared with, and gets
/// none.
pub(super) fn align(mut members: Vec<Member>) -> Vec<RankRow> {
    if members.len() < 2 {
        return Vec::new();
    }
    members.sort_by(|a, b| (&a.row.owner, a.row.device).cmp(&(&b.row.owner, b.row.device)));
    let mut rows = Vec::new();
    let mut profiles = Vec::new();
    let mut by_group = BTreeMap::<String, Vec<(usize, Cycles)>>::new();
    for (index, member) in members.into_iter().enumerate() {
        rows.push(member.row);
        profiles.push(member.profile);
        for (group, cycles) in member.groups {
            by_group.entry(group).or_default().push((index, cycles));
        }
    }
    let mut sets: Vec<Vec<List>> = by_group.into_values().flat_map(lists_to_pair).collect();
    // The largest group sets the most clocks at once.
    sets.sort_by_key(|lists| Reverse(lists.len()));
    for lists in sets {
        let lists = keep_those_that_fit(lists);
        if lists.len() >= 2 {
            set_clocks(&mut rows, &lists);
            charge_waits(&mut rows, &lists);
        }
    }
    explain_latest(&mut rows, profiles);
    rows
}

/// Says how the member that held the others up most differs from them.
fn explain_latest(rows: &mut [RankRow], mut profiles: Vec<Profile>) {
    let latest = rows
        .iter()
        .enumerate()
        .map(|(index, row)| (row.late_ns, index))
        .max();
    let Some((Some(late_ns @ 1..), index)) = latest else {
        return;
    };
    let of_latest = profiles.swap_remove(index);
    let count = profiles.len();
    let mut of_others = Profile::default();
    for profile in profiles {
        of_others.merge(profile);
    }
    rows[index].difference = of_latest.excess_over(&of_others, count, late_ns);
}

/// Splits the collectives of one process group into sets of lists, each to be paired by itself.
///
/// Clocks drift between cycles, so each cycle is a set. Cycles that are too short for that are put
/// end to end, provided that every member has as many collectives in each.
fn lists_to_pair(group: Vec<(usize, Cycles)>) -> Vec<Vec<List>> {
    let lengths: Vec<_> = group
        .iter()
        .map(|(_, cycles)| cycle_lengths(cycles))
        .collect();
    let has_short_cycle = lengths[0].values().any(|&length| length < MIN_PAIRS);
    let are_alike = lengths.iter().all(|of_member| *of_member == lengths[0]);
    let have_one_cycle = lengths.iter().all(|of_member| of_member.len() == 1);
    let joins_cycles = has_short_cycle && are_alike || have_one_cycle;

    let mut sets = BTreeMap::<u64, Vec<List>>::new();
    for (member, mut cycles) in group {
        if joins_cycles {
            cycles = Cycles::from([(0, cycles.into_values().flatten().collect())]);
        }
        for (cycle, collectives) in cycles {
            let fit = ClockFit::default();
            sets.entry(cycle).or_default().push(List {
                member,
                collectives,
                fit,
            });
        }
    }
    sets.into_values().collect()
}

fn cycle_lengths(cycles: &Cycles) -> BTreeMap<u64, usize> {
    cycles
        .iter()
        .map(|(&cycle, list)| (cycle, list.len()))
        .collect()
}

/// Keeps the first list, and each other that can be paired with it.
fn keep_those_that_fit(lists: Vec<List>) -> Vec<List> {
    let mut kept: Vec<List> = Vec::new();
    for list in lists {
        match kept.first() {
            None => kept.push(list),
            Some(first) => {
                if let Some(fit) = fit(&first.collectives, &list.collectives) {
                    kept.push(List { fit, ..list });
                }
            }
        }
    }
    kept
}

/// Gives an offset to each member that has none yet, by way of the first list's member.
fn set_clocks(rows: &mut [RankRow], lists: &[List]) {
    let is_first_pairing = rows.iter().all(|row| row.paired == 0);
    let first = &rows[lists[0].member];
    let (offset_ns, uncertainty_ns) = match first.clock_offset_ns.zip(first.clock_uncertainty_ns) {
        Some(known) => known,
        None if is_first_pairing => (0, 0),
        // Nothing ties this group's clocks to the first rank's.
        None => return,
    };
    for List { member, fit, .. } in lists {
        let row = &mut rows[*member];
        row.clock_offset_ns
            .get_or_insert(offset_ns.saturating_add(fit.offset_ns));
        row.clock_uncertainty_ns
            .get_or_insert(uncertainty_ns + fit.spread_ns);
    }
}

fn charge_waits(rows: &mut [RankRow], lists: &[List]) {
    for place in 0..lists[0].collectives.len() {
        let arrivals: Option<Vec<Arrival>> = lists.iter().map(|list| list.arrival(place)).collect();
        let Some(mut arrivals) = arrivals else {
            continue;
        };
        arrivals.sort_unstable_by_key(|arrival| Reverse(*arrival));
        let last = arrivals[0];
        let last_but_one = arrivals[1];
        for arrival in arrivals {
            let row = &mut rows[arrival.member];
            row.paired += 1;
            add(
                row.waited_ns.get_or_insert(0),
                last.at_ns.saturating_sub(arrival.at_ns),
            );
            let late_ns = row.late_ns.get_or_insert(0);
            if arrival == last {
                row.last += 1;
                add(late_ns, last.at_ns.saturating_sub(last_but_one.at_ns));
            }
        }
    }
}

impl List {
    /// Finds the member's arrival at the collective that has this place in the first list.
    fn arrival(&self, place: usize) -> Option<Arrival> {
        let collective = self
            .collectives
            .get(place.checked_add_signed(self.fit.shift)?)?;
        Some(Arrival {
            at_ns: collective.time.start.saturating_sub(self.fit.offset_ns),
            member: self.member,
        })
    }
}
