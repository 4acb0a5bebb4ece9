//! Finds which rank of which run this process is, from the variables that job launchers such as
//! torchrun, Slurm and MPI set.

use std::str::FromStr;
use std::time::SystemTime;

use devprof_text::stable_hash;

use crate::sys::{self, ProcessId};

/// The variables that give the rank. A launcher that runs inside another comes first.
const RANK_VARIABLES: [&str; 5] = [
    "RANK",
    "SLURM_PROCID",
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
];

const WORLD_SIZE_VARIABLES: [&str; 4] = [
    "WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
];

/// The first variable of each row names a job. The others tell apart runs that share that name.
const JOB_VARIABLES: [&[&str]; 7] = [
    &["DEVPROF_RUN_ID"],
    &["TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "WORLD_SIZE"],
    &["PMIX_NAMESPACE"],
    &["OMPI_MCA_ess_base_jobid"],
    &["PMI_JOBID"],
    &["PMI_KVSNAME"],
    &["SLURM_JOB_ID", "SLURM_STEP_ID"],
];

/// When the job has no name, the ranks of one run at least agree on these variables.
const UNNAMED_JOB_VARIABLES: [&str; 4] = [
    "WORLD_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "MASTER_PORT",
];

const TORCHRUN_RESTARTS: &str = "TORCHELASTIC_RESTART_COUNT";
const RESTART_VARIABLES: [&str; 2] = [TORCHRUN_RESTARTS, "SLURM_RESTART_COUNT"];

/// What the job launcher has told this process. Without a launcher it has no rank.
#[derive(Clone, Debug, PartialEq)]
pub struct Launcher {
    pub rank: Option<u32>,
    pub world_size: Option<u32>,
    /// A text that is the same for all ranks of a run, and needs no escaping in JSON.
    run: String,
    /// Whether `run` comes from the launcher's own name for the job, and so differs in a rerun.
    pub(crate) has_job_name: bool,
    /// How often the job has been started again after a failure.
    pub(crate) restarts: u64,
}

/// Looks up environment variables through a function, which tests replace.
struct Variables<F>(F);

impl<F: Fn(&str) -> Option<String>> Variables<F> {
    fn text(&self, name: &str) -> Option<String> {
        // torchrun's static rendezvous calls every job "none".
        self.0(name).filter(|value| !value.is_empty() && value != "none")
    }

    fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.trim().parse().ok()
    }
}

impl Launcher {
    pub fn from_environment() -> Self {
        Self::from_lookup(|name| std::env::var(name).ok())
    }

    /// Looks at the variables of another process, through a function that gives their values.
    pub fn from_lookup(lookup: impl Fn(&str) -> Option<String>) -> Self {
        let variables = Variables(lookup);
        let rank = RANK_VARIABLES
            .iter()
            .filter_map(|name| variables.number::<u32>(name))
            .find(|&rank| i32::try_from(rank).is_ok());
        let world_size = WORLD_SIZE_VARIABLES
            .iter()
            .find_map(|name| variables.number(name));
        let restarts = RESTART_VARIABLES
            .iter()
            .filter_map(|name| variables.number::<u32>(name))
            .map(u64::from)
            .sum();

        let job = JOB_VARIABLES
            .into_iter()
            .find(|row| variables.text(row[0]).is_some());
        let run_variables = job.unwrap_or(&UNNAMED_JOB_VARIABLES);
        let run_values: Vec<_> = run_variables
            .iter()
            .filter_map(|name| variables.text(name))
            .collect();
        Self {
            rank,
            world_size,
            run: percent_encode(&run_values.join(".")),
            has_job_name: job.is_some(),
            restarts,
        }
    }

