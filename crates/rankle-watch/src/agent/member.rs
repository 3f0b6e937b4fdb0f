//! One rank on this node: its processes, and the signs of progress in them.

use super::resources::Ranked;
use crate::containers::{self, ThreadIds};
use crate::launchers::{is_launcher, is_wrapper};
use crate::memory::Memory;
use crate::procfs::{self, Family, Io, Process};
use crate::run::witness;
use rankle_model::{PastCall, Phase, Rank, RankState, Seconds, State};
use rankle_shm::{RECENT, Recent};
use std::sync::Arc;

/// A rank's children beyond this many are not sampled.
const CHILDREN: usize = 16;

#[derive(Clone, Copy, Default, PartialEq)]
struct Counts {
    calls: u32,
    polls: u32,
    completed: u32,
}

/// What a look at the shared memory showed.
#[derive(Default)]
pub struct Beat {
    pub completed: u32,
    /// It began a call, or began to poll.
    pub stirred: bool,
    pub in_mpi: bool,
}

pub struct Member {
    /// The number that the launcher gave it.
    pub launched_as: Rank,
    /// The process that the launcher started.
    pub root: Process,
    /// The process with the MPI library, where the probe has told of one.
    program: Option<Process>,
    memory: Option<Arc<Memory>>,
    /// That process is in a pid namespace, whose ids are those in the memory.
    has_own_ids: bool,
    /// Where the root is a container's runtime, the command that it runs.
    pub payload: Option<Process>,
    /// Its main thread's state at the last look; `None` when the rank has exited.
    pub state: Option<State>,
    /// It launches other ranks, and so is none itself.
    pub launches: bool,
    /// How long it has been in one blocking MPI call.
    pub blocked_for: Seconds,
    /// Its launcher will start it again if it fails.
    pub retried: bool,
    /// Its resident memory at the last look, in bytes.
    pub resident: Option<u64>,
    /// Its children that are ranks themselves.
    pub forks: Vec<u32>,
    /// Where its processes keep the end of their stderr, by pid.
    tails: Vec<(u32, u64)>,
    /// Its MPI program's pid, and the limits that this started with. What it sets itself is no oddity.
    pub first_limits: Option<(u32, Arc<str>)>,
    counts: Counts,
    polling: bool,
    phase: Phase,
    mix: Vec<u8>,
    io: Io,
}

impl Member {
    pub fn new(launched_as: Rank, root: Process) -> Member {
        Member {
            launched_as,
            root,
            program: None,
            memory: None,
            has_own_ids: false,
            payload: None,
            state: Some(State::Running),
            launches: false,
            blocked_for: 0.0,
            retried: will_be_retried(root.pid),
            resident: None,
            forks: Vec::new(),
            tails: Vec::new(),
            first_limits: None,
            counts: Counts::default(),
            polling: false,
            phase: Phase::Unknown,
            mix: vec![0; rankle_shm::ROUTINES.len()],
            io: Io::default(),
        }
    }

    /// Takes note of a process of this rank that has an MPI library, or that enters `MPI_Init`.
    /// Once one has, MPI programs that it starts in turn are only its children.
    pub fn found_program(&mut self, process: Process, memory: Option<Memory>) {
        let current = self.program.filter(|current| *current != process && current.is_alive());
        if current.is_none() || self.memory.is_none() && memory.is_some() {
            *self = Member {
                program: Some(process),
                memory: memory.map(Arc::new),
                has_own_ids: containers::inner_id(process.pid).is_some(),
                payload: self.payload,
                io: self.io,
                tails: std::mem::take(&mut self.tails),
                ..Member::new(self.launched_as, self.root)
            };
        }
    }

    /// The process whose end is the rank's.
    pub fn main(&self) -> Process {
        self.program.or(self.payload).unwrap_or(self.root)
    }

    pub fn is(&self, pid: u32) -> bool {
        pid == self.root.pid || pid == self.main().pid
    }

    pub fn note_tail(&mut self, pid: u32, address: u64) {
        self.tails.retain(|tail| tail.0 != pid);
        if self.tails.len() > CHILDREN {
            self.tails.retain(|tail| procfs::stat(tail.0).is_some());
        }
        self.tails.push((pid, address));
    }

    pub fn note_limits(&mut self, pid: u32) {
        if self.first_limits.as_ref().is_none_or(|first| first.0 != pid) {
            self.first_limits = procfs::text(pid, "limits").map(|text| (pid, text.into()));
        }
    }

    pub fn tail_of(&self, pid: u32) -> Option<u64> {
        self.tails.iter().find(|tail| tail.0 == pid).map(|tail| tail.1)
    }

