//! The command line.

use clap::{Args, Parser, Subcommand, ValueEnum};
use nix::sys::signal::Signal;
use rankle_watch::NOTIFY_LIMIT;
use regex::bytes::Regex;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

/// Tells you why a parallel job hung, crashed or ran out of something: which rank, which line, what to try next
#[derive(Parser)]
#[command(
    name = "rankle",
    version,
    after_help = "Examples:
  rankle run -- mpirun -n 16 ./solver
  rankle explain slurm-1234.out
  rankle attach --job 1234

Each command's --help has more."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a job, and report on stderr when it crashes, hangs, crawls or is about to run out of something
    #[command(after_help = "Examples:
  rankle run -- mpirun -n 16 ./solver
  rankle run --stall-after 5m --on-hang kill -- srun ./solver
  rankle run --tag mesh=fine --note \"after the upgrade\" -- srun ./solver
  mpirun -n 16 rankle run -- ./static-solver

Exits with the job's code (128+N for signal N), 124 if it ended a hung job, and 125 if
COMMAND could not start. With RANKLE_DISABLE=1 it runs COMMAND untouched.")]
    Run(Run),
    /// Diagnose a job that is running, on this node or under Slurm, and leave it running
    #[command(after_help = "Examples:
  rankle attach --job 41
  rankle attach --pid \"$(pgrep -n -u \"$USER\" mpirun)\"")]
    Attach(Attach),
    /// Give the verdict on job logs, stack dumps, a recorded run or core files
    #[command(after_help = "Examples:
  rankle explain                    the newest record
  rankle explain slurm-1234.out
  rankle explain --exe ./solver slurm-1234.out rankle-runs
  rankle explain backtraces-1/ backtraces-2/
  rankle explain --html report.html rankle-runs
  dmesg -T | rankle explain --json -
  rankle explain --markdown --redact rankle-runs > issue.md
  rankle explain cores/ old-build/solver")]
    Explain(Explain),
    Bundle(crate::bundle::Bundle),
    Diff(crate::diff::Diff),
    Runs(crate::runs::Runs),
    Hunt(crate::hunt::Hunt),
    /// List the producers whose messages rankle knows, and run every signature's example
    #[command(after_help = "Example:\n  rankle signatures ~/.config/rankle/signatures")]
    Signatures {
        /// A folder of signature files to add, as if it were in $RANKLE_SIGNATURES
        folder: Option<PathBuf>,
    },
    /// Find the bad nodes, and keep their history
    #[command(subcommand, after_help = "Examples:\n  rankle nodes check\n  rankle nodes history")]
    Nodes(crate::nodes::Nodes),
    /// Remove old records, after saying which, and join the parts of runs that were killed
    #[command(
        after_help = "Examples:\n  rankle prune --dry-run\n  rankle prune --older-than 7d --keep 20 /scratch/rankle-runs"
    )]
    Prune(Prune),
    /// Try what rankle needs on this machine, and name the remedy for what fails
    #[command(after_help = "Examples:\n  rankle doctor\n  srun -N1 rankle doctor")]
    Doctor,
    /// Print the completions for a shell
    #[command(after_help = "Examples:
  rankle completions bash > ~/.local/share/bash-completion/completions/rankle
  rankle completions fish > ~/.config/fish/completions/rankle.fish")]
    Completions {
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write those of all commands into a folder
    #[command(after_help = "Examples:\n  rankle man | man -l -\n  rankle man ~/.local/share/man/man1")]
    Man {
        folder: Option<PathBuf>,
    },
    #[command(hide = true)]
    Agent {
        #[arg(long)]
        serve: bool,
    },
    #[command(hide = true)]
    Enter {
        program: PathBuf,
        arguments: Vec<OsString>,
    },
    #[command(hide = true)]
    Scout {
        job: String,
        samples: usize,
    },
    #[command(hide = true)]
    Witness,
    #[command(hide = true)]
    Relay {
        socket: String,
        pattern: Regex,
    },
}

impl Command {
    /// For a command that may be silent for long, and has no display of its own.
    pub fn doing(&self) -> Option<&'static str> {
        // Someone may be pasting a log.
        let is_typed = std::io::stdin().is_terminal() && std::env::args_os().any(|word| word == "-");
        match self {
            _ if is_typed => None,
            Command::Bundle(_) => Some("packing"),
            Command::Attach(_) => Some("taking stacks"),
            Command::Explain(_) | Command::Diff(_) | Command::Runs(_) => Some("reading"),
            Command::Nodes(crate::nodes::Nodes::History(_)) => Some("reading"),
            _ => None,
        }
    }
}

