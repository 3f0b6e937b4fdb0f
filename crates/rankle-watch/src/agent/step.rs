//! The ranks that one launch has on this node, and how they are getting on.

mod torch;

use super::member::Member;
use crate::procfs::{Family, Io, Process};
use crate::session::{self, Policy};
use rankle_diagnose::pace::{Interval, Pace};
use rankle_diagnose::rhythm::{self, Rhythm, Sign};
use rankle_model::{Phase, Rank, RankState, Seconds, Snapshot, State};
use rankle_record::Pulse;
use rankle_stacks::{Capture, Plan, Sampler};
use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Duration;
use torch::Torch;

/// The length of the intervals in which the pace is measured.
const INTERVAL: Seconds = 0.5;
/// A rank that has been in one call for this long is checked for a deadlock, and again as often.
const SETTLED: Seconds = 4.0;
/// Reading binaries from a hung file system never ends; the probes' data is sent without stacks.
const STACK_DEADLINE: Duration = Duration::from_secs(45);

pub struct Step {
    /// By the number that the launcher gave them.
    pub members: BTreeMap<Rank, Member>,
    /// The size of the launch, as the launcher states it.
    pub stated_size: u32,
    policy: Policy,
    rhythm: Rhythm,
    pace: Pace,
    interval: Interval,
    operations: u64,
    age: Seconds,
    course: rankle_model::Course,
    since_look: Seconds,
    since_knot_check: Seconds,
    knot: bool,
    /// The time since any progress other than small reads.
    since_work: Seconds,
    trickle: bool,
    torch: Torch,
    /// The time that has really passed since the last look, which `since_look` may overstate.
    looked_ago: Seconds,
}

impl Step {
    pub fn new(policy: Policy) -> Step {
        Step {
            members: BTreeMap::new(),
            stated_size: 0,
            policy,
            rhythm: Rhythm::default(),
            pace: Pace::new(policy.stall_after),
            interval: Interval::default(),
            operations: 0,
            age: 0.0,
            course: Default::default(),
            since_look: 0.0,
            since_knot_check: 0.0,
            knot: false,
            since_work: 0.0,
            trickle: false,
            torch: Torch::default(),
            looked_ago: 0.0,
        }
    }

    /// The member with this number, which is new unless an earlier one of it still lives.
    pub fn member(&mut self, rank: Rank, root: Process) -> &mut Member {
        if self.members.get(&rank).is_none_or(|member| member.root != root && !member.is_alive()) {
            self.members.remove(&rank);
            self.rhythm.stir();
            self.torch.lull.note(Sign::Bulk);
            // To learn soon whether it is a launcher.
            self.since_look = self.since_look.max(self.look_period() - INTERVAL);
        }
        self.members.entry(rank).or_insert_with(|| Member::new(rank, root))
    }

    pub fn size(&self) -> u32 {
        let worlds = self.members.values().filter_map(Member::world).map(|world| world.1);
        worlds.max().filter(|&size| size > 1).unwrap_or(self.stated_size).max(self.members.len() as u32)
    }

    fn live(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.values().filter(|member| member.state.is_some())
    }

    fn is_suspended(&self) -> bool {
        self.live().next().is_some() && self.live().all(|member| member.state == Some(State::Stopped))
    }

    /// Reading `/proc` is what costs, so it is done only as often as the threshold needs.
    fn look_period(&self) -> Seconds {
        (rhythm::threshold(self.policy.stall_after, None).0 / 8.0).clamp(0.25, 8.0)
    }

    pub fn tick(&mut self, seconds: Seconds) {
        self.rhythm.pass(seconds);
        self.torch.lull.pass(seconds);
        self.looked_ago += seconds;
        self.interval.seconds += seconds;
        let (mut completed, mut stirred, mut starting) = (0, false, false);
        self.interval.outside.resize(self.members.len(), (0, 0.0));
        for (member, outside) in self.members.values_mut().zip(&mut self.interval.outside) {
            let beat = member.beat(seconds);
            completed += beat.completed as u64;
            stirred |= beat.stirred;
            starting |= matches!(member.phase(), Phase::Loaded | Phase::Initializing);
            *outside = (member.rank(), outside.1 + if beat.in_mpi { 0.0 } else { seconds });
        }
        if completed > 0 || stirred {
            (self.since_work, self.trickle) = (0.0, false);
            self.torch.lull.note(Sign::Bulk);
        }
        self.since_work += seconds;
        self.operations += completed;
        self.interval.operations += completed;
        if completed > 0 && !starting && !self.is_suspended() {
            self.rhythm.beat();
        } else if completed > 0 || stirred {
            self.rhythm.stir();
        }

        self.age += seconds;
        if self.members.contains_key(&0) && self.live().next().is_some() {
            self.course.add(((self.age * 1e3) as u64, self.operations, (self.rhythm.quiet() * 1e3) as u64));
        }

        self.since_look += seconds;
        let period = self.look_period();
        let busy = self.operations > 0 && self.rhythm.quiet() < period.min(1.0);
        if self.since_look >= if busy { (1.5 * period).max(2.0) } else { period } {
            self.look();
        }
        if self.interval.seconds >= INTERVAL {
            let mut marks = vec![false; rankle_shm::ROUTINES.len()];
            self.members.values_mut().for_each(|member| member.mark_routines(&mut marks));
            self.interval.routines = (0..marks.len()).filter(|&routine| marks[routine]).collect();
            let interval = std::mem::take(&mut self.interval);
            if !self.is_suspended() {
                self.pace.add(&interval);
            }
        }
        self.since_knot_check += seconds;
        if !self.live().any(|member| member.blocked_for >= SETTLED) {
            self.knot = false;
        } else if self.since_knot_check >= SETTLED {
            self.since_knot_check = 0.0;
            self.knot = rankle_diagnose::has_knot(self.snapshot(0), self.snapshot(0), self.size());
        }
    }

