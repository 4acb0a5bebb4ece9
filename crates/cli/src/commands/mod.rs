//! One file for each command. The doc comments of its arguments are its help.

pub(crate) mod bench;
pub(crate) mod demo;
pub(crate) mod devices;
pub(crate) mod diff;
pub(crate) mod export;
pub(crate) mod finish;
pub(crate) mod hardware;
pub(crate) mod model;
pub(crate) mod plan;
pub(crate) mod predict;
pub(crate) mod probe;
pub(crate) mod record;
pub(crate) mod report;
pub(crate) mod tune;
pub(crate) mod view;
pub(crate) mod whatif;
pub(crate) mod window;
