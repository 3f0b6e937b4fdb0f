//! `rankle explain`: reads what each path holds, and prints the verdicts.

use crate::arguments::Explain;
use crate::{FAILED, complain, diagnose, show};
use anyhow::Result;
use rankle_model::Report;
use rankle_record::{Error, Opened};
use rankle_watch::CoreSearch;
use std::path::{Path, PathBuf};

pub fn explain(arguments: Explain) -> Result<()> {
    let verbose = arguments.style.verbose;
    let mut search = CoreSearch::default();
    let have_cores = Vec::from_iter(arguments.paths.iter().map(|path| search.add(path)));
    let (mut reports, mut failures, mut dumps) = (Vec::new(), Vec::new(), Vec::new());
    for (path, has_cores) in arguments.paths.iter().zip(have_cores) {
        let found = rankle_flight::find(path);
        match rankle_record::open(path) {
            Ok(opened) => reports.push(explain_record(path, &opened, verbose)),
            Err(Error::NotARecord(_)) if has_cores || !found.is_empty() => {}
            Err(Error::NotARecord(_)) => failures.extend(why_not_useful(path, &search)),
            Err(error) => failures.push(error.to_string()),
        }
        dumps.extend(found);
    }
    let flight = rankle_flight::explain(&dumps);
    reports.extend(flight.reports);
    failures.extend(flight.unreadable.iter().map(|(path, why)| cannot_read(path, why)).take(10));
    // All the cores are one job, whichever paths they came by.
    let cores = rankle_watch::read_cores(&search);
    let matters = |path: &PathBuf| cores.run.is_none() || arguments.paths.contains(path);
    let unreadable = cores.unreadable.iter().filter(|(path, _)| matters(path));
    failures.extend(unreadable.map(|(path, why)| cannot_read(path, why)).take(10));
    reports.extend(cores.run.iter().map(|run| diagnose(run, verbose)));

    failures.iter().for_each(|failure| complain(failure));
    if arguments.style.json && !reports.is_empty() {
        reports = vec![rankle_diagnose::combine(reports)];
    }
    reports.iter().try_for_each(|report| show(report, &arguments.style, None))?;
    if !failures.is_empty() {
        std::process::exit(FAILED);
    }
    Ok(())
}

fn explain_record(path: &Path, opened: &Opened, verbose: bool) -> Report {
    opened.losses.iter().for_each(|loss| complain(&format!("warning: {loss}")));
    if let Some(other) = opened.other_runs.last() {
        let (path, count) = (path.display(), opened.other_runs.len() + 1);
        complain(&format!(
            "{path} holds {count} runs, and this is the newest; the one before is {}",
            other.display()
        ));
    }
    let mut report = diagnose(&opened.run, verbose);
    if !opened.losses.is_empty() && report.findings.is_empty() {
        report.outcome = "what is left of the record shows no failure, hang or slowdown".to_owned();
    }
    report
}

/// What is wrong with a path that has neither a record nor a core, unless it has binaries for cores.
fn why_not_useful(path: &Path, search: &CoreSearch) -> Option<String> {
    if !search.cores.is_empty() && search.binaries.iter().any(|binary| binary.starts_with(path)) {
        return None;
    }
    Some(match search.impostors.iter().find(|(file, _)| file.starts_with(path)) {
        Some((file, why)) => cannot_read(file, why),
        None => format!("{}, core files, or flight-recorder dumps", Error::NotARecord(path.to_owned())),
    })
}

fn cannot_read(path: &Path, why: &str) -> String {
    format!("cannot read {}: {why}", path.display())
}
