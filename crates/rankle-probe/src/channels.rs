//! Counts of the messages sent to and received from each peer.
//!
//! They tell which requests of an `MPI_Waitall` are still open, which MPI does not reveal, and
//! a message that was never sent from one that never arrived.

use crate::comms::group_of;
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

    /// Counts `op` if it is a send.
    #[inline(always)]
    pub fn begun(&self, op: Op) {
        if op.kind == kind::SEND
            && let Some(channel) = self.channel(op.comm, op.peer, op.tag)
        {
            channel.last_sent_tag.set(op.tag as u32);
            channel.sent.bump(self.contended);
        }
    }

    /// Counts `op` if it is a receive. A wildcard needs the address of its status.
    #[inline(always)]
    pub fn ended(&self, op: Op, status: Option<usize>) {
        if op.kind != kind::RECEIVE {
            return;
        }
        let (peer, tag) = match (is_wildcard(op), status) {
            (false, _) => (op.peer, op.tag),
            (true, Some(status)) => self.mpi.abi.envelope(status),
            (true, None) => return self.lose_count(op.comm),
        };
        if let Some(channel) = self.channel(op.comm, peer, tag) {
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
        let channels = &self.shared.tables.channels;
        group_of(key, CHANNELS)
            .map(|slot| &channels[slot])
            .find(|channel| channel.key.get() == key)
            .or_else(|| self.new_channel(comm, key))
    }

    #[cold]
    fn new_channel(&self, comm: u32, key: u64) -> Option<&Channel> {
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
