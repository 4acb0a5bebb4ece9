//! PyTorch, which a `sitecustomize` module on Python's path hooks once the program has imported it.

use std::path::PathBuf;

use super::descriptor::{Api, Evidence};
use super::python_files;
use super::setup::{Hook, Setup};
use crate::error::Error;
use crate::library;

pub(super) static API: Api = Api {
    name: "torch",
    title: "PyTorch",
    help: "PyTorch ops, ranges, copies and optimizer steps; recorded only when named",
    is_default: false,
    switch_on,
    can_attach_late: true,
    looked_for: "PyTorch's ops (through PYTHONPATH, which `python -I` and `-E` ignore)",
    explain_absence,
    ..Api::DEFAULTS
};

fn explain_absence(evidence: &Evidence) -> Option<String> {
    let command = evidence.command_line;
    let runs_python = command.contains("python") || command.contains("torchrun");
    let may_be_the_reason = runs_python && !evidence.has_events && !evidence.is_hooked;
    may_be_the_reason.then(|| "PyTorch's ops are recorded only with --api torch".into())
}

/// This variable switches the hook on, and carries the words of `--torch` to it.
const EXTRAS_VARIABLE: &str = "DEVPROF_TORCH";

fn switch_on(setup: &mut Setup) -> Result<Hook, Error> {
    python_files::put_on_path(setup)?;
    let extras = setup.options.torch_extras.join(",");
    setup.command.env(EXTRAS_VARIABLE, extras);
    Ok(Hook::On)
}

/// The files that `devprof.record()` in Python loads, to hook the process that it runs in.
pub struct InProcessHooks {
    pub library: PathBuf,
    pub torch_folder: PathBuf,
}

/// Returns `None` if this build has no injected library.
pub fn unpack_in_process_hooks() -> Result<Option<InProcessHooks>, Error> {
    if !library::is_embedded() {
        return Ok(None);
    }
    let library = library::unpack()?;
    let torch_folder = python_files::unpack(&library)?;
    Ok(Some(InProcessHooks {
        library,
        torch_folder,
    }))
}
