//! How often a failure has happened, by the runs beside its record or by the other logs that were named.

use super::load::Loaded;
use rankle_record::{Opened, listed};
use rankle_report::Recurrence;
use rankle_runs::{Outcome, Row};
use std::path::Path;

/// It looks no further than the second run, so that thousands are not listed for this.
fn has_several(folder: &Path) -> bool {
    let (own, inner) = listed(folder).unwrap_or_default();
    let runs = own.into_iter().chain(inner.iter().flat_map(|inner| listed(inner).unwrap_or_default().0));
    runs.take(2).count() == 2
}

/// Its outcome, and those of the runs in its folder, or if it has that to itself, in the one above.
fn beside(opened: &Opened) -> Option<(Outcome, Vec<Outcome>)> {
    let file = opened.file.canonicalize().ok()?;
    let folder = file.ancestors().skip(1).take(2).find(|folder| has_several(folder))?;
    let (_, runs) = crate::runs::cache::read(folder).ok()?;
    let is_own = |row: &&Row| row.path.as_ref().is_some_and(|path| file.starts_with(path));
    let own = runs.iter().map(|run| &run.0).rfind(is_own)?.outcome.clone();
    Some((own, runs.into_iter().map(|(row, _)| row.outcome).collect()))
}

/// Of the first failure.
pub fn recurrence(Loaded { records, logs, reports, files, .. }: &Loaded) -> Option<Recurrence> {
    if let Some(carried) = files.unpacked.iter().find_map(|unpacked| unpacked.manifest.recurrence) {
        return Some(carried);
    }
    // The records' reports come first.
    let first = reports.iter().position(|report| !report.findings.is_empty())?;
    let (own, all) = match records.get(first) {
        Some((_, opened)) if files.unpacked.iter().any(|unpacked| unpacked.has(&opened.file)) => return None,
        Some((_, opened)) => beside(opened)?,
        None if records.is_empty() && logs.len() == reports.len() => {
            let all = Vec::from_iter(
                logs.iter().zip(reports).map(|(log, report)| Row::of_log(log, report).outcome),
            );
            (all[first].clone(), all)
        }
        None => return None,
    };
    let count = |wanted: &Outcome| all.iter().filter(|&outcome| outcome == wanted).count();
    let recurrence = Recurrence { same: count(&own), runs: all.len(), passed: count(&Outcome::Passed) };
    (own.signature().is_some() && recurrence.runs > 1).then_some(recurrence)
}
