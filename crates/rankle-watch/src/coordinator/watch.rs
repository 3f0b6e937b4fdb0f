//! The watch over one step: when to examine it, and what to do with the verdict.

use super::Ending;
use super::inquiry::{Inquiry, Progress};
use crate::session::Session;
use rankle_diagnose::Detail;
use rankle_diagnose::rhythm::{self, Rhythm};
use rankle_model::{
    Basis, Certainty, Examination, LastOutput, RankSet, Reason, Report, Seconds, Snapshot, span,
};
use rankle_record::{Entry, Order, Pulse, Step};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Output or a rank's exit after a hang may be the job dying. It has gone on if all its ranks
/// are still there after this long.
const SURVIVAL: Seconds = 3.0;

pub enum Action {
    Order(Order),
    Record(Entry),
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

/// A hang or a slowdown that has been reported and has not ended.
struct Standing {
    round: u32,
    since: Instant,
    /// How long it had lasted by then.
    lasted: Seconds,
    proven: bool,
    operations: u64,
    ranks: usize,
    /// When the first sign of progress came.
    stirred: Option<Instant>,
}

impl Standing {
    fn resumed(&self, what: &'static str) -> Action {
        let after = self.lasted + (self.stirred.unwrap_or_else(Instant::now) - self.since).as_secs_f64();
        Action::Resumed { round: self.round, after, what }
    }
}

/// Puts off the next examination of a kind, for twice as long each time that one finds nothing.
#[derive(Default)]
struct Backoff(Option<(Instant, Seconds)>);

impl Backoff {
    fn is_over(&self) -> bool {
        self.0.is_none_or(|(since, wait)| since.elapsed().as_secs_f64() >= wait)
    }

