//! One view of each rank, from two rounds of probe data and one of stacks.

use crate::comms::Comms;
use crate::layers::is_poll;
use crate::thread::{Doing, ThreadView};
use rankle_model::{Call, Case, Examination, Phase, Rank, RankSet, RankState, Snapshot, State};
use std::collections::{BTreeMap, HashMap};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// In an MPI call that has not returned, or polling in vain.
    Waiting,
    /// It has called `MPI_Finalize`, and so will never communicate again.
    Finalized,
    Exited,
    /// It was seen to get somewhere in MPI.
    Communicating,
    /// Not in MPI, or unable to go on there: its lead thread tells what it does.
    Outside,
}

pub struct RankView<'a> {
    pub state: &'a RankState,
    pub host: &'a str,
    pub status: Status,
    /// The threads of its own process, the main one first.
    pub threads: Vec<ThreadView<'a>>,
    /// The calls in which its threads wait, by thread id. Empty when the probe does not know.
    pub waits: Vec<(u32, &'a Call)>,
    /// Some thread or child process of it is computing.
    pub computing: bool,
    /// A thread that is not waiting in MPI could yet make an MPI call.
    pub may_act: bool,
    lead: usize,
}

/// Whether a thread's polls are too far apart, in its own CPU time, for it to be only waiting.
/// Stacks cannot tell: a library that yields the core in each poll is where all samples land.
fn works_between_polls(tid: u32, before: Option<&RankState>, now: &RankState) -> bool {
    /// Three of the kernel's ticks, since fewer can be chance.
    const MEASURABLE: f64 = 0.029;
    const PER_POLL: f64 = 5e-6;
    const PER_REQUEST: f64 = 5e-8;
    let read = |state: &RankState| {
        let thread = state.mpi.as_ref()?.threads.iter().find(|thread| thread.tid == tid)?;
        Some((thread.user_time?, thread.polls, thread.call.as_ref()?.ops.len()))
    };
    let (Some(before), Some(now)) = (before.and_then(read), read(now)) else { return false };
    let (seconds, polls) = (now.0 - before.0, now.1.wrapping_sub(before.1));
    polls > 0 && seconds > MEASURABLE && seconds / polls as f64 > PER_POLL + PER_REQUEST * now.2 as f64
}

impl<'a> RankView<'a> {
    fn new(state: &'a RankState, earlier: Option<&RankState>, snapshot: &'a Snapshot) -> Self {
        let mut processes = state.processes.iter().map(|process| {
            let threads = process.threads.iter().enumerate();
            threads
                .map(|(i, thread)| {
                    ThreadView::new(
                        thread,
                        &snapshot.table,
                        i == 0,
                        works_between_polls(thread.tid, earlier, state),
                    )
                })
                .collect::<Vec<_>>()
        });
        let threads = processes.next().unwrap_or_default();
        let runs = |thread: &ThreadView| thread.doing == Doing::Running;
        let computing = threads.iter().any(runs) || processes.flatten().any(|thread| runs(&thread));
        let mut view = RankView {
            state,
            host: &snapshot.host,
            status: Status::Outside,
            threads,
            waits: Vec::new(),
            computing,
            may_act: false,
            lead: 0,
        };
        view.status = view.judge(earlier);
        view.computing &= view.status == Status::Outside || view.status == Status::Finalized;
        view.lead = view.choose_lead();
        view
    }

