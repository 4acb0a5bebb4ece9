//! Loads OpenCL's ICD loader, and wraps its handles and queries.

use std::ffi::{OsString, c_char, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use opencl_sys::CL_SUCCESS;

use super::error::OpenClError;
use crate::error::Result;
use crate::library::{self, functions};

/// The variable that lists OpenCL's drivers, with the value that it had before the loader was opened.
///
/// The CUDA toolkit's loader cuts that value short in place, so a child process must be given this.
pub static DRIVER_LIST: LazyLock<Option<(&str, OsString)>> = LazyLock::new(|| {
    const VARIABLE: &str = "OCL_ICD_FILENAMES";
    Some((VARIABLE, std::env::var_os(VARIABLE)?))
});

/// Any of OpenCL's opaque handles.
pub(super) type Raw = *mut c_void;
/// The type of `clGetDeviceInfo`, and of the functions like it for other objects.
pub(super) type GetInfo = unsafe extern "system" fn(Raw, u32, usize, Raw, *mut usize) -> i32;
/// The type of `clReleaseEvent`, and of the functions like it for other objects.
type Release = unsafe extern "system" fn(Raw) -> i32;

const LIBRARIES: [&str; 4] = [
    "libOpenCL.so.1",
    "libOpenCL.so",
    "OpenCL.dll",
    "/System/Library/Frameworks/OpenCL.framework/OpenCL",
];

functions!(Cl {
    clGetPlatformIDs(u32, *mut Raw, *mut u32) -> i32;
    clGetPlatformInfo(Raw, u32, usize, Raw, *mut usize) -> i32;
    clGetDeviceIDs(Raw, u64, u32, *mut Raw, *mut u32) -> i32;
    clGetDeviceInfo(Raw, u32, usize, Raw, *mut usize) -> i32;
    clCreateContext(*const isize, u32, *const Raw, Raw, Raw, *mut i32) -> Raw;
    clReleaseContext(Raw) -> i32;
    clCreateCommandQueue(Raw, Raw, u64, *mut i32) -> Raw;
    clGetCommandQueueInfo(Raw, u32, usize, Raw, *mut usize) -> i32;
    clRetainCommandQueue(Raw) -> i32;
    clReleaseCommandQueue(Raw) -> i32;
    clFlush(Raw) -> i32;
    clFinish(Raw) -> i32;
    clCreateBuffer(Raw, u64, usize, Raw, *mut i32) -> Raw;
    clCreateSubBuffer(Raw, u64, u32, *const c_void, *mut i32) -> Raw;
    clReleaseMemObject(Raw) -> i32;
    clEnqueueReadBuffer(Raw, Raw, u32, usize, usize, Raw, u32, *const Raw, *mut Raw) -> i32;
    clEnqueueWriteBuffer(Raw, Raw, u32, usize, usize, *const c_void, u32, *const Raw, *mut Raw) -> i32;
    clCreateProgramWithSource(Raw, u32, *const *const u8, *const usize, *mut i32) -> Raw;
    clCreateProgramWithBinary(Raw, u32, *const Raw, *const usize, *const *const u8, *mut i32, *mut i32) -> Raw;
    clBuildProgram(Raw, u32, *const Raw, *const c_char, Raw, Raw) -> i32;
    clGetProgramInfo(Raw, u32, usize, Raw, *mut usize) -> i32;
    clGetProgramBuildInfo(Raw, Raw, u32, usize, Raw, *mut usize) -> i32;
    clReleaseProgram(Raw) -> i32;
    clCreateKernel(Raw, *const c_char, *mut i32) -> Raw;
    clGetKernelInfo(Raw, u32, usize, Raw, *mut usize) -> i32;
    clGetKernelArgInfo(Raw, u32, u32, usize, Raw, *mut usize) -> i32;
    clGetKernelWorkGroupInfo(Raw, Raw, u32, usize, Raw, *mut usize) -> i32;
    clSetKernelArg(Raw, u32, usize, *const c_void) -> i32;
    clReleaseKernel(Raw) -> i32;
    clEnqueueNDRangeKernel(Raw, Raw, u32, *const usize, *const usize, *const usize, u32, *const Raw, *mut Raw) -> i32;
    clEnqueueMarkerWithWaitList(Raw, u32, *const Raw, *mut Raw) -> i32;
    clEnqueueBarrierWithWaitList(Raw, u32, *const Raw, *mut Raw) -> i32;
    clWaitForEvents(u32, *const Raw) -> i32;
    clGetEventInfo(Raw, u32, usize, Raw, *mut usize) -> i32;
    clGetEventProfilingInfo(Raw, u32, usize, Raw, *mut usize) -> i32;
    clReleaseEvent(Raw) -> i32;
});

/// Returns OpenCL's functions, which are loaded by the first call.
pub(super) fn cl() -> Result<&'static Cl> {
    static CL: LazyLock<Result<Cl, OpenClError>> = LazyLock::new(|| {
        LazyLock::force(&DRIVER_LIST);
        let library = library::open(LIBRARIES).ok_or(OpenClError::NoLoader)?;
        Ok(Cl::load(library)?)
    });
    Ok(CL.as_ref().map_err(OpenClError::clone)?)
}

