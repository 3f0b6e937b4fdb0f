//! Puts each communicator together from what its members know of themselves.

use crate::job::RankView;
use crate::layers::is_file_io;
use rankle_model::{Channel, Comm, CommId, Envelope, WORLD};
use std::collections::HashMap;

/// One group of a communicator: all of it, unless it is an intercommunicator.
pub type GroupKey = (CommId, bool);

/// A rank's position, and whether its lock is exclusive.
type Holder = (usize, bool);

#[derive(Clone, Copy)]
pub struct Member<'a> {
    /// Its position among the job's ranks.
    pub at: usize,
    pub comm: &'a Comm,
}

impl Member<'_> {
    pub fn group(&self) -> GroupKey {
        (self.comm.id, self.comm.side)
    }

    /// The group that its peers are in.
    pub fn peers(&self) -> GroupKey {
        (self.comm.id, self.comm.side != (self.comm.remote_size > 0))
    }
}

#[derive(Default)]
pub struct Comms<'a> {
    groups: HashMap<GroupKey, Vec<Member<'a>>>,
    views: HashMap<(CommId, usize), Member<'a>>,
    by_rank: HashMap<(GroupKey, u32), Member<'a>>,
    /// By communicator, the rank that counted, its peer, and the class of tags.
    channels: HashMap<(CommId, usize, u32, u32), &'a Channel>,
    /// Who has sent to a member, by its group and its rank there.
    inbound: HashMap<(GroupKey, u32), Vec<(Member<'a>, &'a Channel)>>,
    /// The groups in which someone lost count of messages.
    lossy: HashMap<GroupKey, bool>,
    /// How many receives a rank has posted with each envelope.
    posted: HashMap<(usize, Envelope), u32>,
    /// By window and target, who has a lock and is not waiting for it.
    holders: HashMap<(CommId, Option<u32>), Vec<Holder>>,
}

impl<'a> Comms<'a> {
    pub fn new(ranks: &[RankView<'a>]) -> Comms<'a> {
        let mut comms = Comms::default();
        for (at, mpi) in
            ranks.iter().enumerate().filter_map(|(at, view)| Some((at, view.state.mpi.as_ref()?)))
        {
            for comm in &mpi.comms {
                let member = Member { at, comm };
                comms.groups.entry(member.group()).or_default().push(member);
                comms.views.insert((comm.id, at), member);
                comms.by_rank.insert((member.group(), comm.rank), member);
                *comms.lossy.entry(member.group()).or_default() |= comm.lossy || mpi.incomplete;
                for &(target, exclusive) in &comm.locks {
                    let mut calls = mpi.threads.iter().filter_map(|thread| thread.call.as_ref());
                    let concerns = |other: Option<u32>| other.zip(target).is_none_or(|(a, b)| a == b);
                    if !calls.any(|call| call.window == Some(comm.id) && concerns(call.target)) {
                        comms.holders.entry((comm.id, target)).or_default().push((at, exclusive));
                    }
                }
                for channel in &comm.channels {
                    comms.channels.insert((comm.id, at, channel.peer, channel.class), channel);
                    comms.inbound.entry((member.peers(), channel.peer)).or_default().push((member, channel));
                }
            }
            for receive in &mpi.receives {
                *comms.posted.entry((at, *receive)).or_default() += 1;
            }
        }
        comms
    }

    pub fn view(&self, comm: CommId, at: usize) -> Option<Member<'a>> {
        self.views.get(&(comm, at)).copied()
    }

    pub fn peer(&self, of: Member, peer: u32) -> Option<Member<'a>> {
        self.by_rank.get(&(of.peers(), peer)).copied()
    }

    pub fn group(&self, key: GroupKey) -> &[Member<'a>] {
        self.groups.get(&key).map_or(&[], Vec::as_slice)
    }

    /// Whether every member of a group was seen.
    pub fn is_whole(&self, key: GroupKey) -> bool {
        self.group(key).first().is_some_and(|member| member.comm.size as usize == self.group(key).len())
    }

    pub fn is_lossy(&self, key: GroupKey) -> bool {
        self.lossy.get(&key).copied().unwrap_or(true)
    }

    /// The known members of both groups.
    pub fn members(&self, comm: CommId) -> impl Iterator<Item = Member<'a>> + Clone + '_ {
        self.group((comm, false)).iter().chain(self.group((comm, true))).copied()
    }

    pub fn channel(&self, of: Member, peer: u32, class: u32) -> Channel {
        self.channels
            .get(&(of.comm.id, of.at, peer, class))
            .map_or_else(Channel::default, |&channel| *channel)
    }

    pub fn inbound(&self, to: Member) -> &[(Member<'a>, &'a Channel)] {
        self.inbound.get(&(to.group(), to.comm.rank)).map_or(&[], Vec::as_slice)
    }

    pub fn posted(&self, by: Member, peer: Option<u32>, tag: Option<i32>) -> u32 {
        self.posted.get(&(by.at, Envelope { comm: by.comm.id, peer, tag })).copied().unwrap_or(0)
    }

    pub fn holders(&self, window: CommId, target: Option<u32>) -> &[Holder] {
        self.holders.get(&(window, target)).map_or(&[], Vec::as_slice)
    }

    pub fn is_file(&self, comm: CommId) -> bool {
        self.members(comm).next().is_some_and(|member| is_file_io(&member.comm.made_by))
    }

    pub fn is_window(&self, comm: CommId) -> bool {
        self.members(comm).next().is_some_and(|member| member.comm.made_by.starts_with("MPI_Win_"))
    }

    /// ` on a communicator from MPI_Comm_split`, or nothing for the world.
    pub fn on(&self, comm: CommId) -> String {
        match self.members(comm).next() {
            Some(member) if comm == WORLD || member.comm.made_by.starts_with("MPI_Init") => String::new(),
            Some(_) if self.is_file(comm) => " on a file".to_owned(),
            Some(_) if self.is_window(comm) => " on a window".to_owned(),
            Some(member) => format!(" on a communicator from {}", member.comm.made_by),
            None => String::new(),
        }
    }
}
