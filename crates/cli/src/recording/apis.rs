//! Switching each device API's hooks on.

use std::env;
use std::process::Command;

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::library;

/// The hidden ones are known by name, so that asking for one gets a plain answer.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Api {
    Opencl,
    /// Only what the program marks itself
    None,
    #[value(hide = true)]
    Cuda,
    #[value(hide = true)]
    Nvtx,
    #[value(hide = true)]
    Vulkan,
    #[value(hide = true)]
    Metal,
    #[value(hide = true)]
    Ggml,
    #[value(hide = true)]
    Torch,
}

/// Prepares `command` for the APIs asked for, or for all if none was. Returns those that are on.
pub(crate) fn inject(command: &mut Command, wanted: &[Api]) -> Result<Vec<Api>> {
    let available = if library::BYTES.is_empty() { &[][..] } else { &[Api::Opencl] };
    if let Some(api) = wanted.iter().find(|api| **api != Api::None && !available.contains(api)) {
        bail!("this devprof cannot record {}; leave it out of --api", format!("{api:?}").to_lowercase());
    }
    let apis: Vec<_> =
        available.iter().copied().filter(|api| wanted.is_empty() || wanted.contains(api)).collect();
    if apis.contains(&Api::Opencl) {
        const LAYERS: &str = "OPENCL_LAYERS";
        let others = env::var_os(LAYERS).unwrap_or_default();
        // The first layer is nearest the driver. An outer `devprof record`'s would count each call again.
        let others =
            env::split_paths(&others).filter(|path| !path.as_os_str().is_empty() && !library::is_ours(path));
        command.env(LAYERS, env::join_paths([library::unpack()?].into_iter().chain(others))?);
    }
    Ok(apis)
}
