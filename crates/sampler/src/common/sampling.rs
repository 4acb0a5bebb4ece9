//! The sampler's loop.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use devprof_record::sys::steady_ns;

use super::pace::Pace;
use super::warnings;
use crate::job::Job;

/// Children are looked for this often. One that lives less long may be missed.
pub(crate) const SEARCH_PERIOD_NS: u64 = 40_000_000;
/// If devprof itself is killed, about this much of the end of the samples is lost.
const FLUSH_PERIOD_NS: u64 = 100_000_000;
const STANDBY_LOOK_PERIOD: Duration = Duration::from_millis(50);
/// The user is told if the cost has forced the rate under this many samples a second.
const LOW_RATE: u64 = 5;

/// One system's way of sampling a process and its descendants.
pub(crate) trait Sampler {
    /// Samples every process once.
    fn sample(&mut self, now_ns: u64);
    /// Ends the samples of every thread. Sampling may go on later.
    fn pause(&mut self, now_ns: u64);
    /// How many CPUs' worth of idle time the sampler could use.
    fn spare_cpus(&self) -> f64;
}

/// Samples in the calling thread until the job is stopped, or its time window is over.
pub(crate) fn run(job: &Job, mut sampler: impl Sampler) {
    silence_panics_of_this_thread();
    let window = job.session.time_window();
    let mut pace = Pace::new(job.period, steady_ns());
    let mut flushed_at_ns = 0;
    while job.stop.recv_timeout(pace.next_wait(sampler.spare_cpus()))
        == Err(RecvTimeoutError::Timeout)
    {
        if job.session.is_between_windows() {
            sampler.pause(steady_ns());
            if !stand_by(job) {
                break;
            }
            warm_up(job, &mut sampler);
            pace = Pace::new(job.period, steady_ns());
        }
        let now_ns = steady_ns();
        if now_ns >= window.end {
            break;
        }
        let is_wanted = now_ns >= window.start && !job.session.awaits_capture_range();
        if is_wanted {
            sample_once(&mut sampler, now_ns);
        } else {
            sampler.pause(now_ns);
        }
        if now_ns - flushed_at_ns >= FLUSH_PERIOD_NS {
            flushed_at_ns = now_ns;
            let mut log = job.log.lock();
            if is_wanted {
                log.alive(now_ns);
            }
            if pace.period() > job.period.max(Duration::from_millis(1000 / LOW_RATE)) {
                log.warn(&warnings::low_rate(LOW_RATE));
            }
            log.flush();
        }
    }
    sampler.pause(steady_ns());
    job.log.lock().flush();
}

/// Sleeps until a window opens, and returns whether one did before the job was stopped.
fn stand_by(job: &Job) -> bool {
    job.log.lock().flush();
    while job.session.is_between_windows() {
        job.session.note_sampler_idle();
        if job.stop.recv_timeout(STANDBY_LOOK_PERIOD) != Err(RecvTimeoutError::Timeout) {
            return false;
        }
    }
    // The last window has been saved, or this one could not have opened.
    job.log.lock().discard_all();
    true
}

/// The first rounds find the processes and read their libraries, which can take longer than a short
/// window. `devprof window` waits for them.
fn warm_up(job: &Job, sampler: &mut impl Sampler) {
    const ROUNDS: usize = 3;
    for _ in 0..ROUNDS {
        sample_once(sampler, steady_ns());
        std::thread::sleep(Duration::from_nanos(SEARCH_PERIOD_NS));
    }
    job.session.note_sampler_ready();
}

fn sample_once(sampler: &mut impl Sampler, now_ns: u64) {
    // The memory of a running program can hold anything, and a library may panic on it.
    let _ = panic::catch_unwind(AssertUnwindSafe(|| sampler.sample(now_ns)));
}

/// Such a panic costs one sample, and its message would land in the program's own output.
fn silence_panics_of_this_thread() {
    let sampler = std::thread::current().id();
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if std::thread::current().id() != sampler {
            usual_hook(panic);
        }
    }));
}
