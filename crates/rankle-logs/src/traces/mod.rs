//! The backtraces that failing processes print, untangled by process.
//!
//! `tags` and `halves` mend lines that were written in pieces, `syntax` reads each line, and `voice`
//! keeps what comes behind each label. `numbered` and `unnumbered` tell apart the processes that
//! share one, and `store` keeps each backtrace once.

mod halves;
mod labels;
mod limits;
mod numbered;
mod printed;
mod store;
mod syntax;
mod tags;
#[cfg(test)]
mod tests;
mod unnumbered;
mod voice;
mod voices;

use crate::line::Line;
use halves::{Halves, Tail};
use printed::Syntax;
use rankle_model::log::{Place, Speaker, Trace};
use rustc_hash::FxHashSet;
use store::Store;
use syntax::Read;
use tags::{Mended, Tags};
use voices::Voices;

/// Every backtrace has one of these in its heading or its first frame. From such a line on, every
/// line is offered until many in a row have been turned down.
pub const TRIGGERS: &[&str] = &[
    "(most recent call ",
    "\", line ",
    "[0x",
    "[ 0] ",
    "] Signal code:",
    "#0 ",
    "frame #0",
    " 0# ",
    "ERROR: #1 ",
    "Sanitizer: ",
    "Backtrace",
    "backtrace",
    "Stacktrace:",
    "stack trace",
    "stack traceback-",
    "Stack Traceback:",
    "Stack walkback",
    "If no file names and line",
    "  Routine  ",
    "in expression starting at ",
];

/// Gathers the backtraces of any number of files, one file after another.
#[derive(Default)]
pub struct Traces {
    voices: Voices,
    halves: Halves,
    tags: Tags,
    /// The labels of the processes that GASNet has run gdb on.
    debugged: FxHashSet<String>,
    /// The last line that ended a Python traceback.
    pub(crate) raised_at: Option<Place>,
}

impl Traces {
    /// Returns whether the line is part of a backtrace.
    pub fn offer(&mut self, line: &Line) -> bool {
        self.voices.source = line.place.source;
        if let Some(Mended { labelled, body, speaker }) = self.tags.mend(line.labelled, line.place.line) {
            let line = Line { labelled: &labelled, body: &labelled[body..], speaker: &speaker, ..*line };
            return self.counted(&line) || self.plain(&line);
        }
        self.open_mpi(line) || self.counted(line) || self.plain(line)
    }

    /// Whether the line is from a gdb that a runtime has run on its own dying process. Taken for a
    /// dump, that would show a process stuck in its signal handler.
    pub fn is_runtimes_gdb(&self, line: &Line) -> bool {
        let may_be = !self.debugged.is_empty() || line.labelled.contains("MPT:");
        may_be && {
            let (label, _) = labels::split(line);
            label.ends_with("MPT:") || self.debugged.contains(label)
        }
    }

    pub fn end_file(&mut self) {
        (self.debugged, self.tags) = Default::default();
        self.settle_all();
        self.voices.end_file();
    }

    /// Joins what several threads have gathered. A limit that was reached adds a note.
    pub fn finish(parts: Vec<Traces>, notes: &mut Vec<String>) -> Vec<Trace> {
        let mut store = Store::default();
        for mut part in parts {
            part.end_file();
            store.absorb(part.voices.store);
        }
        notes.extend(store.losses.notes());
        store.sorted().into_iter().map(|(_, trace)| trace).collect()
    }

    /// A line that begins with Open MPI's label, or that is the other half of one.
    fn open_mpi(&mut self, line: &Line) -> bool {
        let (mut rest, at) = (line.labelled, line.place.line);
        if self.halves.is_stale(at) {
            self.settle_all();
        }
        if let Some((label, number, text)) = halves::head(rest)
            && self.halves.is_idle()
            && let Some(frame) = syntax::symbol_line(text)
        {
            let read = Read::Frame(Syntax::Bracketed, number, frame);
            self.voices.add(label, || labels::of_open_mpi(label, line, number), read, at, line.whole);
            return true;
        }
        loop {
            if let Some((_, after)) = syntax::bracketed(rest).filter(|_| self.halves.take_number()) {
                rest = after.trim_start();
                continue;
            }
            let Some((_, _, after)) = halves::label(rest) else { break };
            let (label, after) = (&rest[..rest.len() - after.len()], after.trim_start());
            self.settle(label);
            let printed = syntax::bracketed(after).map(|(number, _)| number);
            let is_others_frame = !self.halves.is_idle() && syntax::symbol_line(after).is_some();
            let is_head = printed.is_some() || halves::label(after).is_some() || is_others_frame;
            if !is_head && !self.halves.is_interrupted(label, after) {
                return false;
            }
            self.halves.add_head(label, printed, self.voices.next_number(label), at);
            rest = after;
        }
        if !self.halves.is_idle() && syntax::symbol_line(rest).is_some() {
            self.halves.add_tail(Tail { text: rest.to_owned(), whole: line.whole.to_owned(), line: at });
            return true;
        }
        rest.is_empty() && !line.labelled.is_empty()
    }

