//! Decides which processes on this node are ranks, and of which launch.

use super::charm::Seed;
use super::member::Member;
use super::step::Step;
use crate::containers;
use crate::launchers::{self, Mark};
use crate::memory::Memory;
use crate::procfs::{self, Family, Process};
use crate::session::Policy;
use rankle_model::Rank;
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

/// The step of a command that has no launcher, as a job of one rank.
pub const ALONE: rankle_record::Step = 0;
/// The step of ranks whose launcher sets no variable that rankle knows.
const UNMARKED: rankle_record::Step = 1;

pub struct Roster {
    pub steps: BTreeMap<rankle_record::Step, Step>,
    policy: Policy,
    /// The command of `rankle run -- LAUNCHER`, and the mark that it has merely inherited.
    job: Option<(Process, Option<Mark>)>,
    /// Processes without a mark that are in `MPI_Init`, after which they know their rank.
    unmarked: Vec<(Process, Memory)>,
    seeds: Vec<Seed>,
    /// That command is a launcher.
    pub launching: bool,
    /// Where the probe is on this node, once a process has shown that.
    probe: Option<PathBuf>,
    has_warned: bool,
}

impl Roster {
    pub fn new(policy: Policy) -> Roster {
        Roster {
            steps: BTreeMap::new(),
            policy,
            job: None,
            unmarked: Vec::new(),
            seeds: Vec::new(),
            launching: false,
            probe: None,
            has_warned: false,
        }
    }

    fn step(&mut self, step: rankle_record::Step) -> &mut Step {
        self.steps.entry(step).or_insert_with(|| Step::new(self.policy))
    }

    pub fn add_job(&mut self, root: Process, inherited: Option<Mark>) {
        self.job = Some((root, inherited));
        self.step(ALONE).member(0, root);
    }

    fn mark_of(&self, pid: u32) -> Option<Mark> {
        launchers::mark_of(pid)
            .filter(|mark| self.job.as_ref().is_none_or(|job| job.1.as_ref() != Some(mark)))
    }

    /// The rank that a process is, or belongs to.
    pub fn member_of(&mut self, pid: u32) -> Option<&mut Member> {
        let mark = self.mark_of(pid);
        let launched = mark.as_ref().and_then(|mark| launchers::launched(pid, mark));
        // A container may have kept only some of the rank's variables, or none.
        if launched.as_ref().map_or_else(|| containers::is_inside(pid), |launched| launched.contained)
            && let Some((id, owner)) = self.owner_of(pid, procfs::stat(pid)?.parent)
            && id != ALONE
            && mark.as_ref().is_none_or(|mark| mark.rank == owner.launched_as)
        {
            let rank = owner.launched_as;
            return self.step(id).members.get_mut(&rank);
        }
        let (mark, launched) = mark.zip(launched)?;
        let root = Process::new(launched.root)?;
        let step = self.step(crc32fast::hash(launched.launch.as_bytes()).max(UNMARKED));
        step.stated_size = mark.size.unwrap_or(step.stated_size);
        Some(step.member(mark.rank, root))
    }

    /// A probe's greeting. `has_mpi` is false for any process that merely has a rank variable.
    pub fn greet(&mut self, pid: u32, has_mpi: bool, tail: u64, memory: Option<Memory>) {
        let Some(process) = Process::new(pid) else { return };
        self.learn_probe(pid);
        self.note_payload(pid);
        match (self.member_of(pid), memory) {
            (Some(member), memory) => {
                member.note_tail(pid, tail);
                if has_mpi {
                    member.found_program(process, memory);
                    member.note_limits(pid);
                }
            }
            (None, Some(memory)) => self.unmarked.push((process, memory)),
            (None, None) => self.sow(pid),
        }
    }

    /// Takes a process that has a probe for its rank, if only a container's runtime is around it.
    pub fn note_payload(&mut self, pid: u32) {
        let parent =
            |pid: &u32| Some(procfs::stat(*pid)?.parent).filter(|&p| containers::is_runtime_process(p));
        let Some(runtime) = std::iter::successors(parent(&pid), parent).last() else { return };
        let members = self.steps.values_mut().flat_map(|step| step.members.values_mut());
        for member in members.filter(|member| member.root.pid == runtime && member.payload.is_none()) {
            member.payload = Process::new(pid).filter(|_| !containers::is_runtime_process(pid));
        }
    }

    fn learn_probe(&mut self, pid: u32) {
        self.probe = self
            .probe
            .take()
            .or_else(|| crate::probe::among(procfs::environment(pid)?.get("LD_PRELOAD")?.as_ref()).pop());
    }

    /// Tells once of a container that has kept the probe from a step's first rank.
    pub fn container_trouble(&mut self, step: rankle_record::Step) -> Option<String> {
        let member = self.member(step, 0).filter(|member| !self.has_warned && member.world().is_none())?;
        let (root, pid) = (member.root.pid, *member.processes(&Family::now()).0.first()?);
        self.learn_probe(root);
        let trouble =
            containers::trouble(pid, self.probe.as_ref()?).filter(|_| !containers::is_runtime_process(pid));
        self.has_warned = trouble.is_some();
        trouble
    }

