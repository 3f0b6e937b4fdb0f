//! The command line of `rankle hunt`.

use crate::arguments::{duration, positive_duration};
use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::Duration;

/// Run trials until it is known what a flaky failure depends on
#[derive(Args)]
#[command(after_help = "Examples:
  rankle hunt settings --try UCX_TLS=rc UCX_RNDV_THRESH=inf -- mpirun -n 16 ./solver
  rankle hunt scale --from 2 --to 512 --sbatch '-N {} -t 30' --parallel 4 -- srun ./solver
  rankle hunt versions --git v1.8..HEAD --build 'make -j8' -- mpirun -n 16 ./solver

A hunt goes on when its terminal is closed, and the same command resumes one that was stopped.")]
pub struct Hunt {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Subcommand)]
pub enum Action {
    /// Find the environment variables that the job needs in order to pass
    #[command(after_help = "Examples:
  rankle hunt settings --try UCX_TLS=rc UCX_TLS=dc FI_MR_CACHE_MAX_COUNT=0 -- srun ./solver
  rankle hunt settings --between rankle-runs/hung rankle-runs/passed -- srun ./solver")]
    Settings {
        /// Variables to try. Several values of one name are alternatives
        #[arg(long = "try", value_name = "NAME=VALUE", num_args = 1.., value_parser = assignment, required_unless_present = "between")]
        tries: Vec<(String, String)>,
        /// Try the variables in which two records differ, of a run that failed and one that passed
        #[arg(long, value_names = ["A", "B"], num_args = 2, action = clap::ArgAction::Set)]
        between: Vec<PathBuf>,
        #[command(flatten)]
        trials: Trials,
    },
    /// Find the smallest size that fails, and the failure rate by size
    #[command(after_help = "Examples:
  rankle hunt scale --from 2 --to 96 -- mpirun -n {} ./solver
  rankle hunt scale --sizes 8,27,64,125 --sbatch '-N {} -t 30' --budget 500 -- srun ./solver")]
    Scale {
        /// The smallest size. The others are its doublings, and --to
        #[arg(long, value_name = "N", value_parser = size, required_unless_present = "sizes")]
        from: Option<u64>,
        /// The largest size
        #[arg(long, value_name = "N", value_parser = size, required_unless_present = "sizes")]
        to: Option<u64>,
        /// The sizes to try, in place of doublings
        #[arg(long, value_name = "N,N,…", value_delimiter = ',', value_parser = size, conflicts_with_all = ["from", "to"])]
        sizes: Vec<u64>,
        #[command(flatten)]
        trials: Trials,
    },
    /// Find the first version that fails, and each at which the failure changes
    #[command(after_help = "Examples:
  rankle hunt versions --values 1.14,1.15,1.16,1.17 -- bash -lc 'module load ucx/{} && srun ./solver'
  rankle hunt versions --git v1.8..HEAD --build 'make -j8' -- mpirun -n 16 ./solver")]
    Versions {
        /// The versions, oldest first
        #[arg(long, value_name = "A,B,…", value_delimiter = ',', required_unless_present = "git")]
        values: Vec<String>,
        /// A range of commits. Each is built and run in a work tree of its own
        #[arg(long, value_name = "GOOD..BAD", conflicts_with = "values")]
        git: Option<String>,
        /// A shell command that builds a version. One that fails to build is set aside
        #[arg(long, value_name = "COMMAND")]
        build: Option<String>,
        /// Build whenever the version changes, as is needed when all are installed in one place
        #[arg(long, requires = "build")]
        rebuild: bool,
        #[command(flatten)]
        trials: Trials,
    },
    /// List the hunts, or show how far one has come
    #[command(after_help = "Examples:\n  rankle hunt status\n  rankle hunt status scale-2 --json")]
    Status {
        /// The hunt, such as scale-2
        name: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Go on with a hunt, with its earlier limits unless others are given
    #[command(after_help = "Example:\n  rankle hunt resume scale-2 --confidence 0.99 --budget 800")]
    Resume {
        /// The hunt, such as scale-2
        name: String,
        #[command(flatten)]
        course: Course,
    },
    /// One trial or build.
    #[command(hide = true)]
    Work { order: String },
}

#[derive(Args)]
pub struct Trials {
    #[command(flatten)]
    pub course: Course,
    /// Start anew, although this command has been hunted with before
    #[arg(long)]
    pub fresh: bool,
    /// A shell command that runs before each trial. If it fails, the trial is set aside
    #[arg(long, value_name = "COMMAND")]
    pub setup: Option<String>,
    /// Run each trial as a Slurm batch job
    #[arg(long)]
    pub slurm: bool,
    /// The same, with these options for sbatch, such as '-N {} -t 30'
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    pub sbatch: Vec<String>,
    /// End a trial that runs this long, and count it as failed [default: learned from trials that pass]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub watch: Watch,
    /// The job. {} stands for the size or version, and {trial} for a folder of the trial's own
    #[arg(required = true, last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

/// What may differ each time that a hunt is resumed.
#[derive(Args)]
pub struct Course {
    #[command(flatten)]
    pub limits: Limits,
    /// Print the next trial and the estimated node-hours, and do nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// Stop when the answer is this probable [default: 0.95]
    #[arg(long, value_name = "P", value_parser = confidence)]
    pub confidence: Option<f64>,
    /// Stop after this many trials in all
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_trials: Option<u32>,
    /// Stop when the trials have used this many node-hours, such as 500, or this much time, such as 2h
    #[arg(long, value_name = "AMOUNT", value_parser = budget)]
    pub budget: Option<Budget>,
    /// How many batch jobs may wait or run at once [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=256))]
    pub parallel: Option<u32>,
}

impl Limits {
    pub fn confidence(&self) -> f64 {
        self.confidence.unwrap_or(0.95)
    }

