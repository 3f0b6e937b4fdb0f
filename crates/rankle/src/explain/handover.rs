//! What is read for someone else's eyes: again from redacted copies, and with the runs beside it.

use super::load::{Loaded, catalogue, judge, read};
use super::{sorting, symbols};
use crate::arguments::Explain;
use crate::bundle::{Hiding, Unpacked, stage, survey};
use crate::complain;
use anyhow::{Context, Result};
use rankle_diagnose::Detail;
use rankle_diff::Digest;
use rankle_logs::line::Line;
use rankle_model::log::Log;
use rankle_model::{Fingerprint, Frame, Report, Run};
use rankle_record::Opened;
use rankle_redact::Names;
use rankle_report::{Background, Recurrence};
use rankle_runs::{Outcome, Row};
use rankle_watch::{Secrets, own_environment};
use std::collections::HashSet;
use std::path::Path;

/// Redacting what is read, and not what is printed, leaves no way for a name into any form of report.
pub fn redacted(original: &Loaded, arguments: &Explain) -> Result<Loaded> {
    let (mut names, within) = (survey(original), std::path::absolute(std::env::temp_dir())?);
    let staged = stage(original, Some(&mut names), &within)
        .with_context(|| format!("cannot write in {}; set TMPDIR to a folder with room", within.display()))?;
    reload(original, staged, Some((arguments, &mut names)))
}

/// Reads the copies, and warns if they lead to another verdict.
pub fn reload(
    original: &Loaded,
    staged: Unpacked,
    explain: Option<(&Explain, &mut Names)>,
) -> Result<Loaded> {
    let mut sorted = sorting::Sorted::default();
    sorted.add_unpacked(staged);
    let (mut copy, _) = read(sorted, &[], None);
    let verbose = explain.as_ref().is_some_and(|(arguments, _)| arguments.style.verbose);
    if let Some((Explain { exes, debug_dirs, .. }, names)) = explain {
        copy.cores = original.cores.as_ref().map(|run| redact_cores(run, names)).transpose()?;
        for log in &mut copy.logs {
            let (before, notes) =
                (HashSet::<String>::from_iter(paths(log).map(|path| path.clone())), log.notes.len());
            symbols::resolve(log, exes, debug_dirs)?;
            paths(log).filter(|path| !before.contains(*path)).for_each(|path| *path = names.text(path));
            log.notes[notes..].iter_mut().for_each(|note| *note = names.text(note));
        }
    }
    judge(&mut copy, verbose);
    if !original.reports.iter().map(essence).eq(copy.reports.iter().map(essence)) {
        complain(
            "warning: what was hidden or replaced has changed the verdict; compare it with that on the originals",
        );
    }
    Ok(Loaded { has_failed: original.has_failed, ..copy })
}

fn essence(report: &Report) -> Option<impl PartialEq> {
    let first = report.findings.first()?;
    let place = first.frame.as_ref().map(|frame| (frame.function.clone(), frame.line));
    Some((
        first.kind,
        first.certainty,
        first.ranks.clone(),
        place,
        first.evidence.first().map(|line| line.line),
    ))
}

/// Those of a log's frames, to which `--exe` adds.
fn paths(log: &mut Log) -> impl Iterator<Item = &mut String> {
    let dumped = log.dumps.iter_mut().flat_map(|dumps| &mut dumps.table.frames).map(|frame| &mut **frame);
    let frames = log.traces.iter_mut().flat_map(|trace| &mut trace.frames).chain(dumped);
    frames.flat_map(|Frame { file, module, .. }| file.iter_mut().chain([module]))
}

fn redact_cores(run: &Run, names: &mut Names) -> Result<Run> {
    let mut value = serde_json::to_value((&run.scenes, &run.notes, &run.program))?;
    names.json(&mut value);
    let (scenes, notes, program) = serde_json::from_value(value)?;
    let mut copy = Run { scenes, notes, program, ..Run::default() };
    let failures = copy.scenes.iter_mut().flat_map(|scene| &mut scene.failures);
    let originals = run.scenes.iter().flat_map(|scene| &scene.failures);
    failures.zip(originals).for_each(|(copy, original)| copy.in_handler = original.in_handler);
    Ok(copy)
}

/// The runs in the record's folder, or if it has that to itself, in the one above.
fn beside(opened: &Opened) -> Option<Vec<Outcome>> {
    let file = opened.file.canonicalize().ok()?;
    let has_several = |folder: &&Path| rankle_record::stored(folder).is_ok_and(|runs| runs.len() > 1);
    let (_, runs) = crate::runs::cache::read(file.ancestors().skip(1).take(2).find(has_several)?).ok()?;
    Some(runs.into_iter().map(|(row, _)| row.outcome).collect())
}

