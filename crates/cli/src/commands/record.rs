//! `devprof record`: runs a program and records it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use devprof_launch::apis::{ApiChoice, HookOptions, LOGGED_KINDS, TORCH_EXTRAS};
use devprof_launch::window::slow_steps::SlowStepOptions;
use devprof_launch::{CaptureBy, CaptureOptions, MAX_CAPTURE_RANGES, RecordOptions};
use devprof_live::{DEFAULT_TRACY_PORT, LiveOptions};
use devprof_record::settings::{KeepLast, parse_period, parse_size_cap};
use devprof_record::signposts;
use devprof_text::parse_duration;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Write the trace to this folder. Give all ranks of a job the same one [default:
    /// PROGRAM.devprof, or the next free name]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace a trace that is already in the folder
    #[arg(long)]
    force: bool,
    /// Record only these APIs. By default all but torch are recorded, and `--api torch` alone adds
    /// PyTorch to them
    #[arg(long, value_delimiter = ',', value_parser = api_parser())]
    api: Vec<ApiChoice>,
    /// Also record Python source lines, module names or allocator memory. Each adds overhead, and
    /// memory brings the other two. Implies `--api torch`
    #[arg(long, value_name = "EXTRAS", value_delimiter = ',', value_parser = TORCH_EXTRAS)]
    torch: Vec<String>,
    /// Print no summary at the end, and no notices while the program runs
    #[arg(short, long)]
    quiet: bool,
    /// Wait for every process that outlives the program, even one that has not begun recording. Use
    /// it for a launcher that starts its workers in the background
    #[arg(long)]
    wait_all: bool,
    /// The program to run, and its arguments
    #[arg(
        required_unless_present = "pid",
        trailing_var_arg = true,
        value_name = "PROGRAM"
    )]
    program: Vec<OsString>,
    #[command(flatten)]
    sampling: SamplingFlags,
    #[command(flatten)]
    extent: ExtentFlags,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    hooks: HookFlags,
    #[command(flatten)]
    live: LiveFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling the host")]
struct SamplingFlags {
    /// Sample each thread's stack and state this many times a second, at most. 0 turns sampling off
    /// [default: 100]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(0..=2000))]
    sample_rate: Option<u32>,
    /// Sample a process that is already running, and its children, until it ends, --duration is
    /// over or you press Ctrl-C. Its device work is not recorded
    #[arg(long, conflicts_with_all = [
        "program", "api", "torch", "wait_all", "capture_range", "nvtx_capture", "capture_range_end",
        "ServerFlags", "HookFlags", "LiveFlags",
    ])]
    pid: Option<u32>,
}

impl SamplingFlags {
    fn period(&self) -> Option<Duration> {
        match self.sample_rate {
            Some(rate) => Duration::from_secs(1).checked_div(rate),
            None => Some(devprof_launch::DEFAULT_SAMPLE_PERIOD),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "How much of the run to record")]
struct ExtentFlags {
    /// Start recording this long after the program starts, such as 30s, to skip its warm-up
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// Stop recording after this long. The program keeps running
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Record only the ranges that the program marks in this way, as with Nsight Systems
    #[arg(long, value_enum, value_name = "TRIGGER", ignore_case = true)]
    capture_range: Option<CaptureRange>,
    /// Record only inside this NVTX range: RANGE in the default domain, RANGE@DOMAIN, or RANGE@* in
    /// any domain. Implies `--capture-range nvtx`
    #[arg(long, value_name = "RANGE")]
    nvtx_capture: Option<String>,
    /// What a process does after a capture range: `stop` recording, `repeat` for each later range,
    /// or `repeat:N` for N ranges in all [default: stop]
    #[arg(long, value_name = "THEN", value_parser = parse_capture_end)]
    capture_range_end: Option<u32>,
    /// Keep only the end of the run, such as its last 30s or 100MB. Use it to see what led up to a
    /// crash or a hang, or to save the last seconds with `devprof window`
    #[arg(long, value_name = "TIME|SIZE")]
    keep_last: Option<KeepLast>,
    /// Use at most this much disk while recording. A longer run keeps its beginning and its end
    /// [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size_cap)]
    max_size: Option<u64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Servers and long jobs")]
struct ServerFlags {
    /// Record nothing, at almost no cost, until `devprof window` asks for a window from another shell
    #[arg(long, conflicts_with_all = [
        "delay", "duration", "capture_range", "nvtx_capture", "capture_range_end", "keep_last",
        "save_slow_steps", "watch_hang", "live", "tracy", "sync",
    ])]
    standby: bool,
    /// Save a trace of the seconds around each step that takes longer than this, such as 500ms. The
    /// program is recorded all the time, and only its latest events are kept
    #[arg(long, value_name = "TIME", value_parser = parse_step_limit)]
    #[arg(conflicts_with_all = ["duration", "capture_range", "nvtx_capture"])]
    save_slow_steps: Option<Duration>,
    /// For --save-slow-steps, take the ranges whose names begin with this as the steps
    #[arg(long, value_name = "NAME", requires = "save_slow_steps")]
    step_name: Option<String>,
    /// Save at most this many traces of slow steps, so that they cannot fill the disk [default: 10]
    #[arg(long, value_name = "N", requires = "save_slow_steps")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_saves: Option<u32>,
}