    fn judge(&mut self, earlier: Option<&RankState>) -> Status {
        let state = self.state;
        // The main thread is a zombie, too, when it alone has exited.
        let alive = self.threads.iter().any(|thread| thread.doing != Doing::Exited);
        if !alive && (state.state == Some(State::Exited) || !self.threads.is_empty()) {
            return Status::Exited;
        }
        if self.is_halted() {
            return Status::Outside;
        }
        let in_mpi = self.threads.iter().find_map(|thread| match &thread.doing {
            Doing::Mpi(routine) => Some((routine.as_str(), thread.thread.advanced)),
            _ => None,
        });
        if state.phase == Phase::Finalized
            || in_mpi.map_or(state.phase == Phase::Finalizing && !self.has_stacks(), |call| {
                call.0 == "MPI_Finalize"
            })
        {
            return Status::Finalized;
        }
        let (Some(now), Some(before)) = (&state.mpi, earlier.and_then(|earlier| earlier.mpi.as_ref())) else {
            return match in_mpi {
                Some((routine, true)) if !is_poll(routine) => Status::Communicating,
                Some(_) => Status::Waiting,
                None if state.phase == Phase::Initializing && !self.has_stacks() => Status::Waiting,
                None => Status::Outside,
            };
        };

        for thread in &now.threads {
            let past = before.threads.iter().find(|past| past.tid == thread.tid);
            let Some(past) =
                past.filter(|past| (past.calls, past.completed) == (thread.calls, thread.completed))
            else {
                self.waits.clear();
                return Status::Communicating;
            };
            let Some(call) = &thread.call else { continue };
            let seen = self.thread(thread.tid).filter(|view| !view.stack.is_empty()).map(|view| &view.doing);
            // A thread that polls now and then between computing does not wait.
            let waits = match seen {
                _ if call.polling && past.polls == thread.polls => matches!(seen, Some(Doing::Mpi(_))),
                None => true,
                Some(Doing::Mpi(_)) => true,
                Some(Doing::Sleeping | Doing::Blocked(_)) => call.polling,
                Some(Doing::Running) => {
                    call.polling && self.thread(thread.tid).is_some_and(ThreadView::yields)
                }
                Some(_) => false,
            };
            if waits {
                self.waits.push((thread.tid, call));
            }
        }
        let bystanders = || {
            let waiting = |view: &&ThreadView| self.waits.iter().any(|wait| wait.0 == view.thread.tid);
            self.threads
                .iter()
                .filter(move |view| !waiting(view) && !matches!(view.doing, Doing::Idle | Doing::Exited))
        };
        let (any, running) =
            (bystanders().next().is_some(), bystanders().any(|view| view.doing == Doing::Running));
        self.may_act = now.incomplete || now.multiple && any;
        match (self.waits.is_empty(), in_mpi) {
            (true, None) => Status::Outside,
            // Another thread may be computing what the waiting one, and so everyone, needs.
            _ if running && (now.multiple || self.waits.iter().all(|wait| wait.1.polling)) => {
                self.waits.clear();
                Status::Outside
            }
            _ => Status::Waiting,
        }
    }

    /// Whether it is stopped, held by a debugger, or its main thread is in state D.
    pub fn is_halted(&self) -> bool {
        let stopped = |thread: &ThreadView| matches!(thread.doing, Doing::Stopped | Doing::Traced);
        match self.threads.first() {
            Some(main) => self.threads.iter().any(stopped) || matches!(main.doing, Doing::Uninterruptible(_)),
            None => matches!(self.state.state, Some(State::Stopped | State::Traced | State::Uninterruptible)),
        }
    }

    fn choose_lead(&self) -> usize {
        let weight = |thread: &ThreadView| match &thread.doing {
            _ if self.waits.iter().any(|wait| wait.0 == thread.thread.tid) => 0,
            Doing::Mpi(_) if self.status != Status::Outside => 1,
            Doing::Stopped | Doing::Traced | Doing::Uninterruptible(_) => 2,
            Doing::Blocked(_) if thread.mutex_owner().is_some() && thread.thread.tid == self.state.pid => 3,
            Doing::Running => 4,
            Doing::Blocked(_) if thread.mutex_owner().is_some() => 5,
            Doing::Blocked(_) | Doing::Sleeping => 6,
            Doing::Mpi(_) | Doing::Idle => 7,
            Doing::Exited => 8,
        };
        (0..self.threads.len()).min_by_key(|&i| weight(&self.threads[i])).unwrap_or(0)
    }

