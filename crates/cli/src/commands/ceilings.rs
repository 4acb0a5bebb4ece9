use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use devprof_machine::{Machine, Profile, Spec};

/// What the machine can do at most.
#[derive(clap::Args)]
pub(crate) struct Ceilings {
    /// A machine's profile, for the share of its ceilings that is reached
    #[arg(long, value_name = "FILE", conflicts_with = "spec")]
    machine: Option<PathBuf>,
    /// The device's ceilings from its data sheet, such as bandwidth=1.5TB/s,flops=312T
    #[arg(long)]
    spec: Option<Spec>,
}

impl Ceilings {
    pub(crate) fn machine(&self) -> Result<Option<Machine>> {
        let profile = self.machine.as_deref().map(read_profile).transpose()?;
        Ok(profile.map(Machine::Profile).or(self.spec.clone().map(Machine::Spec)))
    }
}

fn read_profile(path: &Path) -> Result<Profile> {
    let bytes = std::fs::read(path).map_err(|cause| format!("{cause}; check the path and its permissions"));
    bytes
        .and_then(|bytes| Profile::parse(&bytes))
        .map_err(|why| anyhow!("cannot read {}: {why}", path.display()))
}
