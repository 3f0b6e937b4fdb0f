//! Windows and files. Each is followed as a communicator of its own, with its parent's group.

use super::HANDLES;
use crate::abi::int_at;
use crate::exports::Call;
use crate::rank::Rank;
use rankle_shm::{Epoch, Object, Op, Shape, Thread, flag, kind};

impl Rank {
    /// Runs a routine on a window or a file, and returns its result and whether it completed anything.
    ///
    /// What is inlined into the wrappers is compiled once for each of them, whatever its shape.
    #[inline(never)]
    pub fn on_object<const N: usize>(&self, thread: &Thread, shape: Shape, call: Call<N>) -> (i32, bool) {
        let (routine, first) = (call.routine, call.word(0));
        let on = |object, handle| self.collective_on(routine, self.object(object, handle), None);
        let op = match shape {
            Shape::Make(_, comm) => self.collective(routine, call.word(comm as usize), None),
            Shape::On(object, at) => on(object, call.word(at as usize)),
            Shape::FileEnd => self.latest_collective(routine, first),
            Shape::Free(object) => self.object_freed(object, routine, first),
            Shape::Window(step) => self.epoch_begun(step, &call),
            _ => on(Object::File, first),
        };
        // Even a non-blocking routine may exchange offsets before it returns.
        thread.ops[0].set(op);
        let result = call.forward();
        match shape {
            Shape::Make(object, _) if result == 0 => self.object_made(object, call.last(), op),
            Shape::FileRequest if result == 0 => self.request_made(call.last(), op, flag::ACTIVE),
            Shape::Window(step) => self.epoch_ended(step, op, result),
            _ => {}
        }
        let completed = match shape {
            Shape::FileRequest => false,
            Shape::Window(Epoch::Test) => result != 0 || int_at(call.word(1), 0) != 0,
            _ => true,
        };
        (result, completed)
    }

    /// A key among the communicators' handles. A file's handle is a pointer in every ABI.
    #[inline(always)]
    fn key(&self, object: Object, register: usize) -> usize {
        match object {
            Object::Window => self.mpi.abi.handle(register) ^ 1 << 63,
            Object::File => register ^ 1 << 62,
        }
    }

    fn key_at(&self, object: Object, pointer: usize) -> usize {
        let handle = match object {
            // SAFETY: MPI requires a pointer to a file's handle here, and uses it itself.
            Object::File if pointer != 0 => unsafe { (pointer as *const usize).read_unaligned() },
            _ => self.mpi.abi.handle_at(pointer, 0),
        };
        self.key(object, handle)
    }

    /// The reference for a handle, or zero if it is not followed.
    #[inline(always)]
    pub(super) fn object(&self, object: Object, register: usize) -> u32 {
        HANDLES.get(self.key(object, register) as u64)
    }

    #[inline(never)]
    fn object_made(&self, object: Object, output: usize, made_by: Op) {
        self.add_twin(self.key_at(object, output), made_by);
    }

    /// Counts the collective that frees it. The handle may be reused before that returns.
    #[inline(never)]
    fn object_freed(&self, object: Object, routine: u8, pointer: usize) -> Op {
        let key = self.key_at(object, pointer);
        let op = self.collective_on(routine, HANDLES.get(key as u64), None);
        self.comm_freed(key);
        op
    }

    /// No other collective may come between the two halves of a split one.
    fn latest_collective(&self, routine: u8, file: usize) -> Op {
        let reference = self.object(Object::File, file);
        let tag = self.shared.comm(reference).map_or(0, |file| file.entered.get() as i32);
        Op { kind: kind::COLLECTIVE, routine, comm: reference, peer: 0, tag }
    }
}