impl ServerFlags {
    fn slow_steps(&self) -> Option<SlowStepOptions> {
        const DEFAULT_MAX_SAVES: u32 = 10;
        Some(SlowStepOptions {
            limit: self.save_slow_steps?,
            step_name: self.step_name.clone(),
            max_saves: self.max_saves.unwrap_or(DEFAULT_MAX_SAVES),
        })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Inside the program")]
struct HookFlags {
    /// Collect CUDA's records this often. A program that is killed loses about this much of its end
    /// [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = parse_period)]
    flush_period: Option<Duration>,
    /// Print each event of these kinds to stderr as it completes
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = LOGGED_KINDS)]
    log: Vec<String>,
    /// Print each event of these kinds to stderr as it starts, so that the last line names an op
    /// that hangs
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = LOGGED_KINDS)]
    log_start: Vec<String>,
    /// Wait for the device after each launch, to find the launch that fails or hangs. It slows the
    /// program down
    #[arg(long)]
    sync: bool,
    /// Time each Vulkan submit and Metal command buffer as a whole, and not the commands in it. Use
    /// it when recording slows the program too much
    #[arg(long)]
    submits_only: bool,
    /// On macOS, also emit signposts for Instruments. The choices set their form, their kinds of
    /// event, and how they are timed; the manual's page on Metal explains each
    #[arg(long, value_name = "CHOICES", value_delimiter = ',', value_parser = signposts::WORDS)]
    signposts: Vec<String>,
    /// On macOS, save a numbered .gputrace for Xcode each time that the range with this name runs
    #[arg(long, value_name = "RANGE")]
    gputrace: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "While it runs")]
struct LiveFlags {
    /// Show running totals of the top kernels, copies and CPU fallbacks at the foot of the terminal
    #[arg(long)]
    live: bool,
    /// Stream device work, memory and launch latency to a Tracy viewer. A port alone is on loopback
    /// [default: 127.0.0.1:8086]
    #[arg(long, value_name = "ADDRESS:PORT", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = DEFAULT_TRACY_PORT)]
    tracy: Option<String>,
    /// Start the program only once a Tracy viewer has connected. Use it for a short program
    #[arg(long, requires = "tracy")]
    tracy_wait: bool,
    /// When no op or kernel has run for this long, such as 60s, say which rank holds up the others
    /// and sync the trace to disk. The program goes on. Without --api, it implies `--api torch`
    #[arg(long, value_name = "TIME", value_parser = parse_patience)]
    #[arg(conflicts_with_all = ["duration", "capture_range", "nvtx_capture"])]
    watch_hang: Option<Duration>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum CaptureRange {
    /// From cudaProfilerStart to cudaProfilerStop
    #[value(name = "cudaProfilerApi", aliases = ["cuda", "cuda-profiler-api"])]
    CudaProfiler,
    /// Inside the NVTX range that --nvtx-capture names
    Nvtx,
    /// Inside `devprof::capture()` in Rust, or `devprof.record()` in Python
    Api,
    /// The whole run
    None,
}

impl From<CaptureRange> for CaptureBy {
    fn from(range: CaptureRange) -> Self {
        match range {
            CaptureRange::CudaProfiler => Self::CudaProfiler,
            CaptureRange::Nvtx => Self::Nvtx,
            CaptureRange::Api => Self::DevprofApi,
            CaptureRange::None => Self::Nothing,
        }
    }
}

/// The values of `--api`, and their help, come from the list of descriptors.
fn api_parser() -> impl TypedValueParser<Value = ApiChoice> {
    let values = ApiChoice::all().map(|api| PossibleValue::new(api.name()).help(api.help()));
    PossibleValuesParser::new(values).try_map(|name| {
        ApiChoice::all()
            .find(|api| api.name() == name)
            .ok_or("there is no such API")
    })
}

#[derive(Debug, thiserror::Error)]
#[error(
    "give stop, repeat, or repeat:N with N up to {MAX_CAPTURE_RANGES}; devprof never ends the \
     program"
)]
struct BadCaptureEnd;

