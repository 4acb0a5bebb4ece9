//! Tells a signal for the whole process group from one for devprof alone.
//!
//! Ctrl-C and `kill -- -PGID` reach the program by themselves, and passing them on would deliver them twice,
//! which many programs take as "stop cleaning up". The system does not say to whom a signal was addressed.
//! So an idle `cat` sits in the group: if it dies of the same signal, the program has had it too.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// How long the witness gets to die, which is also how late a signal is passed on.
const PATIENCE: Duration = Duration::from_millis(50);

pub(super) struct Witness(Option<Child>);

impl Witness {
    pub(super) fn start() -> Self {
        // Its input closes when devprof dies, however that happens.
        let cat = Command::new("/bin/cat")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self(cat.ok())
    }

    pub(super) fn pid(&self) -> Option<u32> {
        self.0.as_ref().map(Child::id)
    }

    /// Whether the signal that has just come went to the whole group.
    pub(super) fn also_got(&mut self, signal: i32) -> bool {
        // With no witness, the likeliest source of this one is the terminal.
        let Some(cat) = &mut self.0 else { return signal == libc::SIGINT };
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            if let Ok(Some(status)) = cat.try_wait() {
                *self = Self::start();
                return status.signal() == Some(signal);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        false
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some(cat) = &mut self.0 {
            let _ = cat.kill().and_then(|()| cat.wait());
        }
    }
}
