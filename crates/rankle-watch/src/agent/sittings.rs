//! When the agent has its ranks read for the fingerprint, and which process stands for each.

use super::Agent;
use super::member::Member;
use super::studio::{Sitting, Work};
use crate::fingerprint::album::{Role, Sitter};
use crate::link::Link;
use crate::procfs::{self, Family};
use rankle_model::fingerprint::Trouble;
use rankle_model::{Phase, Rank};
use rankle_record::Step;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

/// The rounds of a step in which it is read. The early ones serve ranks that have no probe to say when they end.
const EARLY: [u32; 2] = [1, 3];
const LATER: [u32; 4] = [6, 40, 320, 2560];
/// And from then on about every hour.
const ROUTINE: u32 = 9000;
/// Failures come in bursts.
const AFTER_TROUBLE: Duration = Duration::from_secs(2);
/// A script's command stands for its rank once it has run this long, unless it only waits.
const LASTING: f64 = 2.0;
const IDLERS: [&str; 4] = ["sleep", "cat", "tail", "tee"];

#[derive(Default)]
pub struct Diary {
    rounds: u32,
    /// The ranks that have been read, and each one's process that has been read for the last time.
    met: HashSet<Rank>,
    done: HashMap<Rank, u32>,
    is_initialised: bool,
    trouble: Trouble,
    troubled: Option<Instant>,
}

impl Agent {
    fn has_ranks(&self, id: Step) -> bool {
        self.roster.is_watched(id) && self.roster.may_fail(id)
    }

    /// In each round of a step.
    pub(super) fn portray(&mut self, id: Step, over: bool) {
        let Some(step) = self.roster.steps.get(&id).filter(|_| self.has_ranks(id)) else { return };
        let diary = self.diaries.entry(id).or_default();
        diary.rounds += 1;
        // By then MPI has loaded its plug-ins and set its variables.
        let is_initialised = step.members.values().all(|member| member.phase() == Phase::Running);
        let is_news = is_initialised && !std::mem::replace(&mut diary.is_initialised, true);
        let is_told =
            over || is_news || LATER.contains(&diary.rounds) || diary.rounds.is_multiple_of(ROUTINE);
        let is_late = step.members.keys().any(|rank| !diary.met.contains(rank));
        if is_told || is_late || EARLY.contains(&diary.rounds) {
            let has_settled = diary.rounds > LATER[0];
            self.read_ranks(id, is_told || has_settled);
        }
    }

    /// Ranks may be about to die.
    pub(super) fn portray_trouble(&mut self, id: Step, trouble: Trouble) {
        if self.has_ranks(id) {
            let diary = self.diaries.entry(id).or_default();
            if trouble > diary.trouble || diary.troubled.is_none_or(|at| at.elapsed() > AFTER_TROUBLE) {
                (diary.trouble, diary.troubled) = (diary.trouble.max(trouble), Some(Instant::now()));
                self.read_ranks(id, true);
            }
        }
    }

    fn read_ranks(&mut self, id: Step, is_told: bool) {
        let (Some(step), Some(studio)) = (self.roster.steps.get(&id), &self.studio) else { return };
        let (diary, family) = (self.diaries.entry(id).or_default(), Family::now());
        diary.met.extend(step.members.keys());
        // `MPI_Finalize` unloads what the rank has run with.
        let members = step.members.values().filter(|member| {
            diary.done.get(&member.launched_as) != Some(&member.main().pid) && member.state.is_some()
        });
        let sitters = members.filter_map(|member| sitter(member, &family)).collect();
        studio.ask(Sitting {
            step: id,
            size: step.size(),
            trouble: diary.trouble,
            sitters,
            is_told,
            held: None,
        });
    }

    /// A process is about to finalise MPI or to exit, and waits until the link is closed.
    pub(super) fn sits(&mut self, link: Link) -> Option<()> {
        let pid = link.peer;
        self.roster.note_payload(pid);
        self.roster.place_unmarked();
        self.roster.member_of(pid);
        let (id, member) = self.roster.owner_of(pid, procfs::stat(pid)?.parent)?;
        // The supervisor of a rank may have yet to say what it has started.
        (self.roster.may_fail(id) && (member.is(pid) || is_rankle(member.root.pid))).then_some(())?;
        let (step, diary) = (self.roster.steps.get(&id)?, self.diaries.entry(id).or_default());
        diary.met.insert(member.launched_as);
        diary.done.insert(member.launched_as, pid);
        let is_told = step.members.keys().all(|rank| diary.done.contains_key(rank));
        let own = Sitter::of(member);
        let sitters = vec![if own.pid == pid { own } else { Sitter { pid, role: Role::Root, ..own } }];
        self.studio.as_ref()?.ask(Sitting {
            step: id,
            size: step.size(),
            trouble: diary.trouble,
            sitters,
            is_told,
            held: Some(link),
        });
        Some(())
    }

    pub(super) fn record_portraits(&mut self, finished: impl IntoIterator<Item = Work>) {
        for (entry, held) in finished {
            entry.into_iter().for_each(|entry| self.outlet.send(&self.session, entry));
            held.into_iter().for_each(|link| self.outlet.close_when_written(link));
        }
    }
}

fn is_rankle(pid: u32) -> bool {
    procfs::rankle_role(pid).is_some()
}

fn sitter(member: &Member, family: &Family) -> Option<Sitter> {
    let own = Sitter::of(member);
    if own.role == Role::Mpi {
        return Some(own);
    }
    // A command that comes and goes would make two runs of one script differ by chance.
    let command = member.processes(family).0.first().copied().filter(|&pid| pid != own.pid);
    let works = |&pid: &u32| procfs::stat(pid).is_some_and(|stat| !IDLERS.contains(&&*stat.name));
    match command.filter(works).filter(|&pid| procfs::age(pid).is_some_and(|age| age >= LASTING)) {
        Some(pid) => Some(Sitter { pid, role: Role::Command, ..own }),
        None => (!is_rankle(own.pid)).then_some(own),
    }
}