    /// The latest MPI calls of a thread, or of the busiest if that has made none; oldest first.
    pub fn past_calls(&self, tid: u32) -> Vec<PastCall> {
        let threads = self.memory.iter().flat_map(|memory| memory.threads());
        let tid = containers::inner_id(tid).unwrap_or(tid);
        let Some(thread) =
            threads.max_by_key(|thread| (thread.tid.get() == tid && tid != 0, thread.calls.get()))
        else {
            return Vec::new();
        };
        let last = thread.calls.get() as usize;
        let words = (1..=RECENT).map(|ahead| thread.recent[(last + ahead) % RECENT].get());
        let calls = words.filter(|&word| word != 0).map(Recent::unpack).filter_map(|call| {
            let name = format!("MPI_{}", rankle_shm::ROUTINES.get(call.routine as usize)?.name);
            Some(PastCall { name: name.into(), peer: call.peer.try_into().ok(), site: call.site })
        });
        calls.collect()
    }

    pub fn completed(&self) -> u64 {
        self.memory
            .iter()
            .flat_map(|memory| memory.threads())
            .map(|thread| thread.completed.get() as u64)
            .sum()
    }

    pub fn ranked(&self) -> Ranked {
        Ranked {
            launched_as: self.launched_as,
            rank: self.rank(),
            pid: self.state.map(|_| self.main().pid),
            is_program: self.program.is_some(),
            operations: self.completed(),
            memory: self.memory.clone().filter(|memory| memory.world().is_some()),
        }
    }

    /// When it entered `MPI_Init`, and when it left.
    pub fn init_times(&self) -> Option<(Seconds, Seconds)> {
        let [entered, left] =
            self.memory.as_ref()?.head().init_times.each_ref().map(|time| time.get() as f64 * 1e-9);
        (left > 0.0 && self.world()?.1 > 1).then_some((entered, left))
    }

    pub fn world(&self) -> Option<(u32, u32)> {
        self.memory.as_ref()?.world()
    }

    pub fn rank(&self) -> Rank {
        self.world().filter(|world| world.1 > 1).map_or(self.launched_as, |world| world.0)
    }

    pub fn phase(&self) -> Phase {
        match (&self.memory, self.program) {
            (Some(memory), _) => memory.phase(),
            (None, Some(_)) => Phase::Loaded,
            (None, None) => Phase::Unknown,
        }
    }

    /// Reads the counters in shared memory, which takes no system call.
    pub fn beat(&mut self, seconds: Seconds) -> Beat {
        let Some(memory) = &self.memory else { return Beat::default() };
        let mut now = Counts { completed: memory.head().missed.get(), ..Counts::default() };
        let (mut inside, mut last_polled) = (false, false);
        for thread in memory.threads() {
            now.calls = now.calls.wrapping_add(thread.calls.get());
            now.polls = now.polls.wrapping_add(thread.polls.get());
            now.completed = now.completed.wrapping_add(thread.completed.get());
            inside |= thread.inside.get() != 0;
            last_polled |= rankle_shm::ROUTINES
                .get(thread.routine.get() as usize)
                .is_some_and(|routine| routine.shape.is_poll());
        }
        let (before, phase) = (std::mem::replace(&mut self.counts, now), memory.phase());
        let (called, polled) = (now.calls != before.calls, now.polls != before.polls);
        // The wait is timed from when the last rank began it, not from the last completion.
        let stirred = called || polled && !self.polling || std::mem::replace(&mut self.phase, phase) != phase;
        self.polling = !called && (self.polling || polled);
        self.blocked_for = if inside && now == before { self.blocked_for + seconds } else { 0.0 };
        Beat {
            completed: now.completed.wrapping_sub(before.completed),
            stirred,
            in_mpi: inside || polled && last_polled,
        }
    }

    /// Marks the routines that have completed since the last call.
    pub fn mark_routines(&mut self, marks: &mut [bool]) {
        let Some(memory) = &self.memory else { return };
        let mut sums = [0u8; 160];
        for thread in memory.threads() {
            sums.iter_mut().zip(&thread.mix).for_each(|(sum, count)| *sum = sum.wrapping_add(count.get()));
        }
        for ((mark, before), now) in marks.iter_mut().zip(&mut self.mix).zip(sums) {
            *mark |= std::mem::replace(before, now) != now;
        }
    }

