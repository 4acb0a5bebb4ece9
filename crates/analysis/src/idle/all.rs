//! The accounts of one part of a run.

use std::collections::BTreeMap;

use super::account::{Account, IdleCharge};
use super::stacks::HostStacks;
use super::threads::Threads;
use super::{on_cpu, on_device};
use crate::intervals::add;
use crate::timeline::{Host, Timeline};
use crate::view::View;

#[derive(Default)]
pub(crate) struct Idle {
    pub(crate) stacks: HostStacks,
    /// One for each timeline, in their order.
    pub(crate) of_devices: Vec<Account>,
    /// In a trace with no device, one for each period of each process that does the work.
    pub(crate) of_processes: Vec<Account>,
}

impl Idle {
    pub(crate) fn of(view: &View, hosts: &[Host], timelines: &[Timeline]) -> Self {
        let mut idle = Self::default();
        let threads = Threads::new(view, &mut idle.stacks);
        for timeline in timelines {
            let account = on_device::account(timeline, &mut idle.stacks, &threads);
            idle.of_devices.push(account);
        }
        if view.trace.queue_ids().next().is_none() {
            idle.of_processes = on_cpu::accounts(view, hosts, &mut idle.stacks, &threads);
        }
        idle
    }

    /// One charge for each stack and activity, with its time in all accounts. Its place is that of
    /// the first.
    pub(crate) fn totals_by_stack(&self) -> Vec<IdleCharge> {
        let mut totals = BTreeMap::new();
        let accounts = self.of_devices.iter().chain(&self.of_processes);
        for &charge in accounts.flat_map(|account| &account.charges) {
            let total = totals.entry((charge.stack, charge.activity));
            add(
                &mut total.or_insert(IdleCharge { ns: 0, ..charge }).ns,
                charge.ns,
            );
        }
        totals.into_values().collect()
    }
}
