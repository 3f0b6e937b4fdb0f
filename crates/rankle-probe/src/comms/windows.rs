//! Epochs on windows: the locks that this rank has, and how often it has posted and started for
//! each peer. Each is noted before its call, since a library may block there or at any later step.

use super::{group_of, home};
use crate::exports::Call;
use crate::rank::Rank;
use rankle_shm::{ANY, Epoch, LOCKS, Lock, Object, Op, PARTNERS, Partner, U64, kind};

impl Rank {
    #[inline(always)]
    pub fn epoch_begun<const N: usize>(&self, step: Epoch, call: &Call<N>) -> Op {
        let handle = if step == Epoch::Test { call.word(0) } else { call.last() };
        let window = self.object(Object::Window, handle);
        let op = |kind, peer| Op { kind, routine: call.routine, comm: window, peer, tag: 0 };
        let Some(comm) = self.shared.comm(window) else { return op(kind::OPAQUE, 0) };
        let target = match (step, N) {
            (Epoch::Lock, 4) => Some(call.int(1)),
            (Epoch::Flush | Epoch::Unlock, 2) => Some(call.int(0)),
            _ => None,
        };
        match step {
            // The null process.
            _ if target.is_some_and(|target| target < 0) => op(kind::OPAQUE, 0),
            Epoch::Lock => {
                let exclusive = target.is_some() && call.int(0) == self.mpi.abi.lock_exclusive;
                self.lock(Lock { window, target: target.unwrap_or(ANY), exclusive });
                op(kind::LOCK, target.unwrap_or(ANY))
            }
            Epoch::Flush | Epoch::Unlock => op(kind::LOCK, target.unwrap_or(ANY)),
            Epoch::Post => {
                self.count_epoch(window, call.word(0), None);
                op(kind::OPAQUE, 0)
            }
            Epoch::Start => {
                self.count_epoch(window, call.word(0), Some(comm.access.bump(false)));
                op(kind::POSTS, 0)
            }
            Epoch::Complete => {
                comm.access.bump(false);
                op(kind::POSTS, 0)
            }
            Epoch::Wait | Epoch::Test => op(kind::COMPLETIONS, 0),
        }
    }

    #[inline(always)]
    pub fn epoch_ended(&self, step: Epoch, op: Op, result: i32) {
        if result != 0 {
            self.lose_count(op.comm);
        }
        if op.kind == kind::LOCK && (step == Epoch::Unlock || step == Epoch::Lock && result != 0) {
            let key = Lock { window: op.comm, target: op.peer, exclusive: false }.pack();
            if let Some(slot) = self.lock_slots(key).find(|slot| slot.get() & !1 == key) {
                slot.release();
            }
        }
    }

    #[inline(always)]
    fn lock_slots(&self, packed: u64) -> impl Iterator<Item = &U64> {
        group_of(packed & !1, LOCKS).map(|slot| &self.shared.tables.locks[slot % LOCKS])
    }

    /// A lock that does not fit is merely not named as a cause.
    #[inline(always)]
    fn lock(&self, lock: Lock) {
        let packed = lock.pack();
        self.lock_slots(packed).find(|slot| slot.get() == 0 && slot.claim(0, packed, self.contended));
    }

    /// Counts a post for each member of a group, or with `access`, a start.
    #[inline(never)]
    fn count_epoch(&self, window: u32, group: usize, access: Option<u32>) {
        let Some(members) = self.members(group) else { return self.lose_count(window) };
        for peer in members {
            match (self.partner((window as u64) << 32 | peer as u64), access) {
                (None, _) => self.lose_count(window),
                (Some(partner), None) => _ = partner.posted.bump(false),
                (Some(partner), Some(access)) => {
                    partner.started.bump(false);
                    partner.started_in.set(access);
                }
            }
        }
    }

    fn partner(&self, key: u64) -> Option<&Partner> {
        let partners = &self.shared.tables.partners;
        let home = &partners[home(key, PARTNERS) % PARTNERS];
        if home.key.get() == key {
            return Some(home);
        }
        let mut group = group_of(key, PARTNERS).map(|slot| &partners[slot % PARTNERS]);
        group.clone().find(|partner| partner.key.get() == key).or_else(|| {
            let unused = group.find(|partner| {
                let old = partner.key.get();
                let owner = (old >> 32) as u32;
                let obsolete = self.shared.comm(owner).is_none_or(|window| window.freed.get() != 0);
                let taken = obsolete && partner.key.claim(old, key, true);
                if taken {
                    self.lose_count(owner);
                }
                taken
            })?;
            [&unused.posted, &unused.started, &unused.started_in].iter().for_each(|count| count.set(0));
            Some(unused)
        })
    }
}
