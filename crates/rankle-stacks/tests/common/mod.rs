//! Builds and starts the programs under `programs/`, and reads captures of them.
#![allow(dead_code, reason = "each test file uses a part")]

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rankle_model::{Frame, Sample, Thread};
use rankle_stacks::{Capture, Plan, Sampler};

pub const ONCE: Plan = Plan { samples: 1, interval: Duration::ZERO };

/// Whether all the tools are installed. Under CI a missing one fails the test.
pub fn have(tools: &[&str]) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let missing = tools.iter().find(|tool| !std::env::split_paths(&path).any(|dir| dir.join(tool).exists()));
    if let Some(tool) = missing {
        assert!(std::env::var_os("CI").is_none(), "{tool} is not installed");
        skipped(&format!("{tool} is not installed"));
    }
    missing.is_none()
}

#[allow(clippy::explicit_write, reason = "the test harness hides what `eprintln!` prints")]
pub fn skipped(why: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    writeln!(std::io::stderr(), "SKIPPED {test}: {why}").unwrap();
}

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name)
}

/// `nested.c:12` for the line that holds `marker`.
pub fn place_of(name: &str, marker: &str) -> Option<String> {
    let index = std::fs::read_to_string(source(name)).unwrap().lines().position(|line| line.contains(marker));
    Some(format!("{name}:{}", index.unwrap() + 1))
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder with `name` compiled as `program`, or `None` when its compiler is missing.
    pub fn with(name: &str, flags: &str) -> Option<Self> {
        let folder = Self::empty();
        folder.compile(name, &format!("-o program {flags}")).then_some(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub fn compile(&self, name: &str, flags: &str) -> bool {
        let compiler = match name.rsplit('.').next() {
            Some("cpp") => "g++",
            Some("f90") => "gfortran",
            _ => "gcc",
        };
        let file = source(name);
        let line = format!("{compiler} -O2 -g -fomit-frame-pointer -pthread -w '{}' {flags}", file.display());
        have(&[compiler]).then(|| self.shell(&line)).is_some()
    }

    pub fn shell(&self, line: &str) {
        let status = Command::new("sh").args(["-ec", line]).current_dir(&self.0).status().unwrap();
        assert!(status.success(), "{line}");
    }

    /// Starts the program, and waits until it says that it is ready.
    pub fn start(&self, arguments: &[&str]) -> Target {
        let mut target =
            Target::spawn(Command::new(self.path("program")).args(arguments).current_dir(&self.0));
        assert_eq!(target.line(), "ready");
        target
    }
}

/// A child that is killed when the test ends.
pub struct Target {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

impl Target {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// Gives the program input, and returns its next line.
    pub fn answer(&mut self) -> String {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        self.line()
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: kill takes only numbers, and the pid is that of a child that has not been reaped.
        assert_eq!(unsafe { libc::kill(self.pid() as i32, signal) }, 0);
    }

    pub fn status(&self, field: &str) -> String {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(":\t")).unwrap().to_owned()
    }

    pub fn await_state(&self, letter: char) {
        until(|| self.status("State").starts_with(letter).then_some(()));
    }

    pub fn capture(&self, samples: usize, interval: Duration) -> Shot {
        Shot(Sampler::new().capture(&[self.pid()], &Plan { samples, interval }))
    }

    /// Samples until a capture shows what the test waits for.
    pub fn capture_when(&self, wanted: impl Fn(&Shot) -> bool) -> Shot {
        let mut sampler = Sampler::new();
        until(|| Some(Shot(sampler.capture(&[self.pid()], &ONCE))).filter(&wanted))
    }

    /// Each thread's id and counts of context switches, if all of them sleep.
    fn sleepers(&self) -> Option<Vec<String>> {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap();
        let sleeper = |task: std::io::Result<std::fs::DirEntry>| {
            let status = std::fs::read_to_string(task.ok()?.path().join("status")).ok()?;
            let lines = status.lines().filter(|line| line.starts_with("Pid:") || line.contains("_switches:"));
            status.contains("\nState:\tS").then(|| lines.collect())
        };
        tasks.map(sleeper).collect()
    }

    /// A capture of the program at rest: it has started all its threads, and each is in its last system call.
    pub fn capture_blocked(&self) -> Shot {
        // Threads are read one by one, so it takes two equal looks to show a moment at which all slept.
        until(|| self.sleepers().filter(|first| self.sleepers().as_ref() == Some(first)));
        let blocked = |thread: &Thread| thread.samples[0].syscall.is_some();
        self.capture_when(|shot| shot.0.processes[0].threads.iter().all(blocked))
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "the condition never held");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A capture of one process.
pub struct Shot(pub Capture);

impl Shot {
    pub fn thread(&self, index: usize) -> &Thread {
        &self.0.processes[0].threads[index]
    }

    pub fn sample(&self, thread: usize) -> &Sample {
        &self.thread(thread).samples[0]
    }

    pub fn frames(&self, thread: usize) -> Vec<&Frame> {
        self.sample(thread).stack.map(|stack| self.0.table.frames_of(stack)).unwrap_or_default()
    }

    pub fn frame(&self, function: &str) -> &Frame {
        let found = self.frames(0).into_iter().find(|frame| frame.name() == function);
        found.unwrap_or_else(|| panic!("no {function} in {}", self.path(0)))
    }

    /// The functions, outermost first, with spaces between and around them.
    pub fn path(&self, thread: usize) -> String {
        self.frames(thread).iter().fold(" ".to_owned(), |path, frame| path + &frame.name() + " ")
    }

    pub fn is_cut(&self) -> bool {
        self.0.table.stacks[self.sample(0).stack.unwrap() as usize].truncated
    }

    /// The main thread's stack is whole, and has these functions in a row.
    #[track_caller]
    pub fn assert_path(&self, functions: &str) {
        assert!(self.path(0).contains(&format!(" {functions} ")) && !self.is_cut(), "{}", self.path(0));
    }
}

pub const SYS_PTRACE: usize = 19;
pub const SYS_ADMIN: usize = 21;
pub const CHECKPOINT_RESTORE: usize = 40;

/// Takes capabilities from the calling thread, and so from the threads that it starts.
pub fn drop_capabilities(numbers: &[usize]) {
    let mut header = [0x2008_0522u32, 0];
    let mut sets = [[0u32; 3]; 2];
    // SAFETY: both arrays have the layout that version 3 of the interface asks for.
    assert_eq!(unsafe { libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets) }, 0);
    for number in numbers {
        sets[number / 32][0] &= !(1 << (number % 32));
    }
    // SAFETY: as above.
    assert_eq!(unsafe { libc::syscall(libc::SYS_capset, &raw mut header, &raw mut sets) }, 0);
}
