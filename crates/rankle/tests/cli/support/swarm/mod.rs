//! Simulated agents of a large job with a planted fault. They write what real agents write, through
//! the real writer, for a 3-D solver on Open MPI that has run for twenty minutes.

mod gauges;
mod portraits;
mod ranks;
mod stacks;

use rankle_model::fingerprint::{Bundles, Trouble};
use rankle_model::{Basis, Case, Cause, Failure, Occasion, Rank, RankState, Reason, Scene, Seconds};
use rankle_model::{Sender, Signal, Snapshot, State};
use rankle_record::{Entry, Folder, Order, Pulse, Writer};
use std::ops::Range;
use std::path::Path;

pub const PER_NODE: u32 = 16;
pub const STEP: u32 = 2_740_882_932;
/// When the job began, and how long it was healthy.
const BEGAN: Seconds = 1_798_207_079.25;
const HEALTHY: Seconds = 1200.0;
const STALL: Seconds = 60.0;
const PULSE_PERIOD: Seconds = 15.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The culprit loops. Its neighbours wait for its halos, and the rest in a collective.
    Loop,
    /// The same without a collective, so that each rank waits for those nearer to the culprit.
    Wavefront,
    /// The culprit calls `MPI_Bcast` where the rest call `MPI_Allreduce`.
    Mismatch,
    /// Every rank receives from the next.
    Cycle,
    /// The culprit loops, and every other rank receives from any.
    Wildcards,
    /// All have entered a collective that never ends.
    Network,
    /// The culprit dies of SIGSEGV, every node takes a scene, and the launcher ends the rest.
    Crash,
    /// Every rank dies of SIGSEGV at the same line.
    AllCrash,
}

pub struct Swarm {
    /// A power of two.
    pub nodes: u32,
    pub fault: Fault,
    code: stacks::Code,
    routines: ranks::Routines,
    facts: Bundles,
}

impl Swarm {
    pub fn new(nodes: u32, fault: Fault) -> Swarm {
        assert!(nodes.is_power_of_two() && nodes >= 4);
        Swarm {
            nodes,
            fault,
            code: stacks::Code::new(),
            routines: ranks::Routines::new(),
            facts: portraits::facts(),
        }
    }

    pub fn size(&self) -> u32 {
        self.nodes * PER_NODE
    }

    pub fn culprit(&self) -> Rank {
        self.size() / 8 * 5 + 7
    }

    pub fn host(&self, node: u32) -> String {
        format!("nid{node:06}")
    }

    fn ranks(&self, node: u32) -> Range<Rank> {
        node * PER_NODE..(node + 1) * PER_NODE
    }

    /// `quiet` is how long there has been no progress.
    pub fn pulse(&self, node: u32, at: Seconds, operations: u64, quiet: Seconds) -> Pulse {
        Pulse {
            host: self.host(node),
            step: STEP,
            at,
            ranks: self.ranks(node).collect(),
            size: self.size(),
            operations,
            quiet,
            longest_gap: Some(0.412_345_678 + f64::from(node % 97) / 1013.0),
            all_blocked: quiet > 4.0 && node != self.culprit() / PER_NODE,
            since_signs: [quiet + 0.100_731_22; 3],
            ..Pulse::default()
        }
    }

    /// A node's answer to an order. `samples` is 12 with stacks, and 0 without.
    pub fn snapshot(&self, node: u32, round: u32, samples: usize) -> Snapshot {
        self.snapshot_of(node, self.ranks(node), round, samples)
    }

    /// What the coordinator looks up for the frames that the nodes leave unread.
    pub fn lines(&self) -> Entry {
        Entry::Lines(self.code.lookups())
    }

