//! Attaches CUPTI when the recorded window opens, flushes it meanwhile, and detaches it afterwards.
//!
//! ```text
//!        window opens           window closes            its work is in, or time is up
//! Idle ───────────────▶ Tracing ─────────────▶ Draining ──────────────────────────────▶ Idle
//!
//!        CUPTI is no longer needed             the program's next CUDA call returns
//! Idle ────────────────────────────▶ Detaching ────────────────────────────────────────▶ Idle
//! ```
//!
//! A window that opens again leads back to `Tracing`. `Ended` follows a failure, the last window or
//! the program's exit.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use devprof_record::settings::Trigger;
use devprof_record::sys::{self, steady_ns};
use devprof_record::{Window, reported};

use super::abi::CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
use super::cupti::{Cupti, OnCallback};
use super::error::{CuptiError, Operation, report_gap};
use super::graphs::HAS_GRAPHS;
use super::subscription::{self, Subscription};
use super::{activity, buffers, decode};

/// This is the CUPTI of CUDA 12.6. Earlier ones crash a program that has graphs when they are
/// attached a second time.
const FIRST_VERSION_TO_REATTACH: u32 = 24;
/// How long a closed window's work may take to finish while the program goes on.
const BACKGROUND_DRAIN_TIMEOUT: Duration = Duration::from_secs(60);
/// How long it may take while the program waits: at its exit, or at the end of a Python block.
const BLOCKING_DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long work may take that the program leaves running when it exits inside the window.
const EXIT_DRAIN_TIMEOUT: Duration = Duration::from_millis(250);
const DRAIN_INTERVAL: Duration = Duration::from_millis(2);
/// The collector sleeps at most this long, so that it soon notices the end of the window.
const MAX_SLEEP_WHILE_TRACING: Duration = Duration::from_millis(100);
const MAX_SLEEP_WHILE_NOT_TRACING: Duration = Duration::from_millis(20);
const SLEEP_BETWEEN_BLOCKS: Duration = Duration::from_millis(100);
/// A sync this close to the end of tracing may have had its callback but no record.
const LAST_SYNC_MARGIN_NS: u64 = 1_000_000;

/// When the program last synchronised with a stream or a context while it was traced.
pub(super) static LAST_SYNC_NS: AtomicU64 = AtomicU64::new(0);
/// Whether CUPTI has met a fatal error, after which it detaches itself.
pub(super) static HAS_CUPTI_FAILED: AtomicBool = AtomicBool::new(false);
/// Whether a recording that Python started has ended. Another may follow.
pub(super) static IS_BETWEEN_BLOCKS: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    Tracing,
    /// Buffers that were lent before the window closed may still hold its work.
    Draining {
        closed_at: u64,
    },
    /// CUPTI will be finalised as the program's next call returns, the one place where that is
    /// safe.
    Detaching,
    Ended,
}

#[derive(Clone, Copy, PartialEq)]
enum Flush {
    /// CUPTI hands over the buffers whose work has all finished.
    Finished,
    /// CUPTI hands over every buffer.
    Forced,
}

/// What a kill would lose.
#[derive(Clone, Copy, PartialEq)]
enum Backlog {
    Flushed,
    Unflushed {
        /// When the oldest buffer that CUPTI still has was lent.
        held_since: Option<u64>,
    },
}

/// The functions that the tracer registers, which call back into it.
pub(super) struct Handlers {
    pub(super) on_callback: OnCallback,
    pub(super) at_exit: extern "C" fn(),
}

pub(super) struct Tracer {
    handlers: Handlers,
    phase: Phase,
    subscription: Option<Subscription>,
    /// The backlog that was last written to the trace.
    reported_backlog: Backlog,
    last_flush_ns: u64,
    /// Whether a loss of records has been reported, which explains any later one.
    has_reported_loss: bool,
    hangs_answered: u64,
}

fn flush_period() -> Duration {
    Duration::from_nanos(buffers::PERIOD_NS.load(Relaxed))
}

fn time_since(ns: u64) -> Duration {
    Duration::from_nanos(steady_ns() - ns)
}

