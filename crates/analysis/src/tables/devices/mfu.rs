//! Model FLOPs utilisation: the share of a device's peak that its matrix products used.

use std::ops::Range;

use crate::ceilings::Processor;
use crate::intervals::{add, length, overlap, share, sum};
use crate::main_stretch::main_stretch;
use crate::part::Part;
use crate::roofline::{Judged, PS_PER_NS};
use crate::timeline::Timeline;

/// With less of the products' time counted than this, the figure would mislead.
const MIN_COUNTED_SHARE: f64 = 0.5;

#[derive(Default)]
struct Times {
    /// The time of the steps after the warm-up, or if there are none that from the first work to the last.
    whole_ns: i64,
    /// The time that the counted FLOPs would take at the peak.
    at_peak_ns: i64,
    /// The time of the kernels that multiply matrices.
    products_ns: i64,
    /// The part of that whose FLOPs were counted.
    counted_ns: i64,
}

pub(super) struct Mfu {
    pub(super) value: f64,
    /// The share of the products' time whose FLOPs are in it.
    pub(super) counted_share: f64,
}

/// `timelines` are of one device.
pub(super) fn mfu<'a>(
    part: &Part,
    timelines: impl Iterator<Item = &'a Timeline<'a>>,
) -> Option<Mfu> {
    let mut times = Times::default();
    for timeline in timelines {
        times.add(part, timeline);
    }
    let counted_share = share(times.counted_ns, times.products_ns.max(times.counted_ns))?;
    let value = share(times.at_peak_ns, times.whole_ns)?;
    // Above 1, the ceiling is not this device's.
    (counted_share >= MIN_COUNTED_SHARE && value <= 1.0).then_some(Mfu {
        value,
        counted_share,
    })
}

impl Times {
    fn add(&mut self, part: &Part, timeline: &Timeline) {
        let view = part.view;
        let processor = Processor::Device(timeline.id);
        let counted = part.charges.counted.iter();
        let counted =
            counted.filter(|it| it.processor == processor && it.period == timeline.period);
        let goes_by_steps = counted.clone().any(|runs| runs.is_in_steady_step);
        let mut at_peak_ps = 0u64;
        for runs in counted.filter(|runs| runs.is_in_steady_step || !goes_by_steps) {
            let judged = Judged::of(view, runs);
            if judged.multiplies_matrices
                && let Some(ps) = judged.least_times().compute_ps
            {
                at_peak_ps = at_peak_ps.saturating_add(ps);
                add(&mut self.counted_ns, runs.total_ns);
            }
        }
        add(&mut self.at_peak_ns, (at_peak_ps / PS_PER_NS) as i64);

        let products = timeline.work_rows().filter(|&row| {
            let site = part.charges.site_of(row);
            site.is_some_and(|site| site.class.multiplies_matrices())
                && (!goes_by_steps
                    || view.is_in_steady_step(timeline.period, view.launched_at(row)))
        });
        add(
            &mut self.products_ns,
            sum(products.map(|row| view.trace.spans.duration[row])),
        );

        let stretches: Vec<Range<i64>> = if goes_by_steps {
            let first = view.first_steady_step(timeline.period).unwrap_or(0);
            timeline.step_windows().split_off(first)
        } else {
            Vec::from_iter(main_stretch(view, timeline.work_rows()))
        };
        for stretch in stretches {
            add(
                &mut self.whole_ns,
                length(&overlap(&stretch, &timeline.window)),
            );
        }
    }
}