/// Of the first failure.
pub fn recurrence(loaded: &Loaded) -> Option<Recurrence> {
    if let Some(carried) = loaded.files.unpacked.iter().find_map(|unpacked| unpacked.manifest.recurrence) {
        return Some(carried);
    }
    let (own, all) = match &loaded.records[..] {
        [] if loaded.logs.len() == loaded.reports.len() => {
            let rows = loaded.logs.iter().zip(&loaded.reports).map(|(log, report)| Row::of_log(log, report));
            let all = Vec::from_iter(rows.map(|row| row.outcome));
            let first = loaded.reports.iter().position(|report| !report.findings.is_empty())?;
            (all[first].clone(), all)
        }
        records => {
            let outcome = |run| Row::of_run(run, &rankle_diagnose::explain(run, Detail::Findings)).outcome;
            let mut outcomes = records.iter().map(|(_, opened)| (opened, outcome(&opened.run)));
            let (opened, own) = outcomes.find(|(_, outcome)| outcome.signature().is_some())?;
            let is_unpacked =
                loaded.files.unpacked.iter().any(|unpacked| opened.file.starts_with(&unpacked.folder));
            (own, (!is_unpacked).then(|| beside(opened))??)
        }
    };
    let count = |wanted: &Outcome| all.iter().filter(|&outcome| outcome == wanted).count();
    let recurrence = Recurrence { same: count(&own), runs: all.len(), passed: count(&Outcome::Passed) };
    (own.signature().is_some() && recurrence.same > 0 && recurrence.runs > 1).then_some(recurrence)
}

/// The variables, modules and versions that a job's logs print.
fn printed(loaded: &Loaded, log: &Log) -> Fingerprint {
    let names = HashSet::<&String>::from_iter(log.sources.iter().map(|source| &source.name));
    let is_its = |file: &&std::path::PathBuf| names.contains(&loaded.files.plain(&file.to_string_lossy()));
    let (files, mut digest) =
        (Vec::from_iter(loaded.files.logs.iter().filter(is_its).cloned()), Digest::default());
    let mut listener =
        |line: &Line| digest.add(line.place, line.whole, line.body, line.speaker.host.as_deref());
    rankle_logs::read_aloud(&catalogue(), &files, &mut listener);
    digest.finish(log);
    let secrets = Secrets::new(
        own_environment().chain(digest.variables().map(|(name, value)| (name.into(), value.into()))),
    );
    digest.hide(|name, text| name.map_or_else(|| secrets.text(text), |name| secrets.variable(name, text)));
    digest.into_fingerprint()
}

/// A record has no secrets, but a log may.
pub fn hide_secrets(loaded: &Loaded, reports: &mut [Report]) {
    if loaded.logs.is_empty() {
        return;
    }
    let mut hiding = Hiding::new(&loaded.logs, &loaded.files.logs);
    for Report { findings, warnings, outcome, paths, .. } in reports {
        let quoted = findings.iter_mut().chain(warnings).flat_map(|finding| {
            let quoted = finding.evidence.iter_mut().map(|evidence| &mut evidence.text);
            quoted.chain([&mut finding.summary]).chain(&mut finding.next_steps)
        });
        let texts = quoted.chain([outcome]).chain(paths.iter_mut().map(|path| &mut path.note));
        texts.for_each(|text| *text = hiding.line(text));
    }
}

pub fn markdown(loaded: &Loaded) -> String {
    let leading = loaded.reports.iter().position(|report| !report.findings.is_empty()).unwrap_or(0);
    // The logs' reports come last, unless the only log was merged with the only other report.
    let log =
        (leading + loaded.logs.len()).checked_sub(loaded.reports.len()).and_then(|at| loaded.logs.get(at));
    let mut report = rankle_diagnose::combine(loaded.reports.iter().cloned());
    if let Some(log) = log.filter(|_| report.fingerprint.facts.is_empty()) {
        report.fingerprint = printed(loaded, log);
    }
    hide_secrets(loaded, std::slice::from_mut(&mut report));
    let run = loaded.records.get(leading).map(|(_, opened)| &opened.run);
    let examined = run.into_iter().flat_map(|run| &run.examinations).map(|look| look.case.size).max();
    let (size, has_record) =
        (examined.filter(|&size| size > 0).or(log.and_then(|log| log.size)), run.is_some());
    rankle_report::markdown(&report, &Background { recurrence: recurrence(loaded), size, has_record })
}
