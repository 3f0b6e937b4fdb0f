//! Follows a step's PyTorch ranks, which have no probe and whose heartbeats go on through a hang.
//! `/proc` shows, for each thread, whether it has slept and woken, and whether it reads or writes.

use crate::agent::member::Member;
use crate::launchers;
use crate::procfs::{self, Family, Io, Process};
use rankle_diagnose::rhythm::{Lull, Sign};
use rankle_model::{Rank, Seconds};
use std::collections::{BTreeMap, HashMap};

/// A rank is searched for PyTorch at one look in this many, since that reads its memory map.
const SEARCH_EVERY: u32 = 4;
/// More bytes than a heartbeat has: in one look, and in a second.
const BULK: (f64, f64) = (65536.0, 16384.0);
/// The time on a core that shows work: in one look, and as a share.
const BUSY: (Seconds, f64) = (0.015, 0.05);

/// A slow start is a wait too, and must not put the threshold past the watchdog.
const LONGEST_USUAL_WAIT: Seconds = 240.0;

/// Counts for a process's main thread alone.
#[derive(Clone, Copy)]
struct Counts {
    sleeps: u64,
    bytes: u64,
    user_time: Seconds,
}

impl Counts {
    fn read(pid: u32) -> Option<Counts> {
        let text = |file: &str| std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/{file}")).ok();
        let value = |text: &str, name: &str| {
            text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok())
        };
        let io = text("io")?;
        Some(Counts {
            sleeps: value(&text("status")?, "voluntary_ctxt_switches:")?,
            bytes: value(&io, "rchar:")?.wrapping_add(value(&io, "wchar:")?),
            user_time: procfs::user_time(pid, pid)?,
        })
    }
}

#[derive(Default)]
struct Trainer {
    root: Option<Process>,
    looks: u32,
    /// The process that has PyTorch.
    program: Option<Process>,
    /// It is torchrun.
    launcher: Option<Process>,
    counts: HashMap<u32, Counts>,
    parked: Seconds,
}

impl Trainer {
    fn search(&mut self, tree: &[u32]) {
        let is_python = |pid: &&u32| {
            let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
            program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
        };
        for &pid in tree.iter().filter(is_python).take(2) {
            if launchers::is_python_launcher(&procfs::arguments(pid)) {
                return self.launcher = Process::new(pid);
            }
            if procfs::maps(pid).contains("/libc10.so") {
                return self.program = Process::new(pid);
            }
        }
    }

    /// The best sign of progress since the last look, other than bulk.
    fn look(&mut self, root: Process, family: &Family, seconds: Seconds) -> Option<Sign> {
        self.program.take_if(|program| !program.is_alive());
        self.launcher.take_if(|launcher| !launcher.is_alive());
        self.looks += 1;
        let due = self.looks < SEARCH_EVERY || self.looks.is_multiple_of(SEARCH_EVERY);
        if due && self.program.is_none() && self.launcher.is_none() {
            self.search(&family.tree(root.pid));
        }
        let Some(program) = self.program else {
            self.parked = 0.0;
            return None;
        };
        let read = |pid| Some((pid, Counts::read(pid)?));
        let now = family.tree(program.pid).into_iter().filter_map(read).collect();
        let before = std::mem::replace(&mut self.counts, now);
        let pair = |pid: &u32| before.get(pid).zip(self.counts.get(pid));
        let own = pair(&program.pid);
        self.parked =
            if own.is_some_and(|(a, b)| a.sleeps == b.sleeps) { self.parked + seconds } else { 0.0 };
        let works = |(a, b): (&Counts, &Counts)| {
            a.bytes != b.bytes && b.user_time - a.user_time > BUSY.0.max(BUSY.1 * seconds)
        };
        if self.counts.keys().filter_map(pair).any(works) {
            return Some(Sign::Work);
        }
        own.is_some_and(|(a, b)| a.bytes != b.bytes).then_some(Sign::MainThread)
    }
}

#[derive(Default)]
pub struct Torch {
    /// By the number that the launcher gave them.
    trainers: BTreeMap<Rank, Trainer>,
    pub lull: Lull,
    /// The longest time that a main thread was parked and then went on.
    longest_park: Seconds,
}

impl Torch {
    /// `io` is the member's since the last look, which was `seconds` ago.
    pub fn look(&mut self, member: &mut Member, io: Io, family: &Family, seconds: Seconds) {
        let trainer = self.trainers.entry(member.launched_as).or_default();
        if trainer.root != Some(member.root) {
            *trainer = Trainer { root: Some(member.root), ..Trainer::default() };
        }
        let parked = trainer.parked;
        let sign = trainer.look(member.root, family, seconds);
        member.launches |= trainer.launcher.is_some();
        if trainer.parked < parked {
            self.longest_park = self.longest_park.max(parked);
        }
        let bulk = io.bytes() as f64 > BULK.0.max(BULK.1 * seconds);
        // Nothing is known of who does the I/O of a rank that is still loading, or runs something else.
        if let Some(sign) =
            if bulk || trainer.program.is_none() && io.bytes() > 0 { Some(Sign::Bulk) } else { sign }
        {
            self.lull.note(sign);
        }
        self.lull.parked = self.trainers.values().map(|trainer| trainer.parked).fold(0.0, f64::max);
    }

    /// A wait that the job is known to get over, which heartbeats hide from its rhythm.
    pub fn usual_wait(&self) -> Seconds {
        self.longest_park.min(LONGEST_USUAL_WAIT)
    }

    pub fn is_used(&self) -> bool {
        self.trainers.values().any(|trainer| trainer.program.is_some())
    }

    pub fn parked(&self, member: &Member) -> Option<Seconds> {
        let trainer = self.trainers.get(&member.launched_as)?;
        trainer.program.map(|_| trainer.parked)
    }
}
