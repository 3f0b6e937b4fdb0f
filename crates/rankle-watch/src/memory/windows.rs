//! Reads a rank's locks and epochs on windows.

use rankle_model::CommId;
use rankle_shm::{Comm, Lock, Object, Op, ROUTINES, Shape, Shared, kind};

fn is_window(comm: &Comm) -> bool {
    let made_by = ROUTINES.get(comm.made_by.get() as usize);
    made_by.is_some_and(|routine| matches!(routine.shape, Shape::Make(Object::Window, _)))
}

/// The window that a call waits on, and the one target of its lock.
pub fn awaited(shared: &Shared, shape: Shape, op: Op) -> (Option<CommId>, Option<u32>) {
    let waits =
        matches!(shape, Shape::Window(_)) && matches!(op.kind, kind::LOCK | kind::POSTS | kind::COMPLETIONS);
    let window = shared.comm(op.comm).filter(|_| waits).map(|window| window.id.get());
    (window, u32::try_from(op.peer).ok().filter(|_| waits && op.kind == kind::LOCK))
}

pub fn locks(shared: &Shared, window: &Comm) -> Vec<(Option<u32>, bool)> {
    let slots = if is_window(window) { &shared.tables.locks[..] } else { &[] };
    let locks = slots
        .iter()
        .map(|slot| Lock::unpack(slot.get()))
        .filter(|lock| lock.window == window.reference.get());
    locks.map(|lock| (u32::try_from(lock.target).ok(), lock.exclusive)).collect()
}

pub fn epochs(shared: &Shared, window: &Comm) -> Vec<(u32, [u32; 3])> {
    let slots = if is_window(window) { &shared.tables.partners[..] } else { &[] };
    let partners = slots.iter().filter(|partner| (partner.key.get() >> 32) as u32 == window.reference.get());
    let counts = partners.map(|partner| {
        let started = partner.started.get();
        let open = started != 0 && partner.started_in.get() == window.access.get();
        (partner.key.get() as u32, [partner.posted.get(), started, started - open as u32])
    });
    counts.collect()
}
