//! What is read for someone else's eyes: again, from copies without secrets and names.

use super::load::{Loaded, judge, read};
use super::{recurrence, sorting, symbols};
use crate::arguments::Explain;
use crate::bundle::{Unpacked, stage, survey};
use crate::complain;
use anyhow::{Context, Result};
use rankle_model::log::Log;
use rankle_model::{Frame, Report, Run};
use rankle_redact::Names;
use std::collections::HashSet;

/// Redacting what is read, and not what is printed, leaves no way for a name into any form of report.
pub fn redacted(original: &Loaded, arguments: &Explain) -> Result<Loaded> {
    let (mut names, within) = (survey(original), std::path::absolute(std::env::temp_dir())?);
    let mut staged = stage(original, Some(&mut names), &within)
        .with_context(|| format!("cannot write in {}; set TMPDIR to a folder with room", within.display()))?;
    staged.manifest.recurrence = arguments.markdown.then(|| recurrence(original)).flatten();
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
    let (verbose, markdown) = explain
        .as_ref()
        .map_or((false, false), |(arguments, _)| (arguments.style.verbose, arguments.markdown));
    let (mut copy, _) = read(sorted, &[], None, markdown);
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
