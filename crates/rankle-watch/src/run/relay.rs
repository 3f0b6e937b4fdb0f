//! A process that copies the command's output to a pipe or terminal and scans it on the way.
//!
//! It needs nothing else of rankle to be alive, and should it be killed, `cat` takes its place.

use super::lines::Lines;
use crate::link::Message;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{OutputFlags, SetArg, tcgetattr, tcsetattr};
use regex::bytes::Regex;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const REPORT_EVERY: Duration = Duration::from_millis(200);

/// Returns the relay, and what the command is to write to instead of `destination`.
pub fn start(destination: OwnedFd, pattern: &Regex, socket: &str) -> io::Result<(Child, OwnedFd)> {
    let (source, input): (OwnedFd, OwnedFd) = if destination.is_terminal() {
        terminal_like(&destination)?
    } else {
        io::pipe().map(|(r, w)| (r.into(), w.into()))?
    };
    let mut command = Command::new("/bin/sh");
    // Not as arguments, or `pkill -f rankle` would take the shell along with the relay.
    command.args(["-c", r#""$RELAY" relay -- "$RELAY_SOCKET" "$RELAY_PATTERN" || exec cat"#]);
    command
        .env("RELAY", std::env::current_exe()?)
        .env("RELAY_SOCKET", socket)
        .env("RELAY_PATTERN", pattern.as_str());
    // SAFETY: the closure makes only system calls, which is safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            // The job's last words come after the signal that ends it.
            for signal in
                [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2]
            {
                libc::signal(signal, libc::SIG_IGN);
            }
            nix::sys::signal::SigSet::empty().thread_set_mask()?;
            libc::setsid();
            Ok(())
        });
    }
    Ok((command.stdin(source).stdout(destination).stderr(Stdio::null()).spawn()?, input))
}

/// The two ends of a terminal of the same size that passes bytes unchanged.
fn terminal_like(terminal: &OwnedFd) -> io::Result<(OwnedFd, OwnedFd)> {
    use nix::fcntl::OFlag;
    let master = nix::pty::posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
    nix::pty::grantpt(&master).and_then(|()| nix::pty::unlockpt(&master))?;
    let slave = File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NOCTTY)
        .open(nix::pty::ptsname_r(&master)?)?;
    let mut settings = tcgetattr(terminal)?;
    settings.output_flags.remove(OutputFlags::OPOST);
    tcsetattr(&slave, SetArg::TCSANOW, &settings)?;
    copy_size(terminal, &master);
    Ok((master.into(), slave.into()))
}

fn copy_size(from: &impl AsRawFd, to: &impl AsRawFd) {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: both requests take a pointer to a winsize, and fail on anything but a terminal.
    unsafe {
        if libc::ioctl(from.as_raw_fd(), libc::TIOCGWINSZ, &mut size) == 0 {
            libc::ioctl(to.as_raw_fd(), libc::TIOCSWINSZ, &size);
        }
    }
}

/// The relay's own life. It ends with its input, or with its output, which the job then notices.
pub fn relay(socket: &str, pattern: Regex) {
    let mut lines = Lines::new(Some(pattern), socket);
    lines.tell(&Message::Scanning(true));
    copy(&mut lines);
    lines.report();
    lines.tell(&Message::Scanning(false));
}

fn copy(lines: &mut Lines) {
    let (input, output) = (io::stdin(), io::stdout());
    let mut buffer = vec![0; 64 << 10];
    let mut reported = Instant::now();
    loop {
        let mut source = [PollFd::new(input.as_fd(), PollFlags::POLLIN)];
        if poll(&mut source, PollTimeout::try_from(REPORT_EVERY).unwrap_or(PollTimeout::ZERO))
            .is_ok_and(|ready| ready > 0)
        {
            let Ok(count @ 1..) = nix::unistd::read(&input, &mut buffer) else { return };
            let mut rest = &buffer[..count];
            while !rest.is_empty() {
                match nix::unistd::write(&output, rest) {
                    Ok(written) => rest = &rest[written..],
                    // Another process may have made the destination non-blocking.
                    Err(nix::Error::EAGAIN | nix::Error::EINTR) => {
                        let _ =
                            poll(&mut [PollFd::new(output.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE);
                    }
                    Err(_) => return,
                }
            }
            lines.feed(&buffer[..count]);
        }
        if reported.elapsed() >= REPORT_EVERY {
            reported = Instant::now();
            lines.report();
            copy_size(&output, &input);
        }
    }
}
