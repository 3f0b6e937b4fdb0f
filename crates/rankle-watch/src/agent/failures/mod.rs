//! Captures a rank that is about to die, and what the node's other ranks do at that moment.

mod alarm;
mod camera;
mod deaths;
mod notice;
mod oom;

use super::member::Member;
use super::roster::{ALONE, Roster};
use super::step::Step as Ranks;
use crate::agent::tail::Tail;
use crate::link::Link;
use crate::procfs::{self, Family, Process};
use crate::session::{self, Session};
use alarm::Alarm;
use camera::Camera;
pub use deaths::Death;
use deaths::Deaths;
use rankle_model::{Cause, Failure, Phase, Rank, Scene, Snapshot};
use rankle_record::Step;
use rankle_shm::Notice;
use std::collections::{BTreeMap, HashSet};
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

/// How long a failed rank is held, so that those which fail alike are captured before the teardown.
const HOLD: Duration = Duration::from_millis(150);
/// The same where the report goes to a rank's stderr, which the teardown closes.
const HOLD_FOR_REPORT: Duration = Duration::from_millis(900);
/// The same where other nodes have to notice, and take their snapshots.
const HOLD_FOR_NODES: Duration = Duration::from_millis(3500);
/// A process that is alive this long after a fatal signal is looked at again.
const FOLLOW_UP: Duration = Duration::from_secs(2);
/// A snapshot of the other ranks serves all failures for this long.
const SURVEY_LASTS: Duration = Duration::from_secs(30);
/// A script may run any number of programs that fail. Later ones are kept without a stack.
const CHILD_STACKS: u32 = 16;
const CHILD_FAILURES: u32 = 256;

struct Pending {
    failure: Failure,
    /// Closing it lets the process go on.
    held: Option<Link>,
    since: Instant,
}

/// What is known of one step's failures on this node.
#[derive(Default)]
struct Memo {
    pending: Vec<Pending>,
    /// Processes whose end needs no further explanation.
    told: HashSet<u32>,
    surveyed: Option<Instant>,
    /// A rank has failed for good, here or on another node.
    failed: bool,
    /// rankle is ending the step itself.
    ended: bool,
    children: u32,
    follow_ups: Vec<(Rank, Process, Instant)>,
}

pub struct Failures {
    steps: BTreeMap<Step, Memo>,
    held: Vec<(Link, Instant)>,
    deaths: Deaths,
    camera: Camera,
    alarm: Alarm,
    /// The agent is a process of its own.
    pub detached: bool,
}

impl Failures {
    pub fn new(session: &Session) -> Failures {
        Failures {
            steps: BTreeMap::new(),
            held: Vec::new(),
            deaths: Deaths::new(),
            camera: Camera::default(),
            alarm: Alarm::new(session.folder.alarm()),
            detached: true,
        }
    }

