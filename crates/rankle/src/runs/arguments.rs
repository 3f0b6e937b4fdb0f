//! The command line of `rankle runs`.

use crate::nodes::arguments::order;
use clap::{Args, Subcommand};
use rankle_runs::Outcome;
use rankle_runs::sheet::{self, Order};
use std::path::PathBuf;

/// List the recorded runs, and say what goes with failure
#[derive(Args)]
#[command(after_help = "\
Examples:
  rankle runs
  rankle runs --csv > runs.csv
  rankle runs import experiments.csv old-logs/
  rankle runs why")]
pub struct Runs {
    #[command(subcommand)]
    pub action: Option<Action>,
    #[command(flatten)]
    pub list: List,
}

#[derive(Subcommand)]
pub enum Action {
    /// Add old logs, or a table of experiments that was kept by hand
    #[command(after_help = "\
Examples:
  rankle runs import slurm-*.out
  rankle runs import experiments.csv --status timeout=hang --empty unset

A table needs a column of outcomes, headed like `result` or `Hung?`. Importing a file again replaces its rows.")]
    Import(Import),
    /// Say which factors go with failure, which cannot be told apart, and what to run next
    #[command(after_help = "Examples:\n  rankle runs why\n  rankle runs why --signature hang --json")]
    Why(Why),
}

#[derive(Args)]
pub struct List {
    /// A folder of records [default: $RANKLE_DIR, or ./rankle-runs]
    pub folder: Option<PathBuf>,
    /// Print every run and column as JSON
    #[arg(long)]
    pub json: bool,
    /// Print every run and column as CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// Show every run and column
    #[arg(long)]
    pub verbose: bool,
}

#[derive(Args)]
pub struct Import {
    /// Logs, CSV files, folders of them, or - for a table on standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// What a word in a table means: passed, failed, hang, crash, stopped or unknown, as in --status kaputt=failed
    #[arg(long = "status", value_name = "WORD=MEANING", value_parser = status, allow_hyphen_values = true)]
    pub statuses: Vec<(String, Outcome)>,
    /// How a table writes dates such as 01/02/2026: day-first or month-first
    #[arg(long, value_name = "ORDER", value_parser = order)]
    pub dates: Option<Order>,
    /// What an empty cell of a setting stands for, such as unset or 0 [default: unknown]
    #[arg(long, value_name = "VALUE")]
    pub empty: Option<String>,
    /// Count a log that shows neither a failure nor a normal end as a pass
    #[arg(long)]
    pub assume_passed: bool,
}

#[derive(Args)]
pub struct Why {
    /// A folder of records [default: $RANKLE_DIR, or ./rankle-runs]
    pub folder: Option<PathBuf>,
    /// Look only at the failure with this id, or at those with these words
    #[arg(long, value_name = "ID|WORDS")]
    pub signature: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Show every lead, and values in full
    #[arg(long)]
    pub verbose: bool,
}

fn status(text: &str) -> Result<(String, Outcome), String> {
    let (word, meaning) = text.rsplit_once('=').ok_or("write it like kaputt=failed")?;
    let meaning =
        sheet::meaning(meaning.trim()).ok_or("give one of passed, failed, hang, crash, stopped, unknown")?;
    Ok((word.to_owned(), meaning))
}
