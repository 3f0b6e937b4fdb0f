//! `rankle nodes history`: adds spreadsheets to the sweeps, and reads those and the recorded runs.

use super::arguments;
use crate::runs::{read_text, records};
use crate::store::Store;
use crate::{complain, print, tell};
use anyhow::{Context, Result};
use rankle_model::{Run, counted};
use rankle_nodes::sheet::{self, Hints};
use rankle_nodes::{History, Sweep, Trial};
use rankle_report::{Length, nodes};
use rankle_runs::Outcome;
use std::path::{Path, PathBuf};

pub fn history(arguments: arguments::History) -> Result<()> {
    let (store, hints) = (Store::of_sweeps(), Hints { statuses: arguments.statuses, dates: arguments.dates });
    let mut files = [arguments.files, arguments.import].concat();
    if files.len() > 1 && files[0] == Path::new("import") && !files[0].exists() {
        files.remove(0);
    }
    // Nothing is added unless all can be.
    let read = |file: &PathBuf| {
        read_sheet(file, &hints).with_context(|| format!("cannot import {}", file.display()))
    };
    let sheets = files.iter().map(read).collect::<Result<Vec<_>>>()?;
    files.iter().zip(sheets).try_for_each(|(file, sweeps)| import(file, sweeps, &store))?;

    let mut sweeps: Vec<Sweep> = store.readable()?.into_iter().flat_map(|file| file.1).collect();
    // Those without a date were typed in before there was a rankle to run.
    sweeps.sort_by_key(|sweep| sweep.at.map(|at| at as i64));
    let visit = |found: records::Found| trial(&found.open()?.run);
    let trials = records::visit(&rankle_watch::records_folder(), visit).unwrap_or_default();
    let history = History::new(&sweeps, &trials);
    match (arguments.json, arguments.verbose) {
        (true, _) => print(&nodes::history_json(&history)),
        (_, true) => tell(&nodes::history_text(&history, Length::Whole)),
        _ => tell(&nodes::history_text(&history, Length::Screen)),
    }
}

fn read_sheet(file: &Path, hints: &Hints) -> Result<Vec<Sweep>> {
    let mut sheet = sheet::read(&read_text(file)?, hints)?;
    sheet.notes.iter().for_each(|note| complain(&format!("{}: {note}", file.display())));
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    sheet.sweeps.iter_mut().for_each(|sweep| sweep.imported_from = Some(name.to_string()));
    Ok(sheet.sweeps)
}

/// A spreadsheet that has been edited replaces its own sweeps, and a copy of one adds only what is new.
fn import(file: &Path, sweeps: Vec<Sweep>, store: &Store) -> Result<()> {
    // What comes through a pipe has no name by which to know it again.
    let source = file.canonicalize().ok().filter(|path| path.is_file());
    let identity =
        source.map_or_else(|| serde_json::to_string(&sweeps), |path| Ok(path.display().to_string()))?;
    let ending = format!("-import-{:08x}", crc32fast::hash(identity.as_bytes()));
    let (mut name, mut own, mut others) = (Store::new_name(super::now()) + &ending, Vec::new(), Vec::new());
    for (stored, read) in store.read()? {
        if stored.ends_with(&ending) {
            (name, own) = (stored, read?);
        } else {
            others.extend(read.unwrap_or_default());
        }
    }
    let is_same = |a: &Sweep, b: &Sweep| (&a.name, a.at, &a.nodes) == (&b.name, b.at, &b.nodes);
    let is_known = |sweep: &Sweep| own.iter().chain(&others).any(|known| is_same(known, sweep));
    let new = sweeps.iter().filter(|sweep| !is_known(sweep)).count();
    complain(&format!(
        "{} has {}, {new} of them new or changed",
        file.display(),
        counted(sweeps.len(), "sweep")
    ));
    if new > 0 {
        // Sweeps that have since been deleted from it are kept.
        own.retain(|old| sweeps.iter().all(|sweep| sweep.name != old.name));
        own.extend(sweeps.into_iter().filter(|sweep| !others.iter().any(|known| is_same(known, sweep))));
        store.add(&name, &own)?;
    }
    Ok(())
}

/// `None` for a run that says nothing of its nodes: it still runs, ran out of time or was cancelled.
fn trial(run: &Run) -> Option<Trial> {
    if run.attached || run.hosts.is_empty() {
        return None;
    }
    let report = rankle_diagnose::explain(run, rankle_diagnose::Detail::Findings);
    let finding = rankle_runs::failure(&report);
    let failed = match rankle_runs::outcome(run, &report) {
        Outcome::Passed => false,
        Outcome::Failed(_) => true,
        Outcome::Stopped | Outcome::Unfinished => return None,
    };
    Some(Trial {
        hosts: run.hosts.clone(),
        failed,
        blamed: finding.map_or(Vec::new(), |finding| finding.hosts.clone()),
        ranks: finding.map_or(String::new(), |finding| finding.ranks.to_string()),
        job: run.batch.as_ref().map(|batch| batch.name()),
    })
}
