//! The node agent: follows this node's ranks, tells the coordinator how they are getting on,
//! and takes snapshots when asked.

mod charm;
pub mod daemon;
mod failures;
mod hearing;
pub mod member;
mod outlet;
mod resources;
pub mod roster;
mod sittings;
pub mod step;
mod studio;

use crate::Render;
use crate::coordinator::Ending;
use crate::hazards;
use crate::link::{Link, Listener, Message};
use crate::procfs::{Family, Process};
use crate::session::{self, Session};
use failures::Failures;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use outlet::Outlet;
use rankle_model::fingerprint::Trouble;
use rankle_model::{Occasion, Scene, Snapshot};
use rankle_record::{Entry, Order, Pulse};
use rankle_stacks::Plan;
use resources::Resources;
use roster::{ALONE, Roster};
use std::collections::HashMap;
use std::time::{Duration, Instant};
use studio::Studio;

const TICK: Duration = Duration::from_millis(100);
/// A longer time between ticks means that rankle was suspended, most likely with the job.
const LONGEST_TICK: Duration = Duration::from_secs(1);
/// How often the coordinator beside this agent hears from it, and its ranks' exit is noticed.
const ROUND: Duration = Duration::from_millis(400);
/// How long a new agent waits for the process that started it.
const FIRST_GREETING: Duration = Duration::from_secs(3);
/// By this round, a rank has most likely got past its wrappers and loaded its libraries.
const SETTLED_ROUNDS: u32 = 3;
const PLAN: Plan = Plan { samples: 12, interval: Duration::from_millis(60) };

struct Client {
    link: Link,
    supervises: bool,
    scans: bool,
}

struct Agent {
    session: Session,
    render: Render,
    host: String,
    roster: Roster,
    failures: Failures,
    resources: Resources,
    studio: Option<Studio>,
    diaries: HashMap<rankle_record::Step, sittings::Diary>,
    outlet: Outlet,
    clients: Vec<Client>,
    greeted: bool,
    /// The supervisor of the whole job has seen it exit.
    job_over: bool,
    ending: Ending,
    /// A supervisor that waits for the record to be complete.
    leaving: Option<Link>,
    last_tick: Instant,
    /// The latest pulse sent for each step, and when the next is due.
    sent: HashMap<rankle_record::Step, (Pulse, Instant)>,
    /// The count of matching lines, and the last line with its time, until they have been sent.
    output: Option<(u64, Option<String>, Instant)>,
    output_sent: Option<Instant>,
    /// Some output cannot be scanned, and the coordinator has yet to hear of it.
    blind: bool,
    /// The commands that supervisors have seen die, with the signal.
    fatal: Vec<(u32, i32)>,
    last_signal: Option<(i32, f64)>,
    searches: u32,
    /// For each step, how many rounds it has had.
    ages: HashMap<rankle_record::Step, u32>,
}

/// Returns when the job has no process left on this node.
pub fn watch(listener: Listener, session: Session, render: Render) {
    // It holds a descriptor for each rank.
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
    let began = Instant::now();
    let mut agent = Agent {
        render,
        host: session::host(),
        roster: Roster::new(session.policy),
        failures: Failures::new(&session),
        resources: Resources::new(),
        studio: Studio::open(),
        diaries: HashMap::new(),
        session,
        outlet: Outlet::Unopened,
        clients: Vec::new(),
        greeted: false,
        job_over: false,
        ending: Ending::default(),
        leaving: None,
        last_tick: began,
        sent: HashMap::new(),
        output: None,
        output_sent: None,
        blind: false,
        fatal: Vec::new(),
        last_signal: None,
        searches: 0,
        ages: HashMap::new(),
    };
    let mut last_round = began;
    loop {
        agent.listen(&listener, TICK.saturating_sub(agent.last_tick.elapsed()) + Duration::from_millis(1));
        if agent.last_tick.elapsed() >= TICK || agent.leaving.is_some() {
            agent.tick(LONGEST_TICK);
        }
        if last_round.elapsed() >= ROUND || agent.leaving.is_some() {
            last_round = Instant::now();
            agent.round(&listener);
        }
        while let Some(order) = agent.outlet.order() {
            agent.obey(order);
        }
        let idle = agent.roster.is_empty() && !agent.clients.iter().any(|client| client.supervises);
        if agent.job_over
            || idle && agent.clients.is_empty() && (agent.greeted || began.elapsed() > FIRST_GREETING)
        {
            break;
        }
        agent.leaving = None;
    }
    drop(listener);
    let rest = agent.studio.take().into_iter().flat_map(Studio::close);
    agent.record_portraits(rest);
    agent.outlet.close(agent.ending);
}

