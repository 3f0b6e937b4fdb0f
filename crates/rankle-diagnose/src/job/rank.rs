//! What one rank was doing, from two rounds of probe data and one of stacks.

use super::python::{self, Worker};
use crate::frames::Meaning;
use crate::layers::is_poll;
use crate::thread::{Doing, ThreadView, Views, Within};
use rankle_model::{Call, Case, Phase, Rank, RankState, Reason, Snapshot, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// In an MPI call that has not returned, polling in vain, or waiting for peers in another runtime.
    Waiting,
    /// It has called `MPI_Finalize`, and so will never communicate again.
    Finalized,
    Exited,
    /// It was seen to get somewhere in MPI, or in another runtime.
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
    /// Its child processes.
    pub workers: Vec<Worker<'a>>,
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

/// A device's work is the rank's, too.
fn computes(thread: &ThreadView) -> bool {
    thread.doing == Doing::Running || thread.is(Meaning::Device)
}

impl<'a> RankView<'a> {
    pub(super) fn new(
        state: &'a RankState,
        earlier: Option<&RankState>,
        snapshot: &'a Snapshot,
        case: &Case,
        views: &mut Views<'a>,
    ) -> Self {
        let mut processes = state.processes.iter().map(|process| {
            let threads = process.threads.iter().enumerate();
            threads
                .map(|(i, thread)| {
                    views.of(thread, &snapshot.table, i == 0, works_between_polls(thread.tid, earlier, state))
                })
                .collect::<Vec<_>>()
        });
        let mut threads = processes.next().unwrap_or_default();
        python::discount_side_threads(&mut threads);
        let mut computing = threads.iter().any(computes);
        let mut workers = Vec::new();
        for (threads, process) in processes.zip(state.processes.iter().skip(1)) {
            computing |= threads.iter().any(computes);
            workers.extend(threads.into_iter().next().map(|main| Worker::new(process.pid, main)));
        }
        let mut view = RankView {
            state,
            host: &snapshot.host,
            status: Status::Outside,
            threads,
            workers,
            waits: Vec::new(),
            computing,
            may_act: false,
            lead: 0,
        };
        view.status = view.judge(earlier);
        let in_mpi = view.threads.iter().any(|thread| matches!(thread.doing, Doing::Mpi(_)));
        if matches!(view.status, Status::Outside | Status::Finalized) && !in_mpi && !view.is_halted() {
            view.status = view.judge_runtime().unwrap_or(view.status);
        }
        // Steps that take longer than the samples show only in the time since the last one ended.
        if let (Status::Waiting, Reason::Stall { threshold, pattern: false, .. }) = (view.status, case.reason)
            && view.has_woken_within(threshold.min(case.quiet) / 2.0)
        {
            view.status = Status::Communicating;
        }
        view.computing &=
            matches!(view.status, Status::Outside | Status::Finalized) || view.is_intermittent();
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
            Doing::Mpi(routine) => Some((&**routine, thread.thread.advanced)),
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
                self.waits.reserve_exact(1);
                self.waits.push((thread.tid, call));
            }
        }
        self.waits.sort_by_key(|wait| self.threads.iter().position(|view| view.thread.tid == wait.0));
        let bystanders = || {
            let waiting = |view: &&ThreadView| self.waits.iter().any(|wait| wait.0 == view.thread.tid);
            let passive = |view: &&ThreadView| {
                matches!(view.doing, Doing::Idle | Doing::Exited)
                    || view.within().is_some_and(Within::is_in_team)
            };
            self.threads.iter().filter(move |view| !waiting(view) && !passive(view))
        };
        let any = bystanders().next().is_some();
        let running = bystanders().any(|view| computes(view) || self.mutex_cycle(view).is_some());
        let callback = self.threads.iter().any(|view| view.doing == Doing::Idle && view.may_call_back());
        self.may_act = now.incomplete || now.multiple && (any || callback);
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

    /// The status of a rank that is in no MPI call, if another runtime or library explains it.
    fn judge_runtime(&self) -> Option<Status> {
        if self.is_intermittent() {
            return Some(Status::Communicating);
        }
        let offloads = self.threads.iter().any(ThreadView::offloads);
        let waits = |thread: &ThreadView| {
            thread.within().is_some_and(Within::awaits_peers) || offloads && thread.is(Meaning::Device)
        };
        // Pollers run whatever the program does, so they do not outweigh its main thread.
        let only_pollers =
            self.threads.iter().filter(|thread| waits(thread)).all(|thread| thread.own.is_none());
        let held_here = |thread: &ThreadView| match thread.doing {
            _ if waits(thread) => false,
            Doing::Running | Doing::Uninterruptible(_) => true,
            Doing::Within(call) => call.meaning != Meaning::Barrier || thread.runtime().is_some(),
            Doing::Blocked(_) | Doing::Sleeping if !thread.is_helper() => {
                only_pollers
                    || thread.runtime().is_some()
                    || thread.in_file_io()
                    || self.mutex_cycle(thread).is_some()
            }
            _ => false,
        };
        self.threads.iter().any(waits).then_some(())?;
        Some(if self.threads.iter().any(held_here) { Status::Outside } else { Status::Waiting })
    }

    /// Whether one of its threads both waits for other ranks and works.
    pub fn is_intermittent(&self) -> bool {
        self.threads.iter().any(|thread| thread.intermittent)
    }

    /// The threads, from this one on, that each wait for a mutex which the next holds, if the last
    /// waits for this one's.
    pub fn mutex_cycle<'s>(&'s self, from: &'s ThreadView<'a>) -> Option<Vec<&'s ThreadView<'a>>> {
        let chain = self.mutex_chain(from);
        (chain.last()?.mutex_owner() == Some(from.thread.tid)).then_some(chain)
    }

    /// This thread, the holder of the mutex that it waits for, and so on, each of them once.
    pub fn mutex_chain<'s>(&'s self, from: &'s ThreadView<'a>) -> Vec<&'s ThreadView<'a>> {
        let mut chain = vec![from];
        while let Some(holder) = chain[chain.len() - 1].mutex_owner().and_then(|tid| self.thread(tid))
            && !chain.iter().any(|seen| seen.thread.tid == holder.thread.tid)
        {
            chain.push(holder);
        }
        chain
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
        let waiting = self.status == Status::Waiting;
        let weight = |thread: &ThreadView<'a>| match &thread.doing {
            _ if self.waits.iter().any(|wait| wait.0 == thread.thread.tid) => 0,
            Doing::Mpi(_) if self.status != Status::Outside => 1,
            Doing::Within(call) if waiting && call.meaning == Meaning::Sends => 2,
            Doing::Within(call) if waiting && matches!(call.meaning, Meaning::Waits | Meaning::Device) => 3,
            Doing::Within(call) if waiting && call.meaning == Meaning::Polls && thread.own.is_some() => 4,
            Doing::Within(call) if waiting && call.awaits_peers() => 5,
            Doing::Stopped | Doing::Traced | Doing::Uninterruptible(_) => 6,
            Doing::Blocked(_) if self.mutex_cycle(thread).is_some() => 7,
            Doing::Blocked(_) if thread.mutex_owner().is_some() && thread.thread.tid == self.state.pid => 8,
            _ if computes(thread) => 9,
            Doing::Blocked(_) if thread.mutex_owner().is_some() => 10,
            // In a parallel region or a task it is the program's work that stands still.
            Doing::Blocked(_) | Doing::Sleeping if thread.is_worker() => 11,
            Doing::Within(call)
                if call.is_in_team() && (call.meaning == Meaning::Lock || thread.lock_name().is_some()) =>
            {
                12
            }
            Doing::Within(call) if call.is_in_team() => 13,
            Doing::Blocked(_) | Doing::Sleeping => 14,
            Doing::Exited => 16,
            _ => 15,
        };
        // Of a team that waits in several places, the odd one out is what the rest wait for.
        let company = |thread: &ThreadView| match thread.within() {
            Some(call) if call.is_in_team() => {
                let alike = self.threads.iter().filter(|other| other.own_frame() == thread.own_frame());
                (alike.count(), thread.thread.tid == self.state.pid)
            }
            _ => (0, false),
        };
        let key = |&i: &usize| (weight(&self.threads[i]), company(&self.threads[i]));
        (0..self.threads.len()).min_by_key(key).unwrap_or(0)
    }

    /// Whether it will never communicate again.
    pub fn is_gone(&self) -> bool {
        matches!(self.status, Status::Finalized | Status::Exited)
    }

    /// Whether it has exited without `MPI_Finalize`, and so perhaps in the middle of a call.
    pub fn has_vanished(&self) -> bool {
        self.status == Status::Exited && self.state.phase != Phase::Finalized
    }

    /// Whether it may have begun its part of an operation, and does nothing to finish it.
    pub fn is_absent(&self) -> bool {
        self.status == Status::Outside || self.has_vanished()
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

    /// The routine that it waits in.
    pub fn routine(&self) -> &str {
        match (self.waits.first(), self.lead().map(|lead| &lead.doing)) {
            (Some((_, call)), _) => &call.name,
            (None, Some(Doing::Mpi(routine))) => routine,
            (None, Some(Doing::Within(call))) if self.status == Status::Waiting => {
                let frame = self.lead().and_then(ThreadView::call);
                frame.and_then(|frame| frame.function.as_deref()).unwrap_or(call.layer)
            }
            _ => "MPI",
        }
    }

    pub fn polls(&self) -> bool {
        is_poll(self.routine())
    }

    /// ` at hydro.c:212`, ` in advance`, or nothing.
    pub fn at(&self) -> String {
        self.lead().map_or(String::new(), ThreadView::at)
    }
}
