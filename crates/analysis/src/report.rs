use serde::Serialize;

use crate::tables::*;

/// The version of the JSON. Keys are only ever added, which does not change it.
pub(crate) const SCHEMA: u32 = 1;

/// Everything that is said of a run, whatever the output. Times of day are since each part began.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub schema: u32,
    pub capture: CaptureRow,
    pub unfinished: Vec<UnfinishedRow>,
    pub devices: Vec<DeviceRow>,
    pub kernels: Vec<KernelRow>,
    pub ops: Vec<ScopeRow>,
    pub copies: Vec<CopyRow>,
    pub fallbacks: Vec<FallbackRow>,
    pub ranges: Vec<ScopeRow>,
    pub api_calls: Vec<CallRow>,
    pub launch_latency: LaunchLatency,
    pub memory: Vec<MemoryRow>,
    pub step_time: Option<Sampled>,
    pub steps: Vec<StepRow>,
    pub counters: Vec<CounterRow>,
    pub instants: Vec<InstantRow>,
    pub findings: Vec<Finding>,
}

/// Something that costs time, with its remedy.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub cost_ns: i64,
    pub message: String,
}