impl Agent {
    /// Every rank's supervisor may tell of the same signal.
    fn signalled(&mut self, signal: i32, at: f64) {
        if self.last_signal.is_none_or(|last| last.0 != signal || at - last.1 > 5.0) {
            self.last_signal = Some((signal, at));
            self.outlet.send(&self.session, Entry::Scene(self.signal_scene(signal, at)));
        }
    }

    fn signal_scene(&self, signal: i32, at: f64) -> Scene {
        let snapshot = Snapshot { host: self.host.clone(), ..Snapshot::default() };
        Scene { at, signal: Some(signal), snapshot, ..Scene::default() }
    }

    /// Warns once of settings that will hide evidence, when a step's first rank has settled.
    fn check_settings(&mut self, id: rankle_record::Step) {
        let is_ranks = self.roster.is_watched(id) && self.roster.may_fail(id);
        let age = self.ages.entry(id).or_default();
        *age = age.saturating_add(is_ranks as u32);
        let first = self.roster.member(id, 0).filter(|_| *age == SETTLED_ROUNDS && is_ranks);
        let pid = first.and_then(|member| member.processes(&Family::now()).0.first().copied());
        // A container may take any time to start.
        let contained =
            (is_ranks && age.is_power_of_two()).then(|| self.roster.container_trouble(id)).flatten();
        for hazard in pid.map(hazards::of).unwrap_or_default().into_iter().chain(contained) {
            self.outlet.send(&self.session, Entry::Note(format!("warning: {hazard}")));
        }
    }

    fn tick(&mut self, at_most: Duration) {
        let seconds =
            std::mem::replace(&mut self.last_tick, Instant::now()).elapsed().min(at_most).as_secs_f64();
        self.roster.place_unmarked();
        crate::lines::heed_size(self.roster.steps.values());
        self.roster.steps.values_mut().for_each(|step| step.tick(seconds));
    }

    fn round(&mut self, listener: &Listener) {
        let dead = |step: &step::Step| !step.members.values().any(|member| member.is_alive());
        let over =
            Vec::from_iter(self.roster.steps.iter().filter(|entry| dead(entry.1)).map(|entry| *entry.0));
        if !over.is_empty() || self.job_over {
            // Before a step is forgotten, all its deaths must have been seen.
            self.roster.steps.values_mut().filter(|step| dead(step)).for_each(step::Step::look);
            self.listen(listener, Duration::ZERO);
        }
        // Often at first, and while no rank has been found.
        self.searches += 1;
        if self.searches < 10
            || self.searches.is_multiple_of(if self.roster.steps.len() > 1 { 10 } else { 3 })
        {
            self.roster.search(false);
            self.resources.open_early(&self.roster, None);
        }
        for id in Vec::from_iter(self.roster.steps.keys().copied()) {
            let Some(step) = self.roster.steps.get_mut(&id) else { continue };
            let over = self.job_over || over.contains(&id) && dead(step);
            if over {
                step.look();
                // Ranks on other nodes may yet wait for these.
                if step.size() as usize > step.members.len()
                    && step.members.values().any(|member| member.world().is_some())
                {
                    self.outlet.send(&self.session, Entry::Departed { step: id, snapshot: step.snapshot(0) });
                }
            }
            self.pulse(id, over);
            self.check_settings(id);
            self.account(id, over);
            self.portray(id, over);
            if over {
                self.diaries.remove(&id);
                self.ages.remove(&id);
                self.roster.steps.remove(&id);
                self.sent.remove(&id);
            }
        }
        if std::mem::take(&mut self.blind) && !self.job_over {
            self.outlet.send(&self.session, Entry::Blind);
        }
        let due =
            self.outlet.is_local() || self.output_sent.is_none_or(|at| at.elapsed() >= self.session.period());
        if let Some((matches, last_line, at)) = self.output.take_if(|_| due) {
            self.output_sent = Some(Instant::now());
            self.outlet
                .send(&self.session, Entry::Output { matches, last_line, ago: at.elapsed().as_secs_f64() });
        }
    }

