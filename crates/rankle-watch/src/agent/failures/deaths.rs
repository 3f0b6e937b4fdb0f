//! Learns when, in which order and how ranks die, without being their parent.

use super::oom::OomKills;
use crate::agent::roster::Roster;
use crate::procfs::{self, Process};
use crate::session;
use nix::poll::PollTimeout;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use rankle_model::{Oom, Rank, Seconds};
use rankle_record::Step;
use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

pub struct Death {
    pub step: Step,
    /// The number that the launcher gave it.
    pub member: Rank,
    pub pid: u32,
    pub at: Seconds,
    /// As `wait` gives it.
    pub status: Option<i32>,
    pub oom: Option<Oom>,
}

struct Followed {
    step: Step,
    member: Rank,
    process: Process,
    /// Linux has these from 5.3.
    pidfd: Option<OwnedFd>,
    dead: bool,
}

pub struct Deaths {
    /// It lists descriptors in the order in which they became ready.
    epoll: Option<Epoll>,
    followed: HashMap<u32, Followed>,
    oom: OomKills,
}

impl Deaths {
    pub fn new() -> Deaths {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).ok();
        Deaths { epoll, followed: HashMap::new(), oom: OomKills::default() }
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.epoll.as_ref().map(|epoll| epoll.0.as_fd())
    }

    /// Follows each rank's own process, and forgets the rest.
    pub fn follow(&mut self, roster: &Roster) {
        self.followed.retain(|_, known| {
            roster.member(known.step, known.member).is_some_and(|member| member.main() == known.process)
        });
        for (&step, ranks) in &roster.steps {
            for (&member, process) in ranks.members.iter().map(|(number, member)| (number, member.main())) {
                self.followed.entry(process.pid).or_insert_with(|| {
                    self.oom.follow(process.pid);
                    let event =
                        EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, process.pid.into());
                    let pidfd = open(process.pid).filter(|pidfd| {
                        self.epoll.as_ref().is_some_and(|epoll| epoll.add(pidfd, event).is_ok())
                    });
                    Followed { step, member, process, pidfd, dead: false }
                });
            }
        }
        self.oom.refresh(|pid| self.followed.contains_key(&pid));
    }

    pub fn collect(&mut self, roster: &Roster) -> Vec<Death> {
        let mut events = vec![EpollEvent::empty(); self.followed.len().max(1)];
        let ready = self.epoll.as_ref().and_then(|epoll| epoll.wait(&mut events, PollTimeout::ZERO).ok());
        let mut pids: Vec<u32> =
            events[..ready.unwrap_or(0)].iter().map(|event| event.data() as u32).collect();
        let seen_dead =
            |known: &Followed| roster.member(known.step, known.member).is_some_and(|m| m.state.is_none());
        pids.extend(
            self.followed.values().filter(|k| k.pidfd.is_none() && seen_dead(k)).map(|k| k.process.pid),
        );
        let death = |pid: u32| {
            let known = self.followed.get_mut(&pid).filter(|known| !known.dead)?;
            known.dead = true;
            let pidfd = known.pidfd.take();
            let status = procfs::exit_status(known.process).or_else(|| reaped_status(pidfd.as_ref()?));
            let killed = status.is_none_or(|status| status == libc::SIGKILL);
            let oom = killed.then(|| self.oom.explain(pid)).flatten();
            Some(Death { step: known.step, member: known.member, pid, at: session::now(), status, oom })
        };
        pids.into_iter().filter_map(death).collect()
    }
}

fn open(pid: u32) -> Option<OwnedFd> {
    // SAFETY: the call takes no pointer, and a descriptor that it returns is new.
    unsafe {
        let descriptor = libc::syscall(libc::SYS_pidfd_open, pid, 0) as i32;
        (descriptor >= 0).then(|| OwnedFd::from_raw_fd(descriptor))
    }
}

/// Linux keeps the status of a process that has been waited for from 6.15.
fn reaped_status(pidfd: &OwnedFd) -> Option<i32> {
    /// `PIDFD_GET_INFO` with the first, 64-byte form of `pidfd_info`, which ends with the status.
    const GET_INFO: u32 = 0xc040_ff0b;
    const EXIT: u32 = 1 << 3;
    let mut info = [0u32; 16];
    info[0] = EXIT;
    // SAFETY: the request states the size of `info`.
    let known = unsafe { libc::ioctl(pidfd.as_raw_fd(), GET_INFO as _, &mut info) } == 0;
    (known && info[0] & EXIT != 0).then_some(info[15] as i32)
}
