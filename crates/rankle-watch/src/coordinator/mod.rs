//! The coordinator: hears from every node, has a job examined when it stalls, and reports.

mod closing;
mod crashes;
mod cutoff;
mod entries;
mod inquiry;
mod nodes;
mod notify;
mod roll;
mod schedule;
mod standing;
mod voice;
mod watch;

pub use notify::{NOTIFY_LIMIT, Notify};

use crate::Render;
use crate::journal::Journal;
use crate::lines::Desk;
use crate::session::{self, Session};
use crashes::Crashes;
use nodes::{News, Nodes};
use rankle_diagnose::resources;
use rankle_diagnose::rhythm::Rhythm;
use rankle_model::fingerprint::Portrait;
use rankle_model::{Fate, LastOutput, Occasion, Resource, Scene, Silence, host_list, span};
use rankle_record::{Entry, Order, Step};
use roll::Hearing;
use schedule::Schedule;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};
use voice::Voice;
use watch::{Action, Context, Watch};

const TICK: Duration = Duration::from_millis(250);
/// A longer time between two turns means that rankle was suspended, most likely with the job.
const SUSPENDED: Duration = Duration::from_secs(5);
/// Going over the nodes takes one part in this many of a core.
const SHARE: u32 = 100;
/// How long a launcher may run without ranks before that is said.
const NO_RANKS: Duration = Duration::from_secs(120);
/// The ranks of a shorter job may have come and gone between two looks.
const BRIEF: Duration = Duration::from_millis(900);

pub struct Setting {
    pub session: Session,
    pub stderr: File,
    pub render: Render,
    pub program: String,
    /// The command is a launcher.
    pub expects_ranks: bool,
    /// `stderr` is a rank's, which the launcher may stop reading when the job fails.
    pub borrowed: bool,
    pub notify: Option<Notify>,
}

/// How the job ended, as far as this node saw.
#[derive(Default)]
pub struct Ending {
    pub exit_code: Option<i32>,
    pub failed: bool,
    /// It was sent a signal from outside.
    pub signalled: bool,
}

pub enum Event {
    /// From the agent on this node.
    Entry(Box<Entry>),
    Nodes(News),
    Limit(Option<rankle_cluster::Limit>),
    Fate(Option<Fate>),
    WriteFailed(std::io::Error),
    End(Ending),
}

struct Coordinator {
    session: Session,
    /// The command's name, if it is a launcher and no rank has shown up.
    without_ranks: Option<String>,
    borrowed: bool,
    voice: Voice,
    events: Sender<Event>,
    journal: Journal,
    /// To the agent on this node, and to the others.
    orders: (Sender<Order>, Journal),
    nodes: Nodes,
    hearing: Hearing,
    /// The parts that other nodes have begun.
    parts: usize,
    schedule: Schedule,
    watches: BTreeMap<Step, Watch>,
    hosts: BTreeSet<String>,
    crashes: Crashes,
    portraits: Vec<Portrait>,
    desk: Desk,
    /// The warnings of agents that have been passed on.
    warned: HashSet<String>,
    /// The time that was left at the last forecast that was printed.
    foretold: BTreeMap<(Step, Resource), f64>,
    rounds: u32,
    /// The rhythm of the lines that match `--progress`.
    matches: Rhythm,
    /// How many have.
    matched: u64,
    last_line: Option<(String, Instant, f64)>,
    pulse_written: Option<Instant>,
    /// The steps whose last pulse, which has their whole course, has been heard.
    courses_ended: BTreeSet<Step>,
    /// rankle is ending the job itself.
    is_killing: bool,
    /// A signal that some process has had, until the scheduler says whether it is the whole job's.
    sigterm: Option<Scene>,
}

