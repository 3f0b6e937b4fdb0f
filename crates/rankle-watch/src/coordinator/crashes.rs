//! Collects the scenes of failures, and decides when to report on them.

use rankle_diagnose::{Detail, End};
use rankle_model::{Cause, Cutoff, Failure, Fate, Kind, Report, Scene, Silence, Usage};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// A job that has not ended by then may never end, so the report does not wait any longer.
const LINGERING: Duration = Duration::from_secs(4);
/// Where the teardown would close the report's stderr: the wait for more scenes from this node, and
/// from others.
const HURRIED: (Duration, Duration) = (Duration::from_millis(300), Duration::from_millis(1200));
/// When the scheduler ends a job, the time that the nodes get to write their last stacks, and the
/// longest wait for reading them.
const LAST_STACKS: (Duration, Duration) = (Duration::from_millis(1500), Duration::from_secs(15));
/// How long other nodes are read often after a scene.
const ALERT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Crashes {
    scenes: Vec<Scene>,
    /// Those that a verdict may need.
    pub usage: Vec<Usage>,
    exit_code: Option<i32>,
    /// The verdict on a hang that has not ended.
    hang: Report,
    /// When the latest scene came, until it has been judged.
    news: Option<Instant>,
    last_failure: Option<Instant>,
    /// How many findings have been printed.
    reported: usize,
    pub silences: Vec<Silence>,
    pub cutoff: Option<Cutoff>,
    /// The stacks from before the time limit.
    pub last_look: Report,
    /// Since when the scheduler has been ending the job, until that has been reported.
    ending_since: Option<Instant>,
    end_is_reported: bool,
}

impl Crashes {
    pub fn add(&mut self, scene: Scene) {
        if scene.signal.is_none() {
            self.news = Some(Instant::now());
            self.last_failure = self.news;
        }
        self.scenes.push(scene);
    }

    pub fn is_alert(&self) -> bool {
        self.ending_since.is_some() || self.last_failure.is_some_and(|at| at.elapsed() < ALERT)
    }

    pub fn fate(&self) -> Option<Fate> {
        self.cutoff.as_ref()?.fate
    }

    pub fn is_doomed(&self) -> bool {
        self.fate().is_some_and(Fate::is_final)
    }

    /// The scheduler is ending the job, and rankle may not outlive it.
    pub fn begin_ending(&mut self) {
        self.ending_since.get_or_insert_with(Instant::now);
    }

    pub fn planned_exit(&self) -> Option<String> {
        rankle_diagnose::planned_exit(&self.scenes)
    }

    /// Whether it is time to report that, given how far the nodes have been heard. It is so once.
    pub fn end_is_due(&mut self, heard_until: Instant) -> bool {
        self.ending_since
            .take_if(|at| heard_until >= *at + LAST_STACKS.0 || at.elapsed() > LAST_STACKS.1)
            .is_some()
    }

    /// Whether the launcher has ended ranks, and none has failed by itself.
    pub fn is_only_teardown(&self) -> bool {
        let mut failures = self.scenes.iter().flat_map(|scene| &scene.failures);
        let is_quiet = |failure: &Failure| {
            failure.is_teardown() || matches!(failure.cause, Cause::Vanished { oom: None, .. })
        };
        failures.clone().any(Failure::is_teardown) && failures.all(is_quiet)
    }

    /// The nodes that have told of a rank's end.
    pub fn witnesses(&self) -> HashSet<&str> {
        let ends = self.scenes.iter().filter(|scene| scene.failures.iter().any(Failure::ends_rank));
        ends.map(|scene| scene.snapshot.host.as_str()).collect()
    }

    /// The report on a failure that is certain and has not ended the job, or is about to.
    pub fn due(&mut self, hurried: bool, spread: bool) -> Option<Report> {
        let wait = match (hurried, spread) {
            (false, _) => LINGERING,
            (true, false) => HURRIED.0,
            (true, true) => HURRIED.1,
        };
        // The first word of a failure has no stacks yet.
        let complete = self.scenes.last().is_some_and(|scene| !scene.snapshot.table.stacks.is_empty());
        self.news.take_if(|at| at.elapsed() >= if complete { wait } else { LINGERING })?;
        self.unreported(self.judge(self.hang.clone()))
    }

    /// What to print for a verdict on a stall, which an earlier failure may explain.
    pub fn explain_stall(&mut self, stall: Report) -> Report {
        if stall.findings.first().is_none_or(|finding| finding.kind == Kind::Slowdown) {
            return stall;
        }
        self.hang = stall.clone();
        let (known, judged) = (self.reported, self.judge(stall.clone()));
        let is_explained = known > 0 && judged.findings.len() <= known;
        let first = &stall.findings[0];
        let summary = if first.kind.is_failure() { String::new() } else { format!(": {}", first.summary) };
        match self.unreported(judged) {
            Some(report) => report,
            None if is_explained => Report {
                notes: vec![format!("after that failure, the job hangs{summary}")],
                ..Report::default()
            },
            None => stall,
        }
    }

    pub fn stall_has_ended(&mut self) {
        let failures = self.hang.findings.iter().filter(|finding| finding.kind == Kind::NodeFailure).count();
        (self.hang, self.reported) = (Report::default(), self.reported.saturating_sub(failures));
    }

    /// The last word, once the job has ended.
    pub fn finish(&mut self, exit_code: Option<i32>) -> Vec<Report> {
        self.exit_code = exit_code;
        let mut reports = self.with_end(true);
        if reports.is_empty() {
            let report = self.judge(Report::default());
            let has_news = report.findings.is_empty() && !report.warnings.is_empty();
            reports.extend(has_news.then(|| Report { warnings: report.warnings, ..Report::default() }));
        }
        reports
    }

    /// The failures that have not been reported, with what has ended the job from outside.
    pub fn with_end(&mut self, has_ended: bool) -> Vec<Report> {
        let is_all_new = self.reported == 0 && self.hang.findings.is_empty();
        let known = self.judge(self.hang.clone());
        let failures = self.unreported(known.clone());
        if self.cutoff.is_none() && self.silences.is_empty()
            || std::mem::replace(&mut self.end_is_reported, true)
        {
            return Vec::from_iter(failures);
        }
        let end = End {
            cutoff: self.cutoff.as_ref(),
            silences: &self.silences,
            scenes: &self.scenes,
            last_look: Some(&self.last_look),
            exit_code: self.exit_code,
            has_ended,
        };
        let mut whole = rankle_diagnose::with_end(known.clone(), &end, Detail::Folded);
        if is_all_new && !whole.findings.is_empty() {
            return vec![whole];
        }
        whole.findings.retain(|finding| !known.findings.contains(finding));
        let rest = Report { findings: whole.findings, ..Report::default() };
        failures.into_iter().chain(Some(rest).filter(|rest| !rest.findings.is_empty())).collect()
    }

    fn judge(&self, stall: Report) -> Report {
        rankle_diagnose::with_failures(stall, &self.scenes, &self.usage, self.exit_code, Detail::Folded)
    }

    /// What is still to be printed of a verdict.
    fn unreported(&mut self, mut report: Report) -> Option<Report> {
        let failures = report.findings.iter().filter(|finding| finding.kind.is_failure()).count();
        if failures <= self.reported {
            return None;
        }
        if self.reported > 0 || !report.findings[0].kind.is_failure() {
            // The tree is that of a finding which has been printed.
            let findings = report.findings.into_iter().filter(|finding| finding.kind.is_failure());
            report = Report { findings: findings.skip(self.reported).collect(), ..Report::default() };
        }
        self.reported = failures;
        Some(report)
    }
}
