//! The writer. Every public function may be called from any thread, and does nothing while
//! recording is off.
//!
//! The files are in layers, and each uses only those above it in this table.
//!
//! | Layer | Files | Job |
//! |---|---|---|
//! | Storage | `prune`, `retry`, `lane_log`, `lane`, `repeats` | One thread's chunk and its logs |
//! | Stream | `state`, `worker`, `stream` | The lanes that this process adds to a session |
//! | Ownership | `thread_slot` | Exclusive access to the calling thread's lane |
//! | Process | `observer`, `capture_ranges`, `recording`, `process` | Set-up, forks and exit |
//! | Routing | `thread`, `declare` | Getting a record, and what it refers to, into a lane |
//! | Interface | `spans`, `device_work` and the others | The functions that hooks call |

mod capture_ranges;
mod control;
mod declare;
mod device_clock;
mod device_work;
pub mod graphs;
mod injected;
mod lane;
mod lane_log;
mod lock;
mod measurements;
mod notes;
mod observer;
mod order;
mod process;
mod prune;
mod recording;
mod repeats;
pub mod reported;
mod retry;
pub mod signposts;
mod spans;
mod state;
mod stream;
mod thread;
mod thread_slot;
pub mod waiting;
mod window;
mod worker;

pub use control::{Started, flush, start, start_new_run, stop};
pub use declare::{Device, Name, Queue, Site};
pub use device_clock::DeviceClock;
pub use device_work::{DeviceTimes, done, launch, launch_same_name, started};
pub use injected::notify_injected;
pub use measurements::{counter, memory, sample, sample_if_due};
pub use notes::{gap, name_thread, warn};
pub use order::{ApiEvent, Order};
pub use process::{is_active, is_enabled, is_recording, is_sync};
pub use prune::discard_events;
pub use recording::notify_if_moved;
pub use spans::{
    begin, begin_site, begin_site_at, end, end_at, finished_span, log_start, logs_start_of,
    untimed_span,
};
pub use window::{
    Window, begin_range, end_range, hangs_noticed, is_between_windows, trigger, window,
};
