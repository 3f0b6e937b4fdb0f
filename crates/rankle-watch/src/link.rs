//! The agent's socket: a local one with an abstract name, so that nothing is left on disk.

use crate::coordinator::Notify;
use crate::tail::Tail;
use nix::sys::socket::{
    self, AddressFamily, Backlog, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType,
    UnixAddr, sockopt,
};
use nix::sys::time::TimeVal;
use rankle_model::Seconds;
use rankle_shm::ledger::Incident;
use rankle_shm::{Notice, event, hello};
use serde::{Deserialize, Serialize};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

/// What rankle's own processes say to each other. The probe says a [`hello`] or a [`Notice`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// A supervisor has started its command. If its stderr comes along, the coordinator is to
    /// run here and report there.
    Started { pid: u32, program: String, whole_job: bool, notify: Option<Notify> },
    /// The launch line comes along, in a file in memory.
    Launch,
    /// New lines that matched `--progress`, and the last line of all.
    Output { matches: u64, last_line: Option<String>, ago: Seconds },
    /// A relay has begun to scan the output, or has come to its end.
    Scanning(bool),
    /// Some of the output cannot be scanned.
    Blind,
    /// The command has exited; `fatal` has its pid and the signal, if it died of one. The agent answers by closing the link.
    Exited { code: i32, signalled: bool, fatal: Option<(u32, i32)> },
    /// A supervisor has been sent a signal for the job.
    Signalled { signal: i32, at: Seconds },
    /// From the agent: the job has been sent the signal of `--on-hang kill`.
    Killed,
}

pub enum Received {
    /// With the address of the tail of stderr.
    Hello(u8, u64, Option<OwnedFd>),
    Notice(Notice, Tail),
    Ledger(OwnedFd),
    Sites,
    Sitting,
    Incident(Box<Incident>),
    Message(Message, Option<OwnedFd>),
    Nothing,
    Closed,
}

fn new_socket(flags: SockFlag) -> io::Result<OwnedFd> {
    Ok(socket::socket(AddressFamily::Unix, SockType::SeqPacket, flags | SockFlag::SOCK_CLOEXEC, None)?)
}

pub struct Listener(OwnedFd);

impl Listener {
    pub fn bind(name: &str) -> io::Result<Listener> {
        let listener = new_socket(SockFlag::SOCK_NONBLOCK)?;
        socket::bind(listener.as_raw_fd(), &UnixAddr::new_abstract(name.as_bytes())?)?;
        socket::listen(&listener, Backlog::MAXALLOWABLE)?;
        Ok(Listener(listener))
    }

    /// The next of this user's connections that waits.
    pub fn accept(&self) -> io::Result<Link> {
        loop {
            let accepted = socket::accept4(self.0.as_raw_fd(), SockFlag::SOCK_CLOEXEC)?;
            // SAFETY: accept has just made this descriptor.
            if let Ok(link) = Link::new(unsafe { OwnedFd::from_raw_fd(accepted) }) {
                return Ok(link);
            }
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub struct Link {
    socket: OwnedFd,
    pub peer: u32,
}

impl Link {
    /// Anyone can reach an abstract name, or take it, so the other end must be this user's.
    fn new(socket: OwnedFd) -> io::Result<Link> {
        let peer = socket::getsockopt(&socket, sockopt::PeerCredentials)?;
        if peer.uid() != nix::unistd::geteuid().as_raw() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(Link { socket, peer: peer.pid() as u32 })
    }

    pub fn connect(name: &str) -> io::Result<Link> {
        let socket = new_socket(SockFlag::empty())?;
        socket::setsockopt(&socket, sockopt::SendTimeout, &TimeVal::new(2, 0))?;
        socket::connect(socket.as_raw_fd(), &UnixAddr::new_abstract(name.as_bytes())?)?;
        Link::new(socket)
    }

    /// Never waits: a message that the other end has no room for is dropped.
    pub fn send(&self, message: &Message, descriptor: Option<BorrowedFd>) -> io::Result<()> {
        let bytes = serde_json::to_vec(message)?;
        let descriptors = Vec::from_iter(descriptor.map(|descriptor| descriptor.as_raw_fd()));
        let control = Vec::from_iter(descriptor.map(|_| ControlMessage::ScmRights(&descriptors)));
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        socket::sendmsg::<()>(self.socket.as_raw_fd(), &[IoSlice::new(&bytes)], &control, flags, None)?;
        Ok(())
    }

    pub fn receive(&self) -> Received {
        let (mut bytes, mut control) =
            ([0; size_of::<Notice>() + size_of::<rankle_shm::Tail>()], nix::cmsg_space!(i32));
        let mut pieces = [IoSliceMut::new(&mut bytes)];
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
        let received =
            match socket::recvmsg::<()>(self.socket.as_raw_fd(), &mut pieces, Some(&mut control), flags) {
                Ok(received) => received,
                Err(nix::Error::EAGAIN | nix::Error::EINTR) => return Received::Nothing,
                Err(_) => return Received::Closed,
            };
        let descriptor = received.cmsgs().into_iter().flatten().find_map(|message| match message {
            ControlMessageOwned::ScmRights(rights) => {
                // SAFETY: the kernel has just made this descriptor.
                rights.first().map(|&raw| unsafe { OwnedFd::from_raw_fd(raw) })
            }
            _ => None,
        });
        let length = received.bytes;
        let parsed = match &bytes[..length] {
            [greeting @ (hello::LAUNCHED | hello::LINKED | hello::INIT), address @ ..] => address
                .try_into()
                .ok()
                .map(|at| Received::Hello(*greeting, u64::from_ne_bytes(at), descriptor)),
            all @ [event::SIGNAL | event::ABORT | event::EXIT, ..] => {
                all.get(size_of::<Notice>()..).and_then(Tail::parse).map(|tail| {
                    // SAFETY: there are enough bytes, and any are a valid notice.
                    Received::Notice(unsafe { all.as_ptr().cast::<Notice>().read_unaligned() }, tail)
                })
            }
            [hello::SITTING] => Some(Received::Sitting),
            [hello::SITES] => Some(Received::Sites),
            [hello::LEDGER, ..] => descriptor.map(Received::Ledger),
            all @ [event::INCIDENT, ..] => (all.len() == size_of::<Incident>()).then(|| {
                // SAFETY: there are enough bytes, and any are a valid incident.
                Received::Incident(Box::new(unsafe { all.as_ptr().cast::<Incident>().read_unaligned() }))
            }),
            json => serde_json::from_slice(json).ok().map(|message| Received::Message(message, descriptor)),
        };
        parsed.unwrap_or(Received::Closed)
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
