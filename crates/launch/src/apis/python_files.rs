//! The files of the hooks that run inside Python. They are embedded in the binary, and unpacked
//! beside the injected library.

use std::env;
use std::path::{Path, PathBuf};

use super::setup::Setup;
use crate::error::Error;
use crate::library;

struct EmbeddedFile {
    path: &'static str,
    text: &'static str,
}

macro_rules! embed {
    ($folder:literal, $path:literal) => {
        EmbeddedFile {
            path: $path,
            text: include_str!(concat!($folder, "/", $path)),
        }
    };
}

const FILES: &[EmbeddedFile] = &[
    embed!("python", "sitecustomize.py"),
    embed!("python", "_devprof_python/__init__.py"),
    embed!("python", "_devprof_python/compilers.py"),
    embed!("python", "_devprof_python/imports.py"),
    embed!("python", "_devprof_python/library.py"),
    embed!("torch", "_devprof_torch/__init__.py"),
    embed!("torch", "_devprof_torch/build.py"),
    embed!("torch", "_devprof_torch/compiles.py"),
    embed!("torch", "_devprof_torch/endings.py"),
    embed!("torch", "_devprof_torch/fast.py"),
    embed!("torch", "_devprof_torch/graphs.py"),
    embed!("torch", "_devprof_torch/groups.py"),
    embed!("torch", "_devprof_torch/modules.py"),
    embed!("torch", "_devprof_torch/recorder.py"),
    embed!("torch", "_devprof_torch/slow.py"),
    embed!("torch", "_devprof_torch/standby.py"),
    embed!("torch", "_devprof_torch/steps.py"),
    embed!("torch", "collectives.h"),
    embed!("torch", "hook.cpp"),
    embed!("torch", "standby.h"),
];

/// Puts the files first on the program's `PYTHONPATH`, where Python finds `sitecustomize`.
pub(super) fn put_on_path(setup: &mut Setup) -> Result<(), Error> {
    // `Setup::prepend` would drop empty entries, which to Python mean the current folder.
    let mut entries = vec![unpack(setup.library)?];
    let inherited = env::var_os("PYTHONPATH").unwrap_or_default();
    if !inherited.is_empty() {
        entries.extend(env::split_paths(&inherited).filter(|entry| !library::is_ours(entry)));
    }
    setup.set_list("PYTHONPATH", entries)
}

/// Writes the files, and returns their folder, whose name depends on their content.
pub(super) fn unpack(injected_library: &Path) -> Result<PathBuf, Error> {
    let mut checksum = crc32fast::Hasher::new();
    for file in FILES {
        checksum.update(file.text.as_bytes());
    }
    let folder = injected_library.with_extension(format!("python{:08x}", checksum.finalize()));
    for file in FILES {
        library::write_if_different(&folder.join(file.path), file.text.as_bytes())
            .map_err(|cause| Error::unpacking(folder.clone(), cause))?;
    }
    Ok(folder)
}
