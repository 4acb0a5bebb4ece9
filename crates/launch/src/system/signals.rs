//! The signals of devprof and of the processes that it starts.
//!
//! The program must find each signal ignored or not exactly as it would have without devprof.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{io, thread};

use devprof_console::is_signal_ignored;
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::Signals;

/// devprof forwards these signals to the program.
pub(super) const FORWARDED: [i32; 6] = [SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2];

static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust's runtime ignores SIGPIPE before `main`, so the inherited state is read by a constructor.
#[used]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func")
)]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = note_inherited_sigpipe;

extern "C" fn note_inherited_sigpipe() {
    WAS_SIGPIPE_IGNORED.store(is_signal_ignored(SIGPIPE), Relaxed);
}

/// Has the child ignore the signals that devprof inherited as ignored, and changes for itself.
///
/// This must be called before [`catch`], which replaces the disposition of SIGCHLD.
pub(super) fn restore_inherited_in(command: &mut Command) {
    let ignores_sigpipe = WAS_SIGPIPE_IGNORED.load(Relaxed);
    let ignores_sigchld = is_signal_ignored(SIGCHLD);
    // SAFETY: `signal` may be called between fork and exec.
    unsafe {
        command.pre_exec(move || {
            if ignores_sigpipe {
                libc::signal(SIGPIPE, libc::SIG_IGN);
            }
            if ignores_sigchld {
                libc::signal(SIGCHLD, libc::SIG_IGN);
            }
            Ok(())
        });
    }
}

/// Undoes what Python does as it starts: it ignores SIGPIPE and SIGXFSZ, and catches SIGINT. When
/// the command runs inside Python, that must affect neither the command nor the recorded program.
pub fn undo_python_signal_setup() {
    WAS_SIGPIPE_IGNORED.store(false, Relaxed);
    restore_default(SIGXFSZ);
    if !is_signal_ignored(SIGINT) {
        restore_default(SIGINT);
    }
}

fn restore_default(signal: i32) {
    // SAFETY: the default action runs none of our code.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// A signal that devprof received.
pub(super) struct Caught {
    pub(super) signal: i32,
    pub(super) time: Instant,
}

/// Catches the signals that would end devprof, so that it lives to finish the trace. SIGCHLD is
/// caught too, so that the receiver wakes as soon as the program ends.
pub(super) fn catch() -> io::Result<Receiver<Caught>> {
    let mut wanted = FORWARDED.to_vec();
    // SIGXFSZ would end devprof when a file reaches `ulimit -f`.
    wanted.push(SIGXFSZ);
    // A signal that is ignored, as under `nohup`, must stay so for the program.
    wanted.retain(|&signal| !is_signal_ignored(signal));
    wanted.push(SIGCHLD);

    let mut signals = Signals::new(wanted)?;
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            // The signals stay caught after the supervisor has stopped listening.
            let _ = sender.send(Caught {
                signal,
                time: Instant::now(),
            });
        }
    })?;
    Ok(receiver)
}

/// The signals that ask devprof to stop, for when it has no program to pass them on to.
pub(crate) struct Interrupts(Receiver<Caught>);

impl Interrupts {
    pub(crate) fn catch() -> io::Result<Self> {
        catch().map(Self)
    }

    pub(crate) fn comes_within(&self, timeout: Duration) -> bool {
        let caught = self.0.recv_timeout(timeout);
        caught.is_ok_and(|caught| FORWARDED.contains(&caught.signal))
    }
}

/// Has the process that finishes the trace survive the signals that end a job, as devprof does.
///
/// It also volunteers for the out-of-memory killer, which then spares ranks that are still at work.
pub(crate) fn shield_from_signals(command: &mut Command) {
    // SAFETY: `signal`, `setrlimit`, `open`, `write` and `close` may be called between fork and
    // exec.
    unsafe {
        command.pre_exec(|| {
            for signal in FORWARDED {
                libc::signal(signal, libc::SIG_IGN);
            }
            libc::signal(SIGXFSZ, libc::SIG_IGN);
            // A core file of this process could overwrite that of the program.
            limit_core_files(0);
            let score_file = libc::open(c"/proc/self/oom_score_adj".as_ptr(), libc::O_WRONLY);
            if score_file >= 0 {
                let highest_score = b"1000";
                libc::write(
                    score_file,
                    highest_score.as_ptr().cast(),
                    highest_score.len(),
                );
                libc::close(score_file);
            }
            Ok(())
        });
    }
}

/// Limits the size of this process's core files. It may be called between fork and exec.
pub(super) fn limit_core_files(bytes: libc::rlim_t) {
    let limit = libc::rlimit {
        rlim_cur: bytes,
        rlim_max: bytes,
    };
    // SAFETY: the call only reads `limit`.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &limit) };
}

/// Ends this process with a signal, and leaves no core file that could overwrite the program's.
pub(super) fn die_of(signal: i32) {
    limit_core_files(0);
    #[cfg(target_os = "linux")]
    // SAFETY: the call only sets a flag of this process.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
    }
    restore_default(signal);
    // SAFETY: the signal has its default action, which runs none of our code.
    unsafe { libc::raise(signal) };
}
