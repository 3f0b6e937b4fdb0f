//! Tells a signal that was sent to rankle alone from one that the command got too.
//!
//! Nothing in a signal says whether it went to one process, to a process group, or to every
//! process of a Slurm step. So an idle process sits beside the command: what reaches it has
//! reached the command, and must not be delivered a second time.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// Unlike rankle's, so that `pkill rankle` does not look like a signal to the whole group.
pub const NAME: &str = "signal-witness";
/// How long a sender that goes through a list of processes may take to reach the witness.
const WAIT_NANOSECONDS: i64 = 50_000_000;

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
    let mut signal = [0u8];
    while nix::unistd::read(io::stdin(), &mut signal) == Ok(1) {
        let wait = libc::timespec { tv_sec: 0, tv_nsec: WAIT_NANOSECONDS };
        // SAFETY: zeros are an empty set, and each pointer is to a live value or may be null.
        let saw = unsafe {
            let mut set: libc::sigset_t = std::mem::zeroed();
            libc::sigaddset(&mut set, signal[0] as i32);
            libc::sigtimedwait(&set, std::ptr::null_mut(), &wait) > 0
        };
        let _ = nix::unistd::write(io::stdin(), &[saw as u8]);
    }
}
