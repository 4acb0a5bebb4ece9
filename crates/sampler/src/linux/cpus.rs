//! Finds out which CPUs other programs keep busy, and how much of them nobody uses.

use std::fs;

/// The system counts busy time in ticks of 10 ms, so a shorter window would be too coarse.
const WINDOW_NS: u64 = 200_000_000;
const NS_PER_TICK: u64 = 10_000_000;
/// One rival gets half of a CPU. This is clearly above what the ticks' rounding gives.
const MIN_FOREIGN_SHARE: f64 = 0.25;

#[derive(Clone, Copy, Default)]
struct Cpu {
    /// Its busy time up to the start of the window.
    busy_ns: Option<u64>,
    idle_ns: u64,
    /// How long the sampled threads have run on it in the window.
    own_ns: u64,
    /// Whether other programs had much of it in the previous window, if there was one.
    is_contested: Option<bool>,
}

#[derive(Default)]
pub(super) struct Cpus {
    all: Vec<Cpu>,
    window_start_ns: u64,
    /// How many CPUs' worth of those that the sampler may use were idle in the previous window.
    pub(super) spare: f64,
}

impl Cpus {
    pub(super) fn add_own_time(&mut self, cpu: usize, ns: u64) {
        if let Some(cpu) = self.all.get_mut(cpu) {
            cpu.own_ns += ns;
        }
    }

    /// Whether it is for other programs that a thread has had to wait for this CPU.
    pub(super) fn is_contested(&self, cpu: usize, now_ns: u64) -> bool {
        let Some(cpu) = self.all.get(cpu) else {
            return false;
        };
        // In the first window, they are taken to have whatever the sampled threads have not.
        let elapsed_ns = now_ns.saturating_sub(self.window_start_ns).max(1);
        let own_share = cpu.own_ns as f64 / elapsed_ns as f64;
        cpu.is_contested
            .unwrap_or(1.0 - own_share >= MIN_FOREIGN_SHARE)
    }

    pub(super) fn update_if_due(&mut self, now_ns: u64) {
        let window_ns = now_ns - self.window_start_ns;
        if window_ns < WINDOW_NS {
            return;
        }
        self.window_start_ns = now_ns;
        let text = fs::read_to_string("/proc/stat").unwrap_or_default();
        let allowed = allowed_cpus();
        self.spare = 0.0;
        for (number, busy_ns, idle_ns) in text.lines().filter_map(parse_times) {
            if self.all.len() <= number {
                self.all.resize(number + 1, Cpu::default());
            }
            let cpu = &mut self.all[number];
            let explained_ns = cpu.busy_ns.unwrap_or(busy_ns) + cpu.own_ns;
            let foreign_share = busy_ns.saturating_sub(explained_ns) as f64 / window_ns as f64;
            if cpu.busy_ns.is_some() && allowed.contains(&number) {
                self.spare += idle_ns.saturating_sub(cpu.idle_ns) as f64 / window_ns as f64;
            }
            *cpu = Cpu {
                idle_ns,
                busy_ns: Some(busy_ns),
                own_ns: 0,
                is_contested: cpu.busy_ns.map(|_| foreign_share >= MIN_FOREIGN_SHARE),
            };
        }
    }
}

/// Reads a line such as `cpu3 USER NICE SYSTEM IDLE ...`. Returns the CPU, its busy time and its
/// idle time.
fn parse_times(line: &str) -> Option<(usize, u64, u64)> {
    let (number, columns) = line.strip_prefix("cpu")?.split_once(' ')?;
    let mut ticks = columns.split_whitespace().map(|it| it.parse::<u64>().ok());
    let busy_ticks: u64 = ticks.by_ref().take(3).sum::<Option<u64>>()?;
    let idle_ticks = ticks.next()??;
    Some((
        number.parse().ok()?,
        busy_ticks * NS_PER_TICK,
        idle_ticks * NS_PER_TICK,
    ))
}

/// The CPUs on which the calling thread may run.
fn allowed_cpus() -> Vec<usize> {
    // SAFETY: a set may be all zeros, the call writes no more than its size, and each CPU that is
    // asked about is within it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        let all = 0..libc::CPU_SETSIZE as usize;
        all.filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}
