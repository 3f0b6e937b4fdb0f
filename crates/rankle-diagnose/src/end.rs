//! What ended a job from outside: a lost node, or its scheduler. Of a job that was cut off it says
//! whether it had hung, was crawling, or only needed longer.

use crate::{Detail, crash, rhythm, silence};
use rankle_model::{
    Cause, Certainty, Cutoff, Evidence, Failure, Fate, Finding, Kind, RankSet, Report, Run, Scene, Seconds,
    Silence, span,
};
use std::collections::HashMap;

/// A job that is sent SIGTERM this near its limit has reached it, unless the scheduler says otherwise.
const AT_LIMIT: Seconds = 5.0;
/// No job is expected to make progress more often than this.
const BRIEF: Seconds = 3.0;

/// A rank may get SIGTERM this much sooner than the coordinator notes it.
const JITTER: Seconds = 2.0;

pub struct End<'a> {
    pub cutoff: Option<&'a Cutoff>,
    pub silences: &'a [Silence],
    pub scenes: &'a [Scene],
    /// The stacks from shortly before the time limit.
    pub last_look: Option<&'a Report>,
    pub exit_code: Option<i32>,
    pub has_ended: bool,
}

pub fn with_end(mut report: Report, end: &End, detail: Detail) -> Report {
    add_silence(&mut report, end);
    let Some(cutoff) = end.cutoff else { return report };
    if let (Some(Fate::NodeFailure), Some(lost)) =
        (cutoff.fate, report.findings.iter_mut().find(|finding| finding.kind == Kind::NodeFailure))
    {
        lost.certainty = Certainty::Likely;
        lost.evidence.push(Evidence::new(
            "scheduler",
            "the scheduler then ended the job, for the failure of a node".to_owned(),
        ));
        return report;
    }
    let is_certain = cutoff.fate.is_some_and(Fate::is_final);
    let has_failed = report.findings.iter().any(|finding| finding.kind.is_failure());
    // After a failure, a launcher's SIGTERM is only its teardown.
    if !cutoff.signalled && (end.has_ended || !report.findings.is_empty()) || has_failed && !is_certain {
        return report;
    }
    let mut failures = end.scenes.iter().flat_map(|scene| &scene.failures);
    let was_killed =
        failures.any(|failure| matches!(failure.cause, Cause::Signal(_) | Cause::Vanished { .. }));
    let is_planned = crash::planned_exit(end.scenes).is_some();
    let left_by_itself =
        end.has_ended && (is_planned || !was_killed && end.exit_code.is_none_or(|code| code == 0));
    if left_by_itself && !is_certain {
        return report;
    }
    let finding = finding(cutoff, end.scenes, &report);
    if report.paths.is_empty() && detail != Detail::Findings {
        let torn_down = Vec::from_iter(end.scenes.iter().filter(|scene| Some(scene.step) == cutoff.step));
        // Twelve samples of every node say more than one, from the nodes that had time for it.
        let look = end.last_look.filter(|look| !look.paths.is_empty()).cloned();
        let look = look.unwrap_or_else(|| crash::draw_scenes(&torn_down, detail));
        (report.paths, report.groups, report.folded_threads) = (look.paths, look.groups, look.folded_threads);
    }
    let is_finding =
        cutoff.signalled && !left_by_itself && (is_certain || end.has_ended || cutoff.fate.is_none());
    if is_finding { &mut report.findings } else { &mut report.warnings }.push(finding);
    report
}

/// The warning for a job that has had its last look.
pub fn near_limit(cutoff: &Cutoff) -> Finding {
    finding(cutoff, &[], &Report::default())
}

/// When a scheduler ends a script, it may kill the coordinator before that has said so. The other nodes'
/// agents belong to the step, and have had time to.
pub fn inferred(run: &Run) -> Option<Cutoff> {
    let known = run.cutoff.clone().unwrap_or_default();
    let scenes = run.scenes.iter().filter(|scene| scene.failures.iter().any(Failure::is_teardown));
    let last = scenes.clone().max_by(|a, b| a.at.total_cmp(&b.at))?;
    let gaps = scenes.filter(|scene| scene.step == last.step).filter_map(|scene| scene.longest_gap);
    (run.batch.is_some() && !run.ended && !known.signalled).then(|| Cutoff {
        step: Some(last.step),
        at: last.at - last.clock.ahead,
        signalled: true,
        limit: known.limit,
        left: known.left.map(|left| left - (last.at - last.clock.ahead - known.at)),
        longest_gap: gaps.reduce(f64::min),
        ..Cutoff::default()
    })
}