/// Turns a call's code into a result. `what` names the call in the error.
pub(super) fn check(what: &str, code: i32) -> Result<()> {
    if code != CL_SUCCESS {
        return Err(OpenClError::Call {
            what: what.into(),
            code,
        }
        .into());
    }
    Ok(())
}

/// One reference to an OpenCL object, which is released when this is dropped.
pub(super) struct Handle {
    pub(super) raw: Raw,
    release: Release,
}

// SAFETY: OpenCL's objects may be used from any thread.
unsafe impl Send for Handle {}
// SAFETY: OpenCL's calls are thread-safe, except `clSetKernelArg`, which is made only under `&mut`.
unsafe impl Sync for Handle {}

impl Handle {
    /// `create` must return a reference that `release` is for, or else write an error code.
    pub(super) fn new(
        what: &str,
        release: Release,
        create: impl FnOnce(&mut i32) -> Raw,
    ) -> Result<Self> {
        let mut code = CL_SUCCESS;
        let raw = create(&mut code);
        check(what, code)?;
        Ok(Self { raw, release })
    }

    /// Returns the event of the command that `enqueue` enqueues.
    pub(super) fn event(what: &str, enqueue: impl FnOnce(&mut Raw) -> i32) -> Result<Self> {
        let mut raw = null_mut();
        let release = cl()?.clReleaseEvent;
        check(what, enqueue(&mut raw))?;
        Ok(Self { raw, release })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        unsafe { (self.release)(self.raw) };
    }
}

/// Makes a query whose value is a number or a handle of up to 8 bytes.
///
/// `query` is given the length of a buffer, the buffer, and where to write the length that it used.
pub(super) fn number_from(query: impl FnOnce(usize, Raw, *mut usize) -> i32) -> Result<u64> {
    let mut bytes = [0u8; 8];
    let mut used = 0;
    check(
        "a query",
        query(bytes.len(), bytes.as_mut_ptr().cast(), &mut used),
    )?;
    if used == size_of::<u32>() {
        let [a, b, c, d, ..] = bytes;
        return Ok(u32::from_ne_bytes([a, b, c, d]).into());
    }
    Ok(u64::from_ne_bytes(bytes))
}

/// Makes a query whose value is text, once for its length and once for the text. If the query
/// fails, the text is empty.
pub(super) fn text_from(query: impl Fn(usize, Raw, *mut usize) -> i32) -> String {
    let mut len = 0;
    query(0, null_mut(), &mut len);
    let mut bytes = vec![0u8; len];
    query(len, bytes.as_mut_ptr().cast(), null_mut());
    String::from_utf8_lossy(&bytes)
        .trim_matches(['\0', ' ', '\n'])
        .into()
}

/// Queries a number. `object` must be alive, and of the kind that `get_info` is for.
pub(super) fn number(get_info: GetInfo, object: Raw, what: u32) -> Result<u64> {
    // SAFETY: the callers in this folder pass such an object, and the buffer has that length.
    number_from(|len, buffer, used| unsafe { get_info(object, what, len, buffer, used) })
}

/// Queries a text. `object` must be alive, and of the kind that `get_info` is for.
pub(super) fn text(get_info: GetInfo, object: Raw, what: u32) -> String {
    // SAFETY: the callers in this folder pass such an object, and the buffer has that length.
    text_from(|len, buffer, used| unsafe { get_info(object, what, len, buffer, used) })
}
