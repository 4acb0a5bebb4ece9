//! Turning ticks into nanoseconds on one timeline. `docs/clocks.md` gives the method.

mod band;
mod device;
mod host;

pub(crate) use device::{Counter, Fit, Sample};
pub(crate) use host::HostClock;

/// The nearest whole number. `f64::round` is a call into the C library on baseline x86-64.
#[inline]
pub(crate) fn nearest(value: f64) -> i64 {
    (value + 0.5f64.copysign(value)) as i64
}

/// The value below which `share` of the values lie. There must be one at least.
fn quantile(values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.collect();
    let at = ((values.len() - 1) as f64 * share).round() as usize;
    *values.select_nth_unstable_by(at, f64::total_cmp).1
}
