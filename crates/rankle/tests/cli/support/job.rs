//! A running command whose output can be read while it runs, and whose every wait has a deadline.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::fcntl::OFlag;
use nix::pty::{posix_openpt, ptsname_r, unlockpt};
use tempfile::NamedTempFile;

use super::{DEADLINE, Lab, Process, poll};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stdout {
    File,
    Pipe,
    /// A pseudo-terminal, which is also stdin and the controlling terminal.
    Terminal,
}

pub struct Job {
    child: Child,
    description: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    /// Copies a pipe or terminal into `stdout`, until nothing holds its other end.
    copier: Option<JoinHandle<()>>,
    deadline: Duration,
}

impl Job {
    /// Starts a command as the leader of a new session and process group, with a pipe for stdin.
    pub fn start(lab: &Lab, mut command: Command, kind: Stdout) -> Job {
        let log = || tempfile::Builder::new().append(true).tempfile_in(lab.path("tmp")).unwrap();
        let (stdout, stderr) = (log(), log());
        let handle = |log: &NamedTempFile| log.as_file().try_clone().unwrap();
        command.stdin(Stdio::piped()).stderr(handle(&stderr));
        let mut reader = None;
        match kind {
            Stdout::File => command.stdout(handle(&stdout)),
            Stdout::Pipe => command.stdout(Stdio::piped()),
            Stdout::Terminal => {
                let (master, terminal) = open_terminal();
                reader = Some(master);
                command.stdin(terminal.try_clone().unwrap()).stdout(terminal)
            }
        };
        // SAFETY: the closure only makes system calls, which is allowed between fork and exec.
        unsafe {
            command.pre_exec(move || {
                libc::setsid();
                // A shell that starts the tests in the background has them ignore these.
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                libc::signal(libc::SIGQUIT, libc::SIG_DFL);
                // In a session of its own, the job would not see the Ctrl-C that ends the tests.
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
                if kind == Stdout::Terminal {
                    libc::ioctl(0, libc::TIOCSCTTY, 0);
                }
                Ok(())
            })
        };
        let description = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{description}: {error}"));
        let copier = reader.or(child.stdout.take().map(OwnedFd::from)).map(|reader| {
            let log = handle(&stdout);
            thread::spawn(move || copy_as_it_comes(reader.into(), log))
        });
        Job { child, description, stdout, stderr, copier, deadline: DEADLINE }
    }

    pub fn allow(mut self, seconds: u64) -> Job {
        self.deadline = Duration::from_secs(seconds);
        self
    }

    pub fn process(&self) -> Process {
        Process(self.child.id() as i32)
    }

    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    /// Writes to stdin in the background, then closes it.
    pub fn feed(&mut self, bytes: Vec<u8>) {
        let mut stdin = self.child.stdin.take().expect("stdin is an open pipe");
        thread::spawn(move || stdin.write_all(&bytes));
    }

    /// Waits for `check` to yield a value. On failure, shows what the job has printed.
    #[track_caller]
    pub fn until<T>(&self, what: &str, check: impl FnMut() -> Option<T>) -> T {
        match poll(self.deadline, check) {
            Some(value) => value,
            None => panic!("gave up waiting for {what}\n{}", self.transcript()),
        }
    }

    #[track_caller]
    pub fn until_printed(&self, text: &str) {
        self.until(&format!("{text:?} on stdout"), || self.stdout().contains(text).then_some(()));
    }

    #[track_caller]
    pub fn until_reported(&self) {
        self.until("a report", || self.stderr().lines().any(|line| line.starts_with("hang: ")).then_some(()));
    }

    /// Waits until an example has printed "ready" and each rank has since gone to sleep or spun for a while,
    /// and so has reached the place where it hangs. Returns the ranks in order.
    #[track_caller]
    pub fn until_hung(&self, lab: &Lab, program: &str) -> Vec<Process> {
        self.until_printed("ready");
        let mut ranks = lab.running(program);
        ranks.sort_by_key(|process| (process.rank(), process.0));
        let before: Vec<_> = ranks.iter().map(|rank| (rank.ticks(), rank.turns())).collect();
        for (rank, (ticks, turns)) in ranks.iter().zip(before) {
            // A rank that yields its core to a busy one takes many turns, but a thousandth of the CPU time.
            let spun = || rank.ticks() > ticks + 5 || rank.turns() > turns + 100;
            self.until("the ranks to hang", || (rank.status("State") != "R" || spun()).then_some(()));
        }
        ranks
    }

    /// Closes stdin, and waits for the command to end and its output to be closed.
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let Some(status) = poll(self.deadline, || self.child.try_wait().unwrap()) else {
            panic!("the command did not end\n{}", self.transcript())
        };
        self.until("stdout to be closed", || {
            self.copier.as_ref().is_none_or(JoinHandle::is_finished).then_some(())
        });
        // A panic in one of rankle's threads leaves the exit code alone.
        assert!(!self.stderr().contains("panicked at"), "{}", self.transcript());
        Outcome {
            status,
            bytes: fs::read(self.stdout.path()).unwrap(),
            stdout: self.stdout(),
            stderr: self.stderr(),
            transcript: self.transcript(),
        }
    }

    fn transcript(&self) -> String {
        let head = |text: String| text.chars().take(8000).collect::<String>();
        format!(
            "$ {}\n--- stdout\n{}--- stderr\n{}",
            self.description,
            head(self.stdout()),
            head(self.stderr())
        )
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Outcome {
    pub status: ExitStatus,
    /// Stdout, unaltered.
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
    /// The command and its output, for a failure's message.
    pub transcript: String,
}

impl Outcome {
    /// Checks the exit code as a shell would show it, with 128+N for signal N.
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Outcome {
        let seen = self.status.code().or(self.status.signal().map(|signal| 128 + signal));
        assert_eq!(seen, Some(code), "exit code of\n{}", self.transcript);
        self
    }
}

fn text(log: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(log.path()).unwrap_or_default()).into_owned()
}

/// A terminal reports its end as an error. `io::copy` would splice, which a file opened to append refuses.
fn copy_as_it_comes(mut from: File, mut to: File) {
    let mut buffer = [0; 8192];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        to.write_all(&buffer[..count]).unwrap();
    }
}

/// Unlike `openpty`'s, these are never open in a job that another test starts at that moment.
fn open_terminal() -> (OwnedFd, OwnedFd) {
    let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
    unlockpt(&master).unwrap();
    let mut options = File::options();
    let terminal =
        options.read(true).write(true).custom_flags(libc::O_NOCTTY).open(ptsname_r(&master).unwrap());
    (master.into(), terminal.unwrap().into())
}
