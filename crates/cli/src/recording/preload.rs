//! `LD_PRELOAD`, which reaches every child of the program, whatever that was built for.
//!
//! The path holds `$PLATFORM`, which glibc's loader replaces with the name of the child's processor. Our own
//! processor gets the preloaded library, and the others an empty one, since the loader prints an error for a
//! library that is missing or foreign. musl's loader replaces nothing, and passes over a missing file in silence.

use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::empty_elf::{PROCESSORS, empty_library};
use super::library::{self, CannotUnpack};

/// `crates/inject/src/preload.c`; empty where it is not built.
const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload"));
const NAME: &str = "libdevprof-preload.so";

/// Returns whether it could: the loader splits its list at spaces too, so a path with one cannot be in it.
pub(super) fn inject(command: &mut Command, recorder: &Path) -> anyhow::Result<bool> {
    if recorder.to_string_lossy().contains(' ') {
        return Ok(false);
    }
    let folder = recorder.with_extension(format!("preload{:08x}", crc32fast::hash(BYTES)));
    let ours = unpack(&folder).map_err(|why| CannotUnpack(vec![format!("{}: {why}", folder.display())]))?;
    let all = library::others_in("LD_PRELOAD").into_iter().chain([ours]);
    command.env("LD_PRELOAD", env::join_paths(all)?);
    // AddressSanitizer refuses to start behind any other library, unless it is told that this is meant.
    let options = env::var_os("ASAN_OPTIONS").unwrap_or_default();
    command
        .env("ASAN_OPTIONS", ["verify_asan_link_order=0".as_ref(), options.as_os_str()].join(":".as_ref()));
    Ok(true)
}

/// Returns the path to preload.
fn unpack(folder: &Path) -> io::Result<PathBuf> {
    // This one also serves where a script has had a shell expand `$PLATFORM` to nothing.
    library::write_unless_there(folder, NAME, BYTES)?;
    if !loader_knows_platform() {
        return Ok(folder.join(NAME));
    }
    for processor in &PROCESSORS {
        let bytes =
            if processor.arch == env::consts::ARCH { BYTES.to_vec() } else { empty_library(processor) };
        for platform in processor.platforms {
            library::write_unless_there(&folder.join(platform), NAME, &bytes)?;
        }
    }
    Ok(folder.join("$PLATFORM").join(NAME))
}

/// It has the name from the kernel, and some sandboxes give none.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn loader_knows_platform() -> bool {
    // SAFETY: it only reads what the kernel passed to this process.
    unsafe { libc::getauxval(libc::AT_PLATFORM) != 0 }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn loader_knows_platform() -> bool {
    false
}
