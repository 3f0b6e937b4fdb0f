//! All that commands print: data as it is, text as the terminal wants it, and signs of long work.

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressDrawTarget};
use rankle_report::{Terminal, printable};
use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// Work that ends sooner shows no sign of itself.
const PATIENCE: Duration = Duration::from_millis(700);

static PROGRESS: OnceLock<ProgressBar> = OnceLock::new();

fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|term| term == "dumb")
}

pub fn terminal(stream: BorrowedFd) -> Terminal {
    if !stream.is_terminal() {
        return Terminal::default();
    }
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    Terminal {
        width: terminal_size::terminal_size_of(stream).map(|(width, _)| width.0 as usize).or(asked),
        colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) && !is_dumb(),
    }
}

/// For programs to read. A reader that has left, as `head` does, is no failure.
pub fn print(data: &str) -> Result<()> {
    done();
    match stdout().write_all(data.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => bail!("cannot write the report: {error}"),
        _ => Ok(()),
    }
}

/// For people to read.
pub fn tell(text: &str) -> Result<()> {
    print(&terminal(stdout().as_fd()).dress(text))
}

pub fn complain(message: &str) {
    let line = terminal(stderr().as_fd()).dress(&format!("rankle: {}\n", printable(message)));
    let write = || drop(stderr().write_all(line.as_bytes()));
    PROGRESS.get().map_or_else(write, |progress| progress.suspend(write));
}

/// Shows on a terminal how long the work has taken and how much it has read, until anything is printed.
pub fn working(doing: &'static str) {
    if !stderr().is_terminal() || is_dumb() {
        return;
    }
    let (progress, began) = (
        PROGRESS.get_or_init(|| {
            ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr())
                .with_style(indicatif::ProgressStyle::default_spinner())
        }),
        Instant::now(),
    );
    let _ = std::thread::Builder::new().name("progress".into()).spawn(move || {
        std::thread::sleep(PATIENCE);
        while !progress.is_finished() {
            let read =
                bytes_read().map_or(String::new(), |count| format!(", {} read", rankle_model::bytes(count)));
            progress
                .set_message(format!("{doing}: {}{read}", rankle_model::span(began.elapsed().as_secs_f64())));
            progress.tick();
            std::thread::sleep(Duration::from_millis(200));
        }
    });
}

/// Takes the sign of work off the terminal.
pub fn done() {
    PROGRESS
        .get()
        .into_iter()
        .filter(|progress| !progress.is_finished())
        .for_each(ProgressBar::finish_and_clear);
}

fn bytes_read() -> Option<u64> {
    let counters = std::fs::read_to_string("/proc/self/io").ok()?;
    counters
        .lines()
        .find_map(|line| line.strip_prefix("rchar: ")?.parse().ok())
        .filter(|&count: &u64| count > 16 << 20)
}

pub fn width() -> Option<usize> {
    terminal(stdout().as_fd()).width
}
