//! OpenCL, which is hooked as a layer of the ICD loader.

use super::descriptor::{Api, Evidence};
use super::setup::{Hook, Setup};
use crate::error::Error;

pub(super) static API: Api = Api {
    name: "opencl",
    title: "OpenCL",
    help: "OpenCL calls, kernels, copies and buffers",
    switch_on,
    libraries: &["libOpenCL"],
    looked_for: "OpenCL calls (through the ICD loader's OPENCL_LAYERS)",
    explain_absence,
    drives: |device| device.api == devprof_device::Api::Opencl,
    bug_report_libraries: &["libOpenCL"],
    ..Api::DEFAULTS
};

fn switch_on(setup: &mut Setup) -> Result<Hook, Error> {
    // The first layer in the list is the one nearest the driver.
    setup.prepend("OPENCL_LAYERS", setup.library)?;
    Ok(Hook::On)
}

fn explain_absence(run: &Evidence) -> Option<String> {
    let layer_never_ran = run.is_hooked && run.is_loaded && !run.had_streams;
    if !layer_never_ran || run.has_events || run.has_time_window {
        return None;
    }
    let warning = "the program loads OpenCL: either it made no call, it cleared its environment, \
        or its loader takes no layers (that needs ocl-icd 2.3, or Khronos's loader from 2021 on). \
        The CUDA toolkit's libOpenCL takes none, so put the system's before it on LD_LIBRARY_PATH";
    Some(warning.into())
}