    /// Whether it will never communicate again.
    pub fn is_gone(&self) -> bool {
        matches!(self.status, Status::Finalized | Status::Exited)
    }

    pub fn rank(&self) -> Rank {
        self.state.rank
    }

    /// The thread that best says what the rank does.
    pub fn lead(&self) -> Option<&ThreadView<'a>> {
        self.threads.get(self.lead)
    }

    pub fn thread(&self, tid: u32) -> Option<&ThreadView<'a>> {
        self.threads.iter().find(|view| view.thread.tid == tid)
    }

    pub fn has_stacks(&self) -> bool {
        self.threads.iter().any(|thread| !thread.stack.is_empty())
    }

    /// The MPI routine that it waits in.
    pub fn routine(&self) -> &str {
        match (self.waits.first(), self.lead().map(|lead| &lead.doing)) {
            (Some((_, call)), _) => &call.name,
            (None, Some(Doing::Mpi(routine))) => routine,
            _ => "MPI",
        }
    }

    pub fn polls(&self) -> bool {
        is_poll(self.routine())
    }

    /// ` at hydro.c:212`, ` in advance`, or nothing.
    pub fn at(&self) -> String {
        let Some(lead) = self.lead() else { return String::new() };
        lead.own_frame()
            .and_then(|frame| frame.place())
            .map_or_else(|| lead.in_function(), |place| format!(" at {place}"))
    }
}

pub struct Job<'a> {
    pub case: &'a Case,
    pub snapshots: &'a [Snapshot],
    /// In ascending order. Other modules name a rank by its position here.
    pub ranks: Vec<RankView<'a>>,
    pub comms: Comms<'a>,
}

impl<'a> Job<'a> {
    pub fn new(examination: &'a Examination) -> Job<'a> {
        let earlier: HashMap<Rank, &RankState> = examination
            .first
            .iter()
            .flat_map(|snapshot| &snapshot.ranks)
            .map(|state| (state.rank, state))
            .collect();
        let mut ranks: Vec<RankView> = (examination.second.iter())
            .flat_map(|snapshot| snapshot.ranks.iter().map(move |state| (snapshot, state)))
            .map(|(snapshot, state)| RankView::new(state, earlier.get(&state.rank).copied(), snapshot))
            .collect();
        ranks.sort_by_key(|view| (view.rank(), view.host));
        ranks.dedup_by_key(|view| view.rank());
        let comms = Comms::new(&ranks);
        Job { case: &examination.case, snapshots: &examination.second, ranks, comms }
    }

    pub fn with_status(&self, status: Status) -> impl Iterator<Item = usize> + Clone + '_ {
        (0..self.ranks.len()).filter(move |&i| self.ranks[i].status == status)
    }

    pub fn set(&self, positions: impl IntoIterator<Item = usize>) -> RankSet {
        positions.into_iter().map(|i| self.ranks[i].rank()).collect()
    }

    /// Ranks of the job of which nothing was seen.
    pub fn unseen(&self) -> RankSet {
        let seen = self.set(0..self.ranks.len());
        // A size far beyond any machine comes from a stray variable, not from a launcher.
        (0..self.case.size.min(1 << 24)).filter(|&rank| !seen.contains(rank)).collect()
    }

    pub fn is_probed(&self) -> bool {
        self.ranks.iter().any(|view| view.state.mpi.is_some())
    }

    /// What limits the diagnosis.
    pub fn notes(&self) -> Vec<String> {
        let mut troubles: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (i, view) in self.ranks.iter().enumerate() {
            if let Some(problem) = view.state.processes.first().and_then(|process| process.problem.as_ref())
                && view.status != Status::Exited
            {
                troubles.entry(format!("stacks are missing or partial: {problem}")).or_default().push(i);
            }
            if let Some(why) = &view.state.unprobed {
                troubles.entry(format!("no probe data: {why}")).or_default().push(i);
            }
        }
        troubles
            .into_iter()
            .map(|(trouble, ranks)| format!("{}: {trouble}", self.set(ranks).named()))
            .collect()
    }
}
