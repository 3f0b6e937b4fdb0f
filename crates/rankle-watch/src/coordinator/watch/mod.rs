//! The watch over one step: when to examine it. `verdicts` has what is done with the result.

mod lines;
mod verdicts;

use super::inquiry::{Backoff, Inquiry, Progress};
use super::roll::{Hearing, Roll};
use super::standing::{Counts, Standing};
use crate::session::Session;
use lines::Lines;
use rankle_diagnose::rhythm::{self, Lull, Rhythm};
use rankle_model::{Basis, Cutoff, Examination, LastOutput, RankSet, Reason, Report, Seconds, Snapshot};
use rankle_record::{Entry, Order, Pulse, Step};
use std::time::{Duration, Instant};

/// A launch that is younger than this at the end of the job's time is not looked at.
const YOUNG: Duration = Duration::from_secs(5);

#[allow(clippy::large_enum_variant, reason = "a few are made in a run")]
pub enum Action {
    Order(Order),
    Record(Box<Entry>),
    Report(Box<Report>),
    Say(String),
    Resumed {
        round: u32,
        after: Seconds,
        what: &'static str,
    },
    /// These nodes answer after all.
    Withdrawn {
        round: u32,
        hosts: Vec<String>,
    },
    /// The examination before the time limit is on record.
    Looked(Box<Report>),
}

pub struct Context<'a> {
    pub session: &'a Session,
    pub matches: &'a Rhythm,
    pub matched: u64,
    pub last_output: Option<LastOutput>,
    pub hearing: Hearing,
    /// The job's time limit is near.
    pub time_is_short: bool,
    /// The scheduler is ending the job.
    pub is_ending: bool,
    pub rounds: &'a mut u32,
    pub actions: Vec<Action>,
}

/// A stall that was examined early, and has not been reported.
struct Held {
    stall: Standing,
    examination: Examination,
    is_recorded: bool,
}