/// Returns how many capture ranges a process may record.
fn parse_capture_end(text: &str) -> Result<u32, BadCaptureEnd> {
    match text {
        "stop" => Ok(1),
        "repeat" => Ok(MAX_CAPTURE_RANGES),
        _ => match text.strip_prefix("repeat:").map(str::parse) {
            Some(Ok(count @ 1..=MAX_CAPTURE_RANGES)) => Ok(count),
            _ => Err(BadCaptureEnd),
        },
    }
}

#[derive(Debug, thiserror::Error)]
#[error("give a time of at least a second, such as 60s or 5m; a shorter pause is no hang")]
struct BadPatience;

fn parse_patience(text: &str) -> Result<Duration, BadPatience> {
    let time = parse_duration(text).ok();
    time.filter(|time| time.as_secs() >= 1).ok_or(BadPatience)
}

#[derive(Debug, thiserror::Error)]
#[error("give a time above 0, such as 500ms or 2s")]
struct BadStepLimit;

fn parse_step_limit(text: &str) -> Result<Duration, BadStepLimit> {
    let time = parse_duration(text).ok();
    time.filter(|time| !time.is_zero()).ok_or(BadStepLimit)
}

impl Arguments {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let mut words = self.program.into_iter();
        let mut apis = self.api;
        // Only PyTorch's hook sees collectives.
        if apis.is_empty() && self.live.watch_hang.is_some() {
            apis.extend(ApiChoice::all().find(|api| api.name() == "torch"));
        }
        let options = RecordOptions {
            program: words.next().unwrap_or_default(),
            arguments: words.collect(),
            output: self.output,
            force: self.force,
            quiet: self.quiet,
            wait_all: self.wait_all,
            apis,
            watch_hang: self.live.watch_hang,
            standby: self.server.standby,
            slow_steps: self.server.slow_steps(),
            sample_period: self.sampling.period(),
            delay: self.extent.delay.unwrap_or_default(),
            duration: self.extent.duration,
            keep_last: self.extent.keep_last,
            max_bytes: self.extent.max_size,
            capture: CaptureOptions {
                by: self.extent.capture_range.map(CaptureBy::from),
                nvtx_range: self.extent.nvtx_capture,
                max_ranges: self.extent.capture_range_end,
            },
            hooks: HookOptions {
                torch_extras: self.torch,
                flush_period: self.hooks.flush_period,
                log: self.hooks.log,
                log_start: self.hooks.log_start,
                sync: self.hooks.sync,
                submits_only: self.hooks.submits_only,
                signposts: self.hooks.signposts,
                gputrace: self.hooks.gputrace,
            },
            live: LiveOptions {
                totals: self.live.live,
                tracy_address: self.live.tracy,
                wait_for_tracy: self.live.tracy_wait,
            },
        };
        Ok(match self.sampling.pid {
            Some(pid) => devprof_launch::attach(pid, options)?,
            None => devprof_launch::record(&options)?,
        })
    }
}