#[derive(Args)]
pub struct Run {
    /// The record's folder [default: a new one under $RANKLE_DIR or ./rankle-runs]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// How long without progress is a stall, such as 90s or 5m [default: learned from the job]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub stall_after: Option<Duration>,
    /// What to do about a hang
    #[arg(long, value_name = "ACTION", value_enum, default_value = "report")]
    pub on_hang: OnHang,
    /// The signal that --on-hang kill first sends to the ranks, by name or number
    #[arg(long, value_name = "SIGNAL", default_value = "TERM", value_parser = signal)]
    pub kill_signal: i32,
    /// The time between that signal and SIGKILL
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    pub grace: Duration,
    /// A shell command that gets each finding as JSON on its standard input
    #[arg(long, value_name = "COMMAND", value_parser = short_command)]
    pub notify: Option<String>,
    /// Count only lines of output that match as progress
    #[arg(long, value_name = "REGEX")]
    pub progress: Option<Regex>,
    /// Preload nothing, and judge by stacks alone
    #[arg(long)]
    pub no_probe: bool,
    /// Put guard pages on a sample of allocations, to catch overflows and uses after free
    #[arg(long, conflicts_with = "no_probe")]
    pub check_heap: bool,
    /// Words on this run, which its record keeps
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
    /// A fact that rankle cannot see, which becomes a column of `rankle runs`; may be repeated
    #[arg(long = "tag", value_name = "NAME=VALUE", value_parser = tag)]
    pub tags: Vec<(String, String)>,
    /// The launcher with its arguments, or the program
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum OnHang {
    /// Report it and let the job be
    Report,
    /// Report it and end the job
    Kill,
}

#[derive(Args)]
pub struct Attach {
    /// The launcher, or any other process on this node that the ranks descend from
    #[arg(long, value_name = "LAUNCHER_PID", required_unless_present = "job", conflicts_with = "job")]
    pub pid: Option<u32>,
    /// A Slurm job, an array's task or one step: 41, 41_3 or 41.2
    #[arg(long, value_name = "JOB_ID")]
    pub job: Option<String>,
    /// How long to wait for a node of the job that does not answer
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = positive_duration, conflicts_with = "pid")]
    pub timeout: Duration,
    /// How many times to take the stacks, a quarter of a second apart
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub samples: u32,
    /// Also write a record into this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub style: Style,
}

#[derive(Args)]
pub struct Explain {
    /// Logs and stack dumps, plain or as .gz or .zst; a record, or a folder of records, of which the
    /// newest is taken; core files, and their binaries if those have moved; flight-recorder dumps;
    /// folders of any of these; a bundle; or - for standard input [default: the newest record in
    /// $RANKLE_DIR or ./rankle-runs]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// The program or a library, to turn the bare addresses of backtraces into lines
    #[arg(long = "exe", value_name = "FILE")]
    pub exes: Vec<PathBuf>,
    /// A folder that has binaries or their separate debug files
    #[arg(long = "debug-dir", value_name = "DIR")]
    pub debug_dirs: Vec<PathBuf>,
    /// Write the report as one web page that works offline; - is standard output
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    pub html: Option<PathBuf>,
    /// Print the body of an issue, with what a maintainer would ask first
    #[arg(long, conflicts_with_all = ["json", "html"])]
    pub markdown: bool,
    /// Print the stacks for a flame-graph viewer: of each rank, or with --verbose of each thread
    #[arg(long, conflicts_with_all = ["json", "html", "markdown"])]
    pub folded: bool,
    /// Replace the names of users, hosts, accounts and folders with stand-ins
    #[arg(long)]
    pub redact: bool,
    #[command(flatten)]
    pub style: Style,
}

#[derive(Args)]
pub struct Prune {
    /// A folder of records, or one record [default: $RANKLE_DIR or ./rankle-runs]
    pub folder: Option<PathBuf>,
    /// Remove runs that were last written longer ago than this, such as 12h or 30d
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = duration)]
    pub older_than: Duration,
    /// Spare the newest N runs, whatever their age
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub keep: usize,
    /// Only say what would be done
    #[arg(long, short = 'n')]
    pub dry_run: bool,
    /// Do not ask first, as it does on a terminal
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct Style {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Show every thread, frame and warning, and what the job used
    #[arg(long)]
    pub verbose: bool,
}

pub fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= YEAR => Ok(duration),
        Ok(_) => Err("it can be a year at most".to_owned()),
        Err(_) => Err("give a number and a unit, such as 90s, 5m or 1h30m".to_owned()),
    }
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    duration(text).and_then(|duration| {
        if duration.is_zero() { Err("it must be more than zero".to_owned()) } else { Ok(duration) }
    })
}

fn tag(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|pair| !pair.0.trim().is_empty());
    let (name, value) = pair.ok_or("a tag has a name and a value, as in mesh=fine")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

fn short_command(text: &str) -> Result<String, String> {
    match text.len() {
        0..=NOTIFY_LIMIT => Ok(text.to_owned()),
        _ => Err(format!("it can have {NOTIFY_LIMIT} bytes at most; put it in a script")),
    }
}

fn signal(text: &str) -> Result<i32, String> {
    let name = format!("SIG{}", text.to_ascii_uppercase().trim_start_matches("SIG"));
    let signal = text.parse::<i32>().map_or_else(|_| name.parse::<Signal>(), Signal::try_from);
    signal
        .map(|signal| signal as i32)
        .map_err(|_| "give a signal's name or number, such as TERM, USR1 or 10".to_owned())
}