pub struct Watch {
    step: Step,
    pub roll: Roll,
    /// Since when the step has been running: its start, or the end of a suspension.
    running_since: Instant,
    /// Since when all parts are being read, to find its other nodes.
    sweep: Option<Instant>,
    inquiry: Option<Inquiry>,
    hang: Option<Standing>,
    crawl: Option<Standing>,
    pub lines: Lines,
    held: Option<Held>,
    has_last_look: bool,
    /// When a node with live ranks had last been heard of lately.
    alive_at: Instant,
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
    pub fn new(step: Step, session: &Session) -> Watch {
        Watch {
            step,
            roll: Roll::new(session),
            running_since: Instant::now(),
            sweep: None,
            inquiry: None,
            hang: None,
            crawl: None,
            lines: Lines::new(session.policy.stall_after),
            held: None,
            has_last_look: false,
            alive_at: Instant::now(),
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
        self.roll.departed.insert(snapshot.host.clone(), (snapshot, Instant::now()));
    }

    /// Returns what has to be taken back, now that this node is heard.
    pub fn pulse(&mut self, pulse: Pulse, local: bool) -> Option<Action> {
        if pulse.ranks.is_empty()
            && self.inquiry.as_ref().is_some_and(|inquiry| inquiry.involves(&pulse.host))
        {
            self.inquiry = None;
        }
        let late = self.hang.take_if(|hang| hang.silent.contains(&pulse.host));
        self.roll.pulse(pulse, local);
        let late = late?;
        (self.after_early, self.after_stall) = Default::default();
        Some(Action::Withdrawn { round: late.round, hosts: late.silent })
    }

    pub fn is_examining(&self) -> bool {
        self.inquiry.is_some() || self.sweep.is_some()
    }

    /// Whether an examination may yet tell of a silent node, or has.
    pub fn is_in_doubt(&self) -> bool {
        self.is_examining() || self.hang.as_ref().is_some_and(|hang| !hang.silent.is_empty())
    }

    pub fn expects(&self, round: u32) -> bool {
        self.inquiry.as_ref().is_some_and(|inquiry| inquiry.round() == round)
    }

    pub fn snapshot(&mut self, snapshot: Snapshot) {
        if let Some(inquiry) = &mut self.inquiry {
            inquiry.answer(snapshot);
        }
    }

    pub fn counts(&self) -> Counts {
        Counts {
            operations: self.roll.all().map(|node| node.pulse.operations).sum(),
            ranks: self.roll.live().map(|node| node.pulse.ranks.len()).sum(),
        }
    }

    /// How long the step has had no I/O or MPI operation at all.
    fn silence(&self) -> Option<Seconds> {
        self.roll.fresh().map(|node| node.pulse.quiet).reduce(f64::min)
    }

    fn lull(&self) -> Lull {
        let several = self.roll.fresh().map(|node| &node.pulse).filter(|pulse| pulse.size > 1);
        let lulls = several.map(|pulse| Lull { parked: pulse.parked, since: pulse.since_signs });
        lulls.reduce(Lull::join).unwrap_or_default()
    }

    /// How long the step has made no progress; `None` when no node has been heard of lately.
    fn quiet(&self, context: &Context) -> Option<Seconds> {
        let quiet = self.silence()?.max(self.lull().quiet(self.threshold(context).0));
        let quiet = if context.session.pattern { context.matches.quiet() } else { quiet };
        Some(quiet.min(self.running_since.elapsed().as_secs_f64()))
    }

    fn longest_gap(&self, context: &Context) -> Option<Seconds> {
        if context.session.pattern {
            return context.matches.longest_gap();
        }
        // A gap in the whole job is a gap on every node, so the least is the closest to it.
        self.roll.live().filter_map(|node| node.pulse.longest_gap).reduce(f64::min)
    }

    /// The last value says that PyTorch's watchdog has shortened it.
    fn threshold(&self, context: &Context) -> (Seconds, Basis, bool) {
        let (session, gap) = (context.session, self.longest_gap(context));
        let (usual, basis) = rhythm::threshold(session.policy.stall_after, gap);
        let watchdog = basis != Basis::Explicit
            && self.roll.live().any(|node| node.pulse.torch)
            && rhythm::watchdog_limit(gap) < usual;
        let mut threshold = if watchdog { rhythm::watchdog_limit(gap) } else { usual };
        if session.pattern && self.roll.live().any(|node| !node.local) {
            threshold += 1.5 * session.period().as_secs_f64();
        }
        // The same pause is not reported again at every step.
        if session.policy.kill.is_none() && 1.5 * self.longest_ended > threshold {
            return (1.5 * self.longest_ended, Basis::Learned, false);
        }
        (threshold, basis, watchdog)
    }

    /// How the step is getting on, for a job that is about to be ended.
    pub fn cutoff(&self, context: &Context) -> Cutoff {
        Cutoff {
            step: Some(self.step),
            quiet: self.quiet(context),
            longest_gap: self.longest_gap(context),
            crawling: self.crawl.is_some() || self.is_crawling(),
            ..Cutoff::default()
        }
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
        if self.roll.live().all(|node| node.pulse.suspended) {
            (self.running_since, self.inquiry, self.sweep) = (Instant::now(), None, None);
            self.lines.skip();
        } else if context.session.pattern {
            self.lines.count(context.matched, self.counts().operations);
        }
        if !context.is_ending {
            self.review(context);
        }
        let has_verdict = self.hang.is_some() || self.held.is_some();
        if self.roll.live().next().is_none() {
            // One node's end may be heard of before the others' beginning.
            return has_verdict
                || self.roll.departed.values().any(|(_, at)| at.elapsed() < self.roll.lately());
        }
        if self.roll.fresh().next().is_some() {
            self.alive_at = Instant::now();
        }
        match self.inquiry.as_mut().map(|inquiry| inquiry.advance(&self.roll, context.hearing)) {
            None => self.consider(context),
            Some(Progress::Waiting) => {}
            Some(Progress::Ask(order)) => context.actions.push(Action::Order(order)),
            Some(Progress::Done(examination)) => {
                self.inquiry = None;
                self.conclude(*examination, context);
            }
        }
        // When a scheduler ends a script, it kills what the script has started within moments.
        if context.session.batch.is_some() {
            context.actions.extend(self.record_held());
        }
        // A scheduler kills a step's agents as it ends, before they can say so.
        has_verdict || context.hearing.since(self.alive_at) < 10 * self.roll.patience()
    }

    fn is_crawling(&self) -> bool {
        2 * self.roll.live().filter(|node| node.pulse.crawling).count() > self.roll.live().count()
            || self.lines.crawl().is_some()
    }

    /// Begins an examination if there is a reason for one.
    fn consider(&mut self, context: &mut Context) {
        let Some(reason) = self.reason(context) else { return self.sweep = None };
        if self.roll.is_partial() && *self.sweep.get_or_insert_with(Instant::now) > context.hearing.until {
            // Ranks that are missing from one node alone have no other part to be in.
            if context.session.nodes() > 1 || self.roll.all().any(|node| !node.local) {
                return;
            }
        }
        let (inquiry, order) = Inquiry::begin(self.step, reason, self.roll.hosts(), context.rounds);
        (self.inquiry, self.sweep) = (Some(inquiry), None);
        context.actions.push(Action::Order(order));
    }

    fn reason(&mut self, context: &Context) -> Option<Reason> {
        let quiet = self.quiet(context).filter(|_| self.hang.is_none() && !context.is_ending)?;
        let (threshold, basis, _) = self.threshold(context);
        let early = rhythm::unusual(self.longest_gap(context));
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
        let spread = self.roll.live().count() + self.roll.departed.len() > 1
            && self.roll.live().all(|node| node.pulse.all_blocked);
        let has_knot = spread || self.roll.live().any(|node| node.pulse.knot);
        let is_last = context.time_is_short && !self.has_last_look && self.running_since.elapsed() > YOUNG;
        match () {
            _ if stalled => Some(Reason::Stall { threshold, basis, pattern: context.session.pattern }),
            _ if has_knot && self.after_deadlock.is_over() => Some(Reason::Deadlock),
            _ if self.is_crawling() && self.crawl.is_none() && self.after_crawl.is_over() => {
                Some(Reason::Crawl)
            }
            _ if is_last => Some(Reason::Limit),
            _ => None,
        }
    }
}