    fn extend(&mut self, least: Seconds, most: Seconds) {
        self.0 = Some((Instant::now(), self.0.map_or(least, |(_, wait)| 2.0 * wait).min(most).max(least)));
    }
}

pub struct Watch {
    step: Step,
    nodes: BTreeMap<String, Node>,
    /// Since when the step has been running: its start, or the end of a suspension.
    running_since: Instant,
    inquiry: Option<Inquiry>,
    hang: Option<Standing>,
    crawl: Option<Standing>,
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
            running_since: Instant::now(),
            inquiry: None,
            hang: None,
            crawl: None,
            after_stall: Backoff::default(),
            after_deadlock: Backoff::default(),
            after_crawl: Backoff::default(),
            suspects: None,
            longest_ended: 0.0,
            signalled: None,
            killed: false,
        }
    }

    pub fn pulse(&mut self, pulse: Pulse, local: bool) {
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

    fn operations(&self) -> u64 {
        self.nodes.values().map(|node| node.pulse.operations).sum()
    }

    fn ranks(&self) -> usize {
        self.live().map(|node| node.pulse.ranks.len()).sum()
    }

    /// How long a node may take to hear an order and to be heard.
    fn patience(session: &Session) -> Duration {
        2 * session.period() + Duration::from_secs(10)
    }

    /// How long the step has made no progress; `None` when no node has been heard of lately.
    fn quiet(&self, context: &Context) -> Option<Seconds> {
        let fresh =
            self.live().filter(|node| node.local || node.heard.elapsed() < Watch::patience(context.session));
        let quiet = fresh.map(|node| node.pulse.quiet).reduce(f64::min)?;
        let quiet = if context.session.pattern { context.matches.quiet() } else { quiet };
        Some(quiet.min(self.running_since.elapsed().as_secs_f64()))
    }

    fn threshold(&self, context: &Context) -> (Seconds, Basis) {
        let Context { session, matches, .. } = context;
        // A gap in the whole job is a gap on every node, so the least is the closest to it.
        let gap = if session.pattern {
            matches.longest_gap()
        } else {
            self.live().filter_map(|node| node.pulse.longest_gap).reduce(f64::min)
        };
        let (mut threshold, basis) = rhythm::threshold(session.policy.stall_after, gap);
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
            return self.hang.is_some();
        }
        match self.inquiry.as_mut().map(|inquiry| inquiry.advance(Watch::patience(context.session))) {
            None => self.consider(context),
            Some(Progress::Waiting) => {}
            Some(Progress::Ask(order)) => context.actions.push(Action::Order(order)),
            Some(Progress::Done(examination)) => {
                self.inquiry = None;
                self.conclude(examination, context);
            }
        }
        true
    }

    fn is_crawling(&self) -> bool {
        2 * self.live().filter(|node| node.pulse.crawling).count() > self.live().count()
    }

    /// Withdraws what has been reported, if it has ended.
    fn review(&mut self, context: &mut Context) {
        let (quiet, operations, ranks) = (self.quiet(context), self.operations(), self.ranks());
        // Ranks outside a proven deadlock may well go on working.
        if let Some(hang) = self.hang.as_mut().filter(|hang| !hang.proven) {
            let moved = operations > hang.operations && !context.session.pattern;
            if moved || quiet.is_some_and(|quiet| quiet < hang.lasted) {
                hang.stirred.get_or_insert_with(Instant::now);
            }
            if moved
                || ranks == hang.ranks
                    && hang.stirred.is_some_and(|at| at.elapsed().as_secs_f64() >= SURVIVAL)
            {
                let resumed = hang.resumed("hang");
                if let Action::Resumed { after, .. } = resumed {
                    self.longest_ended = self.longest_ended.max(after);
                }
                context.actions.push(resumed);
                self.hang = None;
            }
        }
        let crawling = self.is_crawling();
        if let Some(crawl) = self.crawl.take_if(|crawl| !crawling && ranks == crawl.ranks) {
            context.actions.push(crawl.resumed("slowdown"));
        }
    }

    /// Begins an examination if there is a reason for one.
    fn consider(&mut self, context: &mut Context) {
        let Some(quiet) = self.quiet(context).filter(|_| self.hang.is_none()) else { return };
        let (threshold, basis) = self.threshold(context);
        if quiet < threshold {
            (self.after_stall, self.suspects) = (Backoff::default(), None);
        }
        // One node's agent sees a deadlock by itself; across nodes it takes all the probes.
        let spread = self.live().count() > 1 && self.live().all(|node| node.pulse.all_blocked);
        let reason = if quiet >= threshold && self.after_stall.is_over() {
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
        let case = &mut examination.case;
        case.quiet = self.quiet(context).unwrap_or(0.0);
        case.size = self.nodes.values().map(|node| node.pulse.size).max().unwrap_or(0);
        case.last_output = context.last_output.clone();
        case.slurm_job = std::env::var("SLURM_JOB_ID").ok();
        let (reason, round, quiet) = (case.reason, case.round, case.quiet);
        let report = rankle_diagnose::examine(&examination, Detail::Folded);
        let verdict = report.findings.first().or(report.warnings.first());
        let proven = verdict.is_some_and(|finding| finding.certainty == Certainty::Proven);
        match (reason, verdict) {
            (Reason::Stall { threshold, .. }, _) if quiet < threshold && !proven => return,
            (Reason::Stall { threshold, .. }, None) => {
                self.suspects = None;
                return self
                    .after_stall
                    .extend((threshold / 2.0).max(1.0), (2.0 * threshold).max(quiet / 8.0));
            }
            (Reason::Stall { threshold, .. }, Some(finding)) => {
                // Without the probe, nothing tells how long the ranks have waited rather than worked.
                let probed = examination
                    .second
                    .iter()
                    .flat_map(|snapshot| &snapshot.ranks)
                    .any(|rank| rank.mpi.is_some());
                if !probed
                    && examination.case.size > 1
                    && self.suspects.replace(finding.ranks.clone()).as_ref() != Some(&finding.ranks)
                {
                    self.after_stall = Backoff(Some((Instant::now(), threshold.min(60.0))));
                    return;
                }
            }
            (Reason::Crawl, None) => return self.after_crawl.extend(30.0, 3600.0),
            (_, None) => return self.after_deadlock.extend(5.0, 600.0),
            (_, Some(_)) => {}
        }

        let spare = verdict.and_then(|finding| finding.spare);
        let crawled = examination
            .second
            .iter()
            .filter_map(|snapshot| Some(snapshot.crawl.as_ref()?.lasted))
            .fold(0.0, f64::max);
        let lasted = if reason == Reason::Crawl { crawled } else { quiet };
        let standing = Standing {
            round,
            since: Instant::now(),
            lasted,
            proven,
            operations: self.operations(),
            ranks: self.ranks(),
            stirred: None,
        };
        *(if reason == Reason::Crawl { &mut self.crawl } else { &mut self.hang }) = Some(standing);

        // Other nodes have written their snapshots themselves. This node's are kept only now.
        let Examination { case, first, second, .. } = examination;
        let local = first
            .into_iter()
            .chain(second)
            .filter(|snapshot| self.nodes.get(&snapshot.host).is_some_and(|node| node.local));
        context.actions.extend(local.map(Entry::Snapshot).chain([Entry::Examined(case)]).map(Action::Record));
        context.actions.push(Action::Report(Box::new(report)));
        match (context.session.policy.kill, spare) {
            (None, _) => {}
            (Some(_), Some(why)) => context.actions.push(Action::Say(format!("not ending the job: {why}"))),
            (Some(kill), None) => {
                let name = nix::sys::signal::Signal::try_from(kill.signal)
                    .map_or("the signal", |signal| signal.as_str());
                let grace = span(kill.grace.as_secs_f64());
                context.actions.push(Action::Say(format!(
                    "ending the job: {name} to its ranks now, and SIGKILL in {grace}"
                )));
                context.actions.push(Action::Order(Order::Signal { step: self.step, signal: kill.signal }));
                (self.signalled, self.killed) = (Some(Instant::now()), true);
            }
        }
    }

    /// A job that has ended well by itself was not hung.
    pub fn finish(self, ending: &Ending) -> Option<Action> {
        let operations = self.operations();
        let hang = self.hang.filter(|_| !self.killed && !ending.failed && !ending.signalled)?;
        (operations > hang.operations || operations == 0).then(|| hang.resumed("hang"))
    }
}
