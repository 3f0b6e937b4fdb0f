//! Scans a job's output for `--progress` and for its last line, and tells the agent.

use crate::link::{Link, Message};
use crate::said::{SAID, Said};
use crate::secrets::{self, Secrets};
use regex::bytes::Regex;
use std::time::Instant;

/// Of a longer line, only this much is kept and matched.
const LONGEST: usize = 8192;
/// Characters of the last line that a report quotes.
const QUOTED: usize = 100;
/// By these, lines are known that another of rankle's processes has written to the same file.
const OWN: [&str; 3] = ["rankle: ", "  last output, ", "warning: the job went on"];

pub struct Lines {
    pattern: Option<Regex>,
    link: Option<Link>,
    said: &'static Said,
    /// The line that has not ended yet.
    partial: Vec<u8>,
    /// That line has matched already, as a progress bar does before its end.
    counted: bool,
    last: Option<(Vec<u8>, Instant)>,
    matches: u64,
}

impl Lines {
    pub fn new(pattern: Option<Regex>, socket: &str) -> Lines {
        Lines {
            pattern,
            link: Link::connect(socket).ok(),
            said: &SAID,
            partial: Vec::new(),
            counted: false,
            last: None,
            matches: 0,
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n' || byte == b'\r') {
            let text = piece.strip_suffix(b"\n").or(piece.strip_suffix(b"\r"));
            let room = LONGEST - self.partial.len();
            self.partial.extend(text.unwrap_or(piece).iter().take(room));
            let is_said = match text {
                Some(_) => self.said.strike(&self.partial),
                None => self.said.has_start(&self.partial),
            };
            let own = is_said || OWN.iter().any(|start| self.partial.starts_with(start.as_bytes()));
            if !own
                && !self.counted
                && self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(&self.partial))
            {
                (self.matches, self.counted) = (self.matches + 1, true);
            }
            if !own && !self.partial.trim_ascii().is_empty() {
                self.last = Some((self.partial.clone(), Instant::now()));
            }
            if text.is_some() || room == 0 && self.pattern.is_some() {
                self.partial.clear();
                self.counted = false;
            }
        }
    }

    pub fn tell(&self, message: &Message) {
        if let Some(link) = &self.link {
            let _ = link.send(message, None);
        }
    }

    /// Forgets the unfinished line, after some output was skipped.
    pub fn skip(&mut self) {
        self.partial.clear();
    }

    /// Tells the agent what is new, if it has room to hear.
    pub fn report(&mut self) {
        let (Some(link), Some((line, at))) = (&self.link, &self.last) else { return };
        let last_line =
            Some(Secrets::new(secrets::own_environment()).hide(String::from_utf8_lossy(line).trim(), QUOTED));
        if link
            .send(
                &Message::Output { matches: self.matches, last_line, ago: at.elapsed().as_secs_f64() },
                None,
            )
            .is_ok()
        {
            (self.matches, self.last) = (0, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_counts_once_however_it_is_cut() {
        let mut lines = Lines::new(Some(Regex::new(r"^step \d").unwrap()), "");
        for piece in ["st", "ep 1", "0 done\r\nbeat\nstep 2\rstep 3"] {
            lines.feed(piece.as_bytes());
        }
        assert_eq!(lines.matches, 3);
    }

    #[test]
    fn a_report_is_no_output_however_it_is_cut() {
        let report = "hang: rank 2 is blocked in next_step\n\n  step 7\n";
        let pattern = Regex::new("step").ok();
        for size in 1..report.len() {
            let said = Box::leak(Box::<Said>::default());
            let mut lines = Lines { said, ..Lines::new(pattern.clone(), "") };
            lines.feed(b"step 6\n");
            lines.said.add(report);
            report.as_bytes().chunks(size).for_each(|piece| lines.feed(piece));
            assert_eq!((lines.matches, &lines.last.as_ref().unwrap().0[..]), (1, &b"step 6"[..]));
            lines.feed(b"  step 7\n");
            assert_eq!(lines.matches, 2);
        }
    }
}
