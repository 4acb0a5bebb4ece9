//! What the tests share: sandboxes, the tools that they need, traces to read, and assertions.

#[macro_use]
mod skips;

mod assertions;
mod cgroup;
mod drivers;
mod made;
mod paths;
mod process;
mod programs;
mod sandbox;
mod tools;
mod traces;

pub(crate) use assertions::*;
pub(crate) use cgroup::Group;
pub(crate) use drivers::*;
pub(crate) use made::Made;
pub(crate) use paths::{DEVPROF, project, test_tool};
pub(crate) use process::*;
pub(crate) use programs::*;
pub(crate) use sandbox::*;
pub(crate) use skips::*;
pub(crate) use tools::*;
pub(crate) use traces::*;
