//! Verdicts on made-up jobs, for the shapes of graph that are hard to bring about in real ones.

use crate::{Detail, examine};
use rankle_model::Certainty::{Likely, Possible, Proven};
use rankle_model::*;

const RUNNING: u32 = 0;
const IN_MPI: u32 = 1;

/// Ranks that all compute, until they are told otherwise.
struct Fake(Vec<RankState>);

fn envelope(peer: impl Into<Option<u32>>, tag: i32) -> Envelope {
    Envelope { comm: WORLD, peer: peer.into(), tag: Some(tag) }
}

fn receive(peer: u32, tag: i32) -> Op {
    Op::Receive(envelope(peer, tag))
}

fn thread(tid: u32, stack: u32) -> Thread {
    let sample = Sample { state: State::Running, stack: Some(stack), syscall: None };
    Thread { tid, samples: vec![sample; 3].into(), ..Thread::default() }
}

impl Fake {
    fn new(size: u32) -> Fake {
        let rank = |rank| RankState {
            rank,
            pid: 1,
            phase: Phase::Running,
            mpi: Some(
                Mpi {
                    threads: vec![MpiThread { tid: 1, ..MpiThread::default() }],
                    comms: vec![Comm { rank, size, ..Comm::default() }].into(),
                    ..Mpi::default()
                }
                .into(),
            ),
            processes: vec![Process { pid: 1, threads: vec![thread(1, RUNNING)], ..Process::default() }],
            ..RankState::default()
        };
        Fake((0..size).map(rank).collect())
    }

    fn mpi(&mut self, rank: u32) -> &mut Mpi {
        self.0[rank as usize].mpi.as_mut().unwrap()
    }

    fn waits(&mut self, rank: u32, name: &str, ops: &[Op]) -> &mut Self {
        let mpi = self.mpi(rank);
        mpi.receives
            .extend(ops.iter().filter_map(|op| if let Op::Receive(e) = op { Some(*e) } else { None }));
        mpi.threads[0].call = Some(
            Call { name: name.into(), any: name == "MPI_Waitany", ops: ops.to_vec(), ..Call::default() }
                .into(),
        );
        self.0[rank as usize].processes[0].threads[0] = thread(1, IN_MPI);
        self
    }

    fn sent(&mut self, from: u32, to: u32, tag: i32) -> &mut Self {
        let channel =
            Channel { peer: to, class: Channel::class_of(tag), sent: 1, received: 0, last_sent_tag: tag };
        self.mpi(from).comms[0].channels.push(channel);
        self
    }

    fn passed(&mut self, ranks: impl IntoIterator<Item = u32>, name: &str) -> &mut Self {
        for rank in ranks {
            let world = &mut self.mpi(rank).comms[0];
            world.entered += 1;
            world.history.push(Collective { name: name.into(), root: None });
        }
        self
    }

    fn enter(&mut self, ranks: impl IntoIterator<Item = u32>, name: &str) -> &mut Self {
        for rank in ranks {
            let number = self.passed([rank], name).mpi(rank).comms[0].entered;
            self.waits(rank, name, &[Op::Collective { comm: WORLD, number, name: name.into() }]);
        }
        self
    }

    fn report(&self, reason: Reason, size: usize) -> Report {
        let frame = |name: &str, module: &str| Frame {
            function: Some(name.into()),
            module: module.into(),
            ..Frame::default()
        };
        let frames = vec![frame("main", "a").into(), frame("PMPI_Wait", "libmpi.so.40").into()];
        let stacks = [vec![0], vec![0, 1]].map(|frames| Stack { frames, truncated: false }).to_vec();
        let snapshot =
            Snapshot { ranks: self.0.clone(), table: StackTable { frames, stacks }, ..Snapshot::default() };
        let case = Case { reason, gap: 1.0, quiet: 70.0, size: size as u32, ..Case::default() };
        let examination =
            Examination { case, first: vec![snapshot.clone()], second: vec![snapshot], ended_after: None };
        examine(&examination, Detail::Folded)
    }

    fn verdict(&self) -> Option<(String, Certainty)> {
        let report = self.report(STALL, self.0.len());
        report.findings.first().map(|finding| (finding.ranks.to_string(), finding.certainty))
    }
}