    pub fn parallel(&self) -> usize {
        self.parallel.unwrap_or(1) as usize
    }

    pub fn or(self, earlier: Limits) -> Limits {
        Limits {
            confidence: self.confidence.or(earlier.confidence),
            max_trials: self.max_trials.or(earlier.max_trials),
            budget: self.budget.or(earlier.budget),
            parallel: self.parallel.or(earlier.parallel),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Budget {
    NodeSeconds(f64),
    /// Of all trials together, whatever their nodes.
    Seconds(f64),
}

/// What is passed on to `rankle run`.
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    /// How long without progress is a hang, such as 90s [default: learned from the job and from trials that pass]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub stall_after: Option<Duration>,
    /// Count only lines of output that match as progress
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    pub progress: Option<String>,
    /// The time between SIGTERM and SIGKILL when a trial is ended
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration)]
    pub grace: Duration,
    /// Preload nothing, and judge by stacks alone
    #[arg(long)]
    pub no_probe: bool,
    /// Put guard pages on a sample of allocations, to catch overflows and uses after free
    #[arg(long, conflicts_with = "no_probe")]
    pub check_heap: bool,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let pair =
        text.split_once('=').filter(|(name, _)| !name.is_empty() && !name.contains(char::is_whitespace));
    pair.map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("give NAME=VALUE, and put -- before the job's command")
}

fn size(text: &str) -> Result<u64, &'static str> {
    text.trim().parse().ok().filter(|&size| size > 0).ok_or("give a whole number above zero, such as 4096")
}

fn pattern(text: &str) -> Result<String, regex::Error> {
    regex::bytes::Regex::new(text).map(|_| text.to_owned())
}

fn confidence(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse::<f64>().ok().map(|number| number / whole);
    share
        .filter(|share| (0.5..1.0).contains(share))
        .ok_or("give a probability from 0.5 to below 1, such as 0.95 or 95%")
}

fn budget(text: &str) -> Result<Budget, &'static str> {
    let plain = text.to_lowercase().replace([' ', '_'], "").replace("node-", "node");
    let units = ["nodehours", "nodehour", "nodehrs", "nodeh", "nh", ""];
    let hours = units.iter().find_map(|unit| plain.strip_suffix(unit)?.parse::<f64>().ok());
    let budget = match hours {
        Some(hours) => (hours > 0.0 && hours < 1e12).then_some(Budget::NodeSeconds(3600.0 * hours)),
        None => positive_duration(text).ok().map(|time| Budget::Seconds(time.as_secs_f64())),
    };
    budget.ok_or("give node-hours, such as 500 or 0.5nh, or a time, such as 90m or 2h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_node_hours_unless_it_has_a_unit_of_time() {
        for text in ["2", "2nh", "2.0 Node-Hours", "2node-h"] {
            assert_eq!(budget(text), Ok(Budget::NodeSeconds(7200.0)), "{text}");
        }
        assert_eq!(budget("1h30m"), Ok(Budget::Seconds(5400.0)));
        assert!(["0", "-1", "inf", "nan", "0s", "1,5", "nh", ""].iter().all(|text| budget(text).is_err()));
    }
}
