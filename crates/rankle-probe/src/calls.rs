//! What each shape of routine records before and after it is forwarded.

use crate::abi::{Status, int_at};
use crate::channels::is_wildcard;
use crate::comms::{Origin, forget_group};
use crate::exports::Call;
use crate::rank::{self, Rank};
use core::mem::MaybeUninit;
use rankle_shm::{NO_ROOT, Op, RECENT, Recent, Shape, Thread, flag, kind, phase};

#[inline(always)]
pub fn record<const N: usize>(shape: Shape, call: Call<N>) -> i32 {
    if matches!(shape, Shape::Init) {
        return rank::init(call);
    }
    if matches!(shape, Shape::Abort) {
        crate::death::aborts(call.int(1));
        return call.forward();
    }
    let Some(rank) = Rank::get() else { return call.forward() };
    if matches!(shape, Shape::GroupFree) {
        forget_group(rank.mpi.abi.handle_at(call.word(0), 0));
        return call.forward();
    }
    if matches!(shape, Shape::CommFree) {
        // Even from inside another call, as attribute callbacks do, since the handle is reused.
        rank.comm_freed(rank.mpi.abi.handle_at(call.word(0), 0));
    }
    let Some(thread) = rank.thread() else { return call.forward() };

    // Tools, bindings and the library itself call MPI from inside MPI. An exception or a longjmp
    // may have left the earlier call, though, and then this one is no deeper on the stack.
    let marker = MaybeUninit::<u8>::uninit();
    let here = marker.as_ptr() as u64;
    let poll = shape.is_poll();
    if here < thread.inside.get() {
        let result = call.forward();
        if !poll {
            thread.completed.bump(false);
        }
        return result;
    }
    let routine = call.routine;
    thread.routine.set(routine as u32);
    if !poll {
        let peer = if is_message(shape) { call.int(3) } else { -1 };
        let recent = Recent { routine, peer, site: call.word(0) as u32 ^ here as u32 };
        thread.recent[thread.calls.bump(false) as usize % RECENT].set(recent.pack());
    }
    thread.inside.set(here);
    let (result, progressed) = if let plain_comm @ 1.. = plain_comm(rank, shape, &call) {
        Recorder::<true> { rank, thread, routine, plain_comm }.run(shape, call)
    } else if is_message(shape) {
        unusual(move || Recorder::<false> { rank, thread, routine, plain_comm: 0 }.run(shape, call))
    } else {
        Recorder::<false> { rank, thread, routine, plain_comm: 0 }.run(shape, call)
    };
    thread.inside.set(0);
    if progressed {
        thread.completed.bump(false);
        thread.mix[routine as usize].bump(false);
    }
    if poll && progressed {
        // That ends the spell of polling.
        let recent = Recent { routine, peer: -1, site: here as u32 };
        thread.recent[thread.calls.bump(false) as usize % RECENT].set(recent.pack());
        thread.routine.set(u32::MAX);
    } else if poll {
        thread.polls.bump(false);
    }
    result
}

#[inline(always)]
fn is_message(shape: Shape) -> bool {
    matches!(shape, Shape::Send | Shape::Recv | Shape::Isend | Shape::Irecv | Shape::Sendrecv(_))
}

/// The communicator of a plain call, and otherwise zero. A call is plain if it sends or receives
/// with no wildcard and no null process, which every ABI makes negative.
#[inline(always)]
fn plain_comm<const N: usize>(rank: &Rank, shape: Shape, call: &Call<N>) -> u32 {
    let other = if let Shape::Sendrecv(source) = shape { source as usize } else { 3 };
    let plain = is_message(shape) && call.int(3) | call.int(4) | call.int(other) | call.int(other + 1) >= 0;
    if plain { rank.reference(call.word(other + 2)) } else { 0 }
}

/// Keeps a rare path out of the common one's code.
#[inline(never)]
pub fn unusual<T>(run: impl FnOnce() -> T) -> T {
    run()
}

