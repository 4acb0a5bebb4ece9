//! Python's garbage collections and compiles, which a `sitecustomize` module on its path times.
//!
//! The hooks are switched on by the pipe through which they report: see [`crate::host`].

use super::descriptor::Api;
use super::python_files;
use super::setup::{Hook, Setup};
use crate::error::Error;

pub(crate) static API: Api = Api {
    name: "python",
    title: "Python",
    help: "Python's garbage collections, and the compiles of torch.compile, Triton and JAX",
    switch_on,
    ..Api::DEFAULTS
};

fn switch_on(setup: &mut Setup) -> Result<Hook, Error> {
    python_files::put_on_path(setup)?;
    Ok(Hook::On)
}
