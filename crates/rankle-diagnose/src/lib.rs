//! Observations to findings, without I/O.
//!
//! `job` turns an examination into one view of each rank, from `thread`'s reading of the stack
//! samples and from the probe. `graph` works out who waits for whom, and each module of `hang`
//! words one kind of verdict. `crash` does the same for processes that have failed, and `resources`
//! says what they had run out of. `end` adds what ended the job from outside.
//!
//! This crate is internal to rankle and has no stable interface.

mod comms;
mod crash;
mod draft;
mod end;
pub mod frames;
mod graph;
mod hang;
mod job;
mod layers;
pub mod logs;
mod matching;
pub mod oddities;
mod overview;
pub mod pace;
mod paths;
pub mod resources;
pub mod rhythm;
pub mod silence;
mod slowdown;
#[cfg(test)]
mod tests;
mod thread;

pub use crash::{ends_in_traceback, planned_exit, with_failures};
pub use draft::shell_word;
pub use end::{End, near_limit, with_end};
pub use paths::positions;

use graph::Graph;
use job::Job;
use rankle_model::{Case, Certainty, Examination, Finding, Reason, Report, Run, Snapshot, span};

/// How much of the stacks a report keeps.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Idle helper threads, and the frames inside MPI and the C library, fold away.
    Folded,
    Full,
    /// Only the findings are wanted, as for one row among thousands.
    Findings,
}

/// What one examination shows.
pub fn examine(examination: &Examination, detail: Detail) -> Report {
    let job = Job::new(examination);
    let graph = Graph::new(&job);
    let mut report =
        if detail == Detail::Findings { Report::default() } else { paths::merge(&job, &graph, detail) };
    (report.notes, report.at, report.clock) =
        (job.notes(), examination.case.at, examination.case.clock.clone());
    report.step = examination.case.step;
    match examination.case.reason {
        Reason::Crawl => slowdown::diagnose(&job, &mut report),
        _ => match hang::diagnose(&job, &graph) {
            Ok(findings) => report.findings = findings,
            Err(why_not) => report.outcome = format!("no hang seen: {why_not}"),
        },
    }
    if detail != Detail::Findings {
        report.waits = overview::waits(&job, &graph, &report);
    }
    if !report.findings.is_empty() && examination.ended_after.is_none() {
        let scenes = crash::scene_in(examination);
        if scenes.iter().any(|scene| !scene.failures.is_empty()) {
            report = with_failures(report, &scenes, &[], None, detail);
        }
    }
    if let Some(label) = &examination.case.label {
        report
            .findings
            .iter_mut()
            .for_each(|finding| finding.summary.insert_str(0, &format!("in {label}, ")));
    }
    if let Some(seconds) = examination.ended_after {
        report.warnings.append(&mut report.findings);
        report.warnings.iter_mut().for_each(|warning| mark_ended(warning, seconds));
    }
    report
}

fn mark_ended(finding: &mut Finding, seconds: f64) {
    finding.summary = format!("the job went on after {}; until then, {}", span(seconds), finding.summary);
    finding.certainty = finding.certainty.min(Certainty::Likely);
    finding.next_steps =
        vec![format!("if such a pause is normal, set --stall-after above {}", span(seconds))];
}

/// Whether some of one node's ranks wait for each other in a way that nothing can end, if no
/// thread that the probe does not see steps in. It is a reason to examine the job, not a verdict.
pub fn has_knot(first: Snapshot, second: Snapshot, size: u32) -> bool {
    let case = Case { reason: Reason::Deadlock, size, ..Case::default() };
    let examination = Examination { case, first: vec![first], second: vec![second], ended_after: None };
    let job = Job::new(&examination);
    let graph = Graph::new(&job);
    graph.doomed.contains(&true) || hang::has_mismatch(&job)
}

/// Several reports as one. The stacks are those of the first with a finding, or else the first.
pub fn combine(reports: impl IntoIterator<Item = Report>) -> Report {
    let mut whole = Report::default();
    let (mut findings, mut warnings) = (Vec::new(), Vec::new());
    for (index, mut report) in reports.into_iter().enumerate() {
        let leads = findings.is_empty() && (index == 0 || !report.findings.is_empty());
        findings.append(&mut report.findings);
        warnings.append(&mut report.warnings);
        if leads {
            whole = report;
        }
    }
    Report { findings, warnings, ..whole }
}

/// What a whole run shows.
pub fn explain(run: &Run, detail: Detail) -> Report {
    // The latest first: a hang is what ended a run that had crawled before.
    let (mut stalls, mut last_look) = (Vec::new(), None);
    for examination in run.examinations.iter().rev() {
        let mut report = examine(examination, detail);
        resources::add_to_stall(&mut report, &run.usage);
        if examination.case.reason == Reason::Limit && report.findings.is_empty() {
            last_look.get_or_insert(report);
        } else {
            stalls.push(report);
        }
    }
    let inferred = end::inferred(run);
    let end = End {
        cutoff: inferred.as_ref().or(run.cutoff.as_ref()),
        silences: &run.silences,
        scenes: &run.scenes,
        last_look: last_look.as_ref(),
        exit_code: run.exit_code,
        has_ended: run.ended,
    };
    let report = with_failures(combine(stalls), &run.scenes, &run.usage, run.exit_code, detail);
    let mut report = Report { batch: run.batch.clone(), ..with_end(report, &end, detail) };
    if detail == Detail::Findings {
        return report;
    }
    report.warnings.extend(resources::forecast::warnings(&run.usage));
    let lasting = if report.warnings.is_empty() { "" } else { "lasting " };
    report.warnings.extend(oddities::warnings(&run.portrait));
    report.peaks = resources::peaks(&run.usage);
    report.progress = run.progress.clone();
    overview::complete_hosts(&mut report, run);
    report.notes.extend(run.notes.iter().cloned());
    if !run.attached && !run.scenes.iter().any(crash::is_dump) {
        let ended =
            run.exit_code.map_or(String::new(), |code| format!("; {} exited with code {code}", run.program));
        let planned = planned_exit(&run.scenes).map_or(String::new(), |remark| format!("; {remark}"));
        report.outcome = format!("no {lasting}failure, hang or slowdown was seen{planned}{ended}");
    }
    report
}
