//! Follows what the node's ranks use. The work is done on a thread of its own, since reading a rank's
//! mappings, a binary or a device may block, and the agent must not.

mod book;
mod keeper;
mod launch;
mod pacing;

use super::roster::Roster;
use crate::link::Link;
use crate::memory::Memory;
use rankle_model::{Occasion, Rank, Usage};
use rankle_record::Step;
use rankle_shm::ledger::Incident;
use std::fs::File;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

/// A process that is held for its stack waits this much longer at most, and so does the job's end.
const DEADLINE: Duration = Duration::from_millis(2500);

/// A runtime without symbols never shows its number.
const FOR_A_NUMBER: Duration = Duration::from_secs(120);

/// A rank as the agent knows it.
pub struct Ranked {
    /// Its number from the launcher, which never changes, and its rank, which MPI may correct.
    pub launched_as: Rank,
    pub rank: Rank,
    /// `None` once it has ended.
    pub pid: Option<u32>,
    /// That process has the MPI library. Otherwise the work may be in any of its descendants.
    pub is_program: bool,
    /// MPI operations completed.
    pub operations: u64,
    /// Its probe's, once MPI runs.
    pub memory: Option<Arc<Memory>>,
}

/// A process of one rank of one step.
#[derive(Clone, Copy)]
pub struct Owner {
    pub step: Step,
    pub launched_as: Rank,
    pub pid: u32,
    pub operations: u64,
}

enum Task {
    Ranks(Step, Vec<Ranked>),
    Ledger(Owner, File),
    /// Dropping the link lets the process go on.
    Incident(Owner, Box<Incident>, Link),
    LookUp(Link),
    /// With the ranks and processes that have failed.
    Take(Step, Occasion, Vec<(Rank, u32)>),
}

enum Answer {
    /// To make do with, if the whole one comes too late.
    Draft(Usage),
    Whole(Usage),
}

pub struct Resources {
    /// The thread starts when it is first needed.
    worker: Option<(Sender<Task>, Receiver<Answer>)>,
    /// Whether to name the call sites of a healthy run. One node is enough to read the symbols.
    pub leads: bool,
    /// An answer is overdue, so no other is waited for.
    stuck: bool,
    /// The ledgers of charmrun's processes that have no number yet, and when each came.
    early: Vec<(u32, File, Instant)>,
}

impl Resources {
    pub fn new() -> Resources {
        Resources { worker: None, leads: false, stuck: false, early: Vec::new() }
    }

    fn send(&mut self, task: Task) {
        let (tasks, _) = self.worker.get_or_insert_with(|| {
            let ((tasks, inbox), (outbox, usages)) = (mpsc::channel(), mpsc::channel());
            let leads = self.leads;
            // Without the thread, tasks are dropped, and nothing waits.
            let _ = std::thread::Builder::new()
                .name("resources".into())
                .spawn(move || keeper::run(&inbox, &outbox, leads));
            (tasks, usages)
        });
        let _ = tasks.send(task);
    }

    /// Tells of a step's ranks as they are now.
    pub fn follow(&mut self, id: Step, step: &super::step::Step) {
        self.send(Task::Ranks(id, step.members.values().map(super::member::Member::ranked).collect()));
    }

    fn owner(roster: &Roster, pid: u32) -> Option<Owner> {
        let parent = crate::procfs::stat(pid).map_or(0, |stat| stat.parent);
        let (step, member) = roster.owner_of(pid, parent).filter(|owner| roster.may_fail(owner.0))?;
        Some(Owner { step, launched_as: member.launched_as, pid, operations: member.completed() })
    }

    pub fn ledger(&mut self, roster: &Roster, pid: u32, file: File) {
        self.early.push((pid, file, Instant::now()));
        self.open_early(roster, None);
    }

    /// Passes on the ledgers whose ranks are known by now, and that of a process which cannot wait.
    pub fn open_early(&mut self, roster: &Roster, urgent: Option<u32>) {
        for (pid, file, since) in std::mem::take(&mut self.early) {
            if urgent != Some(pid) && since.elapsed() < FOR_A_NUMBER && roster.lacks_number(pid) {
                self.early.push((pid, file, since));
            } else if let Some(owner) = Resources::owner(roster, pid) {
                self.send(Task::Ledger(owner, file));
            }
        }
    }

    pub fn incident(&mut self, roster: &Roster, incident: Box<Incident>, link: Link) {
        let Some(owner) = Resources::owner(roster, link.peer) else { return };
        roster.steps.get(&owner.step).inspect(|step| self.follow(owner.step, step));
        self.send(Task::Incident(owner, incident, link));
    }

    /// Has new call sites looked up, and then lets a process go on.
    pub fn look_up(&mut self, link: Link) {
        self.send(Task::LookUp(link));
    }

    /// The usages that have come by themselves: routine ones, forecasts, and late answers.
    pub fn news(&mut self) -> Vec<Usage> {
        let answers = self.worker.iter().flat_map(|worker| worker.1.try_iter());
        let news = Vec::from_iter(
            answers.filter_map(|answer| if let Answer::Whole(usage) = answer { Some(usage) } else { None }),
        );
        self.stuck &= news.is_empty();
        news
    }

    /// The news, and then the step's usage now, unless that takes too long.
    pub fn take(
        &mut self,
        id: Step,
        step: &super::step::Step,
        occasion: Occasion,
        failed: Vec<(Rank, u32)>,
    ) -> Vec<Usage> {
        // A job that is over before its first reading has used nothing to speak of.
        if occasion == Occasion::End && self.worker.is_none() {
            return Vec::new();
        }
        let mut usages = self.news();
        self.follow(id, step);
        self.send(Task::Take(id, occasion, failed));
        let deadline =
            Instant::now() + if self.stuck && occasion != Occasion::End { Duration::ZERO } else { DEADLINE };
        let mut draft = None;
        while let Some(answer) = self
            .worker
            .as_ref()
            .and_then(|worker| worker.1.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok())
        {
            let usage = match answer {
                Answer::Whole(usage) => usage,
                Answer::Draft(usage) => {
                    draft = Some(usage);
                    continue;
                }
            };
            let is_answer = (usage.step, usage.occasion) == (id, occasion);
            usages.push(usage);
            if is_answer {
                return usages;
            }
        }
        self.stuck = true;
        usages.extend(draft);
        usages
    }
}
