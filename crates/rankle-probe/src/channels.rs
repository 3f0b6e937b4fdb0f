//! Counts of the messages sent to and received from each peer.
//!
//! They tell which requests of an `MPI_Waitall` are still open, which MPI does not reveal, and
//! a message that was never sent from one that never arrived.

use crate::comms::{group_of, home};
use crate::rank::Rank;
use rankle_shm::{ANY, CHANNELS, Channel, Op, kind};

impl Rank {
    /// A point-to-point operation, with wildcards in their neutral form.
    #[inline(always)]
    pub fn message(&self, kind: u8, routine: u8, comm: usize, peer: i32, tag: i32) -> Op {
        let abi = &self.mpi.abi;
        let comm = self.reference(comm);
        let kind = match comm {
            _ if peer == abi.proc_null => kind::NONE,
            0 => kind::OPAQUE,
            _ => kind,
        };
        let peer = if peer == abi.any_source { ANY } else { peer };
        Op { kind, routine, comm, peer, tag: if tag == abi.any_tag { ANY } else { tag } }
    }

    /// Counts `op` if it is a send, or a receive that names its source and tag.
    #[inline(always)]
    pub fn begun(&self, op: Op) {
        if op.kind == kind::SEND {
            if let Some(channel) = self.channel(op.comm, op.peer, op.tag) {
                channel.last_sent_tag.set(op.tag as u32);
                channel.sent.bump(self.contended);
            }
        } else if op.kind == kind::RECEIVE && !is_wildcard(op) {
            self.received(op.comm, op.peer, op.tag);
        }
    }

    /// Counts `op` if it is a wildcard receive, from the address of its status.
    #[inline(always)]
    pub fn ended(&self, op: Op, status: Option<usize>) {
        match status.filter(|_| is_wildcard(op)).map(|status| self.mpi.abi.envelope(status)) {
            Some((peer, tag)) => self.received(op.comm, peer, tag),
            None if is_wildcard(op) => self.lose_count(op.comm),
            None => {}
        }
    }

    /// Takes back the count of a receive that was cancelled in time.
    #[cold]
    pub fn withdrawn(&self, op: Op) {
        if let Some(channel) = (!is_wildcard(op)).then(|| self.channel(op.comm, op.peer, op.tag)).flatten() {
            channel.received.0.fetch_sub(1, core::sync::atomic::Ordering::Relaxed);
        }
    }

    #[inline(always)]
    fn received(&self, comm: u32, peer: i32, tag: i32) {
        if let Some(channel) = self.channel(comm, peer, tag) {
            channel.received.bump(self.contended);
        }
    }

    #[cold]
    pub fn lose_count(&self, comm: u32) {
        if let Some(comm) = self.shared.comm(comm) {
            comm.lossy.set(1);
        }
    }

    #[inline(always)]
    fn channel(&self, comm: u32, peer: i32, tag: i32) -> Option<&Channel> {
        let key = Channel::key(comm, peer, tag);
        let channel = &self.shared.tables.channels[home(key, CHANNELS)];
        if channel.key.get() == key { Some(channel) } else { self.other_channel(comm, key) }
    }

    /// Slots fill in order and never empty, so a key is not behind an empty one.
    #[cold]
    fn other_channel(&self, comm: u32, key: u64) -> Option<&Channel> {
        let group = group_of(key, CHANNELS).map(|slot| &self.shared.tables.channels[slot]);
        let unused = group.clone().find(|channel| match channel.key.get() {
            0 => channel.key.claim(0, key, true) || channel.key.get() == key,
            other => other == key,
        });
        if unused.is_some() {
            return unused;
        }
        for channel in group {
            let old = channel.key.get();
            let (owner, ..) = Channel::parts(old);
            let obsolete = self.shared.comm(owner).is_none_or(|comm| comm.freed.get() != 0);
            if obsolete && channel.key.claim(old, key, true) {
                self.lose_count(owner);
                channel.sent.set(0);
                channel.received.set(0);
                return Some(channel);
            }
        }
        self.lose_count(comm);
        None
    }
}

#[inline(always)]
pub fn is_wildcard(op: Op) -> bool {
    op.kind == kind::RECEIVE && (op.peer == ANY || op.tag == ANY)
}
