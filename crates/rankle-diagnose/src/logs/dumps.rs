//! The verdict on stacks that a debugger took.
//!
//! `samples` turns the dumps into an examination without a probe, which is judged like any other.
//! Its ranks are only the positions of the processes, so `cast` puts their real names into the
//! report. `places` covers what only dumps leave open, and `crashes` those that show a fatal signal.
//! `fragments` sets aside those that were cut short.

mod cast;
mod crashes;
mod evidence;
mod fragments;
mod places;
mod samples;
mod states;

pub use cast::named;
pub(crate) use samples::examination;

use crate::graph::Graph;
use crate::job::{Job, Status};
use crate::layers::is_point_to_point;
use crate::thread::Doing;
use crate::{Detail, hang, paths};
use evidence::Cite;
use rankle_model::log::{Dumps, Source};
use rankle_model::{Certainty, Evidence, Finding, RankSet, Report};

const DUMP_AGAIN: &str = "dump the same processes again after a minute, and give both dumps to `rankle explain`: \
                          one cannot tell a hang from a slow step";
const DUMP_VARIABLES: &str = "a job with one slow rank looks like this in every step: check that its output has \
                              stopped, or dump twice with gdb's `bt full` or `py-spy dump --locals`, which show \
                              its counters";

pub fn explain(dumps: &Dumps, sources: &[Source], detail: Detail) -> Report {
    let wrecks = crashes::find(dumps);
    if wrecks.processes().is_empty()
        && let Some((whole, note)) = fragments::leave_out(dumps)
    {
        let mut report = explain(&whole, sources, detail);
        report.notes.insert(0, note);
        return report;
    }
    let cite = Cite { dumps, sources };
    let examination = samples::examination(dumps, &wrecks.processes());
    let mut job = Job::new(&examination);
    job.dumped = Some(&dumps.processes);
    for view in &mut job.ranks {
        view.host = dumps.processes[view.rank() as usize].speaker.host.as_deref().unwrap_or_default();
    }
    let graph = Graph::new(&job);
    let mut report = paths::merge(&job, &graph, detail);
    let missing = cast::missing(&dumps.processes);
    if !wrecks.processes().is_empty() {
        wrecks.report(&cite, &job, detail, &mut report);
    } else {
        match judge(&job, &graph) {
            Ok(findings) => report.findings = findings,
            Err(why_not) => report.outcome = format!("the stack dumps show no hang: {why_not}"),
        }
        report.findings.iter_mut().for_each(|finding| complete(finding, &job, &cite, &missing));
    }
    if !missing.is_empty() {
        report.notes.push(format!("there is no dump of {}", missing.named()));
    }
    cast::rename(&dumps.processes, &mut report);
    report
}

/// The findings, or why there is none.
fn judge(job: &Job, graph: &Graph) -> Result<Vec<Finding>, String> {
    if places::have_moved(job) {
        return Err("the processes have moved on from one dump to the next".to_owned());
    }
    if job.ranks.len() == 1 {
        return Ok(vec![places::alone(job)]);
    }
    if job.ranks.iter().all(|view| view.status == Status::Outside) {
        return places::without_waiters(job);
    }
    match hang::diagnose(job, graph) {
        // Those verdicts need the user's measure of progress.
        Ok(_) if job.with_status(Status::Waiting).next().is_none() && places::any_communicates(job) => {
            Err("the ranks are communicating".to_owned())
        }
        Ok(findings) if findings[0].ranks.is_empty() => {
            Ok(places::outlier(job).map_or(findings, |odd| vec![odd]))
        }
        Err(_) if places::are_opaque(job) && !places::any_communicates(job) => places::without_waiters(job),
        verdict => verdict,
    }
}

/// Gives a hang the evidence, certainty and advice that dumps can support.
fn complete(finding: &mut Finding, job: &Job, cite: &Cite, missing: &RankSet) {
    let shown = evidence::shown(finding, job, cite);
    let resampled = |at: usize| job.ranks[at].lead().is_some_and(|lead| lead.seen > 1);
    let repeated =
        resampled(shown) && 2 * (0..job.ranks.len()).filter(|&at| resampled(at)).count() > job.ranks.len();
    let may_be_slow = repeated && may_be_slow(finding, job, cite.dumps, shown);
    let sure = repeated && missing.is_empty() && !may_be_slow && !is_a_tie(finding, job, shown);
    finding.certainty = finding.certainty.min(if sure { Certainty::Likely } else { Certainty::Possible });
    finding.evidence = evidence::of_hang(finding, job, cite, shown);
    finding.process = finding.process.take().and_then(|_| cite.process(shown));
    if !missing.is_empty() {
        let text = format!("{} not dumped, and may be what the rest wait for", cast::are(missing));
        finding.evidence.push(Evidence::new("stacks", text));
    }
    if cite.dumps.processes[shown].takes.len() == 1 {
        finding.next_steps.insert(finding.next_steps.len().min(1), DUMP_AGAIN.to_owned());
    } else if may_be_slow {
        finding.next_steps.insert(0, DUMP_VARIABLES.to_owned());
    }
    finding.next_steps.extend(evidence::what_is_hidden(job, cite, shown).map(str::to_owned));
}

/// Whether the blamed may only be the slowest in each step, while the rest have gone on unseen.
fn may_be_slow(finding: &Finding, job: &Job, dumps: &Dumps, shown: usize) -> bool {
    let mut rest = (0..).zip(&dumps.processes).filter(|(at, _)| !finding.ranks.contains(*at));
    !finding.ranks.is_empty()
        && job.ranks.len() > 1
        && job.ranks[shown].doer().is_some_and(|doer| matches!(doer.doing, Doing::Running | Doing::Sleeping))
        && !rest.any(|(_, process)| samples::show_variables(dumps, process))
}

/// Whether as many are in one collective as in another, so that either half may be the wrong one.
fn is_a_tie(finding: &Finding, job: &Job, shown: usize) -> bool {
    let view = &job.ranks[shown];
    2 * finding.ranks.len() >= job.ranks.len()
        && view.status == Status::Waiting
        && view.lead().is_some_and(|lead| matches!(&lead.doing, Doing::Mpi(call) if !is_point_to_point(call)))
}