    /// When torchrun's agent on this node began, if this process is one of its ranks.
    ///
    /// The agent lives through all attempts. It is the nearest ancestor that has no count of
    /// restarts in its environment.
    pub(crate) fn torchrun_agent_began() -> Option<SystemTime> {
        std::env::var_os(TORCHRUN_RESTARTS)?;
        let agent = ProcessId::lineage()
            .into_iter()
            .skip(1)
            .find(|ancestor| sys::environment_entry(ancestor.pid, TORCHRUN_RESTARTS).is_none())?;
        agent.began()
    }

    /// A name that all ranks of one run share. If the launcher gives the job no name, it includes a
    /// hash of the ranks' command.
    pub(crate) fn run_name(&self, command: &str) -> String {
        if self.has_job_name {
            return self.run.clone();
        }
        let hash = stable_hash(None, without_argument_digits(command).bytes());
        format!("{}+{hash:08x}", self.run)
    }
}

fn percent_encode(text: &str) -> String {
    let mut encoded = String::new();
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
            encoded.push(char::from(byte));
        } else {
            encoded += &format!("%{byte:02x}");
        }
    }
    encoded
}

/// Removes the digits from a command's arguments, which may hold the rank, as in `--local-rank=3`.
/// The names of the program, of a script and of a Python module keep theirs.
fn without_argument_digits(command: &str) -> String {
    let mut common = String::new();
    let mut previous = "";
    for word in command.split_whitespace() {
        let unquoted = word.trim_end_matches('\'');
        let is_script = unquoted.ends_with(".py") || unquoted.ends_with(".sh");
        if previous.is_empty() || previous == "-m" || is_script {
            common.push_str(word);
        } else {
            common.extend(word.chars().filter(|c| !c.is_ascii_digit()));
        }
        common.push(' ');
        previous = word;
    }
    common
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn launcher(variables: &[(&str, &str)]) -> Launcher {
        Launcher::from_lookup(|name| {
            let (_, value) = variables.iter().find(|(key, _)| *key == name)?;
            Some(value.to_string())
        })
    }

    fn rank(variables: &[(&str, &str)]) -> Option<u32> {
        launcher(variables).rank
    }

    #[test]
    fn rank_comes_from_the_innermost_launcher() {
        assert_eq!(
            rank(&[("PMI_RANK", "1"), ("SLURM_PROCID", "2"), ("RANK", "3")]),
            Some(3)
        );
        assert_eq!(
            rank(&[("OMPI_COMM_WORLD_RANK", "1"), ("SLURM_PROCID", "2")]),
            Some(2)
        );
        assert_eq!(
            rank(&[("PMI_RANK", "1"), ("OMPI_COMM_WORLD_RANK", "4")]),
            Some(4)
        );
        assert_eq!(rank(&[("RANK", "-1"), ("PMI_RANK", "1")]), Some(1));
        assert_eq!(rank(&[]), None);
    }

    #[test]
    fn only_the_numbers_in_the_arguments_of_unnamed_ranks_may_differ() {
        let unnamed = launcher(&[("RANK", "0")]);
        assert_eq!(
            unnamed.run_name("python a.py --rank 0 -o out0"),
            unnamed.run_name("python a.py --rank 12 -o out12")
        );
        for [one, other] in [
            ["python a1.py", "python a2.py"],
            ["./a1", "./a2"],
            ["a train", "a eval"],
        ] {
            assert_ne!(unnamed.run_name(one), unnamed.run_name(other));
        }
        let named = launcher(&[("RANK", "0"), ("DEVPROF_RUN_ID", "x")]);
        assert_eq!(named.run_name("./server"), named.run_name("./worker"));
    }

    #[test]
    fn steps_of_one_job_are_different_runs() {
        for (step, run) in [("0", "7.0"), ("1", "7.1")] {
            let variables = [("SLURM_JOB_ID", "7"), ("SLURM_STEP_ID", step)];
            assert_eq!(launcher(&variables).run, run);
        }
        assert!(!launcher(&[("TORCHELASTIC_RUN_ID", "none")]).has_job_name);
        assert_eq!(launcher(&[("DEVPROF_RUN_ID", "a\"b")]).run, "a%22b");
    }
}