    /// Takes note of a process that charmrun has started, unless it is a child of one.
    fn sow(&mut self, pid: u32) {
        let is_rank = |pid| {
            self.steps.iter().any(|(&id, step)| id != ALONE && step.members.values().any(|m| m.is(pid)))
        };
        let parent = procfs::stat(pid).map_or(0, |stat| stat.parent);
        let is_fork = |seed: &Seed| seed.process.pid == parent && seed.is_runtime();
        if !is_rank(pid)
            && !is_rank(parent)
            && !self.seeds.iter().any(|seed| seed.process.pid == pid || is_fork(seed))
        {
            self.seeds.extend(Seed::new(pid));
        }
    }

    /// Makes ranks of charmrun's processes, once they have their numbers.
    fn place_seeds(&mut self) {
        for mut seed in std::mem::take(&mut self.seeds) {
            let ranks = seed.ranks(&Family::now());
            let id = crc32fast::hash(seed.launch.as_bytes()).max(UNMARKED);
            let mut forks = Vec::new();
            for &(process, rank, size) in &ranks {
                self.step(id).stated_size = size;
                // A process that the program has forked later has its parent's number.
                if self.step(id).member(rank, process).root == process && process != seed.process {
                    forks.push(process.pid);
                }
            }
            if let Some(&(process, rank, _)) = ranks.first() {
                self.step(id).member(rank, process).forks = forks;
            }
            if seed.process.is_alive() && !seed.is_settled() {
                self.seeds.push(seed);
            }
        }
    }

    /// Whether a process is one of charmrun's that is not known as a rank yet.
    pub fn lacks_number(&self, pid: u32) -> bool {
        let parent = procfs::stat(pid).map_or(0, |stat| stat.parent);
        // A fork's parent is another rank.
        let is_placed = self.owner_of(pid, parent).is_some_and(|(step, member)| {
            step != ALONE && (member.is(pid) || self.seeds.iter().all(|seed| seed.process.pid != parent))
        });
        !is_placed && Seed::new(pid).is_some()
    }

    /// Gives a process that is in trouble its place, since that may come before the next search.
    pub fn place_now(&mut self, pid: u32) {
        self.place_unmarked();
        if self.lacks_number(pid) {
            self.search(false);
        }
    }

    pub fn member(&self, step: rankle_record::Step, launched_as: Rank) -> Option<&Member> {
        self.steps.get(&step)?.members.get(&launched_as)
    }

    /// The nearest rank that a process is, or descends from. The process may be gone.
    pub fn owner_of(&self, pid: u32, parent: u32) -> Option<(rankle_record::Step, &Member)> {
        let ancestors = std::iter::successors(Some(parent), |&pid| procfs::stat(pid).map(|stat| stat.parent));
        std::iter::once(pid).chain(ancestors).find_map(|pid| {
            let mut steps = self.steps.iter().rev();
            steps.find_map(|(&id, step)| Some((id, step.members.values().find(|member| member.is(pid))?)))
        })
    }

    /// Whether the end of a step's processes can be a failure of its own. A launcher only passes one on.
    pub fn may_fail(&self, step: rankle_record::Step) -> bool {
        if step == ALONE { !self.launching } else { self.is_watched(step) }
    }

    /// Gives unmarked processes their place, once MPI has told them their rank.
    pub fn place_unmarked(&mut self) {
        for (process, memory) in std::mem::take(&mut self.unmarked) {
            match (memory.world(), self.job.as_ref().map(|job| job.0)) {
                (Some((_, 1)), Some(job)) => {
                    self.step(ALONE).member(0, job).found_program(process, Some(memory))
                }
                (Some((rank, 2..)), _) => {
                    self.step(UNMARKED).member(rank, process).found_program(process, Some(memory))
                }
                (None, _) if memory.knows_abi() && process.is_alive() => {
                    self.unmarked.push((process, memory))
                }
                _ => {}
            }
        }
    }

    /// Finds ranks among the job's descendants, which is the only way to those without a probe.
    pub fn search(&mut self, intrude: bool) {
        match self.job {
            Some((job, _)) => self.search_below(job.pid, intrude),
            None => self.place_seeds(),
        }
    }

    /// What runs under a rankle of its own is left to that, unless `intrude`.
    pub fn search_below(&mut self, root: u32, intrude: bool) {
        let ranks =
            self.steps.iter().filter(|(step, _)| **step != ALONE).flat_map(|(_, step)| step.members.values());
        let known: HashSet<u32> =
            ranks.filter(|member| !member.launches).map(|member| member.root.pid).collect();
        let here = procfs::network(root);
        Family::now().walk(root, |pid| {
            let Some(stat) = (!known.contains(&pid)).then(|| procfs::stat(pid)).flatten() else {
                return false;
            };
            if pid != root && (procfs::network(pid) != here || stat.name == "rankle" && !intrude) {
                return false;
            }
            let passed = launchers::is_launcher(&stat.name)
                || self.member_of(pid).is_none_or(|member| member.launches);
            if passed {
                self.sow(pid);
            }
            passed
        });
        self.place_seeds();
    }

    /// Whether a step has ranks to watch. A script that launches some is not a rank meanwhile.
    pub fn is_watched(&self, step: rankle_record::Step) -> bool {
        self.steps.get(&step).is_some_and(|found| !found.is_launcher())
            && (step != ALONE || self.steps.len() == 1)
    }

    pub fn has_job(&self) -> bool {
        self.job.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.unmarked.is_empty() && self.seeds.is_empty()
    }
}
