//! The members of the groups that epochs are opened with.
//!
//! Asking MPI for them may allocate, and in Open MPI takes time that grows with the job. So a group
//! is looked up once, and remembered until it is freed.

use crate::rank::Rank;
use rankle_shm::{U32, U64};

const GROUPS: usize = 64;
/// Room for the 26 neighbours of a cube, and as many again.
const MEMBERS: usize = 64;
/// A group's `count` until its members are written, or for good if they are unknown.
const UNKNOWN: u32 = 0;

struct Group {
    handle: U64,
    /// The number of members, plus one.
    count: U32,
    members: [U32; MEMBERS],
}

static KNOWN: [Group; GROUPS] =
    [const { Group { handle: U64::zero(), count: U32::zero(), members: [const { U32::zero() }; MEMBERS] } };
        GROUPS];

pub fn forget_group(handle: usize) {
    for group in KNOWN.iter().filter(|group| group.handle.get() == handle as u64) {
        group.count.set(UNKNOWN);
        group.handle.release();
    }
}

impl Rank {
    /// The world ranks in a group that MPI has yet to check, if they can be known.
    pub(super) fn members(&self, register: usize) -> Option<impl Iterator<Item = u32>> {
        let handle = self.mpi.abi.handle(register) as u64;
        let known = KNOWN.iter().find(|group| group.handle.get() == handle);
        let group = known.or_else(|| self.learn(handle))?;
        let count = group.count.0.load(core::sync::atomic::Ordering::Acquire).checked_sub(1)?;
        Some(group.members.iter().take(count as usize).map(U32::get))
    }

    #[cold]
    fn learn(&self, handle: u64) -> Option<&'static Group> {
        // A query on the null group would raise an error under another routine's name.
        (handle != self.mpi.abi.group_null as u64).then_some(())?;
        let group = KNOWN.iter().find(|group| group.handle.claim(0, handle, true))?;
        let (ranks, count) = self.mpi.members_of::<MEMBERS>(handle as usize)?;
        group.members.iter().zip(ranks).for_each(|(member, rank)| member.set(rank as u32));
        group.count.0.store(count as u32 + 1, core::sync::atomic::Ordering::Release);
        Some(group)
    }
}
