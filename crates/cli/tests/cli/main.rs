//! Tests that run the binary, as one crate so that it is linked once.

#![cfg(target_os = "linux")]

#[macro_use]
mod support;

mod api;
mod arm;
mod bombs;
mod breakdown;
mod busy;
mod c_api;
mod ceilings;
mod charging;
mod check;
mod children;
mod clients;
mod clocks;
mod cuda;
mod cycles;
mod damage;
mod dependencies;
mod dialects;
mod diff;
mod export;
mod findings;
mod folder;
mod fuzz;
mod graphs;
mod h100;
mod hang;
mod hardware;
mod host;
mod import;
mod jobs;
mod kernels;
mod kills;
mod limits;
mod live;
mod llm;
mod manual;
mod memory;
mod opencl;
mod page;
mod probe;
mod processes;
mod properties;
mod python;
mod ranks;
mod report;
mod salvage;
mod secrets;
mod standby;
mod torch;
mod vulkan;
mod whatif;