/// A silent node is the cause only of a failure that has no better one.
fn add_silence(report: &mut Report, end: &End) {
    let is_told = |silence: &&Silence| {
        let mut findings = report.findings.iter();
        findings.any(|finding| finding.kind == Kind::NodeFailure && finding.hosts.contains(&silence.host))
    };
    let untold = Vec::from_iter(end.silences.iter().filter(|silence| !is_told(silence)).cloned());
    let Some(finding) = silence::finding(&untold) else { return };
    let fate = end.cutoff.and_then(|cutoff| cutoff.fate);
    let is_consequence = |finding: &Finding| matches!(finding.kind, Kind::NetworkError | Kind::Killed);
    let is_explained = !report.findings.iter().all(is_consequence)
        || matches!(fate, Some(Fate::TimeLimit | Fate::Cancelled | Fate::Preempted));
    let showed_at_end = untold.iter().all(|silence| silence.lasted.is_none());
    // A job that went on without a word from the node has had its ranks, whatever its exit code.
    let has_failed =
        showed_at_end && crash::planned_exit(end.scenes).is_none() || !report.findings.is_empty();
    if has_failed && !is_explained || fate == Some(Fate::NodeFailure) {
        report.findings.insert(0, finding);
    } else if !showed_at_end {
        report.warnings.push(finding);
    }
}

/// Other nodes tell the coordinator seldom, and once more as their ranks are ended.
fn quiet(cutoff: &Cutoff, scenes: &[Scene]) -> Option<Seconds> {
    let mut first: HashMap<&str, Seconds> = HashMap::new();
    for scene in scenes
        .iter()
        .filter(|scene| Some(scene.step) == cutoff.step && scene.failures.iter().any(Failure::is_teardown))
    {
        first.entry(&scene.snapshot.host).or_insert(scene.snapshot.quiet);
    }
    cutoff.quiet.into_iter().chain(first.into_values().reduce(f64::min)).reduce(f64::max)
}

