//! `rankle runs`: the table of runs, what is imported into it, and what goes with failure.
//!
//! `records` reads a folder on all cores, and `cache` spares reading it again. `import` reads `logs` and
//! spreadsheets into the store.

mod arguments;
pub mod cache;
mod import;
pub mod logs;
pub mod records;

pub use arguments::Runs;
pub use import::read_text;

use crate::store::Store;
use crate::{complain, print, tell};
use anyhow::{Context, Result, ensure};
use arguments::{Action, List, Why};
use rankle_report::{Length, runs as report};
use rankle_runs::{Imported, Signature, Table};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub fn runs(Runs { action, list: before }: Runs) -> Result<()> {
    ensure!(
        action.is_none() || !before.csv && before.folder.is_none(),
        "FOLDER and --csv cannot come before `import` or `why`"
    );
    match action {
        None => list(before),
        Some(Action::Import(arguments)) => import::import(arguments),
        Some(Action::Why(own)) => {
            why(Why { json: own.json || before.json, verbose: own.verbose || before.verbose, ..own })
        }
    }
}

fn table(folder: Option<&Path>) -> Result<Table> {
    let root = folder.map_or_else(rankle_watch::records_folder, PathBuf::from);
    let (pool, runs) = match cache::read(&root) {
        Err(error) if folder.is_none() && error.kind() == ErrorKind::NotFound => Default::default(),
        read => read.with_context(|| {
            let hint =
                if root.is_file() { "add it with `rankle runs import`" } else { "name a folder of records" };
            format!("cannot list {}; {hint}", root.display())
        })?,
    };
    let files = Store::of_runs(&root).readable::<Imported>();
    let files = files.inspect_err(|error| complain(&format!("warning: {error:#}"))).unwrap_or_default();
    let mut imported = rankle_runs::distinct(files.into_iter().map(|file| file.1).collect());
    let here = std::env::current_dir().map_or(String::new(), |here| format!("{}/", here.display()));
    for Imported { row, .. } in imported.iter_mut().filter(|run| run.row.path.is_some()) {
        row.name = row.name.strip_prefix(&here).unwrap_or(&row.name).to_owned();
    }
    Ok(Table::new(pool, runs, imported))
}

fn length(verbose: bool) -> Length {
    if verbose { Length::Whole } else { Length::Screen }
}

/// `explain` and `diff` look for a name only in the usual folder.
fn is_usual(folder: Option<&Path>) -> bool {
    folder
        .is_none_or(|folder| folder.canonicalize().ok() == rankle_watch::records_folder().canonicalize().ok())
}

fn list(List { folder, json, csv, verbose }: List) -> Result<()> {
    let table = table(folder.as_deref())?;
    match (json, csv) {
        (true, _) => print(&report::table_json(&table)),
        (_, true) => print(&rankle_runs::sheet::write(&table)?),
        _ => tell(&report::table_text(
            &table,
            is_usual(folder.as_deref()),
            length(verbose),
            crate::output::width(),
        )),
    }
}

fn why(Why { folder, signature, json, verbose }: Why) -> Result<()> {
    let table = table(folder.as_deref())?;
    let words = signature.unwrap_or_default().trim().to_lowercase();
    let is_asked =
        |failure: &Signature| failure.id() == words || failure.text.to_lowercase().contains(&words);
    let mut failures = table.recurrences();
    failures.retain(|failure| is_asked(failure.signature));
    ensure!(
        words.is_empty() || !failures.is_empty(),
        "no run has the failure {words:?}; `rankle runs` lists them"
    );
    let why = rankle_runs::why::why(&table, &is_asked);
    let answer = report::Answer { table: &table, why: &why, failures: &failures };
    match json {
        true => print(&report::why_json(&answer)),
        false => tell(&report::why_text(&answer, is_usual(folder.as_deref()), length(verbose))),
    }
}
