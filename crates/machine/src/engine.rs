//! What one build of llama.cpp costs on a machine. `docs/models.md` has the keys of the costs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Engine {
    pub path: String,
    pub build_number: Option<u64>,
    pub build_commit: Option<String>,
    pub backends: Vec<String>,
    /// Whether it is on unless a flag says otherwise.
    pub flash_attention: bool,
    /// The types of which the CPU keeps a second copy.
    pub repacked: Vec<String>,
    /// What the process takes with no model.
    pub base_bytes: Option<u64>,
    /// The CPU first.
    pub devices: Vec<EngineDevice>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EngineDevice {
    /// As llama.cpp calls it, such as `CUDA0`.
    pub name: String,
    pub description: Option<String>,
    pub free_bytes: Option<u64>,
    pub costs: Vec<Costs>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Costs {
    pub threads: usize,
    /// How far a timing was from the others of its kind, as a mean share.
    pub scatter: f64,
    pub ns: BTreeMap<String, f64>,
    /// For particular shapes of model: measured time, over the time from `ns`.
    pub factors: BTreeMap<String, f64>,
}