fn finding(cutoff: &Cutoff, scenes: &[Scene], report: &Report) -> Finding {
    let is_near = cutoff.left.is_some_and(|left| left <= AT_LIMIT);
    let of_limit = cutoff.limit.map_or(String::new(), |limit| format!(" of {}", span(limit)));
    let (kind, event) = match cutoff.fate {
        _ if !cutoff.signalled => {
            (Kind::TimeLimit, format!("came within {} of its time limit", span(cutoff.left.unwrap_or(0.0))))
        }
        Some(Fate::TimeLimit) => (Kind::TimeLimit, format!("reached its time limit{of_limit}")),
        None if is_near => (Kind::TimeLimit, format!("reached its time limit{of_limit}")),
        Some(Fate::Preempted) => (Kind::Killed, "was preempted".to_owned()),
        Some(Fate::Requeued) => (Kind::Killed, "was requeued".to_owned()),
        Some(Fate::Cancelled) => (Kind::Killed, "was cancelled".to_owned()),
        Some(Fate::NodeFailure) => (Kind::NodeFailure, "was ended for the failure of a node".to_owned()),
        _ => (Kind::Killed, "was ended by SIGTERM".to_owned()),
    };
    let rerun = match (kind, cutoff.fate) {
        (Kind::TimeLimit, _) => {
            "ask for more time, or have it write a checkpoint before the end (Slurm: --signal=USR1@300)"
        }
        (Kind::NodeFailure, _) => "see which node failed (Slurm: sinfo -R), and run the job again",
        (_, Some(Fate::Preempted | Fate::Requeued)) => {
            "have it write checkpoints, so that a restart loses little"
        }
        _ => {
            "see who ended it (Slurm: sacct -j JOB -o JobID,State%30,Timelimit); a step may have a time limit of its own"
        }
    };
    let has = |is_kind: fn(Kind) -> bool| report.findings.iter().any(|finding| is_kind(finding.kind));
    let (quiet, gap) = (quiet(cutoff, scenes), cutoff.longest_gap);
    let pause = gap.map_or(rhythm::EARLY, |gap| BRIEF.max(3.0 * gap));
    let is_earlier = |scene: &Scene| {
        scene
            .failures
            .iter()
            .any(|failure| !failure.is_teardown() && failure.at - scene.clock.ahead < cutoff.at - JITTER)
    };
    let (certainty, state, advice) = match quiet {
        _ if has(Kind::is_failure)
            && !has(|kind| kind == Kind::NodeFailure)
            && !scenes.iter().any(is_earlier) =>
        {
            (
                Certainty::Likely,
                ", and that failure came as it was being ended".to_owned(),
                "if it was writing a checkpoint, check that before a restart",
            )
        }
        _ if has(Kind::is_failure) => {
            (Certainty::Likely, " after that failure".to_owned(), "mend the failure; more time will not help")
        }
        _ if has(|kind| kind == Kind::Hang) => (
            Certainty::Likely,
            " while it hung".to_owned(),
            "more time will not help; --on-hang kill ends such a job early",
        ),
        _ if cutoff.crawling || has(|kind| kind == Kind::Slowdown) => (
            Certainty::Likely,
            " while it crawled".to_owned(),
            "find what slowed it down before asking for more time",
        ),
        Some(quiet) if quiet <= pause && !cutoff.signalled => {
            (Certainty::Likely, " while it was making progress, and may only need longer".to_owned(), rerun)
        }
        Some(quiet) if quiet <= pause => {
            (Certainty::Likely, " while it was making progress: it only needed longer".to_owned(), rerun)
        }
        Some(quiet) => (
            Certainty::Possible,
            format!(" after {} without progress, which may be a long step or a hang", span(quiet)),
            "see whether the stacks show work that takes that long; if they do, it only needed longer",
        ),
        None => (Certainty::Likely, String::new(), rerun),
    };
    let mut evidence = Vec::new();
    evidence.extend(quiet.map(|quiet| {
        let usual = gap.map_or(String::new(), |gap| format!("; its longest pause had been {}", span(gap)));
        Evidence::new(
            "progress",
            format!("its last MPI operation, file I/O or output was {} earlier{usual}", span(quiet)),
        )
    }));
    evidence.push(Evidence::new(
        "scheduler",
        match (cutoff.signalled, cutoff.left.filter(|_| !is_near)) {
            (false, _) => "every rank's stack from that moment is in the record".to_owned(),
            (_, Some(left)) if kind != Kind::TimeLimit => {
                format!("it got SIGTERM with {} of its time left", span(left))
            }
            _ => "it got SIGTERM".to_owned(),
        },
    ));
    evidence.extend(cutoff.last_output.iter().map(|output| {
        Evidence::new("output", format!("last output, {} earlier: \"{}\"", span(output.ago), output.text))
    }));
    Finding {
        kind,
        certainty,
        summary: format!("the job {event}{state}"),
        ranks: RankSet::default(),
        hosts: Vec::new(),
        frame: None,
        process: None,
        evidence,
        next_steps: vec![advice.to_owned()],
        spare: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rankle_model::Signal;

    /// The summaries for a job that met its limit after this long without progress.
    fn summaries(quiet: Seconds, scenes: Vec<Scene>) -> Vec<String> {
        let (fate, quiet) = (Some(Fate::TimeLimit), Some(quiet));
        let cutoff =
            Cutoff { at: 1000.0, signalled: true, fate, quiet, longest_gap: Some(2.0), ..Cutoff::default() };
        let run = Run { cutoff: Some(cutoff), scenes, ended: true, exit_code: Some(143), ..Run::default() };
        crate::explain(&run, Detail::Folded).findings.into_iter().map(|finding| finding.summary).collect()
    }

    #[test]
    fn only_recent_progress_says_that_a_job_needed_longer() {
        assert!(summaries(5.0, Vec::new())[0].ends_with("it only needed longer"));
        assert!(summaries(9.0, Vec::new())[0].ends_with("a long step or a hang"));
    }

    #[test]
    fn a_failure_is_put_before_or_after_the_limit() {
        let last = |at| {
            let cause = Cause::Signal(Signal { number: 11, code: 1, ..Signal::default() });
            let failures = vec![Failure { at, cause, ..Failure::default() }];
            summaries(0.0, vec![Scene { at, failures, ..Scene::default() }]).remove(1)
        };
        assert!(
            last(900.0).ends_with("after that failure") && last(1003.0).ends_with("as it was being ended")
        );
    }
}