pub fn run(setting: Setting, events: Sender<Event>, inbox: Receiver<Event>, orders: Sender<Order>) {
    let (mut coordinator, began) = (Coordinator::new(setting, events, orders), Instant::now());
    let (mut last_turn, mut due) = (began, began);
    let ending = loop {
        if let Some(ending) = inbox.recv_timeout(TICK).ok().and_then(|event| coordinator.handle(event)) {
            break ending;
        }
        let (now, gap) = (Instant::now(), last_turn.elapsed());
        coordinator.matches.pass(gap.as_secs_f64().min(1.0));
        if gap > SUSPENDED || coordinator.orders.1.is_behind() {
            coordinator.hearing.from = now;
        }
        last_turn = now;
        if now >= due {
            coordinator.advance();
            due = now + (now.elapsed() * SHARE).min(Duration::from_secs(1));
        }
        if began.elapsed() > NO_RANKS {
            coordinator.miss_ranks();
        }
    };
    let is_missed = !ending.failed && began.elapsed() > BRIEF;
    coordinator.finish(&ending, is_missed, &inbox);
}

pub fn start(program: String, attached: bool) -> Entry {
    Entry::Start {
        program,
        host: session::host(),
        at: session::now(),
        rankle: env!("CARGO_PKG_VERSION").to_owned(),
        attached,
        batch: rankle_cluster::own_batch().filter(|_| !attached),
    }
}

impl Coordinator {
    fn new(setting: Setting, events: Sender<Event>, orders: Sender<Order>) -> Coordinator {
        let (session, failures, now) = (setting.session.clone(), events.clone(), Instant::now());
        let folder = &session.folder;
        let journal = Journal::start(folder.clone(), folder.coordinator_part(), move |error| {
            drop(failures.send(Event::WriteFailed(error)))
        });
        journal.write(start(setting.program.clone(), false));
        let for_others = Journal::start(folder.clone(), folder.orders_part(), drop);
        for_others.begin();
        Coordinator {
            without_ranks: setting.expects_ranks.then(|| setting.program.clone()),
            borrowed: setting.borrowed,
            voice: Voice::new(setting),
            journal,
            orders: (orders, for_others),
            nodes: Nodes::start(&session, events.clone()),
            hearing: Hearing { from: now, until: now },
            parts: 0,
            schedule: Schedule::start(&session, events.clone()),
            events,
            session,
            watches: BTreeMap::new(),
            hosts: BTreeSet::new(),
            crashes: Crashes::default(),
            portraits: Vec::new(),
            desk: Desk::default(),
            warned: HashSet::new(),
            foretold: BTreeMap::new(),
            rounds: 0,
            matches: Rhythm::default(),
            matched: 0,
            last_line: None,
            pulse_written: None,
            courses_ended: BTreeSet::new(),
            is_killing: false,
            sigterm: None,
        }
    }

    fn handle(&mut self, event: Event) -> Option<Ending> {
        match event {
            Event::Entry(entry) => self.hear(*entry, true),
            Event::Nodes(News::Entries { entries, complete_at, parts }) => {
                entries.into_iter().for_each(|entry| self.hear(entry, false));
                (self.hearing.until, self.parts) = (complete_at, parts);
            }
            Event::Nodes(News::Finished(_)) => {}
            Event::Limit(limit) => self.schedule.set_limit(limit),
            Event::Fate(fate) => self.hear_fate(fate),
            Event::WriteFailed(error) => self.voice.write_failed(&error),
            Event::End(ending) => return Some(ending),
        }
        None
    }

    /// Says and records what kept rankle from seeing all of the job.
    fn note(&mut self, note: String) {
        self.journal.write(Entry::Note(note.clone()));
        self.voice.say(note);
    }

    fn miss_ranks(&mut self) {
        if let Some(program) = self.without_ranks.take() {
            self.note(format!(
                "no rank has shown up, so none is watched; if the launcher drops the environment, or the program \
                 is static, use the other form: {program} ... rankle run -- PROGRAM"
            ));
            self.voice.has_reported = true;
        }
    }