    pub fn look(&mut self) {
        self.since_look = 0.0;
        let (family, alive, suspended) = (Family::now(), self.live().count(), self.is_suspended());
        let looks: Vec<Io> = self.members.values_mut().map(|member| member.look(&family)).collect();
        let seconds = std::mem::take(&mut self.looked_ago);
        for (member, &io) in self.members.values_mut().zip(&looks) {
            self.torch.look(member, io, &family, seconds);
        }
        let mut bytes = looks.iter().map(|io| io.bytes()).fold(0, u64::saturating_add);
        self.interval.bytes += bytes;
        // Small reads may be a slow input, but they may not hide for ever that other ranks wait.
        let threshold = rhythm::threshold(self.policy.stall_after, self.rhythm.longest_gap()).0;
        if !looks.iter().all(|io| io.is_trickle()) {
            self.since_work = 0.0;
            self.trickle = false;
        } else if bytes > 0
            && self.since_work > rhythm::patience(threshold)
            && self.live().any(|member| member.blocked_for > threshold)
        {
            (self.trickle, bytes) = (true, 0);
        }
        // An MPI job's rhythm is in its messages, and start-up reads files in any job.
        // Heartbeats beside a parked rank have a rhythm too, but not the job's.
        let regular = !suspended && self.torch.lull.parked == 0.0;
        if bytes > 0 && self.members.values().all(|member| member.phase() == Phase::Unknown) && regular {
            self.rhythm.beat();
        } else if bytes > 0 || self.live().count() != alive || self.is_launcher() {
            self.rhythm.stir();
        }
    }

    pub fn is_launcher(&self) -> bool {
        self.live().any(|member| member.launches)
    }

    pub fn pulse(&self, host: &str, step: rankle_record::Step) -> Pulse {
        Pulse {
            host: host.to_owned(),
            step,
            at: session::now(),
            ranks: self.live().map(Member::rank).collect(),
            size: self.size(),
            operations: self.operations,
            quiet: self.rhythm.quiet(),
            longest_gap: self.rhythm.longest_gap().map(|gap| gap.max(self.torch.usual_wait())),
            knot: self.knot,
            all_blocked: self.live().all(|member| member.blocked_for >= SETTLED),
            suspended: self.is_suspended(),
            crawling: self.pace.is_crawling(),
            finishing: self
                .members
                .values()
                .any(|member| matches!(member.phase(), Phase::Finalizing | Phase::Finalized)),
            torch: self.torch.is_used(),
            parked: self.torch.lull.parked,
            since_signs: self.torch.lull.since,
            course: self.course.clone(),
        }
    }

    /// What the probes and the last look say.
    pub fn snapshot(&self, round: u32) -> Snapshot {
        let size = self.size();
        let describe =
            |member| RankState { parked: self.torch.parked(member), ..Member::describe(member, size) };
        Snapshot {
            host: session::host(),
            round,
            quiet: self.rhythm.quiet(),
            ranks: self.members.values().map(describe).collect(),
            crawl: self.pace.crawl(),
            trickle: self.trickle,
            frame_rows: rankle_diagnose::frames::users_rows().to_owned(),
            ..Snapshot::default()
        }
    }

    /// Samples the stacks of every rank. [`Stacks::add_to`] completes a later snapshot with them.
    pub fn sample(&self, plan: Plan) -> Stacks {
        let family = Family::now();
        let of = |member: &Member| {
            if member.state.is_some() { member.processes(&family) } else { (Vec::new(), false) }
        };
        let ranks: Vec<(Vec<u32>, bool)> = self.members.values().map(of).collect();
        let pids: Vec<u32> = ranks.iter().flat_map(|rank| rank.0.iter().copied()).collect();
        let deadline = STACK_DEADLINE + plan.interval * plan.samples as u32;
        let (done, result) = mpsc::channel();
        let sampler = std::thread::Builder::new().name("sampler".into()).spawn(move || {
            let mut sampler = Sampler::new();
            let _ = done.send(sampler.capture(&pids, &plan));
        });
        Stacks { ranks, capture: sampler.ok().and_then(|_| result.recv_timeout(deadline).ok()) }
    }
}

pub struct Stacks {
    ranks: Vec<(Vec<u32>, bool)>,
    capture: Option<Capture>,
}

impl Stacks {
    /// Returns how long each rank was held.
    pub fn add_to(self, snapshot: &mut Snapshot) -> Vec<Duration> {
        let (table, processes, pauses) =
            self.capture.map(|c| (c.table, c.processes, c.pauses)).unwrap_or_default();
        let mut processes = processes.into_iter();
        snapshot.table = table;
        for (state, (pids, scripted)) in snapshot.ranks.iter_mut().zip(self.ranks) {
            let missing = |pid| rankle_model::Process {
                pid,
                problem: Some("taking them did not finish in time".into()),
                ..Default::default()
            };
            state.processes =
                pids.iter().map(|&pid| processes.next().unwrap_or_else(|| missing(pid))).collect();
            state.pid = pids.first().copied().unwrap_or(state.pid);
            if scripted && state.phase == Phase::Unknown {
                state.phase = Phase::Script;
            }
        }
        pauses
    }
}
