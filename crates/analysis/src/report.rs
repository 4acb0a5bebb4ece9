use serde::Serialize;

use crate::tables::*;
use crate::{CriticalPath, Finding};

/// The version of the JSON. Keys are only ever added, which does not change it.
pub(crate) const SCHEMA: u32 = 1;

/// Everything that is said of a run, whatever the output. Moments count from the beginning of each part.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub schema: u32,
    pub capture: CaptureRow,
    pub findings: Vec<Finding>,
    pub unfinished: Vec<UnfinishedRow>,
    pub devices: Vec<DeviceRow>,
    pub step_time: Option<Sampled>,
    pub steps: Vec<StepRow>,
    pub critical_paths: Vec<CriticalPath>,
    pub kernels: Vec<KernelRow>,
    pub ops: Vec<ScopeRow>,
    pub rates: Vec<RateRow>,
    pub sources: Vec<SourceRow>,
    pub copies: Vec<CopyRow>,
    pub collectives: Vec<CollectiveRow>,
    pub ranks: Vec<RankRow>,
    pub fallbacks: Vec<FallbackRow>,
    pub ranges: Vec<ScopeRow>,
    pub api_calls: Vec<CallRow>,
    pub overheads: Vec<OverheadRow>,
    pub launch_latency: LaunchLatency,
    pub memory: Vec<MemoryRow>,
    pub counters: Vec<CounterRow>,
    pub instants: Vec<InstantRow>,
}
