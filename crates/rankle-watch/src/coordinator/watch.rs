//! The watch over one step: when to examine it, and what to do with the verdict.

use super::Ending;
use super::inquiry::{Backoff, Inquiry, Progress};
use super::standing::{Counts, Standing};
use crate::session::Session;
use rankle_diagnose::Detail;
use rankle_diagnose::rhythm::{self, Lull, Rhythm};
use rankle_model::{
    Basis, Certainty, Examination, LastOutput, Rank, RankSet, Reason, Report, Seconds, Snapshot, span,
};
use rankle_record::{Entry, Order, Pulse, Step};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// A job that is quiet for this long, and far longer than ever before, is examined ahead of its
/// threshold. If it is then cancelled or runs out of time, there is a verdict all the same.
const EARLY: Seconds = 10.0;

#[allow(clippy::large_enum_variant, reason = "a few are made in a run")]
pub enum Action {
    Order(Order),
    Record(Box<Entry>),
    Report(Box<Report>),
    Say(String),
    Resumed { round: u32, after: Seconds, what: &'static str },
}

pub struct Context<'a> {
    pub session: &'a Session,
    pub matches: &'a Rhythm,
    pub last_output: Option<LastOutput>,
    pub rounds: &'a mut u32,
    pub actions: Vec<Action>,
}

struct Node {
    pulse: Pulse,
    heard: Instant,
    local: bool,
}

pub struct Watch {
    step: Step,
    nodes: BTreeMap<String, Node>,
    /// The last snapshot of each node whose ranks have all exited, and when it came.
    departed: BTreeMap<String, (Snapshot, Instant)>,
    /// Since when the step has been running: its start, or the end of a suspension.
    running_since: Instant,
    inquiry: Option<Inquiry>,
    hang: Option<Standing>,
    crawl: Option<Standing>,
    /// A stall that was examined early, and that has been neither reported nor recorded.
    held: Option<(Standing, Examination)>,
    after_early: Backoff,
    after_stall: Backoff,
    after_deadlock: Backoff,
    after_crawl: Backoff,
    /// Those that the last examination blamed without the probe, which the next must confirm.
    suspects: Option<RankSet>,
    /// The longest stall that was reported and then ended.
    longest_ended: Seconds,
    /// When the job was sent the signal of `--on-hang kill`, until it has been sent SIGKILL.
    signalled: Option<Instant>,
    killed: bool,
}

impl Watch {
    pub fn new(step: Step) -> Watch {
        Watch {
            step,
            nodes: BTreeMap::new(),
            departed: BTreeMap::new(),
            running_since: Instant::now(),
            inquiry: None,
            hang: None,
            crawl: None,
            held: None,
            after_early: Backoff::default(),
            after_stall: Backoff::default(),
            after_deadlock: Backoff::default(),
            after_crawl: Backoff::default(),
            suspects: None,
            longest_ended: 0.0,
            signalled: None,
            killed: false,
        }
    }

    pub fn departed(&mut self, snapshot: Snapshot) {
        self.departed.insert(snapshot.host.clone(), (snapshot, Instant::now()));
    }

