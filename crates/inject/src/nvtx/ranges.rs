//! Ranges and marks, and the range that begins a capture.

use std::cell::RefCell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use devprof_record::Name;
use devprof_record::format::{EventId, Kind};
use devprof_record::settings::{self, Trigger};

use super::text::Domain;

/// For a pop with nothing pushed, and wherever the depth is not known.
pub(super) const NO_DEPTH: i32 = -1;
/// The ids of started ranges that were not recorded. Programs take 0 for none.
pub(super) const UNRECORDED: u64 = u64::MAX;
const UNRECORDED_CAPTURE: u64 = u64::MAX - 1;

#[derive(Clone, Copy)]
struct Open {
    id: EventId,
    began_capture: bool,
}

thread_local! {
    /// Each domain has a stack of its own.
    static STACKS: RefCell<Vec<(*const Domain, Vec<Open>)>> = const { RefCell::new(Vec::new()) };
}

/// The range that begins a capture, and its domain unless any will do.
static WANTED: OnceLock<Option<(String, Option<String>)>> = OnceLock::new();
/// The started range that holds the capture open.
static CAPTURING: AtomicU64 = AtomicU64::new(0);

pub(super) fn set_up() {
    WANTED.get_or_init(|| {
        let text = std::env::var(settings::NVTX_CAPTURE)
            .ok()
            .filter(|_| devprof_record::trigger() == Some(Trigger::Nvtx))?;
        let (range, domain) = text.rsplit_once('@').unwrap_or((&text, ""));
        Some((range.into(), (domain != "*").then(|| domain.into())))
    });
}

fn open(domain: &Domain, text: &str) -> Open {
    let is_wanted = |(range, within): &(String, Option<String>)| {
        range == text && within.as_ref().is_none_or(|name| *name == domain.name)
    };
    let began_capture = WANTED.get().and_then(Option::as_ref).is_some_and(is_wanted)
        && devprof_record::begin_range(Trigger::Nvtx);
    #[cfg(target_os = "linux")]
    if began_capture {
        crate::cuda::devprof_range_began();
    }
    Open { id: begin(Kind::Range, domain, text), began_capture }
}

fn begin(kind: Kind, domain: &Domain, text: &str) -> EventId {
    devprof_record::begin(
        kind,
        Name::Inline(if text.is_empty() { "(no name)" } else { text }),
        domain.details.as_bytes(),
    )
}

fn close(Open { id, began_capture }: Open) {
    devprof_record::end(id);
    if began_capture {
        devprof_record::end_range(Trigger::Nvtx);
    }
}

/// `None` while the thread exits, once its stacks are gone.
fn with_stack<T>(domain: &Domain, act: impl FnOnce(&mut Vec<Open>) -> Option<T>) -> Option<T> {
    let find = |stacks: &RefCell<Vec<(*const Domain, Vec<Open>)>>| {
        let mut stacks = stacks.try_borrow_mut().ok()?;
        let index = stacks.iter().position(|(of, _)| std::ptr::eq(*of, domain)).unwrap_or_else(|| {
            stacks.push((domain, Vec::new()));
            stacks.len() - 1
        });
        act(&mut stacks[index].1)
    };
    STACKS.try_with(find).ok()?
}

pub(super) fn push(domain: &Domain, text: &str) -> Option<i32> {
    with_stack(domain, |stack| {
        stack.push(open(domain, text));
        Some(stack.len() as i32 - 1)
    })
}

pub(super) fn pop(domain: &Domain) -> Option<i32> {
    with_stack(domain, |stack| stack.pop().map(close).map(|()| stack.len() as i32))
}

pub(super) fn start(domain: &Domain, text: &str) -> u64 {
    let Open { id, began_capture } = open(domain, text);
    let id = match id {
        EventId::NONE if began_capture => UNRECORDED_CAPTURE,
        EventId::NONE => UNRECORDED,
        id => id.into(),
    };
    if began_capture {
        CAPTURING.store(id, Relaxed);
    }
    id
}

pub(super) fn end(id: u64) {
    let began_capture = id != 0 && CAPTURING.load(Relaxed) == id && CAPTURING.swap(0, Relaxed) == id;
    close(Open { id: if id >= UNRECORDED_CAPTURE { EventId::NONE } else { id.into() }, began_capture });
}

pub(super) fn mark(domain: &Domain, text: &str) {
    begin(Kind::Instant, domain, text);
}
