//! A machine's profile, as its JSON file holds it. Keys that are not known here are passed over.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Ceilings, Hardware, words};

const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Profile {
    host: Option<String>,
    cpu: Cpu,
    memory: Memory,
    gpus: Vec<Gpu>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Cpu {
    /// In `f32`.
    peak_flops_per_s: Option<f64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Memory {
    read_bytes_per_s: Option<f64>,
}

#[derive(Clone, Debug, Deserialize)]
struct Gpu {
    name: String,
    memory_bytes_per_s: Option<f64>,
    #[serde(default)]
    flops_per_s: BTreeMap<String, Option<f64>>,
}

fn ceilings<'a>(
    bytes_per_s: Option<f64>,
    flops_per_s: impl IntoIterator<Item = (&'a str, Option<f64>)>,
) -> Ceilings {
    let positive = |rate: Option<f64>| rate.filter(|rate| *rate > 0.0);
    let flops_per_s =
        flops_per_s.into_iter().filter_map(|(dtype, rate)| Some((dtype.into(), positive(rate)?))).collect();
    Ceilings { bytes_per_s: positive(bytes_per_s), flops_per_s }
}

impl Profile {
    /// The error gives the cause and the remedy.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            schema: u32,
        }
        let text = devprof_text::decoded(bytes);
        let unreadable = |cause: serde_json::Error| {
            format!("it is not a machine's profile ({cause}); docs/ceilings.md shows one")
        };
        match serde_json::from_str(&text).map_err(unreadable)? {
            Versioned { schema: 0..=SCHEMA } => {}
            Versioned { schema } => {
                return Err(format!(
                    "it is in version {schema} of the format, and this devprof reads up to {SCHEMA}; upgrade devprof"
                ));
            }
        }
        let profile: Self = serde_json::from_str(&text).map_err(unreadable)?;
        let is_empty = profile.gpus.is_empty()
            && profile.cpu.peak_flops_per_s.or(profile.memory.read_bytes_per_s).is_none();
        if is_empty {
            Err("it holds no ceiling; docs/ceilings.md shows a profile".into())
        } else {
            Ok(profile)
        }
    }

    pub(crate) fn ceilings(&self, hardware: Hardware) -> Result<Ceilings, String> {
        match hardware {
            Hardware::Device { name: None } => {
                Err("the trace does not name its device, so no profile can be matched to it; use --spec"
                    .into())
            }
            Hardware::Device { name: Some(name) } => {
                let gpu = self
                    .gpus
                    .iter()
                    .find(|gpu| words(&gpu.name) == words(name))
                    .ok_or_else(|| format!("the profile does not describe {name}"))?;
                Ok(ceilings(
                    gpu.memory_bytes_per_s,
                    gpu.flops_per_s.iter().map(|(dtype, rate)| (dtype.as_str(), *rate)),
                ))
            }
            Hardware::Cpu { host } if host.is_some() && host == self.host.as_deref() => {
                Ok(ceilings(self.memory.read_bytes_per_s, [("f32", self.cpu.peak_flops_per_s)]))
            }
            Hardware::Cpu { .. } => {
                Err("the profile is not known to be of the host that ran these ops; use --spec".into())
            }
        }
    }
}