    fn snapshot_of(&self, node: u32, ranks: Range<Rank>, round: u32, samples: usize) -> Snapshot {
        let mut camera = stacks::Camera::new(&self.code, node);
        let state = |rank| {
            let (state, place) = self.state(rank);
            let processes = Vec::from_iter((samples > 0).then(|| camera.shoot(state.pid, place, samples)));
            RankState { processes, ..state }
        };
        let ranks = ranks.map(state).collect();
        let quiet = if self.crashes() { 0.7 } else { STALL + f64::from(round) };
        Snapshot { host: self.host(node), round, quiet, ranks, table: camera.table, ..Snapshot::default() }
    }

    fn crashes(&self) -> bool {
        matches!(self.fault, Fault::Crash | Fault::AllCrash)
    }

    fn scene(&self, at: Seconds, failures: Vec<Failure>, snapshot: Snapshot) -> Entry {
        let size = self.size();
        Entry::Scene(Scene { step: STEP, at, size, failures, has_rhythm: true, snapshot, ..Scene::default() })
    }

    fn failures(&self, ranks: Range<Rank>, at: Seconds, signal: &Signal) -> Vec<Failure> {
        let failure = |rank| Failure {
            rank,
            pid: ranks::pid(rank),
            tid: ranks::pid(rank),
            at: at + f64::from(rank % 1009) * 1e-6,
            cause: Cause::Signal(signal.clone()),
            calls: self.past_calls(rank),
            resident: Some(gauges::resident(rank)),
            ..Failure::default()
        };
        ranks.map(failure).collect()
    }

    /// Each failure is written at once, then its gauges, and then again with the node's stacks.
    fn crash(&self, node: u32, entries: &mut Vec<Entry>) {
        let (at, all, culprit) = (BEGAN + HEALTHY, self.ranks(node), self.culprit());
        let dead = match self.fault {
            Fault::AllCrash => all.clone(),
            _ if all.contains(&culprit) => culprit..culprit + 1,
            _ => 0..0,
        };
        let fault = Signal { number: libc::SIGSEGV, code: 1, address: Some(8), ..Signal::default() };
        let failures = self.failures(dead.clone(), at, &fault);
        if !dead.is_empty() {
            entries.push(self.scene(at + 0.01, failures.clone(), self.snapshot_of(node, dead.clone(), 0, 0)));
            entries.push(self.usage(node, Occasion::Failure, HEALTHY + 0.02, dead.clone()));
        }
        let noticed = if dead.is_empty() { 0.7 } else { 0.03 };
        entries.push(self.scene(at + noticed, failures, self.snapshot(node, 0, 1)));
        // The launcher's signals reach the agent in a few batches.
        let sender = Some(Sender { pid: 4100, name: Some("slurmstepd".into()), launcher: true });
        let teardown = Signal { number: libc::SIGTERM, sender, ..Signal::default() };
        for first in all.step_by(4).filter(|_| self.fault == Fault::Crash) {
            let mut failures = self.failures(first..first + 4, at + 3.6, &teardown);
            failures.retain(|failure| failure.rank != culprit);
            entries.push(self.scene(at + 3.61, failures, self.snapshot_of(node, first..first + 4, 0, 0)));
        }
    }