    fn context(&mut self) -> (Context<'_>, &mut BTreeMap<Step, Watch>) {
        let last_output = self
            .last_line
            .as_ref()
            .map(|(text, at, ago)| LastOutput { text: text.clone(), ago: ago + at.elapsed().as_secs_f64() });
        let is_signalled = self.crashes.cutoff.as_ref().is_some_and(|cutoff| cutoff.signalled);
        let context = Context {
            session: &self.session,
            matches: &self.matches,
            matched: self.matched,
            last_output,
            hearing: self.hearing,
            time_is_short: self.schedule.time_is_short() && !is_signalled,
            is_ending: self.crashes.is_doomed(),
            rounds: &mut self.rounds,
            actions: Vec::new(),
        };
        (context, &mut self.watches)
    }

    fn advance(&mut self) {
        let (mut context, watches) = self.context();
        watches.retain(|_, watch| watch.advance(&mut context));
        context.actions.into_iter().for_each(|action| self.act(action));
        self.nodes.hurry(self.watches.values().any(Watch::is_examining) || self.crashes.is_alert());

        let settled = self.watches.values().filter(|watch| !watch.is_in_doubt() && !self.is_killing);
        let news = self.add_silences(settled.flat_map(|watch| watch.roll.silent(self.hearing)).collect());
        if let Some(warning) = rankle_diagnose::silence::finding(&news) {
            self.voice.warn(vec![warning]);
        }
        if self.crashes.end_is_due(self.hearing.until) {
            if self.crashes.fate() == Some(Fate::NodeFailure) {
                self.miss_nodes();
            }
            self.journal.catch_up();
            self.crashes.with_end(false).into_iter().for_each(|report| self.voice.report(report));
        } else if !self.schedule.is_asking
            && let Some(report) = self.crashes.due(self.borrowed, self.parts > 0)
        {
            self.voice.report(report);
        }
    }

    /// Returns those that were not known.
    fn add_silences(&mut self, mut silences: Vec<Silence>) -> Vec<Silence> {
        let known = HashSet::<&String>::from_iter(self.crashes.silences.iter().map(|silence| &silence.host));
        silences.retain(|silence| !known.contains(&silence.host));
        if !silences.is_empty() {
            self.crashes.silences.extend(silences.iter().cloned());
            self.journal.write(Entry::Silent(self.crashes.silences.clone()));
        }
        silences
    }

    fn act(&mut self, action: Action) {
        match action {
            // Other nodes hear of it once the agent here has warned the supervisor, which would
            // otherwise pass on the launcher's exit code if they were quicker.
            Action::Order(order @ Order::Signal { .. }) => {
                self.is_killing = true;
                let _ = self.orders.0.send(order);
            }
            Action::Order(order) => {
                if matches!(order, Order::Snapshot { stacks: true, .. }) {
                    self.crashes.usage.retain(|usage| usage.occasion != Occasion::Stall);
                }
                self.orders.1.write(Entry::Order(order));
                let _ = self.orders.0.send(order);
            }
            Action::Record(entry) => {
                // The next pulse has the course that led here, and the job may be killed before its last.
                self.pulse_written.take_if(|_| matches!(*entry, Entry::Examined(_)));
                self.journal.write(*entry)
            }
            Action::Say(note) => self.voice.say(note),
            Action::Report(mut report) => {
                resources::add_to_stall(&mut report, &self.crashes.usage);
                self.journal.catch_up();
                self.voice.report(self.crashes.explain_stall(*report));
            }
            Action::Looked(report) => {
                self.crashes.last_look = *report;
                if self.crashes.cutoff.as_ref().is_none_or(|cutoff| !cutoff.signalled) {
                    self.record_cutoff(false);
                    self.journal.catch_up();
                    self.voice.warn(self.crashes.cutoff.iter().map(rankle_diagnose::near_limit).collect());
                }
            }
            Action::Resumed { round, after, what } => {
                self.crashes.stall_has_ended();
                self.journal.write(Entry::Resumed { round, after });
                self.voice.amend(&format!(
                    "the job went on after {}, so the {what} above did not last",
                    span(after)
                ));
            }
            Action::Withdrawn { round, hosts } => {
                self.crashes.stall_has_ended();
                self.journal.write(Entry::Withdrawn { round });
                let hosts = host_list(hosts);
                self.voice
                    .say(format!("word from {hosts} was only late, so the verdict above does not hold"));
            }
        }
    }
}
