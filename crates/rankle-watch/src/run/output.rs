//! Gets sight of the command's output without coming between it and its destination, where
//! that is possible: a file is read back. A pipe or a terminal is relayed, and only for `--progress`.

use super::lines::Lines;
use super::relay;
use crate::link::Message;
use crate::session::Session;
use regex::bytes::Regex;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// Of more new output than this at one look, only the end is read.
const MOST_FOR_PATTERN: u64 = 16 << 20;
const MOST_FOR_LAST_LINE: u64 = 16 << 10;
/// How long the exit waits for a relay, which goes on by itself if a daemon keeps it open.
const DRAIN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Streams {
    /// Each with its length before the command began.
    files: Vec<(i32, u64)>,
    relays: Vec<Child>,
    /// Some stream could not be relayed.
    pub blind: bool,
}

impl Streams {
    pub fn prepare(command: &mut Command, pattern: Option<&Regex>, socket: &str) -> Streams {
        let mut streams = Streams::default();
        let [out, err] = [1, 2].map(|descriptor| fs::metadata(format!("/proc/self/fd/{descriptor}")).ok());
        // One relay for both keeps their order.
        let same =
            out.as_ref().zip(err.as_ref()).is_some_and(|(a, b)| (a.dev(), a.ino()) == (b.dev(), b.ino()));
        for (descriptor, status) in [(1, out), (2, err.filter(|_| !same))] {
            match (status, pattern) {
                (Some(status), _) if status.is_file() => streams.files.push((descriptor, status.len())),
                (Some(_), Some(pattern)) => {
                    streams.blind |= streams.relay(command, descriptor, same, pattern, socket).is_err()
                }
                _ => {}
            }
        }
        streams
    }

    fn relay(
        &mut self,
        command: &mut Command,
        descriptor: i32,
        both: bool,
        pattern: &Regex,
        socket: &str,
    ) -> io::Result<()> {
        let destination = if descriptor == 1 {
            io::stdout().as_fd().try_clone_to_owned()
        } else {
            io::stderr().as_fd().try_clone_to_owned()
        };
        let (relay, input) = relay::start(destination?, pattern, socket)?;
        self.relays.push(relay);
        if descriptor == 2 || both {
            command.stderr(input.try_clone()?);
        }
        if descriptor == 1 {
            command.stdout(input);
        }
        Ok(())
    }

    pub fn follow_files(&self, pattern: Option<Regex>, session: &Session) -> io::Result<()> {
        let (most, period) = match pattern {
            Some(_) => (MOST_FOR_PATTERN, (session.period() / 5).min(Duration::from_secs(1))),
            None => (MOST_FOR_LAST_LINE, session.period() / 3),
        };
        for &(descriptor, mut offset) in &self.files {
            let file = File::open(format!("/proc/self/fd/{descriptor}"))?;
            let mut lines = Lines::new(pattern.clone(), &session.socket);
            std::thread::Builder::new().name("output".into()).spawn(move || {
                loop {
                    std::thread::sleep(period);
                    if read_on(&file, &mut offset, most, &mut lines).is_err() {
                        return lines.tell(&Message::Blind);
                    }
                    lines.report();
                }
            })?;
        }
        Ok(())
    }

    /// Lets the relays pass on the last of the output before rankle's exit is seen.
    pub fn drain(self) {
        let began = Instant::now();
        for mut relay in self.relays {
            while matches!(relay.try_wait(), Ok(None)) && began.elapsed() < DRAIN {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
    }
}

fn read_on(file: &File, offset: &mut u64, most: u64, lines: &mut Lines) -> io::Result<()> {
    let length = file.metadata()?.len();
    if length < *offset || length - *offset > most {
        *offset = length.saturating_sub(most);
        lines.skip();
    }
    let mut buffer = [0; 16 << 10];
    while *offset < length
        && let count @ 1.. = file.read_at(&mut buffer, *offset)?
    {
        lines.feed(&buffer[..count]);
        *offset += count as u64;
    }
    Ok(())
}