/// With `PLAIN`, the call is known to be [plain](plain_comm), and most checks fold away.
struct Recorder<'a, const PLAIN: bool> {
    rank: &'a Rank,
    thread: &'a Thread,
    routine: u8,
    plain_comm: u32,
}

impl<const PLAIN: bool> Recorder<'_, PLAIN> {
    /// Returns MPI's result, and whether the call completed an operation.
    #[inline(always)]
    fn run<const N: usize>(&self, shape: Shape, mut call: Call<N>) -> (i32, bool) {
        let Recorder { rank, thread, routine, plain_comm } = *self;
        let abi = &rank.mpi.abi;
        let none = Op::default();
        let opaque = Op { kind: kind::OPAQUE, routine, ..none };
        // The peer and the tag are neighbours in every routine.
        let message = |call: &Call<N>, kind, peer: usize, comm: usize| {
            let (peer, tag) = (call.int(peer), call.int(peer + 1));
            if PLAIN {
                return Op { kind, routine, comm: plain_comm, peer: peer & i32::MAX, tag: tag & i32::MAX };
            }
            rank.message(kind, routine, call.word(comm), peer, tag)
        };
        let collective = |call: &Call<N>, comm: u8, root: u8| {
            rank.collective(
                routine,
                call.word(comm as usize),
                (root != NO_ROOT).then(|| call.int(root as usize)),
            )
        };
        match shape {
            Shape::Send => self.block(message(&call, kind::SEND, 3, 5), none, &mut call),
            Shape::Recv => self.block(none, message(&call, kind::RECEIVE, 3, 5), &mut call),
            Shape::Sendrecv(source) => {
                let (source, comm) = (source as usize, source as usize + 2);
                self.block(
                    message(&call, kind::SEND, 3, comm),
                    message(&call, kind::RECEIVE, source, comm),
                    &mut call,
                )
            }
            Shape::Probe(takes) => {
                let op = message(&call, if takes { kind::RECEIVE } else { kind::PROBE }, 0, 2);
                (self.block(none, op, &mut call).0, takes)
            }
            Shape::Iprobe(takes) => {
                let op = message(&call, if takes { kind::RECEIVE } else { kind::PROBE }, 0, 2);
                self.probe(op, &mut call)
            }
            Shape::Isend => self.post(message(&call, kind::SEND, 3, 5), flag::ACTIVE, &call),
            Shape::Irecv => self.post(message(&call, kind::RECEIVE, 3, 5), flag::ACTIVE, &call),
            Shape::Isendrecv(source) => {
                // One request stands for both halves, and its status is not to be relied on.
                let (source, comm) = (source as usize, source as usize + 2);
                let receive = message(&call, kind::RECEIVE, source, comm);
                rank.begun(message(&call, kind::SEND, 3, comm));
                rank.lose_count(receive.comm);
                self.post(opaque, flag::ACTIVE, &call)
            }
            Shape::SendInit => self.post(message(&call, kind::SEND, 3, 5), flag::PERSISTENT, &call),
            Shape::RecvInit => self.post(message(&call, kind::RECEIVE, 3, 5), flag::PERSISTENT, &call),
            Shape::Start => {
                rank.started(call.word(0), 1);
                (call.forward(), false)
            }
            Shape::Startall => {
                rank.started(call.word(1), call.int(0));
                (call.forward(), false)
            }
            Shape::Wait(many) => rank.complete(thread, call, many, false),
            Shape::Test(many) => rank.complete(thread, call, many, true),
            Shape::GetStatus => {
                let result = call.forward();
                if result == 0 && int_at(call.word(1), 0) == 0 {
                    rank.polled(thread, abi.handle(call.word(0)));
                }
                (result, false)
            }
            Shape::Cancel => {
                rank.cancelled(abi.handle_at(call.word(0), 0));
                (call.forward(), false)
            }
            Shape::RequestFree => {
                rank.request_freed(abi.handle_at(call.word(0), 0));
                (call.forward(), true)
            }
            Shape::Collective(comm, root) => self.block(collective(&call, comm, root), none, &mut call),
            Shape::Icollective(comm, root) => self.post(collective(&call, comm, root), flag::ACTIVE, &call),
            Shape::Derive | Shape::Gather => {
                let op = if matches!(shape, Shape::Derive) { collective(&call, 0, NO_ROOT) } else { opaque };
                let (result, _) = self.block(op, none, &mut call);
                if result == 0 {
                    let gathered = Origin::Gathered(rank.reference(call.word(0)));
                    let origin =
                        if matches!(shape, Shape::Derive) { Origin::Collective(op) } else { gathered };
                    rank.comm_made(call.last(), origin, routine);
                }
                (result, true)
            }
            Shape::Idup(output) => {
                let op = collective(&call, 0, NO_ROOT);
                let (result, _) = self.post(op, flag::ACTIVE, &call);
                if result == 0 {
                    rank.comm_promised(call.word(output as usize), op);
                }
                (result, false)
            }
            Shape::Make(..)
            | Shape::On(..)
            | Shape::FileRequest
            | Shape::FileEnd
            | Shape::Free(_)
            | Shape::Window(_) => rank.on_object(thread, shape, call),
            Shape::Finalize => {
                crate::sitting::sit();
                rank.shared.head.phase.set(phase::FINALIZING);
                let outcome = self.block(none, none, &mut call);
                rank.shared.head.phase.set(phase::FINALIZED);
                outcome
            }
            Shape::Init | Shape::Abort | Shape::CommFree | Shape::GroupFree | Shape::Opaque => {
                self.block(opaque, none, &mut call)
            }
        }
    }

    /// A blocking call. Only `second` can be a receive, and its status is the last argument.
    #[inline(always)]
    fn block<const N: usize>(&self, first: Op, second: Op, call: &mut Call<N>) -> (i32, bool) {
        self.thread.ops[0].set(first);
        self.thread.ops[1].set(second);
        self.rank.begun(first);
        self.rank.begun(second);
        let mut spare = MaybeUninit::uninit();
        self.want_status(second, call, &mut spare);
        let result = call.forward();
        if result == 0 {
            self.rank.ended(second, self.rank.mpi.abi.status_at(call.last(), 0));
        } else {
            self.rank.lose_count(first.comm);
            self.rank.lose_count(second.comm);
        }
        (result, true)
    }

    #[inline(always)]
    fn probe<const N: usize>(&self, op: Op, call: &mut Call<N>) -> (i32, bool) {
        let mut spare = MaybeUninit::uninit();
        self.want_status(op, call, &mut spare);
        let result = call.forward();
        if result == 0 && int_at(call.word(3), 0) != 0 {
            self.rank.begun(op);
            self.rank.ended(op, self.rank.mpi.abi.status_at(call.last(), 0));
            // Seeing a message completes nothing: it can be seen again and again.
            self.thread.probed_at.set(0);
            return (result, op.kind == kind::RECEIVE);
        }
        self.thread.probe.set(op);
        self.thread.probed_at.set(self.thread.calls.get());
        (result, false)
    }

    #[inline(always)]
    fn post<const N: usize>(&self, op: Op, flags: u32, call: &Call<N>) -> (i32, bool) {
        if flags & flag::ACTIVE != 0 {
            self.rank.begun(op);
        }
        let result = call.forward();
        if result == 0 {
            self.rank.request_made(call.last(), op, flags);
        } else {
            self.rank.lose_count(op.comm);
        }
        (result, false)
    }

    #[inline(always)]
    fn want_status<const N: usize>(&self, op: Op, call: &mut Call<N>, spare: &mut MaybeUninit<Status>) {
        if is_wildcard(op) && call.last() == self.rank.mpi.abi.status_ignore {
            call.set_last(spare.as_mut_ptr() as usize);
        }
    }
}
