//! What is done with an examination's result: held, reported, acted on, or taken back.

use super::{Action, Context, Held, Watch};
use crate::coordinator::Ending;
use crate::coordinator::standing::Standing;
use crate::{journal, session};
use rankle_diagnose::Detail;
use rankle_diagnose::rhythm::EARLY;
use rankle_model::{Certainty, Examination, Reason, Report, Snapshot, span};
use rankle_record::{Entry, Order};
use std::time::Instant;

impl Watch {
    /// Withdraws what has been found, if it has ended.
    pub(super) fn review(&mut self, context: &mut Context) {
        if self.held.is_none() && self.hang.is_none() && self.crawl.is_none() {
            return;
        }
        let (quiet, counts, pattern) = (self.quiet(context), self.counts(), context.session.pattern);
        let ended = self.held.take_if(|held| held.stall.has_ended(quiet, counts, pattern));
        context.actions.extend(ended.and_then(Held::withdrawal));
        if let Some(hang) = self.hang.take_if(|hang| hang.has_ended(quiet, counts, pattern)) {
            self.longest_ended = self.longest_ended.max(hang.lasted());
            context.actions.push(resumed(&hang, "hang"));
        }
        let crawling = self.is_crawling();
        if let Some(crawl) = self.crawl.take_if(|crawl| !crawling && counts.ranks == crawl.counts.ranks) {
            context.actions.push(resumed(&crawl, "slowdown"));
        }
    }

    pub(super) fn conclude(&mut self, mut examination: Examination, context: &mut Context) {
        let round = examination.case.round;
        for (last, _) in self.roll.departed.values() {
            examination.first.push(Snapshot { round: round - 1, ..last.clone() });
            examination.second.push(Snapshot { round, ..last.clone() });
        }
        let case = &mut examination.case;
        case.quiet = self.quiet(context).unwrap_or(0.0);
        (case.step, case.size) = (Some(self.step), self.roll.size());
        if let Reason::Stall { threshold, pattern, .. } = case.reason {
            let stirs = self.silence().is_some_and(|silence| silence < threshold.min(case.quiet));
            case.heartbeats = stirs && !pattern;
            case.unmatched = stirs && pattern && !self.lines.has_any_of(context.matched);
            case.main_thread_writes = case.heartbeats && self.lull().is_doubtful(case.quiet);
            (.., case.watchdog) = self.threshold(context);
        }
        case.fewer_lines = self.lines.crawl();
        case.last_output = context.last_output.clone();
        (case.at, case.clock) = (Some(session::now()), (session::host(), journal::clock_ahead()));
        case.slurm_job = std::env::var("SLURM_JOB_ID").ok();
        case.frame_rows = rankle_diagnose::frames::users_rows().to_owned();
        let (reason, quiet, size) = (case.reason, case.quiet, case.size);
        let report = rankle_diagnose::examine(&examination, Detail::Folded);
        let verdict = report.findings.first().or(report.warnings.first());
        let proven = verdict.is_some_and(|finding| finding.certainty == Certainty::Proven);
        let standing = Standing::new(&examination, proven, self.counts());
        // A runtime that only starts up with MPI has a probe, which sees nothing of its waits.
        let probes =
            examination.second.iter().flat_map(|snapshot| &snapshot.ranks).flat_map(|rank| &rank.mpi);
        let probed = probes.flat_map(|mpi| &mpi.threads).any(|thread| thread.call.is_some());
        let lacks_nodes = verdict.is_some() && !standing.silent.is_empty();
        self.has_last_look |= reason == Reason::Limit;
        match (reason, verdict) {
            (Reason::Limit, None) => {
                context.actions.extend(self.record(&examination));
                context.actions.push(Action::Looked(Box::new(report)));
            }
            (Reason::Stall { threshold, .. }, _) if quiet < threshold && !proven && !lacks_nodes => {
                self.after_early.extend(EARLY, 3600.0);
                let is_stall = verdict.is_some() && quiet >= EARLY;
                self.held = is_stall.then_some(Held { stall: standing, examination, is_recorded: false });
            }
            (Reason::Stall { threshold, .. }, None) => {
                self.suspects = None;
                self.after_stall.extend((threshold / 2.0).max(1.0), (2.0 * threshold).max(quiet / 8.0));
            }
            // Without the probe, nothing tells how long the ranks have waited rather than worked.
            (Reason::Stall { threshold, .. }, Some(finding))
                if !probed && !lacks_nodes && size > 1 && self.suspects.as_ref() != Some(&finding.ranks) =>
            {
                self.suspects = Some(finding.ranks.clone());
                self.after_stall.extend(threshold.min(60.0), 0.0);
            }
            (Reason::Crawl, None) => self.after_crawl.extend(30.0, 3600.0),
            (_, None) => self.after_deadlock.extend(5.0, 600.0),
            (Reason::Crawl, Some(_)) => {
                self.crawl = Some(standing);
                context.actions.extend(self.publish(examination, report));
            }
            (_, Some(_)) => {
                let spare = report.findings.iter().find_map(|finding| finding.spare);
                context.actions.extend(self.held.take().and_then(Held::withdrawal));
                self.hang = Some(standing);
                context.actions.extend(self.publish(examination, report));
                self.end_job(spare, context);
            }
        }
    }