const STALL: Reason = Reason::Stall { threshold: 60.0, basis: Basis::Learned, pattern: false };

fn blames(ranks: &str, certainty: Certainty) -> Option<(String, Certainty)> {
    Some((ranks.to_owned(), certainty))
}

#[test]
fn blame_passes_along_a_chain_of_neighbours_to_its_end() {
    let mut job = Fake::new(5);
    for rank in 1..5 {
        // Each has its right neighbour's message, and lacks its left neighbour's.
        let right = (rank + 1) % 5;
        job.sent(right, rank, 2).waits(rank, "MPI_Waitall", &[receive(rank - 1, 1), receive(right, 2)]);
    }
    assert_eq!(job.verdict(), blames("0", Likely));
    assert!(
        job.report(STALL, 5).findings[0].spare.is_some(),
        "a learned threshold must not end a rank that computes"
    );
}

#[test]
fn a_message_that_was_sent_and_never_arrived_is_no_deadlock() {
    let mut job = Fake::new(2);
    job.sent(0, 1, 4).waits(0, "MPI_Recv", &[receive(1, 5)]).waits(1, "MPI_Recv", &[receive(0, 4)]);
    assert_eq!(job.verdict(), blames("", Likely));
    assert_eq!(job.report(Reason::Deadlock, 2).findings, []);
}

#[test]
fn a_rank_that_died_within_a_matched_operation_is_waited_for() {
    let (mut collective, mut transfer) = (Fake::new(3), Fake::new(3));
    collective.enter(0..3, "MPI_Allreduce");
    for rank in 0..2 {
        transfer.sent(2, rank, 4).waits(rank, "MPI_Recv", &[receive(2, 4)]);
    }
    for mut job in [collective, transfer] {
        (job.0[2].state, job.0[2].processes) = (Some(State::Exited), Vec::new());
        assert_eq!(job.verdict(), blames("2", Likely));
        let summary = &job.report(STALL, 3).findings[0].summary;
        assert!(summary.contains("for rank 2, which has exited"), "{summary}");
    }
}

#[test]
fn a_cycle_with_a_way_out_is_no_deadlock() {
    for (name, ops) in [
        ("MPI_Waitany", vec![receive(1, 0), receive(2, 0)]),
        ("MPI_Recv", vec![Op::Receive(envelope(None, 0))]),
    ] {
        let mut job = Fake::new(3);
        job.waits(0, name, &ops).waits(1, "MPI_Recv", &[receive(0, 0)]);
        assert_eq!(job.verdict(), blames("2", Likely), "{name}");
    }
}

#[test]
fn a_cycle_is_proven_whatever_the_other_ranks_do() {
    let mut job = Fake::new(8);
    job.waits(0, "MPI_Waitall", &[receive(1, 0), receive(2, 0)]).waits(1, "MPI_Recv", &[receive(0, 0)]);
    assert_eq!(job.verdict(), blames("0-1", Proven));
}

#[test]
fn a_thread_that_may_still_send_or_lost_counts_rule_out_proof() {
    let cycle = || {
        let mut job = Fake::new(2);
        job.waits(0, "MPI_Recv", &[receive(1, 0)]).waits(1, "MPI_Recv", &[receive(0, 0)]);
        job
    };
    let mut job = cycle();
    job.mpi(0).multiple = true;
    assert_eq!(job.verdict(), blames("0-1", Proven));
    let mut sleeper = thread(2, RUNNING);
    sleeper.samples.iter_mut().for_each(|sample| sample.state = State::Sleeping);
    job.0[0].processes[0].threads.push(sleeper);
    assert_eq!(job.verdict(), blames("0-1", Likely));

    let mut job = cycle();
    job.mpi(0).comms[0].lossy = true;
    assert_eq!(job.verdict(), blames("0-1", Likely));
}

#[test]
fn a_mismatch_that_the_library_let_pass_is_not_blamed_for_a_slow_rank() {
    let mut job = Fake::new(4);
    job.passed([0], "MPI_Gatherv").passed(1..4, "MPI_Gather").enter(0..3, "MPI_Barrier");
    assert_eq!(job.verdict(), blames("3", Likely));
}

