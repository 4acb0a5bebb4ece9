//! This machine's latest profile, which other commands use unless they are given one.

use std::io::{self, Write};
use std::path::PathBuf;

use devprof_machine::Profile;

use crate::identity::Identity;
use crate::{Options, Section};

/// Each host has its own, since a home may be shared.
fn path() -> Option<PathBuf> {
    let host =
        devprof_device::cpu::host_name().replace(|c: char| !c.is_alphanumeric() && !"-.".contains(c), "_");
    Some(devprof_device::cache_folder()?.join(format!("machine-{host}.json")))
}

/// `None` if there is none. The error says why the one that there is cannot be used.
pub fn load() -> Option<Result<Profile, String>> {
    let (path, again) = (path()?, "run `devprof probe` again");
    let profile = Profile::parse(&std::fs::read(&path).ok()?)
        .map_err(|why| format!("cannot read {}: {why}", path.display()));
    Some(profile.and_then(|profile| match profile.fingerprint == Identity::read().profile.fingerprint {
        true => Ok(profile),
        false => Err(format!("this machine or its limits have changed since it was probed; {again}")),
    }))
}

/// What was not measured this time is kept from before. Peers are not kept, as nothing tells when they change.
pub fn store(new: &Profile, options: &Options) -> io::Result<()> {
    let mut profile = Profile { peers: Vec::new(), links: Vec::new(), ..new.clone() };
    if let Some(Ok(old)) = load() {
        if let Some((new, old)) = profile
            .engine
            .as_mut()
            .zip(old.engine.as_ref())
            .filter(|(new, old)| (&new.path, &new.build_commit) == (&old.path, &old.build_commit))
        {
            // Other models' own corrections still hold.
            let costs = new
                .devices
                .iter_mut()
                .zip(&old.devices)
                .flat_map(|(new, old)| new.costs.iter_mut().zip(&old.costs));
            costs.for_each(|(new, old)| {
                new.factors =
                    old.factors.clone().into_iter().chain(std::mem::take(&mut new.factors)).collect()
            });
        }
        profile.engine = profile.engine.or(old.engine);
        // Slower kernels give no ceiling.
        if !options.wants(Section::Cpu) || options.kernels.is_some() {
            profile.cpu = old.cpu;
        }
        if !options.wants(Section::Memory) || options.kernels.is_some() {
            profile.memory = old.memory;
        }
        if !options.wants(Section::Disk) {
            profile.disk = old.disk;
        }
        for gpu in profile.gpus.iter_mut().filter(|gpu| gpu.flops_per_s.value("f32").is_none()) {
            let same =
                old.gpus.iter().find(|known| known.name == gpu.name && known.ids.contains(&gpu.ids[0]));
            same.into_iter().for_each(|known| gpu.clone_from(known));
        }
        if !options.wants(Section::Gpu) {
            (profile.apis, profile.gpus) = (old.apis, old.gpus);
        }
    } else if options.kernels.is_some() {
        return Ok(());
    }
    let path = path().ok_or_else(|| io::Error::other("neither XDG_CACHE_HOME nor HOME is set"))?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&serde_json::to_vec_pretty(&profile)?)?;
    Ok(draft.persist(&path).map(drop)?)
}