    fn settle_all(&mut self) {
        self.halves.labels().iter().for_each(|label| self.settle(label));
        self.halves = Halves::default();
    }

    fn settle(&mut self, label: &str) {
        let Some((number, tail)) = self.halves.settle(label) else { return };
        let Some(frame) = syntax::symbol_line(&tail.text) else { return };
        let read = Read::Frame(Syntax::Bracketed, number, frame);
        self.voices.add(label, || labels::by_itself(label), read, tail.line, &tail.whole);
    }

    /// A frame whose number looks like a label, and may have been taken for one.
    fn counted(&mut self, line: &Line) -> bool {
        let Some((label, text)) = labels::before_number(line) else { return false };
        let certain = label.ends_with("[print_backtrace]") || labels::ends_in_process(label);
        let context = self.voices.context(label, line.place.line);
        let Some(read @ Read::Frame(_, number, _)) = syntax::counted(text, context, certain) else {
            return false;
        };
        self.add(label, || labels::despite_number(line, number), text, read, line);
        true
    }

    fn plain(&mut self, line: &Line) -> bool {
        let (label, text) = labels::split(line);
        let (number, speaker) = (line.place.line, || labels::speaker(line, label));
        let is_gdbs = label.ends_with("MPT:");
        let text = if is_gdbs { text.trim_start_matches("(gdb) ") } else { text };
        let context = self.voices.context(label, number);
        let mut python = self.voices.python(label, number);
        // A line of source can look like anything.
        let is_source =
            python.open > 0 && text.starts_with("    ") && !text.trim_start().starts_with(['#', '@']);
        let read = match label.ends_with("PETSC ERROR:") {
            true => syntax::petsc(text),
            false if is_source => None,
            false => syntax::read(text, context),
        };
        if let Some(read) = read {
            if text.starts_with("Invoking GDB") && !label.is_empty() && self.debugged.len() < limits::VOICES {
                self.debugged.insert(label.to_owned());
            }
            self.add(label, speaker, text, read, line);
            return true;
        }
        let found = |read: Read| {
            if let Read::End(_) = read {
                self.raised_at = Some(line.place);
            }
            self.voices.add(label, speaker, read, number, line.whole)
        };
        if let Some(is_all) = python.read(text, found) {
            self.voices.set_python(label, python, number);
            return is_all;
        }
        if context.syntax == Some(Syntax::Hashed) && syntax::is_aside(text) {
            self.voices.add(label, speaker, Read::Aside(Syntax::Hashed), number, "");
            return true;
        }
        if let Some((pid, address)) = labels::fault(line.labelled) {
            self.voices.note_fault(pid, address);
        }
        // All that MPT passes on between its two rules is gdb's.
        let is_part = is_gdbs && context.syntax == Some(Syntax::Hashed) && !text.contains("MPT ERROR")
            || text.is_empty() && context.syntax.is_some();
        if is_gdbs && text.contains("stack traceback ends") {
            self.voices.add(label, speaker, Read::End(Syntax::Hashed), number, "");
        } else if !is_part {
            self.voices.pass(label);
        }
        is_part
    }

    fn add(&mut self, label: &str, speaker: impl Fn() -> Speaker, text: &str, read: Read, line: &Line) {
        match (&read, syntax::charm_label(text)) {
            (Read::Frame(Syntax::Charm, ..), Some((pe, ..))) => {
                let speaker = || Speaker { pe: Some(pe), ..speaker() };
                self.voices.add(&format!("{label}[{pe}:"), speaker, read, line.place.line, line.whole);
            }
            _ => self.voices.add(label, speaker, read, line.place.line, line.whole),
        }
    }
}
