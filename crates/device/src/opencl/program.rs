//! Building a program, through a cache of binaries.
//!
//! Drivers have caches of their own, but PoCL runs the preprocessor to find its key, which takes longer than
//! timing a small kernel does.

use std::ffi::CString;
use std::io::Write;
use std::path::Path;
use std::ptr::null_mut;
use std::time::Duration;

use opencl_sys::*;

use super::api::{Handle, Raw, check, cl, number, text_from};
use crate::{Result, Source};

/// Binaries that are older than this are removed.
const KEPT: Duration = Duration::from_secs(30 * 86_400);

/// `identity` names the device and its driver.
pub(super) fn build(context: &Handle, device: Raw, identity: &str, source: &Source) -> Result<Handle> {
    let (cl, text) = (cl()?, source.with_macros());
    let key = source
        .code
        .fingerprint()
        .map(|code| blake3::hash(format!("{:?}", (identity, code, &text)).as_bytes()));
    let file =
        key.zip(crate::cache_folder()).map(|(key, folder)| folder.join("opencl").join(key.to_hex().as_str()));
    if let Some(program) = file.as_deref().and_then(|file| load(context, device, file)) {
        return Ok(program);
    }
    // SAFETY: there is one text, of the length given.
    let make = |code: &mut i32| unsafe {
        (cl.clCreateProgramWithSource)(context.raw, 1, &text.as_ptr(), &text.len(), code)
    };
    let program = Handle::new("clCreateProgramWithSource", cl.clReleaseProgram, make)?;
    let quoted = |folder: &Path| match folder.display().to_string() {
        path if path.contains(' ') => format!("-I \"{path}\""),
        path => format!("-I {path}"),
    };
    // Some drivers take no quotes, so a folder is named only if it may be needed.
    let includes = source.code.folders().filter(|_| source.code.text.contains("include")).map(quoted);
    compile(
        &program,
        device,
        &includes.chain(source.code.options.iter().cloned()).collect::<Vec<_>>().join(" "),
    )?;
    // A cache that cannot be written only costs time.
    let _ = file.map(|file| store(&program, &file));
    Ok(program)
}

fn compile(program: &Handle, device: Raw, options: &str) -> Result<()> {
    let (cl, options) = (cl()?, CString::new(options)?);
    // SAFETY: the handles are alive, and the options end in a zero.
    unsafe {
        let code = (cl.clBuildProgram)(program.raw, 1, &device, options.as_ptr(), null_mut(), null_mut());
        check("clBuildProgram", code).map_err(|error| {
            let log = text_from(|len, room, used| {
                (cl.clGetProgramBuildInfo)(program.raw, device, CL_PROGRAM_BUILD_LOG, len, room, used)
            });
            if log.is_empty() { error } else { log.into() }
        })
    }
}

/// A file is the hash of a binary, and then the binary: drivers trust what they are given.
fn load(context: &Handle, device: Raw, file: &Path) -> Option<Handle> {
    let (cl, bytes) = (cl().ok()?, std::fs::read(file).ok()?);
    let (_, binary) = bytes.split_first_chunk().filter(|(hash, binary)| blake3::hash(binary) == **hash)?;
    // SAFETY: there is one device and one binary, of the length given.
    let make = |code: &mut i32| unsafe {
        (cl.clCreateProgramWithBinary)(
            context.raw,
            1,
            &device,
            &binary.len(),
            &binary.as_ptr(),
            null_mut(),
            code,
        )
    };
    Handle::new("", cl.clReleaseProgram, make).ok().filter(|program| compile(program, device, "").is_ok())
}

fn store(program: &Handle, file: &Path) -> Result<()> {
    let (cl, folder) = (cl()?, file.parent().ok_or("")?);
    std::fs::create_dir_all(folder)?;
    static TIDIED: std::sync::Once = std::sync::Once::new();
    TIDIED.call_once(|| {
        let is_old = |entry: &std::fs::DirEntry| {
            entry
                .metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT))
        };
        folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(is_old)
            .for_each(|entry| drop(std::fs::remove_file(entry.path())));
    });
    let mut binary = vec![0u8; number(cl.clGetProgramInfo, program.raw, CL_PROGRAM_BINARY_SIZES)? as usize];
    let mut rooms = [binary.as_mut_ptr()];
    // SAFETY: the program has one device, and the room is as large as it asked for.
    check("", unsafe {
        (cl.clGetProgramInfo)(
            program.raw,
            CL_PROGRAM_BINARIES,
            size_of_val(&rooms),
            rooms.as_mut_ptr().cast(),
            null_mut(),
        )
    })?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&[blake3::hash(&binary).as_bytes(), &binary[..]].concat())?;
    draft.persist(file)?;
    Ok(())
}
