//! Finds memory that grows with each step, by comparing what each site holds at the steps' ends.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use devprof_table::Row;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::sites::SiteId;

/// Of more steps than this, evenly spaced ones are compared.
const MAX_SAMPLES: usize = 256;
/// Fewer rises than this may be a warm-up.
const MIN_RISES: usize = 3;
/// A buffer that is replaced by a larger one may only have met longer batches a few times in a row.
const MIN_RISES_OF_ONE_BUFFER: usize = 7;
/// A run may end with this many steps that add nothing, as when it evaluates the model.
const MAX_IDLE_STEPS: usize = 2;
/// Each of those needs this many rises before it, or a cache that has just filled up would count.
const RISES_PER_IDLE_STEP: usize = 4;
/// A list of losses grows too, but would take a million steps to matter.
const MIN_BYTES_PER_STEP: u64 = 16 << 10;

/// Memory that grows with each step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Row)]
pub struct Growth {
    /// How much it grows by, on average.
    #[column(unit = Bytes)]
    pub bytes_per_step: u64,
    /// Over how many steps it was seen to.
    pub steps: u64,
    /// Whether the trace marks no steps, so that each backward pass was taken for one.
    pub counts_backward_passes: bool,
    /// When the last of them ended.
    pub at_ns: i64,
    /// The size of the device's memory, if the trace, `--hardware` or `--spec` gives it.
    pub capacity_bytes: Option<u64>,
    /// After how many more steps the peak would pass that. Fragmentation and other programs bring
    /// the end sooner.
    pub steps_left: Option<u64>,
    /// Where the buffers that pile up are allocated, with the fastest growing first.
    #[column(rows)]
    pub sites: Vec<GrowthRow>,
}

/// One place whose buffers pile up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Row)]
pub struct GrowthRow {
    /// The file and line that allocates them.
    pub source: Option<String>,
    /// The op that does.
    pub made_in: Option<String>,
    /// The module that it is in.
    pub module: Option<String>,
    /// How much they grow by, on average.
    #[column(unit = Bytes)]
    pub bytes_per_step: u64,
}

/// What one site holds at the end of one step.
#[derive(Clone, Copy, Default)]
struct Held {
    buffers: i128,
    bytes: i128,
}

impl Growth {
    pub(crate) fn of(ledger: &Ledger, capacity_bytes: Option<u64>) -> Option<Self> {
        let stretch = ledger.stretch;
        let trace = stretch.view.trace;
        let mut ends = marked_step_ends(ledger);
        let counts_backward_passes = ends.is_empty();
        if counts_backward_passes {
            // The moment before a pass's first allocation is alike in each step.
            ends.extend(ledger.backward_starts.iter().map(|start| start - 1));
            ends.retain(|&moment| stretch.covers(stretch.time_of(moment)));
        }
        let stride = ends.len().div_ceil(MAX_SAMPLES).max(1);
        let mut samples: Vec<usize> = ends.iter().copied().rev().step_by(stride).collect();
        samples.reverse();
        let [first, .., second_last, last] = samples[..] else {
            return None;
        };
        let steps = ((samples.len() - 1) * stride) as u64;

        let mut sites = Vec::new();
        let mut shrunk_bytes = 0u64;
        for (site, stays) in stays_by_site(ledger, &samples) {
            let series = held_at_samples(&stays, samples.len());
            shrunk_bytes = shrunk_bytes.saturating_add(shrinkage(&series));
            if keeps_growing(&series) {
                let site = ledger.site(site);
                let grown = series[series.len() - 1].bytes - series[0].bytes;
                sites.push(GrowthRow {
                    source: site.source(trace),
                    made_in: site.made_in(trace),
                    module: site.module_name(trace),
                    bytes_per_step: u64::try_from(grown).unwrap_or(0) / steps,
                });
            }
        }
        let mut sites = joined(sites);
        sites.retain(|row| row.bytes_per_step > 0);
        let rates = sites.iter().map(|row| row.bytes_per_step);
        let bytes_per_step = rates.fold(0, u64::saturating_add);
        // Buffers that only take the place of others are no leak. But one that has become smaller,
        // such as a shorter batch, has not been replaced by them.
        let total_growth = stretch
            .in_use_at(last)
            .saturating_add(shrunk_bytes)
            .saturating_sub(stretch.in_use_at(first));
        if bytes_per_step < MIN_BYTES_PER_STEP || total_growth / steps < bytes_per_step / 2 {
            return None;
        }
        let last_peak = (second_last..=last).map(|it| stretch.in_use_at(it)).max()?;
        Some(Self {
            bytes_per_step,
            steps,
            counts_backward_passes,
            at_ns: stretch.view.relative(stretch.time_of(last)),
            capacity_bytes,
            steps_left: capacity_bytes.map(|it| it.saturating_sub(last_peak) / bytes_per_step),
            sites,
        })
    }
}