    /// All that a node writes, from the `first_pulse`th of its pulses on.
    fn entries(&self, node: u32, first_pulse: u32) -> Vec<Entry> {
        let end = if self.crashes() { HEALTHY + 4.0 } else { HEALTHY + STALL + 4.0 };
        let pulse = |age: Seconds| {
            let operations = (age.min(HEALTHY) * 2081.0) as u64 + u64::from(node % 13);
            self.pulse(node, BEGAN + age + f64::from(node) * 1.7e-4, operations, (age - HEALTHY).max(0.0))
        };
        let (mut entries, mut written) = (vec![self.portrait(node, Trouble::None)], 0.0);
        for beat in 0..(end / PULSE_PERIOD) as u32 {
            let age = f64::from(beat) * PULSE_PERIOD;
            entries.extend((beat >= first_pulse).then(|| Entry::Pulse(pulse(age))));
            if age - written >= (age / 16.0).max(PULSE_PERIOD) && age <= HEALTHY {
                entries.push(self.usage(node, Occasion::Routine, age, 0..0));
                written = age;
            }
        }
        if self.crashes() {
            self.crash(node, &mut entries);
        } else {
            let signal = Scene { at: BEGAN + end, signal: Some(libc::SIGTERM), ..Scene::default() };
            entries.extend([
                Entry::Snapshot(self.snapshot(node, 1, 0)),
                self.portrait(node, Trouble::Stall),
                self.usage(node, Occasion::Stall, HEALTHY + STALL + 2.0, 0..0),
                Entry::Snapshot(self.snapshot(node, 2, 12)),
                Entry::Scene(signal),
            ]);
        }
        let mut snapshot = self.snapshot(node, 0, 0);
        snapshot.ranks.iter_mut().for_each(|rank| rank.state = Some(State::Exited));
        entries.extend([
            Entry::Departed { step: STEP, snapshot },
            Entry::Pulse(Pulse { ranks: Default::default(), ..pulse(end) }),
            self.usage(node, Occasion::End, end, 0..0),
            Entry::Goodbye,
        ]);
        entries
    }

    fn coordinators_entries(&self) -> Vec<Entry> {
        let start = serde_json::json!({ "start": {
            "program": "srun", "host": self.host(0), "at": BEGAN, "rankle": "0.1.0", "attached": false,
        }});
        let mut entries = vec![serde_json::from_value(start).unwrap(), self.lines()];
        if !self.crashes() {
            let ask = |round| Entry::Order(Order::Snapshot { step: STEP, round, stacks: round == 2 });
            let delay = |node| (self.host(node), 1.1 + f64::from(node % 211) / 97.0);
            let case = Case {
                reason: Reason::Stall { threshold: STALL, basis: Basis::Learned, pattern: false },
                round: 2,
                gap: 1.1,
                quiet: STALL + 3.0,
                size: self.size(),
                delays: (0..self.nodes).map(delay).collect(),
                slurm_job: Some("4172236".into()),
                at: Some(BEGAN + HEALTHY + STALL + 3.0),
                ..Case::default()
            };
            entries.extend([ask(1), ask(2), Entry::Examined(case)]);
        }
        let hosts = (0..self.nodes).map(|node| self.host(node)).collect();
        entries.push(Entry::End { exit_code: Some(if self.crashes() { 139 } else { 124 }), hosts, at: None });
        entries
    }

    /// Leaves each node's part, as a run does whose coordinator is killed at its very end.
    pub fn write_parts(&self, path: &Path) -> Folder {
        self.write(path, 0)
    }

    /// Leaves one file. The pulses that joining would drop are not written.
    pub fn write_joined(&self, path: &Path) {
        join(&self.write(path, u32::MAX));
    }

    fn write(&self, path: &Path, first_pulse: u32) -> Folder {
        let folder = Folder { path: path.to_owned(), run: "20261225-135759-9f3c2a".into() };
        folder.create().unwrap();
        let write = |part, entries: Vec<Entry>| Writer::create(part).unwrap().append(&entries).unwrap();
        write(folder.coordinator_part(), self.coordinators_entries());
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let agents = |first: usize| {
            for node in (first as u32..self.nodes).step_by(threads) {
                write(folder.part(&format!("{}-4200", self.host(node))), self.entries(node, first_pulse));
            }
        };
        std::thread::scope(|scope| (0..threads).for_each(|first| drop(scope.spawn(move || agents(first)))));
        folder
    }
}

pub fn join(folder: &Folder) {
    folder.compact(&folder.parts().unwrap()).unwrap();
}

/// Whether a report is a screen of 45 lines at most, none of which would fill two.
pub fn fits_a_screen(report: &str) -> bool {
    report.lines().count() <= 45 && report.lines().all(|line| line.chars().count() <= 240)
}
