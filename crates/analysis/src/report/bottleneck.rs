//! Says in a few sentences what bounds a step.

use devprof_table::{Row, percent};
use serde::Serialize;

use crate::bound_by::BoundBy;
use crate::class::Class;
use crate::intervals::{add, share, sum};
use crate::labels::{OwnerLabels, time};
use crate::tables::Tables;
use crate::tables::devices::DeviceRow;
use crate::timeline::Breakdown;
use crate::whatif::Plan;

/// What bounds a step, or a run that has no steps. It is about the device that computes longest.
#[derive(Clone, Debug, PartialEq, Serialize, Row)]
pub struct Bottleneck {
    /// What takes the largest part of the time: `kernels`, `communication` or `copies`; or, if that
    /// part is idle, `data_loader`, `host` or `waiting` for anything else. With no device it is `cpu`.
    pub bound_by: BoundBy,
    /// That part's share of the time.
    pub share: Option<f64>,
    /// The verdict in words.
    pub message: String,
}

impl Bottleneck {
    pub(super) fn of(tables: &Tables) -> Option<Self> {
        let devices = tables.devices.iter().rev();
        match devices.max_by_key(|row| (row.time.compute_ns, row.time.busy_ns)) {
            Some(device) => Self::of_device(tables, device),
            None => Self::of_cpu(tables),
        }
    }

    /// Kernels may fill most of a step and still not hold it up, where the host is just behind them.
    pub(super) fn qualify_by(&mut self, plan: &Plan) {
        const MAX_SHARE_ON_PATH: f64 = 0.25;
        let on_path = share(plan.path.compute_ns, plan.baseline.replayed_ns);
        if self.bound_by == BoundBy::Kernels
            && let Some(on_path) = on_path.filter(|&it| it < MAX_SHARE_ON_PATH)
        {
            self.message += &format!(
                " But kernels are only {} of the critical path, so faster ones alone gain little.",
                percent(on_path)
            );
        }
    }

    fn of_cpu(tables: &Tables) -> Option<Self> {
        let kinds = kinds_of_kernel(tables)?;
        let ops_ns = sum(tables.classes.iter().map(|row| row.total_ns));
        Some(Self {
            bound_by: BoundBy::Cpu,
            share: None,
            message: format!(
                "No device is used, and the ops take {} on the CPU.{kinds}",
                time(ops_ns)
            ),
        })
    }

    fn of_device(tables: &Tables, device: &DeviceRow) -> Option<Self> {
        let (steps, parts) = steps_on(tables, device).unwrap_or_else(|| (0, device.time.clone()));
        let whole_ns = parts.busy_ns.saturating_add(parts.idle_ns);
        let (bound_by, part_ns) = largest_part(&parts);
        let share = share(part_ns, whole_ns)?;

        let owners = OwnerLabels::among(tables.devices.iter().map(|row| &row.owner));
        let name = owners.device(&device.owner, device.id, None);
        let mut message = match whole_ns.checked_div(steps) {
            Some(step_ns) => format!("A step takes {} on {name}", time(step_ns)),
            None => format!("The work takes {} on {name}", time(whole_ns)),
        };
        message += &format!(", and {}", bound_by.in_words(share));
        if bound_by == BoundBy::Kernels {
            message += &kinds_of_kernel(tables).unwrap_or_default();
            message += &large_idle_time(&parts, whole_ns).unwrap_or_default();
        }
        // Without steps, MFU may leave out some of the idle time that the verdict is about.
        if steps > 0 || bound_by == BoundBy::Kernels {
            message += &mfu_in_words(device).unwrap_or_default();
        }
        Some(Self {
            bound_by,
            share: Some(share),
            message,
        })
    }
}

impl BoundBy {
    fn in_words(self, share: f64) -> String {
        let share = percent(share);
        match self {
            Self::Kernels | Self::Cpu => {
                format!("its kernels bound it: they run for {share} of that time.")
            }
            Self::Communication => {
                format!("communication bounds it: for {share} of that time only collectives run.")
            }
            Self::Copies => format!("copies bound it: for {share} of that time only copies run."),
            Self::DataLoader => {
                format!("the data loader bounds it: the device is idle for {share} of that time.")
            }
            Self::Host => {
                format!("the host bounds it: the device is idle for {share} of that time.")
            }
            Self::Waiting => format!(
                "the device is idle for {share} of that time. No late launch explains most of that, \
                 so it may be waiting for another queue or process."
            ),
        }
    }
}

