//! Tells a signal that was sent to rankle alone from one that the command got too.
//!
//! Nothing in a signal says whether it went to one process, to a process group, or to every
//! process of a Slurm step. So an idle process sits beside the command: what reaches it has
//! reached the command, and must not be delivered a second time.

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Unlike rankle's, so that `pkill rankle` does not look like a signal to the whole group.
pub const NAME: &str = "signal-witness";
/// How long a sender that goes through a list of processes may take to reach the witness.
const WAIT: Duration = Duration::from_millis(15);
/// A signal that rankle has not asked about after this long did not reach rankle.
const STALE: Duration = Duration::from_secs(2);

pub struct Witness {
    pub process: Child,
    socket: UnixStream,
}

impl Witness {
    pub fn command() -> Command {
        let mut command = Command::new("/proc/self/exe");
        command.arg0(NAME).arg("witness").stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// The caller has every signal blocked, and the witness inherits that.
    pub fn start(mut command: Command) -> io::Result<Witness> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(Duration::from_secs(2)))?;
        Ok(Witness { process: command.stdin(OwnedFd::from(theirs)).spawn()?, socket })
    }

    /// Whether it got this signal too.
    pub fn saw(&mut self, signal: i32) -> io::Result<bool> {
        let mut answer = [0];
        self.socket.write_all(&[signal as u8])?;
        self.socket.read_exact(&mut answer)?;
        Ok(answer[0] != 0)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The witness's own life, which ends with its parent's.
pub fn witness() {
    let name = std::ffi::CString::new(NAME).unwrap_or_default();
    let _ = nix::sys::prctl::set_name(&name);
    let Ok(signals) = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK) else { return };
    let parent = io::stdin();
    let mut seen: Vec<(u8, Instant)> = Vec::new();
    let mut question: Option<(u8, Instant)> = None;
    loop {
        let mut sources =
            [parent.as_fd(), signals.as_fd()].map(|source| PollFd::new(source, PollFlags::POLLIN));
        let _ =
            poll(&mut sources, if question.is_some() { PollTimeout::from(3u8) } else { PollTimeout::NONE });
        if sources[0].any() == Some(true) {
            let mut signal = [0];
            if nix::unistd::read(&parent, &mut signal) != Ok(1) {
                return;
            }
            question = Some((signal[0], Instant::now()));
        }
        seen.retain(|(_, at)| at.elapsed() < STALE);
        while let Ok(Some(info)) = signals.read_signal() {
            seen.push((info.ssi_signo as u8, Instant::now()));
        }
        let Some((signal, asked)) = question else { continue };
        let found = seen.iter().position(|entry| entry.0 == signal).map(|at| seen.remove(at));
        if found.is_some() || asked.elapsed() >= WAIT {
            let _ = nix::unistd::write(&parent, &[found.is_some() as u8]);
            question = None;
        }
    }
}