    pub fn live_ranks(&self) -> impl Iterator<Item = Rank> + '_ {
        self.live().flat_map(|node| node.pulse.ranks.iter())
    }

    pub fn pulse(&mut self, pulse: Pulse, local: bool) {
        if !pulse.ranks.is_empty() {
            self.departed.remove(&pulse.host);
        } else if self.inquiry.as_ref().is_some_and(|inquiry| inquiry.involves(&pulse.host)) {
            self.inquiry = None;
        }
        if self.nodes.get(&pulse.host).is_none_or(|node| local || !node.local) {
            self.nodes.insert(pulse.host.clone(), Node { pulse, heard: Instant::now(), local });
        }
    }

    pub fn is_examining(&self) -> bool {
        self.inquiry.is_some()
    }

    pub fn expects(&self, round: u32) -> bool {
        self.inquiry.as_ref().is_some_and(|inquiry| inquiry.round() == round)
    }

    pub fn snapshot(&mut self, snapshot: Snapshot) {
        if let Some(inquiry) = &mut self.inquiry {
            inquiry.answer(snapshot);
        }
    }

    fn live(&self) -> impl Iterator<Item = &Node> + Clone {
        self.nodes.values().filter(|node| !node.pulse.ranks.is_empty())
    }

    fn counts(&self) -> Counts {
        Counts {
            operations: self.nodes.values().map(|node| node.pulse.operations).sum(),
            ranks: self.live().map(|node| node.pulse.ranks.len()).sum(),
        }
    }

    /// How long a node may take to hear an order and to be heard.
    fn patience(session: &Session) -> Duration {
        2 * session.period() + Duration::from_secs(10)
    }

    /// The pulses of the nodes that have been heard of lately.
    fn fresh(&self, context: &Context) -> impl Iterator<Item = &Pulse> {
        let patience = Watch::patience(context.session);
        self.live().filter(move |node| node.local || node.heard.elapsed() < patience).map(|node| &node.pulse)
    }

    /// How long the step has had no I/O or MPI operation at all.
    fn silence(&self, context: &Context) -> Option<Seconds> {
        self.fresh(context).map(|pulse| pulse.quiet).reduce(f64::min)
    }

    fn lull(&self, context: &Context) -> Lull {
        let several = self.fresh(context).filter(|pulse| pulse.size > 1);
        let lulls = several.map(|pulse| Lull { parked: pulse.parked, since: pulse.since_signs });
        lulls.reduce(Lull::join).unwrap_or_default()
    }

    /// How long the step has made no progress; `None` when no node has been heard of lately.
    fn quiet(&self, context: &Context) -> Option<Seconds> {
        let quiet = self.silence(context)?.max(self.lull(context).quiet(self.threshold(context).0));
        let quiet = if context.session.pattern { context.matches.quiet() } else { quiet };
        Some(quiet.min(self.running_since.elapsed().as_secs_f64()))
    }

    fn longest_gap(&self, context: &Context) -> Option<Seconds> {
        if context.session.pattern {
            return context.matches.longest_gap();
        }
        // A gap in the whole job is a gap on every node, so the least is the closest to it.
        self.live().filter_map(|node| node.pulse.longest_gap).reduce(f64::min)
    }

    fn threshold(&self, context: &Context) -> (Seconds, Basis) {
        let (session, gap) = (context.session, self.longest_gap(context));
        let (mut threshold, basis) = rhythm::threshold(session.policy.stall_after, gap);
        if basis != Basis::Explicit && self.live().any(|node| node.pulse.torch) {
            threshold = threshold.min(rhythm::watchdog_limit(gap));
        }
        if session.pattern && self.live().any(|node| !node.local) {
            threshold += 1.5 * session.period().as_secs_f64();
        }
        // The same pause is not reported again at every step.
        if session.policy.kill.is_none() && 1.5 * self.longest_ended > threshold {
            return (1.5 * self.longest_ended, Basis::Learned);
        }
        (threshold, basis)
    }

    /// Returns false when the step is over and there is nothing more to say of it.
    pub fn advance(&mut self, context: &mut Context) -> bool {
        if let (Some(since), Some(kill)) = (self.signalled, context.session.policy.kill)
            && since.elapsed() >= kill.grace
        {
            self.signalled = None;
            context.actions.push(Action::Order(Order::Signal { step: self.step, signal: libc::SIGKILL }));
        }
        if self.killed {
            return true;
        }
        if self.live().all(|node| node.pulse.suspended) {
            (self.running_since, self.inquiry) = (Instant::now(), None);
        }
        self.review(context);
        if self.live().next().is_none() {
            // One node's end may be heard of before the others' beginning.
            let recent =
                self.departed.values().any(|(_, at)| at.elapsed() < Watch::patience(context.session));
            return self.hang.is_some() || self.held.is_some() || recent;
        }
        match self.inquiry.as_mut().map(|inquiry| inquiry.advance(Watch::patience(context.session))) {
            None => self.consider(context),
            Some(Progress::Waiting) => {}
            Some(Progress::Ask(order)) => context.actions.push(Action::Order(order)),
            Some(Progress::Done(examination)) => {
                self.inquiry = None;
                self.conclude(*examination, context);
            }
        }
        true
    }

    fn is_crawling(&self) -> bool {
        2 * self.live().filter(|node| node.pulse.crawling).count() > self.live().count()
    }

    /// Withdraws what has been found, if it has ended.
    fn review(&mut self, context: &mut Context) {
        let (quiet, counts, pattern) = (self.quiet(context), self.counts(), context.session.pattern);
        self.held.take_if(|(stall, _)| stall.has_ended(quiet, counts, pattern));
        if let Some(hang) = self.hang.take_if(|hang| hang.has_ended(quiet, counts, pattern)) {
            self.longest_ended = self.longest_ended.max(hang.lasted());
            context.actions.push(resumed(&hang, "hang"));
        }
        let crawling = self.is_crawling();
        if let Some(crawl) = self.crawl.take_if(|crawl| !crawling && counts.ranks == crawl.counts.ranks) {
            context.actions.push(resumed(&crawl, "slowdown"));
        }
    }

    /// Begins an examination if there is a reason for one.
    fn consider(&mut self, context: &mut Context) {
        let Some(quiet) = self.quiet(context).filter(|_| self.hang.is_none()) else { return };
        let (threshold, basis) = self.threshold(context);
        let early = EARLY.max(3.0 * self.longest_gap(context).unwrap_or(0.0));
        if quiet < threshold {
            (self.after_stall, self.suspects) = (Backoff::default(), None);
        }
        if quiet < early {
            self.after_early = Backoff::default();
        }
        let stalled = if quiet >= threshold {
            self.after_stall.is_over()
        } else {
            quiet >= early
                && self.held.is_none()
                && self.after_early.is_over()
                && self.counts().operations > 0
        };
        // One node's agent sees a deadlock by itself; across nodes it takes all the probes.
        let spread =
            self.live().count() + self.departed.len() > 1 && self.live().all(|node| node.pulse.all_blocked);
        let reason = if stalled {
            Reason::Stall { threshold, basis, pattern: context.session.pattern }
        } else if (spread || self.live().any(|node| node.pulse.knot)) && self.after_deadlock.is_over() {
            Reason::Deadlock
        } else if self.is_crawling() && self.crawl.is_none() && self.after_crawl.is_over() {
            Reason::Crawl
        } else {
            return;
        };
        let nodes = self.live().map(|node| (node.pulse.host.clone(), node.pulse.ranks.clone())).collect();
        let (inquiry, order) = Inquiry::begin(self.step, reason, nodes, context.rounds);
        self.inquiry = Some(inquiry);
        context.actions.push(Action::Order(order));
    }

    fn conclude(&mut self, mut examination: Examination, context: &mut Context) {
        let round = examination.case.round;
        for (last, _) in self.departed.values() {
            examination.first.push(Snapshot { round: round - 1, ..last.clone() });
            examination.second.push(Snapshot { round, ..last.clone() });
        }
        let case = &mut examination.case;
        case.quiet = self.quiet(context).unwrap_or(0.0);
        case.size = self.nodes.values().map(|node| node.pulse.size).max().unwrap_or(0);
        if let Reason::Stall { threshold, basis, pattern } = case.reason {
            case.heartbeats =
                !pattern && self.silence(context).is_some_and(|silence| silence < threshold.min(case.quiet));
            case.main_thread_writes = case.heartbeats && self.lull(context).is_doubtful(case.quiet);
            case.watchdog =
                basis != Basis::Explicit && threshold < rhythm::threshold(None, self.longest_gap(context)).0;
        }
        case.last_output = context.last_output.clone();
        case.at = Some(crate::session::now());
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
        match (reason, verdict) {
            (Reason::Stall { threshold, .. }, _) if quiet < threshold && !proven => {
                self.after_early.extend(EARLY, 3600.0);
                self.held = (verdict.is_some() && quiet >= EARLY).then_some((standing, examination));
            }
            (Reason::Stall { threshold, .. }, None) => {
                self.suspects = None;
                self.after_stall.extend((threshold / 2.0).max(1.0), (2.0 * threshold).max(quiet / 8.0));
            }
            // Without the probe, nothing tells how long the ranks have waited rather than worked.
            (Reason::Stall { threshold, .. }, Some(finding))
                if !probed && size > 1 && self.suspects.as_ref() != Some(&finding.ranks) =>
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
                (self.hang, self.held) = (Some(standing), None);
                context.actions.extend(self.publish(examination, report));
                self.end_job(spare, context);
            }
        }
    }

    /// Nodes that were asked have recorded their answers. The other snapshots are kept only now.
    fn publish(&self, examination: Examination, report: Report) -> Vec<Action> {
        let Examination { case, first, second, .. } = examination;
        let unrecorded = |snapshot: &Snapshot| {
            self.departed.contains_key(&snapshot.host)
                || self.nodes.get(&snapshot.host).is_some_and(|node| node.local)
        };
        let entries = first
            .into_iter()
            .chain(second)
            .filter(unrecorded)
            .map(Entry::Snapshot)
            .chain([Entry::Examined(case)]);
        entries.map(Box::new).map(Action::Record).chain([Action::Report(Box::new(report))]).collect()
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
    pub fn finish(mut self, ending: &Ending) -> Vec<Action> {
        let operations = self.counts().operations;
        if let Some((stall, mut examination)) = self.held.take().filter(|_| ending.signalled) {
            let more = stall.lasted() - examination.case.quiet;
            examination.case.quiet += more;
            examination.case.last_output.iter_mut().for_each(|output| output.ago += more);
            let report = rankle_diagnose::examine(&examination, Detail::Folded);
            return self.publish(examination, report);
        }
        // A launcher may exit with 0 when its ranks are killed, so the probes must agree.
        let ended_well = !self.killed && !ending.failed && !ending.signalled;
        let hang =
            self.hang.filter(|hang| ended_well && (operations > hang.counts.operations || operations == 0));
        Vec::from_iter(hang.map(|hang| resumed(&hang, "hang")))
    }
}

fn resumed(standing: &Standing, what: &'static str) -> Action {
    Action::Resumed { round: standing.round, after: standing.lasted(), what }
}
