//! Defines the hooks of a device's functions, and the ways in which a hook forwards its call.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ash::vk;
use devprof_record::Site;
use devprof_record::format::{Details, EventId, Kind};

use super::command_buffer::State;
use super::device::Device;
use super::loader::Function;
use super::recording::{Entry, Work};
use super::shaders::WorkName;
use crate::guard::guarded;
use crate::locks::lock;

pub(super) struct Hook {
    pub(super) name: &'static str,
    pub(super) name_with_nul: &'static str,
    pub(super) address: fn() -> Function,
    pub(super) site: Site,
    /// The hook's index among those that are active, and so in `Device::next_functions`.
    pub(super) index: AtomicUsize,
}

impl Hook {
    pub(super) fn c_name(&self) -> &'static CStr {
        CStr::from_bytes_with_nul(self.name_with_nul.as_bytes()).unwrap_or_default()
    }

    /// Returns the function of the next layer that this hook forwards to.
    #[inline]
    pub(super) fn next(&self, device: &Device) -> Option<Function> {
        *device.next_functions.get(self.index.load(Relaxed))?
    }
}

/// What a hook knows about the work that its command does.
#[derive(Default)]
pub(super) struct Description {
    /// Work without a name is named after its command.
    pub(super) name: Option<WorkName>,
    pub(super) details: Details<64>,
}

/// A call of a hook that is in progress.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) hook: &'static Hook,
    pub(super) device: &'static Device,
}

impl Call {
    pub(super) fn begin_span(self, kind: Kind) -> EventId {
        guarded(|| devprof_record::begin_site(kind, &self.hook.site, self.hook.name))
            .unwrap_or(EventId::NONE)
    }

    /// Forwards the call inside a host span.
    pub(super) fn timed<R>(self, kind: Kind, forward: impl FnOnce() -> R) -> R {
        let span = self.begin_span(kind);
        let result = forward();
        guarded(|| devprof_record::end(span));
        result
    }

    /// Forwards the call inside a host span, and then runs `track` if the call succeeded.
    pub(super) fn forward_then(
        self,
        forward: impl FnOnce() -> vk::Result,
        track: impl FnOnce(),
    ) -> vk::Result {
        let status = self.timed(Kind::Call, forward);
        // Vulkan's errors are negative, and it has several codes for success.
        if status.as_raw() >= 0 {
            guarded(track);
        }
        status
    }

    /// Runs `track`, and then forwards the call inside a host span.
    ///
    /// An object must be forgotten before it is destroyed, as another thread may then get its
    /// handle.
    pub(super) fn forward_after<R>(self, forward: impl FnOnce() -> R, track: impl FnOnce()) -> R {
        guarded(track);
        self.timed(Kind::Call, forward)
    }

    /// Forwards a dispatch or a copy between two timestamps. Such a command is never inside a
    /// render pass.
    pub(super) unsafe fn forward_work(
        self,
        commands: vk::CommandBuffer,
        kind: Kind,
        forward: impl FnOnce(),
        describe: impl FnOnce(&State) -> Description,
    ) {
        let device = self.device;
        self.timed(Kind::Call, || {
            let Some(buffer) = device.command_buffer(commands) else {
                return forward();
            };
            let mut buffer = lock(buffer);
            if buffer.state.recording.ignores_further_work() {
                return forward();
            }
            let start = match buffer.state.recording.reusable_end {
                Some(end) if !device.has_unhooked_work.load(Relaxed) => Some(end),
                // SAFETY: the command buffer is outside any render pass.
                _ => guarded(|| unsafe { buffer.write_timestamp() }).flatten(),
            };
            // Once the lavapipe of Mesa 22 has drawn, it takes a timestamp only when it reaches the
            // next one. So a start needs another timestamp after it.
            if device.is_lavapipe && device.has_graphics.load(Relaxed) {
                // SAFETY: the command buffer is outside any render pass.
                guarded(|| unsafe { buffer.write_timestamp() });
            }

            forward();

            guarded(|| {
                // SAFETY: the command buffer is outside any render pass.
                let end = unsafe { buffer.write_timestamp() };
                let Description { name, details } = describe(&buffer.state);
                let name = name.unwrap_or_else(|| WorkName {
                    text: self.hook.name.into(),
                    is_guess: kind == Kind::Kernel,
                });
                let recording = &mut buffer.state.recording;
                recording.reusable_end = end;
                recording.entries.push(Entry::Work(Work {
                    kind,
                    name,
                    details,
                    start,
                    end,
                }));
            });
        });
    }
}

/// Gives the value that a call returns on a device that lacks its function.
pub(super) trait Unsupported {
    const UNSUPPORTED: Self;
}

impl Unsupported for () {
    const UNSUPPORTED: Self = ();
}

impl Unsupported for vk::Result {
    const UNSUPPORTED: Self = Self::ERROR_UNKNOWN;
}

/// Defines a static list of hooks.
///
/// The first line names the list, and three values for the bodies to use: the [`Call`], a closure
/// that forwards the call unchanged, and the next layer's function itself.
///
/// `fn a | b(..)` defines the same hook for two functions. Each forwards to its own name, since a
/// device may lack the other. A parameter that is only forwarded may be any integer of its size.
macro_rules! hooks {
    (
        $list:ident, |$call:ident, $forward:ident, $next:ident|
        $(fn $($name:ident)|+ ($($parameters:tt)*) $(-> $result:ty)? $body:block)*
    ) => {
        hooks!(@list $list $call $forward $next
            $([$($name)+] ($($parameters)*) [$($result)?] $body)*);
    };
    (
        @list $list:ident $call:ident $forward:ident $next:ident
        $([$($name:ident)+] $parameters:tt $result:tt $body:block)*
    ) => {
        pub(super) static $list: &[&$crate::vulkan::hook::Hook] =
            &[$($(hooks!(@one $call $forward $next $name $parameters $result $body),)+)*];
    };
    (
        @one $call:ident $forward:ident $next:ident $name:ident
        ($handle:ident: $handle_type:ty $(, $argument:ident: $type:ty)* $(,)?)
        [$($result:ty)?] $body:block
    ) => {{
        use $crate::vulkan::device::Device;
        use $crate::vulkan::hook::{Call, Hook, Unsupported};
        use $crate::vulkan::loader::Function;

        type Typed = unsafe extern "system" fn($handle_type $(, $type)*) $(-> $result)?;

        #[allow(unused_variables, clippy::too_many_arguments)]
        unsafe extern "system" fn hook(
            $handle: $handle_type $(, $argument: $type)*
        ) $(-> $result)? {
            // SAFETY: the next function has this signature, and the arguments are the program's.
            unsafe {
                let Some(device) = Device::of($handle) else {
                    return Unsupported::UNSUPPORTED;
                };
                let Some(next) = HOOK.next(device) else {
                    return Unsupported::UNSUPPORTED;
                };
                let $call = Call { hook: &HOOK, device };
                let $next = std::mem::transmute::<Function, Typed>(next);
                let $forward = || $next($handle $(, $argument)*);
                $body
            }
        }

        static HOOK: Hook = Hook {
            name: stringify!($name),
            name_with_nul: concat!(stringify!($name), "\0"),
            // SAFETY: the program calls it only as the type that its name stands for.
            address: || unsafe { std::mem::transmute::<Typed, Function>(hook) },
            site: devprof_record::Site::without_source(),
            index: std::sync::atomic::AtomicUsize::new(0),
        };
        &HOOK
    }};
}
