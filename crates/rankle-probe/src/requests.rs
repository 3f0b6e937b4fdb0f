//! Requests, from the call that makes one to the wait or test that completes it.
//!
//! MPI overwrites the handle of a request that it completes. So a wait first takes hold of its
//! requests and links them into a list, and afterwards looks at what became of each.

use crate::abi::{Status, int_at};
use crate::channels::is_wildcard;
use crate::comms::group_of;
use crate::exports::Call;
use crate::rank::Rank;
use core::mem::MaybeUninit;
use rankle_shm::{Many, Op, REQUESTS, Request, Thread, flag, kind};

/// Up to this many ignored statuses are collected all the same, to learn a wildcard's source.
const SPARE_STATUSES: usize = 32;
const LINK: u32 = 0xffff;

/// The requests that a thread holds during one call.
pub struct Held {
    first: usize,
    count: usize,
    needs_statuses: bool,
}

impl Rank {
    #[inline(always)]
    fn slot(&self, slot: usize) -> &Request {
        &self.shared.tables.requests[slot % REQUESTS]
    }

    /// The slot of a request that `holder` holds. A handle can be in two slots, when MPI gives
    /// it to one thread before another has returned from the wait that completed it.
    #[inline(always)]
    fn find(&self, handle: usize, holder: u32) -> Option<usize> {
        let handles = &self.shared.tables.handles;
        group_of(handle as u64, REQUESTS)
            .find(|&slot| handles[slot].get() == handle as u64 && self.slot(slot).holder.get() == holder)
    }

    /// Follows the request that a routine has just stored at `output`.
    #[inline(always)]
    pub fn request_made(&self, output: usize, op: Op, flags: u32) {
        let handle = self.mpi.abi.handle_at(output, 0);
        let handles = &self.shared.tables.handles;
        // Both families give one shared handle to every send that completes at once.
        let slot = self.find(handle, 0).or_else(|| {
            group_of(handle as u64, REQUESTS).find(|&slot| {
                handles[slot].get() == 0 && handles[slot].claim(0, handle as u64, self.contended)
            })
        });
        let Some(request) = slot.map(|slot| self.slot(slot)) else {
            if op.kind == kind::RECEIVE || flags & flag::PERSISTENT != 0 {
                self.lose_count(op.comm);
            }
            return;
        };
        request.op.set(op);
        request.link.set(request.link.get() & LINK | flags);
    }

    #[inline(always)]
    pub fn started(&self, array: usize, count: i32) {
        for position in 0..count.max(0) as usize {
            if let Some(slot) = self.find(self.mpi.abi.handle_at(array, position), 0) {
                let request = self.slot(slot);
                request.link.set(flag::PERSISTENT | flag::ACTIVE);
                self.begun(request.op.get());
            }
        }
    }

    pub fn cancelled(&self, handle: usize) {
        // Another thread may be waiting for it, so any holder will do.
        let handles = &self.shared.tables.handles;
        for slot in group_of(handle as u64, REQUESTS).filter(|&slot| handles[slot].get() == handle as u64) {
            self.slot(slot).link.0.fetch_or(flag::CANCELLED, core::sync::atomic::Ordering::Relaxed);
        }
    }

    pub fn request_freed(&self, handle: usize) {
        let Some(slot) = self.find(handle, 0) else { return };
        let (op, link) = (self.slot(slot).op.get(), self.slot(slot).link.get());
        if link & flag::ACTIVE != 0 && (op.kind == kind::RECEIVE || link & flag::CANCELLED != 0) {
            self.lose_count(op.comm);
        }
        self.shared.tables.handles[slot].release();
    }

    /// Notes that `MPI_Request_get_status` found a request incomplete.
    pub fn polled(&self, thread: &Thread, handle: usize) {
        let slot = self.find(handle, 0);
        thread.strangers.set(slot.is_none() as u32);
        if let Some(slot) = slot {
            self.slot(slot).polled_at.set(thread.calls.get());
        }
    }

