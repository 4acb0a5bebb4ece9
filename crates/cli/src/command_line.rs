//! The list of commands, with the help that introduces each.

use clap::{Parser, Subcommand};

use crate::commands::{
    bench, demo, devices, diff, export, finish, hardware, model, plan, predict, probe, record,
    report, tune, view, whatif, window,
};
use crate::flags::timing;

/// A profiler for GPUs and other accelerators
#[derive(Parser)]
#[command(name = "devprof", version, max_term_width = 100)]
#[command(
    after_help = "Start with `devprof demo`, `devprof record -- PROGRAM ARGS...` or `devprof report TRACE`."
)]
pub(crate) struct CommandLine {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Record a built-in workload and report on it, to try devprof without a GPU or a driver
    Demo(demo::Arguments),
    /// Run a program, and record what it and its child processes do on their devices
    Record(record::Arguments),
    /// Save the next or the last seconds of a running recording as a trace, while the program goes on
    Window(window::Arguments),
    /// Show where the time went and what to fix, in a trace from devprof or another profiler
    Report(report::Arguments),
    /// Open a trace in a browser, with a timeline that zooms down to single events
    View(view::Arguments),
    /// Compare two runs, and show what changed by more than noise
    Diff(diff::Arguments),
    /// Predict what a change would gain before you make it, by replaying a trace with that change
    Whatif(whatif::Arguments),
    /// Convert a trace, or a part of it, for Perfetto, Chrome, DuckDB or a spreadsheet
    Export(export::Arguments),
    /// List the devices that can run kernels, say why an API is missing, and test recording
    Devices(devices::Arguments),
    /// List the GPUs and other accelerators whose peak rates are built in, for use with --hardware
    Hardware(hardware::Arguments),
    /// Measure the bandwidth and FLOP/s of this machine, or of several. Other commands use the
    /// result as the machine's ceilings
    Probe(probe::Arguments),
    /// Show the architecture, size and cost per token of a language model, from its GGUF header
    Model(model::Arguments),
    /// Predict how fast llama.cpp will run a model, and whether the model fits in memory
    Predict(predict::Arguments),
    /// Find the fastest way to divide a model among devices, and print the llama.cpp commands for
    /// it
    Plan(plan::Arguments),
    /// Check and time one kernel, in its first valid configuration
    Bench(bench::Arguments),
    /// Search a kernel's configurations for the fastest one that gives correct results
    Tune(tune::Arguments),
    /// Convert the raw files of a recording to Parquet tables, after a kill or a recording through
    /// the API
    Finish(finish::Arguments),
    /// Print a script that makes a shell complete devprof's commands and flags
    Completions {
        /// The shell that will load the script
        shell: clap_complete::Shell,
    },
    /// Print the man page, in roff
    Man,

    // devprof starts itself with the commands below, for work that needs a separate process.
    #[command(name = devprof_launch::conclude::COMMAND, hide = true)]
    ConcludeRecording,
    #[command(name = devprof_launch::explain_hang::COMMAND, hide = true)]
    ExplainHang,
    #[command(name = devprof_launch::window::slow_steps::COMMAND, hide = true)]
    SaveSlowStep,
    #[command(name = devprof_launch::check::WORKLOAD_COMMAND, hide = true)]
    CheckWorkload { api: String, device: String },
    #[command(name = probe::WORKER_COMMAND, hide = true)]
    ProbeWorker,
    #[command(name = devprof_probe::group::AGENT, hide = true)]
    ProbeAgent,
    #[command(name = probe::REQUEST_COMMAND, hide = true)]
    ProbeRequest,
    #[command(name = timing::WORKER_COMMAND, hide = true)]
    TuningWorker,
}

impl Command {
    /// Whether the command may load a Vulkan driver in this process.
    pub(crate) fn opens_drivers(&self) -> bool {
        matches!(
            self,
            Self::Devices(_) | Self::ProbeWorker | Self::Bench(_) | Self::Tune(_)
        )
    }

    /// Whether the command may write large temporary files, which Ctrl-C should not leave behind.
    #[cfg(unix)]
    pub(crate) fn writes_drafts(&self) -> bool {
        matches!(
            self,
            Self::Demo(_)
                | Self::Report(_)
                | Self::View(_)
                | Self::Diff(_)
                | Self::Whatif(_)
                | Self::Export(_)
                | Self::Finish(_)
        )
    }
}