    /// Has a step's use of resources followed, and passes on what is known of it.
    fn account(&mut self, id: rankle_record::Step, over: bool) {
        let Some(step) = self.roster.steps.get(&id) else { return };
        let mut usages = if over {
            self.resources.take(id, step, Occasion::End, Vec::new())
        } else {
            self.resources.news()
        };
        if !over && self.roster.is_watched(id) && self.roster.may_fail(id) {
            self.resources.follow(id, step);
        }
        usages.retain(|usage| {
            !usage.gauges.is_empty()
                || !usage.accounts.is_empty()
                || !usage.requests.is_empty()
                || usage.occasion != Occasion::End
        });
        usages.into_iter().for_each(|usage| self.outlet.send(&self.session, Entry::Usage(usage)));
    }

    /// Sends a step's pulse if it is due, says something new, or is `urgent`.
    fn pulse(&mut self, id: rankle_record::Step, urgent: bool) {
        let Some(step) = self.roster.steps.get(&id) else { return };
        let mut pulse = step.pulse(&self.host, id);
        if !self.roster.is_watched(id) {
            (pulse.ranks, pulse.course) = Default::default();
        }
        let news = |pulse: &Pulse| {
            (pulse.ranks.is_empty(), pulse.knot, pulse.crawling, pulse.suspended, pulse.finishing)
        };
        let due = match self.sent.get(&id) {
            _ if self.outlet.is_local() => true,
            None => !pulse.ranks.is_empty() && id != ALONE,
            Some((last, due)) => urgent || news(last) != news(&pulse) || Instant::now() >= *due,
        };
        if due {
            // Nodes start together, and should not all write at the same moment ever after.
            let share = if self.sent.contains_key(&id) { 1.0 } else { fastrand::f64() };
            self.sent.insert(id, (pulse.clone(), Instant::now() + self.session.period().mul_f64(share)));
            self.outlet.send(&self.session, Entry::Pulse(pulse));
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Snapshot { step: id, round, stacks } => {
                if stacks {
                    self.portray_trouble(id, Trouble::Stall);
                }
                let Some(step) = self.roster.steps.get_mut(&id) else { return };
                let stacks = stacks.then(|| step.sample(PLAN));
                // After the stacks, so that a job which went on meanwhile is seen to have.
                self.tick(Duration::from_secs(10));
                let Some(step) = self.roster.steps.get_mut(&id) else { return };
                step.look();
                let mut snapshot = step.snapshot(round);
                if let Some(stacks) = stacks {
                    stacks.add_to(&mut snapshot);
                    let raised = self.failures.tracebacks(id, step);
                    let failed = raised
                        .iter()
                        .flat_map(|scene| &scene.failures)
                        .map(|failure| (failure.rank, failure.pid));
                    let mut usages = self.resources.take(id, step, Occasion::Stall, Vec::new());
                    usages.extend(raised.iter().flat_map(|_| {
                        self.resources.take(id, step, Occasion::Failure, failed.clone().collect())
                    }));
                    usages.into_iter().for_each(|usage| self.outlet.send(&self.session, Entry::Usage(usage)));
                    if let Some(scene) = raised {
                        self.outlet.send(&self.session, Entry::Scene(scene));
                    }
                }
                self.pulse(id, true);
                self.outlet.send(&self.session, Entry::Snapshot(snapshot));
            }
            Order::Signal { step, signal } => {
                self.failures.ending(step);
                self.outlet.send(
                    &self.session,
                    Entry::Scene(Scene {
                        step,
                        ends_hang: true,
                        ..self.signal_scene(signal, session::now())
                    }),
                );
                for client in self.clients.iter().filter(|client| client.supervises) {
                    let _ = client.link.send(&Message::Killed, None);
                }
                if self.outlet.is_local() {
                    self.outlet.send(&self.session, Entry::Order(order));
                }
                let family = Family::now();
                let members = self.roster.steps.get(&step).into_iter().flat_map(|step| step.members.values());
                let ranks = members
                    .filter(|member| member.is_alive())
                    .filter_map(|member| member.processes(&family).0.first().copied());
                for process in Vec::from_iter(ranks.filter_map(Process::new)) {
                    process.signal(signal);
                    // A stopped rank would not act on it.
                    process.signal(libc::SIGCONT);
                }
            }
        }
    }
}