    /// Ready when a rank has died.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.deaths.descriptor()
    }

    /// The ranks that have died since the last call, in the order of their deaths. What they said
    /// must be heard before they are passed to [`Failures::bury`].
    pub fn find_dead(&mut self, roster: &Roster) -> Vec<Death> {
        self.deaths.collect(roster)
    }

    pub fn bury(&mut self, roster: &Roster, dead: Vec<Death>) {
        for death in dead {
            let Some(member) = roster.member(death.step, death.member) else { continue };
            let in_mpi = matches!(member.phase(), Phase::Initializing | Phase::Running | Phase::Finalizing);
            let cause = match death.status {
                Some(status) if libc::WIFSIGNALED(status) => {
                    Cause::Vanished { signal: Some(libc::WTERMSIG(status)), oom: death.oom }
                }
                Some(status) if status != 0 || in_mpi => Cause::Exit { code: libc::WEXITSTATUS(status) },
                None if in_mpi || death.oom.is_some() => Cause::Vanished { signal: None, oom: death.oom },
                _ => continue,
            };
            self.vanished(roster, (death.step, member), death.pid, death.at, cause);
        }
    }

    /// From a supervisor, which knows how its command ended where the kernel does not tell others.
    pub fn died_of(&mut self, roster: &Roster, pid: u32, signal: i32) {
        if let Some(owner) = roster.owner_of(pid, 0) {
            self.vanished(
                roster,
                owner,
                pid,
                session::now(),
                Cause::Vanished { signal: Some(signal), oom: None },
            );
        }
    }

    fn vanished(
        &mut self,
        roster: &Roster,
        (step, member): (Step, &Member),
        pid: u32,
        at: f64,
        cause: Cause,
    ) {
        let memo = self.steps.entry(step).or_default();
        if roster.may_fail(step) && memo.told.insert(pid) && !memo.ended {
            let failure = Failure { at, cause, ..notice::failure_of(member, pid, 0) };
            memo.pending.push(Pending { failure, held: None, since: Instant::now() });
        }
    }

    /// What a probe has said. Dropping the link lets its process go on.
    pub fn hear(&mut self, roster: &Roster, link: Link, notice: Notice, tail: Tail) {
        let owner = roster.owner_of(link.peer, notice.parent).filter(|owner| roster.may_fail(owner.0));
        let Some((step, member)) = owner else { return };
        let Some(failure) = notice::read(member, link.peer, &notice, &tail) else { return };
        let memo = self.steps.entry(step).or_default();
        if !failure.may_be_survived() && !failure.child {
            memo.told.insert(link.peer);
        }
        memo.children += failure.child as u32;
        if memo.ended || failure.child && memo.children > CHILD_FAILURES {
            return;
        }
        // The teardown is not delayed for stacks that have been taken already.
        let known = failure.is_teardown() && memo.is_surveyed() && memo.failed;
        let wanted = notice.waits != 0 && !known && (!failure.child || memo.children <= CHILD_STACKS);
        memo.pending.push(Pending { failure, held: wanted.then_some(link), since: Instant::now() });
    }

    /// From now on, what happens to the step's ranks is rankle's own doing.
    pub fn ending(&mut self, step: Step) {
        self.steps.entry(step).or_default().ended = true;
    }

    /// Does what is due. `record` gets each failure at once, and again when there are stacks.
    pub fn advance(&mut self, roster: &mut Roster, record: &mut dyn FnMut(Scene)) {
        self.deaths.follow(roster);
        self.steps.retain(|step, _| roster.steps.contains_key(step));
        let alarmed = self.alarm.heard();
        for (&id, ranks) in &mut roster.steps {
            let spread = id != ALONE && ranks.size() as usize > ranks.members.len();
            let memo = self.steps.entry(id).or_default();
            let pending = std::mem::take(&mut memo.pending);
            let elsewhere = alarmed.contains(&id) && !memo.failed && !memo.ended;
            let failures: Vec<Failure> = pending.iter().map(|pending| pending.failure.clone()).collect();
            let grave = |failure: &Failure| failure.is_grave() && !failure.is_teardown();
            let first = !memo.failed && failures.iter().any(grave);
            if first && spread {
                self.alarm.raise(id);
            }
            let survey = !memo.is_surveyed() && (elsewhere || failures.iter().any(|failure| !failure.child));
            memo.failed |= first || elsewhere;

            let mut subjects: Vec<(Rank, u32)> = (pending.iter().filter(|pending| pending.held.is_some()))
                .map(|pending| (pending.failure.rank, pending.failure.pid))
                .collect();
            if !failures.is_empty() {
                record(scene(id, ranks, failures.clone(), |rank| failures.iter().any(|f| f.rank == rank)));
            }
            if survey {
                // After a signal that is survived, the next failure needs a snapshot of its own.
                memo.surveyed = (elsewhere || failures.iter().any(Failure::ends_rank)).then(Instant::now);
                ranks.look();
                subjects.extend(everyone(ranks, &subjects));
            }
            if !subjects.is_empty() {
                let shown = |rank| survey || subjects.iter().any(|subject| subject.0 == rank);
                let with_stacks =
                    failures.into_iter().filter(|f| subjects.contains(&(f.rank, f.pid))).collect();
                let mut scene = scene(id, ranks, with_stacks, shown);
                self.camera.shoot(&mut scene, &subjects, 1);
                record(scene);
            }

            let hold = match (first, spread, self.detached) {
                (false, ..) => Duration::ZERO,
                (_, true, _) => HOLD_FOR_NODES,
                (_, _, true) => HOLD_FOR_REPORT,
                _ => HOLD,
            };
            // Whichever rank went on first would start the teardown.
            let until = self.held.iter().map(|held| held.1).max().filter(|_| memo.failed);
            for Pending { failure, held, since } in pending {
                let Some(link) = held else { continue };
                let release = until.filter(|_| grave(&failure)).unwrap_or(since).max(since + hold);
                if let (Cause::Signal(_), Some(process)) = (&failure.cause, Process::new(failure.pid)) {
                    memo.follow_ups.push((failure.rank, process, release.max(Instant::now()) + FOLLOW_UP));
                }
                self.held.push((link, release));
            }

            let due = memo.follow_ups.extract_if(.., |entry| entry.2 <= Instant::now());
            let lingering: Vec<_> = due.filter(|entry| entry.1.is_alive()).map(|e| (e.0, e.1.pid)).collect();
            if !lingering.is_empty() {
                let mut scene = scene(id, ranks, Vec::new(), |rank| lingering.iter().any(|s| s.0 == rank));
                self.camera.shoot(&mut scene, &lingering, 4);
                record(scene);
            }
            if spread && !memo.failed {
                self.alarm.consider(&ranks.pulse("", id));
            }
        }
        self.held.retain(|held| held.1 > Instant::now());
        self.camera.rest();
    }

    /// The ranks of a stalled step whose last words are a Python traceback. They may be on their
    /// way out, and so never get to exit.
    pub fn tracebacks(&self, id: Step, ranks: &Ranks) -> Option<Scene> {
        let failures: Vec<Failure> = ranks.members.values().filter_map(notice::traceback_of).collect();
        let raised: HashSet<Rank> = failures.iter().map(|failure| failure.rank).collect();
        (!raised.is_empty()).then(|| scene(id, ranks, failures, |rank| raised.contains(&rank)))
    }
}

impl Memo {
    fn is_surveyed(&self) -> bool {
        self.surveyed.is_some_and(|at| at.elapsed() < SURVEY_LASTS)
    }
}

fn scene(step: Step, ranks: &Ranks, failures: Vec<Failure>, shown: impl Fn(Rank) -> bool) -> Scene {
    let (size, pulse) = (ranks.size(), ranks.pulse("", step));
    let members = ranks.members.values().filter(|member| shown(member.rank()));
    let snapshot = Snapshot {
        host: session::host(),
        quiet: pulse.quiet,
        ranks: members.map(|member| member.describe(size)).collect(),
        ..Snapshot::default()
    };
    Scene {
        step,
        at: session::now(),
        size,
        failures,
        snapshot,
        has_rhythm: pulse.longest_gap.is_some(),
        signal: None,
    }
}

/// The processes of all live ranks, other than `known`.
fn everyone(ranks: &Ranks, known: &[(Rank, u32)]) -> Vec<(Rank, u32)> {
    let family = Family::now();
    let live = ranks.members.values().filter(|member| member.state.is_some());
    live.flat_map(|member| member.processes(&family).0.into_iter().map(|pid| (member.rank(), pid)))
        .filter(|subject| !known.contains(subject) && procfs::stat(subject.1).is_some())
        .collect()
}
