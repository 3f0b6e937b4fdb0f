//! How a run ended, from its record or its log.

use crate::Signature;
use rankle_model::log::{Log, Role};
use rankle_model::{Cutoff, Finding, Kind, Report, Run, Seconds};
use serde::{Deserialize, Serialize};

/// The exit codes after SIGHUP, SIGINT, SIGKILL and SIGTERM.
const ENDED_FROM_OUTSIDE: [i32; 4] = [129, 130, 137, 143];

/// A job that is cut off counts as hung after this many times its longest pause, and [`SHORTEST`] at least.
const PAUSES: f64 = 10.0;
const SHORTEST: Seconds = 30.0;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed(Signature),
    /// It was cancelled or ran out of time while it made progress, which says nothing either way.
    Stopped,
    /// It still runs, rankle was killed, or nothing tells how it ended.
    #[default]
    Unfinished,
}

impl Outcome {
    pub(crate) fn of_exit(code: i32) -> Outcome {
        match code {
            0 => Outcome::Passed,
            _ if ENDED_FROM_OUTSIDE.contains(&code) => Outcome::Stopped,
            _ => Outcome::Failed(format!("exit code {code}").into()),
        }
    }

    pub fn word(&self) -> &'static str {
        match self {
            Outcome::Passed => "passed",
            Outcome::Failed(_) => "failed",
            Outcome::Stopped => "stopped",
            Outcome::Unfinished => "unknown",
        }
    }

    pub fn signature(&self) -> Option<&Signature> {
        if let Outcome::Failed(signature) = self { Some(signature) } else { None }
    }
}

/// The first finding that is more than the job's being cut off.
pub fn failure(report: &Report) -> Option<&Finding> {
    let is_cutoff = |finding: &Finding| match finding.kind {
        Kind::Killed => finding.hosts.is_empty() && finding.ranks.is_empty(),
        kind => kind == Kind::TimeLimit,
    };
    report.findings.iter().find(|finding| !is_cutoff(finding))
}

fn had_stalled(cutoff: &Cutoff) -> bool {
    cutoff.quiet.zip(cutoff.longest_gap).is_some_and(|(quiet, gap)| quiet >= SHORTEST.max(PAUSES * gap))
}

pub fn outcome(run: &Run, report: &Report) -> Outcome {
    match (failure(report), run.exit_code) {
        (Some(finding), _) => Outcome::Failed(Signature::of(finding)),
        _ if !report.findings.is_empty() => match run.cutoff.as_ref().is_some_and(had_stalled) {
            true => Outcome::Failed(Signature::of_kind(Kind::Hang)),
            false => Outcome::Stopped,
        },
        _ if !run.ended || run.attached => Outcome::Unfinished,
        // A script passes on the SIGKILL of its program, which is how a lack of memory looks.
        (_, Some(137)) if run.cutoff.is_none() && run.scenes.iter().all(|scene| scene.signal.is_none()) => {
            Outcome::Failed(Signature::of_kind(Kind::Killed))
        }
        (_, code) => Outcome::of_exit(code.unwrap_or(0)),
    }
}

/// A log has passed only if it says that the job came to its end.
pub fn log_outcome(log: &Log, report: &Report) -> Outcome {
    match (failure(report), report.findings.first()) {
        (Some(finding), _) => Outcome::Failed(Signature::of(finding)),
        (_, Some(cutoff)) if cutoff.summary.contains("its output had stopped") => {
            Outcome::Failed(Signature::of_kind(Kind::Hang))
        }
        (_, Some(_)) => Outcome::Stopped,
        _ if log.events.iter().any(|event| event.role == Role::Finished) => Outcome::Passed,
        _ => Outcome::Unfinished,
    }
}

/// How long a run went well: until its first failure, until progress stopped, or else to its end.
pub fn time_to_failure(run: &Run, outcome: &Outcome) -> Option<Seconds> {
    let kind = outcome.signature().and_then(|signature| signature.kind);
    let stall = run.examinations.iter().rfind(|examination| examination.ended_after.is_none());
    let failed_at = match kind {
        None => None,
        Some(Kind::Slowdown) => stall.and_then(|stall| {
            let lasted = stall.crawls().map(|crawl| crawl.lasted);
            Some(stall.case.at? - lasted.reduce(f64::max)?)
        }),
        // One look from outside does not show since when.
        Some(Kind::Hang) if run.attached => return None,
        Some(Kind::Hang) => {
            let at_cutoff = run.cutoff.as_ref().and_then(|cutoff| Some(cutoff.at - cutoff.quiet?));
            stall.and_then(|stall| Some(stall.case.at? - stall.case.quiet)).or(at_cutoff)
        }
        Some(_) => {
            let failures = run.scenes.iter().flat_map(|scene| &scene.failures);
            let own = failures.filter(|failure| failure.at > 0.0 && !failure.is_teardown());
            // A child's failure may have been got over.
            own.min_by(|a, b| a.child.cmp(&b.child).then(a.at.total_cmp(&b.at))).map(|failure| failure.at)
        }
    };
    Some((failed_at.or(run.finished).filter(|_| !run.attached)? - run.began?).max(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rankle_model::{Failure, Fate, Scene};

    fn at_limit(quiet: Seconds, longest_gap: Option<Seconds>) -> (Outcome, Option<Seconds>) {
        let (fate, quiet) = (Some(Fate::TimeLimit), Some(quiet));
        let cutoff =
            Some(Cutoff { at: 1300.0, signalled: true, fate, quiet, longest_gap, ..Cutoff::default() });
        let (began, finished) = (Some(1000.0), Some(1301.0));
        let run = Run { cutoff, began, finished, ended: true, exit_code: Some(143), ..Run::default() };
        let outcome = outcome(&run, &rankle_diagnose::explain(&run, rankle_diagnose::Detail::Folded));
        let time = time_to_failure(&run, &outcome);
        (outcome, time)
    }

    #[test]
    fn a_time_limit_is_a_failure_only_long_after_progress_stopped() {
        assert_eq!(
            at_limit(200.0, Some(2.0)),
            (Outcome::Failed(Signature::of_kind(Kind::Hang)), Some(100.0))
        );
        assert_eq!(at_limit(9.0, Some(2.0)), (Outcome::Stopped, Some(301.0)));
        assert_eq!(at_limit(200.0, None).0, Outcome::Stopped);
    }

    #[test]
    fn a_childs_earlier_crash_is_not_the_time_of_failure() {
        let failure = |at, child| Failure { at, child, ..Failure::default() };
        let time = |failures| {
            let scenes = vec![Scene { failures, ..Scene::default() }];
            let outcome = Outcome::Failed(Signature::of_kind(Kind::Assertion));
            time_to_failure(&Run { scenes, began: Some(1000.0), ..Run::default() }, &outcome)
        };
        assert_eq!(time(vec![failure(1005.0, true), failure(1300.0, false)]), Some(300.0));
        assert_eq!(time(vec![failure(1005.0, true)]), Some(5.0));
    }

    #[test]
    fn a_look_at_a_healthy_job_is_no_pass() {
        let run = Run { attached: true, ended: true, ..Run::default() };
        assert_eq!(outcome(&run, &Report::default()), Outcome::Unfinished);
    }
}