/// How many steps the device worked in after its warm-up, and where their time went.
fn steps_on(tables: &Tables, device: &DeviceRow) -> Option<(i64, Breakdown)> {
    let all = tables.steps.iter().filter(|it| it.owner == device.owner);
    let has_steady_step = all.clone().any(|step| !step.warm_up);
    let steps = all.filter(|step| !step.warm_up || !has_steady_step);
    let on_devices = steps.flat_map(|step| &step.devices);
    let mut count = 0;
    let mut parts = Breakdown::default();
    for step in on_devices.filter(|step| step.id == device.id && step.time.busy_ns > 0) {
        count += 1;
        parts.add(&step.time);
    }
    (count > 0).then_some((count, parts))
}

fn largest_part(time: &Breakdown) -> (BoundBy, i64) {
    let causes = &time.idle_causes;
    let on_host = [
        causes.host_ns,
        causes.after_wait_ns,
        causes.allocation_ns,
        causes.fallback_ns,
    ];
    let waiting = [
        causes.between_kernels_ns,
        causes.dependency_ns,
        causes.unknown_ns,
    ];
    let (idle_cause, _) = largest([
        (BoundBy::Waiting, sum(waiting)),
        (BoundBy::Host, sum(on_host)),
        (BoundBy::DataLoader, causes.data_loader_ns),
    ]);
    largest([
        (idle_cause, time.idle_ns),
        (BoundBy::Copies, time.exposed_copies_ns),
        (BoundBy::Communication, time.exposed_communication_ns),
        (BoundBy::Kernels, time.compute_ns),
    ])
}

fn largest<const N: usize>(parts: [(BoundBy, i64); N]) -> (BoundBy, i64) {
    parts
        .into_iter()
        .max_by_key(|&(_, ns)| ns)
        .unwrap_or(parts[0])
}

/// Says nothing if the classes of most kernels are unknown.
fn kinds_of_kernel(tables: &Tables) -> Option<String> {
    let mut passes_ns = 0i64;
    let mut all_ns = 0i64;
    for row in tables
        .classes
        .iter()
        .filter(|row| row.class != Class::Communication)
    {
        add(&mut all_ns, row.total_ns);
        if !row.class.multiplies_matrices() && row.class != Class::Other {
            add(&mut passes_ns, row.total_ns);
        }
    }
    let products = share(products_ns(tables), all_ns)?;
    let passes = share(passes_ns, all_ns)?;
    let limit = limit_of_products(tables).unwrap_or_default();
    (products + passes > 0.5).then(|| {
        format!(
            " Of their time, {} is in matrix products{limit}, and {} only passes over memory.",
            percent(products),
            percent(passes)
        )
    })
}

/// Says nothing unless one ceiling limits most of the products' time.
fn limit_of_products(tables: &Tables) -> Option<&'static str> {
    let efficiency = tables.efficiency.as_ref()?;
    let half_ns = products_ns(tables) / 2;
    if efficiency.compute_bound_products_ns > half_ns {
        Some(" that arithmetic limits")
    } else if efficiency.judged_products_ns - efficiency.compute_bound_products_ns > half_ns {
        Some(" that memory limits")
    } else {
        None
    }
}

fn products_ns(tables: &Tables) -> i64 {
    let products = tables
        .classes
        .iter()
        .filter(|row| row.class.multiplies_matrices());
    sum(products.map(|row| row.total_ns))
}

fn mfu_in_words(device: &DeviceRow) -> Option<String> {
    const NEARLY_ALL: f64 = 0.9;
    let is_whole = device.mfu_counted_share? >= NEARLY_ALL;
    let at_least = if is_whole { "" } else { "at least " };
    Some(format!(
        " MFU is {at_least}{}, of the peak for the types in use.",
        percent(device.mfu?)
    ))
}

fn large_idle_time(parts: &Breakdown, whole_ns: i64) -> Option<String> {
    const MIN_SHARE: f64 = 0.2;
    let idle = share(parts.idle_ns, whole_ns).filter(|&idle| idle >= MIN_SHARE)?;
    Some(format!(" The device is also idle for {}.", percent(idle)))
}