    /// Reads `/proc`, and returns its processes' I/O since the last look.
    pub fn look(&mut self, family: &Family) -> Io {
        let root = self.root.stat();
        let program =
            self.program.and_then(|program| if program == self.root { root.clone() } else { program.stat() });
        if program.is_none() && self.memory.is_none() {
            self.program = None;
        }
        // After MPI_Finalize, what is left of the rank is the script around it.
        let ended_early = self.memory.is_some() && self.phase() != Phase::Finalized;
        self.state = program.as_ref().or(root.as_ref().filter(|_| !ended_early)).map(|stat| stat.state);
        if self.state.is_none() {
            return Io::default();
        }
        let resident = program.as_ref().or(root.as_ref()).map(|stat| stat.resident);
        self.resident = resident.filter(|&bytes| bytes > 0).or(self.resident);
        let tree =
            family.tree(if root.is_some() { self.root.pid } else { self.program.unwrap_or(self.root).pid });
        let launcher = |pid: &u32| {
            let watches = || procfs::rankle_role(*pid).is_some_and(|role| role != "enter");
            procfs::stat(*pid)
                .is_some_and(|stat| is_launcher(&stat.name) || stat.name == "rankle" && watches())
        };
        self.launches = self.memory.is_none() && tree.iter().any(launcher);
        let io = tree
            .iter()
            .filter_map(|&pid| procfs::io(pid))
            .fold(Io::default(), |sum, io| sum.combine(io, u64::wrapping_add));
        std::mem::replace(&mut self.io, io).combine(io, u64::abs_diff)
    }

    pub fn is_alive(&self) -> bool {
        self.root.is_alive() || self.program.is_some_and(Process::is_alive)
    }

    /// The rank's own process first and then others of it, and whether that is a script's command.
    pub fn processes(&self, family: &Family) -> (Vec<u32>, bool) {
        let program = self.program.filter(|program| program.is_alive());
        let name = |pid: u32| procfs::stat(pid).map(|stat| stat.name).unwrap_or_default();
        let mut tree = family.walk(program.unwrap_or(self.root).pid, |pid| !self.forks.contains(&pid));
        tree.retain(|pid| !self.forks.contains(pid));
        tree[1..].sort_unstable();
        let mut scripted = false;
        if program.is_none() && tree.len() > 1 {
            let is_bystander = |name: String| name == witness::NAME || containers::is_runtime(&name);
            let others = Vec::from_iter(tree.iter().copied().filter(|&pid| !is_bystander(name(pid))));
            if !others.is_empty() {
                tree = others;
            }
            let has_mpi = tree.iter().position(|&pid| procfs::maps(pid).contains("/libmpi"));
            // A script's process has the script's name, and its interpreter as executable.
            let wraps = |pid: u32| {
                let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
                program.file_name().and_then(|name| name.to_str()).is_some_and(is_wrapper)
            };
            let main = has_mpi.or_else(|| tree.iter().position(|&pid| !wraps(pid))).unwrap_or(0);
            scripted = has_mpi.is_none() && main > 0;
            tree.swap(0, main);
        }
        tree.truncate(1 + CHILDREN);
        (tree, scripted)
    }

    /// Everything but the stacks. `size` is the number of ranks that were launched.
    pub fn describe(&self, size: u32) -> RankState {
        let unprobed = match (&self.memory, self.world()) {
            (Some(memory), _) if !memory.knows_abi() => {
                Some("this MPI's binary interface is not one that rankle knows")
            }
            (_, Some((_, 1))) if size > 1 => {
                Some("MPI_COMM_WORLD has one rank, so the launcher does not match this MPI")
            }
            _ => None,
        };
        let pid = self.program.unwrap_or(self.root).pid;
        let mut mpi = self.memory.as_deref().filter(|_| unprobed.is_none()).and_then(Memory::read);
        let ids = self.has_own_ids.then(|| ThreadIds::of(pid));
        for thread in mpi.iter_mut().flat_map(|mpi| &mut mpi.threads) {
            thread.tid = ids.as_ref().map_or(thread.tid, |ids| ids.outer(thread.tid));
            let polling = thread.call.as_ref().is_some_and(|call| call.polling);
            thread.user_time = polling.then(|| procfs::user_time(pid, thread.tid)).flatten();
        }
        RankState {
            rank: self.rank(),
            pid,
            state: Some(self.state.unwrap_or(State::Exited)),
            phase: self.phase(),
            mpi: mpi.map(Into::into),
            unprobed: unprobed.map(str::to_owned),
            ..RankState::default()
        }
    }
}

/// torchrun tells its workers how often it has restarted them, and how often it will.
fn will_be_retried(pid: u32) -> bool {
    let environment = procfs::environment(pid).unwrap_or_default();
    let number = |name| environment.get(name)?.parse::<u32>().ok();
    number("TORCHELASTIC_RESTART_COUNT")
        .zip(number("TORCHELASTIC_MAX_RESTARTS"))
        .is_some_and(|(done, most)| done < most)
}