    /// Nodes that were asked have recorded their answers. The other snapshots are kept only now.
    fn record(&self, examination: &Examination) -> Vec<Action> {
        let unrecorded = |snapshot: &&Snapshot| {
            self.roll.departed.contains_key(&snapshot.host) || self.roll.is_local(&snapshot.host)
        };
        let snapshots = examination.first.iter().chain(&examination.second).filter(unrecorded).cloned();
        let entries = snapshots.map(Entry::Snapshot).chain([Entry::Examined(examination.case.clone())]);
        entries.map(Box::new).map(Action::Record).collect()
    }

    fn publish(&self, examination: Examination, report: Report) -> impl Iterator<Item = Action> + use<> {
        self.record(&examination).into_iter().chain([Action::Report(Box::new(report))])
    }

    /// Puts a stall that has not been reported on disk, in case rankle is killed with the job.
    pub(super) fn record_held(&mut self) -> Vec<Action> {
        let unrecorded = self.held.as_ref().filter(|held| !held.is_recorded);
        let actions = unrecorded.map(|held| self.record(&held.examination)).unwrap_or_default();
        self.held.iter_mut().for_each(|held| held.is_recorded = true);
        actions
    }

    /// Reports that stall, since the job is being ended in it.
    pub fn report_held(&mut self) -> Vec<Action> {
        let mut actions = self.record_held();
        let Some(Held { stall, mut examination, .. }) = self.held.take() else { return actions };
        let more = stall.lasted() - examination.case.quiet;
        examination.case.quiet += more;
        examination.case.last_output.iter_mut().for_each(|output| output.ago += more);
        let report = rankle_diagnose::examine(&examination, Detail::Folded);
        actions.extend([
            Action::Record(Box::new(Entry::Examined(examination.case))),
            Action::Report(Box::new(report)),
        ]);
        self.hang = Some(stall);
        actions
    }

    fn end_job(&mut self, spare: Option<&str>, context: &mut Context) {
        let Some(kill) = context.session.policy.kill else { return };
        if let Some(why) = spare {
            return context.actions.push(Action::Say(format!("not ending the job: {why}")));
        }
        let name =
            nix::sys::signal::Signal::try_from(kill.signal).map_or("the signal", |signal| signal.as_str());
        let grace = span(kill.grace.as_secs_f64());
        context
            .actions
            .push(Action::Say(format!("ending the job: {name} to its ranks now, and SIGKILL in {grace}")));
        context.actions.push(Action::Order(Order::Signal { step: self.step, signal: kill.signal }));
        (self.signalled, self.killed) = (Some(Instant::now()), true);
    }

    /// What the job's end shows of a stall that had not been seen to end.
    pub fn finish(mut self, ending: &Ending, was_torn_down: bool) -> Vec<Action> {
        if (ending.signalled || ending.failed && was_torn_down) && self.held.is_some() {
            return self.report_held();
        }
        // A launcher may exit with 0 when its ranks are killed, so the probes must agree.
        let (operations, ended_well) =
            (self.counts().operations, !self.killed && !ending.failed && !ending.signalled);
        let hang =
            self.hang.filter(|hang| ended_well && (operations > hang.counts.operations || operations == 0));
        let withdrawn = self.held.filter(|_| ended_well).and_then(Held::withdrawal);
        hang.map(|hang| resumed(&hang, "hang")).into_iter().chain(withdrawn).collect()
    }
}

impl Held {
    /// It was recorded only in case the job would end in it.
    fn withdrawal(self) -> Option<Action> {
        self.is_recorded.then(|| Action::Record(Box::new(Entry::Withdrawn { round: self.stall.round })))
    }
}

fn resumed(standing: &Standing, what: &'static str) -> Action {
    Action::Resumed { round: standing.round, after: standing.lasted(), what }
}