    /// Runs a wait or a test, and returns its result and whether it completed anything.
    #[inline(always)]
    pub fn complete(&self, thread: &Thread, mut call: Call, many: Many, test: bool) -> (i32, bool) {
        let abi = &self.mpi.abi;
        let (count, array) = if many == Many::One { (1, call.word(0)) } else { (call.int(0), call.word(1)) };
        let count = count.max(0) as usize;
        let held = self.hold(thread, array, count);

        let mut spare = MaybeUninit::<[Status; SPARE_STATUSES]>::uninit();
        let fits = count <= SPARE_STATUSES || many == Many::Any;
        if held.needs_statuses && fits && call.last() == abi.status_ignore {
            call.set_last(spare.as_mut_ptr() as usize);
        }
        let result = call.forward();
        if result != 0 {
            self.abandon(held, array);
            return (result, true);
        }

        let flag_at = call.arguments.len().wrapping_sub(2);
        let succeeded = !test || many == Many::Some || int_at(call.word(flag_at), 0) != 0;
        let listed = match many {
            Many::Any => (succeeded && int_at(call.word(2), 0) >= 0) as usize,
            Many::Some => int_at(call.word(2), 0).max(0) as usize,
            Many::One | Many::All => 0,
        };
        let mut progressed =
            listed > 0 || (matches!(many, Many::One | Many::All) && succeeded && thread.strangers.get() > 0);
        let mut slot = held.first;
        for _ in 0..held.count {
            let request = self.slot(slot);
            let (link, position) = (request.link.get(), request.position.get() as usize);
            // Which of the statuses is this request's, if it is complete.
            let status = match many {
                Many::One | Many::All => succeeded.then_some(position),
                _ if link & flag::PERSISTENT == 0 && abi.handle_at(array, position) != abi.request_null => {
                    None
                }
                Many::Any => (listed == 1 && int_at(call.word(2), 0) as usize == position).then_some(0),
                Many::Some => (0..listed).find(|&i| int_at(call.word(3), i) as usize == position),
            };
            match status {
                Some(index) => {
                    progressed = true;
                    self.retire(slot, link, abi.status_at(call.last(), index));
                }
                None => {
                    // Only a poll leaves its mark: what MPI_Waitany left over is not being polled.
                    request.polled_at.set(if test { thread.calls.get() } else { 0 });
                    request.holder.release();
                }
            }
            slot = (link & LINK) as usize;
        }
        (result, progressed)
    }

    #[inline(always)]
    fn hold(&self, thread: &Thread, array: usize, count: usize) -> Held {
        let mut held = Held { first: 0, count: 0, needs_statuses: false };
        let mut strangers = 0;
        for position in 0..count {
            let handle = self.mpi.abi.handle_at(array, position);
            if handle == self.mpi.abi.request_null || handle == 0 {
                continue;
            }
            let Some(slot) = self.find(handle, 0) else {
                strangers += self.find(handle, thread.number.get()).is_none() as u32;
                continue;
            };
            let request = self.slot(slot);
            let flags = request.link.get() & !LINK;
            if flags & flag::ACTIVE != 0 && request.holder.claim(0, thread.number.get(), self.contended) {
                request.link.set(flags | held.first as u32);
                request.position.set(position as u32);
                held.needs_statuses |= flags & flag::CANCELLED != 0 || is_wildcard(request.op.get());
                (held.first, held.count) = (slot, held.count + 1);
            }
        }
        thread.strangers.set(strangers);
        held
    }

    #[inline(always)]
    fn retire(&self, slot: usize, link: u32, status: Option<usize>) {
        let request = self.slot(slot);
        let op = request.op.get();
        match status {
            _ if link & flag::CANCELLED == 0 => self.ended(op, status),
            Some(status) if self.mpi.ask(self.mpi.test_cancelled, status) == 0 => {
                self.ended(op, Some(status))
            }
            Some(_) if op.kind == kind::RECEIVE => {}
            _ => self.lose_count(op.comm),
        }
        self.let_go(slot, link & flag::PERSISTENT != 0);
    }

    #[inline(always)]
    fn let_go(&self, slot: usize, keep: bool) {
        let request = self.slot(slot);
        request.link.set(if keep { flag::PERSISTENT } else { 0 });
        request.polled_at.set(0);
        // In this order: a thread that is given the same handle must not reuse a dying slot.
        if !keep {
            self.shared.tables.handles[slot % REQUESTS].release();
        }
        request.holder.release();
    }

    /// After an error, nothing is known of what completed.
    #[cold]
    fn abandon(&self, held: Held, array: usize) {
        let mut slot = held.first;
        for _ in 0..held.count {
            let request = self.slot(slot);
            let link = request.link.get();
            self.lose_count(request.op.get().comm);
            if self.mpi.abi.handle_at(array, request.position.get() as usize) == self.mpi.abi.request_null {
                self.let_go(slot, false);
            } else {
                request.holder.release();
            }
            slot = (link & LINK) as usize;
        }
    }
}