#[test]
fn a_mismatch_is_found_after_its_rank_has_moved_on() {
    let mut job = Fake::new(4);
    job.passed([1], "MPI_Bcast").enter([1], "MPI_Allreduce").enter([0, 2, 3], "MPI_Allreduce");
    assert_eq!(job.verdict(), blames("1", Proven));
}

#[test]
fn a_master_that_waits_for_computing_workers_is_healthy() {
    assert_eq!(Fake::new(4).waits(0, "MPI_Recv", &[Op::Receive(envelope(None, 0))]).verdict(), None);
}

#[test]
fn ranks_that_were_never_seen_are_only_possibly_the_cause() {
    let mut job = Fake::new(4);
    job.enter(0..4, "MPI_Barrier").0.truncate(2);
    let finding = &job.report(STALL, 4).findings[0];
    assert_eq!((finding.ranks.to_string(), finding.certainty), ("2-3".to_owned(), Possible));
    assert!(finding.spare.is_some());
}

#[test]
fn a_long_ring_and_a_wide_collective_are_diagnosed() {
    const SIZE: u32 = 20_000;
    let mut job = Fake::new(SIZE);
    (0..SIZE).for_each(|rank| _ = job.waits(rank, "MPI_Recv", &[receive((rank + 1) % SIZE, 0)]));
    assert_eq!(job.verdict(), blames("0-19999", Proven));
    assert_eq!(Fake::new(SIZE).enter(1..SIZE, "MPI_Barrier").verdict(), blames("0", Likely));
}

impl Fake {
    /// Gives every rank a window or a file, whose id is 1.
    fn make(&mut self, made_by: &str) -> &mut Self {
        let size = self.0.len() as u32;
        for rank in 0..size {
            self.mpi(rank).comms.push(Comm { id: 1, rank, size, made_by: made_by.into(), ..Comm::default() });
        }
        self
    }

    /// A rank waits in `name` for the last of its exclusive locks.
    fn locks(&mut self, rank: u32, name: &str, targets: &[u32]) -> &mut Self {
        let mpi = self.waits(rank, name, &[Op::Opaque]).mpi(rank);
        mpi.comms[1].locks = targets.iter().map(|&target| (Some(target), true)).collect();
        let call = mpi.threads[0].call.as_mut().unwrap();
        (call.window, call.target) = (Some(1), targets.last().copied());
        self
    }

    fn enter_on_file(&mut self, rank: u32, name: &str) -> &mut Self {
        let file = &mut self.mpi(rank).comms[1];
        (file.entered, file.history) = (1, vec![Collective { name: name.into(), root: None }].into());
        self.waits(rank, name, &[Op::Collective { comm: 1, number: 1, name: name.into() }])
    }
}

#[test]
fn locks_in_opposite_orders_are_likely_a_deadlock() {
    let mut job = Fake::new(3);
    job.make("MPI_Win_create").locks(0, "MPI_Win_lock", &[0, 1]).locks(1, "MPI_Win_unlock", &[1, 0]);
    assert_eq!(job.enter([2], "MPI_Barrier").verdict(), blames("0-1", Likely));
    assert_eq!(job.report(Reason::Deadlock, 3).findings, []);
}

#[test]
fn of_the_ranks_that_compute_only_a_locks_holder_is_blamed() {
    let mut job = Fake::new(4);
    job.make("MPI_Win_create").locks(0, "MPI_Win_lock", &[3]).locks(1, "MPI_Win_lock", &[3]);
    job.mpi(2).comms[1].locks = vec![(None, false)].into();
    assert_eq!(job.verdict(), blames("2", Likely));
}

#[test]
fn collective_writes_that_all_have_entered_get_time_and_prove_nothing() {
    let mut job = Fake::new(2);
    job.make("MPI_File_open")
        .enter_on_file(0, "MPI_File_write_all")
        .enter_on_file(1, "MPI_File_write_at_all");
    assert_eq!(job.verdict(), None);
    job.enter_on_file(1, "MPI_File_sync");
    assert_eq!(job.report(Reason::Deadlock, 2).findings, []);
}
