//! The command line of `rankle nodes`.

use crate::arguments::positive_duration;
use clap::{Args, Subcommand};
use rankle_checks::Api;
use rankle_nodes::sheet::Order;
use rankle_nodes::{Name, Standing};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Subcommand)]
pub enum Nodes {
    /// Try every node of the allocation, or the nodes named, and say which to exclude
    #[command(after_help = "Examples:
  rankle nodes check
  rankle nodes check --partition gpu --account abc --repeat 3
  rankle nodes check --nodes 'gpu[01-32]' -- mpirun -n 4 ./solver

Outside an allocation, and without --nodes or --partition, it checks this machine.")]
    Check(Box<Check>),
    /// Show each node in each sweep, what changed, and the nodes that recorded failures follow
    #[command(
        alias = "import",
        after_help = "Examples:\n  rankle nodes history\n  rankle nodes history --import sweeps.csv"
    )]
    History(History),
    /// What each node runs.
    #[command(hide = true)]
    Visit {
        plan: String,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// One built-in check, in a process of its own.
    #[command(hide = true)]
    Try {
        #[arg(value_parser = check_name)]
        name: Name,
        settings: String,
    },
}

#[derive(Args)]
pub struct Check {
    /// The nodes to check, such as n[01-32]
    #[arg(long, short = 'w', alias = "nodelist", value_name = "LIST")]
    pub nodes: Option<String>,
    /// Check all nodes of this Slurm partition, or with --nodes, ask for them in it
    #[arg(long, short, value_name = "P")]
    pub partition: Option<String>,
    /// How many times to check each node, which tells bad from flaky
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub repeat: u32,
    /// The built-in checks to run: versions, processes, memory, ports, registration, gpu, files, speed
    /// [default: all, or none with a COMMAND]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = check_name)]
    pub checks: Vec<Name>,
    /// Built-in checks to leave out
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = check_name)]
    pub skip: Vec<Name>,
    /// How long each check may take [default: 30s; 2m for gpu; 15m for a COMMAND]
    #[arg(long, alias = "timeout", value_name = "DURATION", value_parser = positive_duration)]
    pub deadline: Option<Duration>,
    /// How long COMMAND may go without progress before it is ended [default: learned from the job]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, requires = "command")]
    pub stall_after: Option<Duration>,
    /// How long to wait for a node that is busy or does not answer
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = positive_duration)]
    pub wait: Duration,
    /// A further folder that every node must be able to read
    #[arg(long = "path", value_name = "DIR")]
    pub paths: Vec<PathBuf>,
    /// Reach the GPUs through cuda, hip or opencl [default: the first that has one]
    #[arg(long, value_name = "API", value_parser = api)]
    pub gpu_api: Option<Api>,
    /// The account of the jobs
    #[arg(long, short = 'A', value_name = "NAME")]
    pub account: Option<String>,
    /// The generic resources of each job [default: all of the node's GPUs]
    #[arg(long, value_name = "LIST")]
    pub gres: Option<String>,
    /// A further option for each job's srun, such as --srun-option=--qos=debug
    #[arg(long = "srun-option", value_name = "OPTION", allow_hyphen_values = true)]
    pub options: Vec<String>,
    /// How many jobs to have in the queue at a time
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..=900))]
    pub jobs: u32,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Show every check of every node
    #[arg(long)]
    pub verbose: bool,
    /// Your own job, to run on each node by itself in place of the built-in checks
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct History {
    /// A CSV file of sweeps to add first
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub import: Vec<PathBuf>,
    /// The same as --import
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// What a word in that file means: good, bad, flaky or unknown, as in --status kaputt=bad
    #[arg(long = "status", value_name = "WORD=MEANING", value_parser = status, allow_hyphen_values = true)]
    pub statuses: Vec<(String, Standing)>,
    /// How it writes dates such as 01/02/2026: day-first or month-first
    #[arg(long, value_name = "ORDER", value_parser = order)]
    pub dates: Option<Order>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Show every node, sweep and change
    #[arg(long)]
    pub verbose: bool,
}

fn one_of<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
    let words = || Vec::from_iter(choices.iter().map(|choice| choice.0)).join(", ");
    found.map(|choice| choice.1).ok_or_else(|| format!("give one of {}", words()))
}

fn check_name(text: &str) -> Result<Name, String> {
    one_of(text, &Name::BUILT_IN.map(|name| (name.word(), name)))
}

fn api(text: &str) -> Result<Api, String> {
    one_of(text, &[("cuda", Api::Cuda), ("hip", Api::Hip), ("opencl", Api::OpenCl)])
}

pub fn order(text: &str) -> Result<Order, String> {
    one_of(text, &[("day-first", Order::DayFirst), ("month-first", Order::MonthFirst)])
}

fn status(text: &str) -> Result<(String, Standing), String> {
    let (word, meaning) = text.rsplit_once('=').ok_or("write it like kaputt=bad")?;
    Ok((word.to_owned(), one_of(meaning, &Standing::ALL.map(|standing| (standing.word(), standing)))?))
}