/// The moments at which the selected steps end. A snapshot has no steps, but may have the ranges of an
/// optimizer's.
fn marked_step_ends(ledger: &Ledger) -> Vec<usize> {
    let stretch = ledger.stretch;
    let view = stretch.view;
    let spans = &view.trace.spans;
    let steps = view.steps(stretch.period).iter();
    let mut times: Vec<i64> = steps.map(|step| step.stretch.end).collect();
    if times.is_empty() {
        let process = stretch.device().process;
        let rows = (0..spans.len())
            .filter(|&row| view.role(row).optimizes && view.trace.track_of(row).process == process);
        let first_name = rows.clone().next().map(|row| spans.name[row]);
        let of_one_optimizer = rows.filter(|&row| Some(spans.name[row]) == first_name);
        times.extend(of_one_optimizer.map(|row| spans.end(row)));
        times.sort_unstable();
    }
    // A snapshot's history may have lost its beginning, and its annotations not.
    let first_ns = stretch.time_of(0);
    times.retain(|&ns| ns > first_ns && stretch.covers(ns - 1));
    times.into_iter().map(|ns| stretch.moment_at(ns)).collect()
}

/// One buffer, and the samples at which it is in use.
struct Stay {
    samples: Range<usize>,
    bytes: u64,
}

/// Leaves out the buffers that come and go between two samples, which are nearly all.
fn stays_by_site(ledger: &Ledger, samples: &[usize]) -> FxHashMap<SiteId, Vec<Stay>> {
    let mut by_site = FxHashMap::<SiteId, Vec<Stay>>::default();
    for buffer in &ledger.buffers {
        let first = samples.partition_point(|&moment| moment < buffer.born);
        let live_at = samples[first..].iter().take_while(|&&it| it < buffer.freed);
        let count = live_at.count();
        if count > 0 {
            by_site.entry(buffer.site).or_default().push(Stay {
                samples: first..first + count,
                bytes: buffer.bytes,
            });
        }
    }
    by_site
}

fn held_at_samples(stays: &[Stay], sample_count: usize) -> Vec<Held> {
    let mut series = vec![Held::default(); sample_count];
    for stay in stays {
        for held in &mut series[stay.samples.clone()] {
            held.buffers += 1;
            held.bytes += i128::from(stay.bytes);
        }
    }
    series
}

/// How much less a site holds at the end, if it has no fewer buffers.
fn shrinkage(series: &[Held]) -> u64 {
    match series {
        [first, .., last] if last.buffers >= first.buffers => {
            u64::try_from(first.bytes - last.bytes).unwrap_or(0)
        }
        _ => 0,
    }
}

fn keeps_growing(series: &[Held]) -> bool {
    series[series.len() - 1].bytes > series[0].bytes
        && (rises_to_the_end(series.iter().map(|held| held.buffers), MIN_RISES)
            || rises_to_the_end(
                series.iter().map(|held| held.bytes),
                MIN_RISES_OF_ONE_BUFFER,
            ))
}

/// Whether values never fall, and rise as often as they did until at or near the end. A cache that has
/// filled up does not.
fn rises_to_the_end(values: impl Iterator<Item = i128>, min_rises: usize) -> bool {
    let values: Vec<i128> = values.collect();
    let rises: Vec<usize> = (1..values.len())
        .filter(|&at| values[at] > values[at - 1])
        .collect();
    let longest_pause = rises.windows(2).map(|pair| pair[1] - pair[0]).max();
    let since_last = rises.last().map(|last| values.len() - 1 - last);
    let idle_steps = MAX_IDLE_STEPS.min(rises.len() / RISES_PER_IDLE_STEP);
    let allowed_pause = longest_pause.map(|pause| pause + idle_steps);
    values.is_sorted() && rises.len() >= min_rises && since_last < allowed_pause
}

/// Joins the rows that read alike, as those of a model's repeated layers do, and sorts them.
fn joined(rows: Vec<GrowthRow>) -> Vec<GrowthRow> {
    let mut rates = BTreeMap::<_, u64>::new();
    for row in rows {
        let rate = rates
            .entry((row.source, row.made_in, row.module))
            .or_default();
        *rate = rate.saturating_add(row.bytes_per_step);
    }
    let rows = rates
        .into_iter()
        .map(|((source, made_in, module), bytes_per_step)| GrowthRow {
            source,
            made_in,
            module,
            bytes_per_step,
        });
    let mut rows: Vec<GrowthRow> = rows.collect();
    rows.sort_by_key(|row| Reverse(row.bytes_per_step));
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_goes_on_rising_is_growth() {
        let cases: [(&[i128], bool); 9] = [
            (&[1, 2, 3, 4], true),
            (&[1, 1, 2, 2, 3, 3, 4, 4], true),
            (&[1, 2, 3], false),
            (&[1, 2, 3, 4, 4], false),
            (&[1, 2, 3, 4, 1, 2, 3, 4], false),
            (&[5, 5, 5, 5], false),
            (&[1, 2, 3, 4, 5, 5], true),
            (&[1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9], true),
            (&[1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 9], false),
        ];
        for (values, grows) in cases {
            let found = rises_to_the_end(values.iter().copied(), MIN_RISES);
            assert_eq!(found, grows, "{values:?}");
        }
    }
}
