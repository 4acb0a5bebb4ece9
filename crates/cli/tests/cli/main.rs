//! Tests that run the binary, as one crate so that it is linked once.

#![cfg(target_os = "linux")]

#[macro_use]
mod support;

mod api;
mod clients;
mod clocks;
mod damage;
mod folder;
mod kills;
mod limits;
mod opencl;
mod processes;
mod report;