fn can_reattach() -> bool {
    Cupti::loaded().is_some_and(|cupti| cupti.version >= FIRST_VERSION_TO_REATTACH)
}

impl Tracer {
    pub(super) const fn new(handlers: Handlers) -> Self {
        Self {
            handlers,
            phase: Phase::Idle,
            subscription: None,
            reported_backlog: Backlog::Flushed,
            last_flush_ns: 0,
            has_reported_loss: false,
            hangs_answered: 0,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.phase == Phase::Ended
    }

    /// Call this once, as CUDA is initialised.
    pub(super) fn start(&mut self) {
        self.hangs_answered = devprof_record::hangs_noticed();
        if subscription::is_needed_between_ranges()
            && let Err(error) = self.subscribe()
        {
            self.give_up(&error);
        }
        if devprof_record::trigger().is_some() {
            reported::attached(false);
        }
        self.follow_window(false);
        sys::at_exit(self.handlers.at_exit);
    }

    /// Acts on a capture range that has just begun or ended.
    pub(super) fn range_changed(&mut self) {
        self.follow_window(false);
        // A worker process may leave at once, without exit handlers. Flushing also makes later work
        // go into another buffer.
        if matches!(self.phase, Phase::Draining { .. }) {
            self.flush(Flush::Finished);
        }
    }

    /// Attaches CUPTI ahead of the window, without tracing, so that it sees a graph being captured.
    pub(super) fn watch_graphs(&mut self) {
        let is_over = IS_BETWEEN_BLOCKS.load(Relaxed) || devprof_record::window() == Window::Over;
        if is_over || self.has_ended() {
            return;
        }
        HAS_GRAPHS.store(true, Relaxed);
        // A failure is reported if it is still there when the window opens.
        let was_detaching = self.phase == Phase::Detaching;
        if let Ok(subscription) = self.subscribe()
            && was_detaching
        {
            subscription.watch_every_call(false);
            self.phase = Phase::Idle;
        }
    }

    /// Does the collector's periodic work. Returns how long to sleep, or `None` when all is done.
    pub(super) fn tick(&mut self) -> Option<Duration> {
        let previous_phase = self.phase;
        let window = self.follow_window(true);
        let should_flush = match self.phase {
            Phase::Tracing => time_since(self.last_flush_ns) >= flush_period(),
            Phase::Draining { .. } => true,
            Phase::Idle | Phase::Detaching | Phase::Ended => false,
        };
        if should_flush {
            self.flush(Flush::Finished);
        }
        self.answer_hang();

        // Tracing never stops in the tick in which the window closed. That leaves time for calls
        // that were under way to write their records.
        if let Phase::Draining { closed_at } = self.phase
            && previous_phase == self.phase
            && (self.is_drained() || time_since(closed_at) > BACKGROUND_DRAIN_TIMEOUT)
        {
            self.stop_tracing();
            let must_stay_attached = subscription::is_needed_between_ranges()
                || HAS_GRAPHS.load(Relaxed)
                || !can_reattach();
            if window == Window::Over || !must_stay_attached {
                self.begin_detaching();
            }
        }

        match (self.phase, window) {
            (Phase::Ended, _) => None,
            (_, Window::Closed(until_open)) if !until_open.is_zero() => Some(until_open),
            (Phase::Tracing, _) => Some(flush_period().min(MAX_SLEEP_WHILE_TRACING)),
            _ => Some(flush_period().min(MAX_SLEEP_WHILE_NOT_TRACING)),
        }
    }

    /// Only a forced flush shows which kernel hangs. If that work ends after all, it has no times.
    fn answer_hang(&mut self) {
        let noticed = devprof_record::hangs_noticed();
        let is_new = std::mem::replace(&mut self.hangs_answered, noticed) != noticed;
        if is_new && self.phase == Phase::Tracing && buffers::held_since().is_some() {
            self.flush(Flush::Forced);
        }
    }

    /// Waits for the work of a Python block, whose recording ends right after. Returns whether
    /// CUPTI is to be detached as the next CUDA call returns.
    pub(super) fn end_block(&mut self) -> bool {
        IS_BETWEEN_BLOCKS.store(true, Relaxed);
        if self.phase != Phase::Tracing || HAS_CUPTI_FAILED.load(Relaxed) {
            return false;
        }
        self.drain(steady_ns(), BLOCKING_DRAIN_TIMEOUT);
        self.stop_tracing();
        if !can_reattach() {
            return false;
        }
        self.begin_detaching();
        true
    }

    /// Call this from the callback of an API call that is returning.
    pub(super) fn detach_if_due(&mut self) {
        if self.phase == Phase::Detaching
            && let Some(subscription) = self.subscription.take()
        {
            let cupti = subscription.cupti;
            subscription.unsubscribe();
            // SAFETY: this is where NVIDIA says to call it, and the tracer's lock keeps devprof's
            // other threads out of CUPTI.
            unsafe { (cupti.api.cuptiFinalize)() };
            self.phase = Phase::Idle;
        }
    }

    /// Takes the last records as the program exits.
    pub(super) fn exit(&mut self) {
        if self.is_collecting() && !HAS_CUPTI_FAILED.load(Relaxed) {
            let timeout = if devprof_record::window() == Window::Open {
                EXIT_DRAIN_TIMEOUT
            } else {
                BLOCKING_DRAIN_TIMEOUT
            };
            let up_to = match self.phase {
                Phase::Draining { closed_at } => closed_at,
                _ => steady_ns(),
            };
            self.drain(up_to, timeout);
            self.flush_all_and_enter(Phase::Ended);
        }
        self.phase = Phase::Ended;
    }

    /// Changes phase as the window requires, and returns the window. `is_late` says that the window
    /// may have opened some time ago.
    fn follow_window(&mut self, is_late: bool) -> Window {
        if HAS_CUPTI_FAILED.load(Relaxed) {
            self.phase = Phase::Ended;
        }
        let window = if IS_BETWEEN_BLOCKS.load(Relaxed) {
            Window::Closed(SLEEP_BETWEEN_BLOCKS)
        } else {
            devprof_record::window()
        };
        match (self.phase, window) {
            (Phase::Idle | Phase::Detaching, Window::Open) => match self.start_tracing() {
                Ok(()) if is_late => reported::attached(true),
                Ok(()) => {}
                Err(error) => self.give_up(&error),
            },
            (Phase::Draining { .. }, Window::Open) => {
                self.phase = Phase::Tracing;
                self.report_backlog();
                // `devprof window` waits for this from each process.
                if devprof_record::trigger() == Some(Trigger::Standby) {
                    reported::attached(false);
                }
            }
            (Phase::Tracing, Window::Closed(_) | Window::Over) => {
                self.phase = Phase::Draining {
                    closed_at: steady_ns(),
                };
            }
            (Phase::Idle, Window::Over) if self.subscription.is_none() => self.phase = Phase::Ended,
            (Phase::Idle, Window::Over) => self.begin_detaching(),
            _ => {}
        }
        window
    }

    fn subscribe(&mut self) -> Result<&Subscription, CuptiError> {
        let subscription = match self.subscription.take() {
            Some(subscription) => subscription,
            None => Subscription::new(self.handlers.on_callback)?,
        };
        Ok(self.subscription.insert(subscription))
    }

    fn give_up(&mut self, error: &CuptiError) {
        report_gap(&format!("CUDA is not recorded: {error}"));
        if let Some(subscription) = self.subscription.take() {
            subscription.unsubscribe();
        }
        self.phase = Phase::Ended;
    }

    fn start_tracing(&mut self) -> Result<(), CuptiError> {
        let was_detaching = self.phase == Phase::Detaching;
        let subscription = self.subscribe()?;
        if was_detaching {
            subscription.watch_every_call(false);
        }
        activity::enable(subscription.cupti)?;
        subscription.watch_work(true);
        // The handler must run before any that CUPTI has just registered, so it is registered anew.
        sys::at_exit(self.handlers.at_exit);
        self.phase = Phase::Tracing;
        self.report_backlog();
        Ok(())
    }

    fn stop_tracing(&mut self) {
        let Some(subscription) = &self.subscription else {
            return;
        };
        subscription.watch_work(false);
        activity::disable(subscription.cupti);
        let _ = LAST_SYNC_NS.fetch_update(Relaxed, Relaxed, |ns| {
            Some(ns.saturating_sub(LAST_SYNC_MARGIN_NS))
        });
        self.flush_all_and_enter(Phase::Idle);
    }

    /// Asks for a callback at every API call, so that the next one can finalise CUPTI.
    fn begin_detaching(&mut self) {
        if let Some(subscription) = &self.subscription {
            subscription.watch_every_call(true);
        }
        self.phase = Phase::Detaching;
    }

    fn is_collecting(&self) -> bool {
        matches!(self.phase, Phase::Tracing | Phase::Draining { .. })
    }

    /// Whether the window has closed and all of its records are in.
    fn is_drained(&self) -> bool {
        match self.phase {
            Phase::Draining { closed_at } => buffers::all_returned_up_to(closed_at),
            _ => false,
        }
    }

    /// Writes to the trace what a kill would lose now, if that has changed.
    fn report_backlog(&mut self) {
        let backlog = if self.is_collecting() && !self.is_drained() {
            Backlog::Unflushed {
                held_since: buffers::held_since(),
            }
        } else {
            Backlog::Flushed
        };
        if backlog == self.reported_backlog {
            return;
        }
        self.reported_backlog = backlog;
        match backlog {
            Backlog::Flushed => reported::flushed(),
            Backlog::Unflushed { held_since } => reported::unflushed(flush_period(), held_since),
        }
    }

    fn flush(&mut self, mode: Flush) {
        let Some(cupti) = Cupti::loaded() else {
            return;
        };
        let is_forced = mode == Flush::Forced;
        let flags = if is_forced {
            CUPTI_ACTIVITY_FLAG_FLUSH_FORCED
        } else {
            0
        };
        decode::IS_FORCED_FLUSH.store(is_forced, Relaxed);
        decode::IS_PAST_WINDOW.store(self.is_drained(), Relaxed);
        // SAFETY: the buffer callbacks are registered.
        let result = unsafe { (cupti.api.cuptiActivityFlushAll)(flags) };
        decode::IS_FORCED_FLUSH.store(false, Relaxed);
        decode::IS_PAST_WINDOW.store(false, Relaxed);
        decode::sample_clock(cupti);

        if let Err(error) = cupti.check(Operation::LastFlush, result)
            && is_forced
            && !self.is_drained()
        {
            report_gap(&format!("CUDA's last records are missing: {error}"));
            self.has_reported_loss = true;
        }
        let dropped = cupti.take_dropped_count();
        self.has_reported_loss |= dropped > 0;
        self.last_flush_ns = steady_ns();
        reported::unreported(dropped, 0);
        self.report_backlog();
    }

    /// Flushes until every buffer that was lent by `up_to` is back, or until the time is up.
    fn drain(&mut self, up_to: u64, timeout: Duration) {
        let began = Instant::now();
        self.flush(Flush::Finished);
        while !buffers::all_returned_up_to(up_to) && began.elapsed() < timeout {
            thread::sleep(DRAIN_INTERVAL);
            self.flush(Flush::Finished);
        }
    }

    /// Takes all records that CUPTI has, finished or not, and then enters the phase `next`.
    fn flush_all_and_enter(&mut self, next: Phase) {
        let last_sync_ns = LAST_SYNC_NS.swap(0, Relaxed);
        let began = steady_ns();
        let expects_records = !self.is_drained();
        self.flush(Flush::Forced);

        // A second profiler is refused a subscription, but can still replace the buffer callbacks.
        // Then a sync has had no record, or a buffer has not come back.
        let is_displaced = last_sync_ns > buffers::last_returned()
            || (expects_records && !buffers::all_returned_up_to(began));
        if is_displaced && !self.has_reported_loss {
            self.has_reported_loss = true;
            report_gap(
                "CUPTI's records stopped coming, as when the program starts a profiler of its own; \
                 run without torch.profiler, or give its trace to `devprof report`",
            );
        }
        decode::drop_deferred_syncs();
        self.phase = next;
        self.report_backlog();
    }
}
