//! The verdict on a job that is stuck.

mod dumps;
mod recorded;
mod spawned;
