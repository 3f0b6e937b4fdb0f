//! The table of known frames, and the rows that a user adds to it.
//!
//! A user's rows travel in the record, so that `explain` reads a run as `run` did.

mod row;

use crate::layers::Layer;
use rankle_model::Frame;
use row::Row;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::sync::{LazyLock, OnceLock};

/// What it says of a thread that a frame is on its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Meaning {
    /// Nothing more than the layer. A thread that starts here is a helper.
    Library,
    /// The layer's threads run the program's tasks.
    Runtime,
    /// A scheduler's loop: it is idle, unless it has called work or the program.
    Idle,
    /// Looks for messages.
    Polls,
    /// A runtime's own work, which is computing.
    Works,
    Sends,
    /// Waits for peers: in a collective, in a receive, or for an event.
    Waits,
    Device,
    /// The layer waits for peers on the device, where it looks like any other kernel.
    Offloads,
    /// Waits for another thread's lock or critical section.
    Lock,
    /// Waits for the other threads of its team.
    Barrier,
    /// Runs only in the handler of a fatal signal.
    Crashes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Known {
    pub layer: Layer,
    pub meaning: Meaning,
}

pub const TABLE: &str = include_str!("frames.txt");
static BUILT_IN: LazyLock<Vec<Row>> = LazyLock::new(|| rows(TABLE, &[]));
static USERS: OnceLock<String> = OnceLock::new();

/// The rows that go before the built-in ones, and what has been looked up with them.
struct InUse {
    recorded: String,
    rows: Vec<Row>,
    answers: FxHashMap<String, Option<Known>>,
    /// A buffer for the key of `answers`.
    key: String,
}

impl InUse {
    fn new(recorded: &str) -> InUse {
        let rows = rows(&format!("{recorded}\n{}", users_rows()), &BUILT_IN);
        InUse { recorded: recorded.to_owned(), rows, answers: FxHashMap::default(), key: String::new() }
    }
}

thread_local! {
    static IN_USE: RefCell<InUse> = RefCell::new(InUse::new(""));
}

fn rows(text: &str, earlier: &[Row]) -> Vec<Row> {
    text.lines().filter_map(|line| Row::parse(line, earlier).ok().flatten()).collect()
}

/// Sets the user's rows, once and before any diagnosis. Returns each line that is left out, by
/// its number from one, and what is wrong with it.
pub fn extend(text: &str) -> Vec<(usize, String)> {
    let (mut kept, mut faults) = (String::new(), Vec::new());
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        match Row::parse(line, &[]) {
            Ok(Some(_)) => kept += &format!("{line}\n"),
            Ok(None) => {}
            Err(fault) => faults.push((number, fault)),
        }
    }
    let _ = USERS.set(kept);
    faults
}

/// The rows that [`extend`] has kept.
pub fn users_rows() -> &'static str {
    USERS.get().map_or("", String::as_str)
}

/// Puts the rows of a record first, for this thread and until the next call.
pub(crate) fn adopt(recorded: &str) {
    IN_USE.with_borrow_mut(|in_use| {
        if in_use.recorded != recorded {
            *in_use = InUse::new(recorded);
        }
    });
}

/// What the first row that matches says.
pub(crate) fn look_up(frame: &Frame) -> Option<Known> {
    IN_USE.with_borrow_mut(|InUse { rows, answers, key, .. }| {
        key.clear();
        let parts = [Some(&frame.module), frame.function.as_ref(), frame.file.as_ref()];
        key.extend(parts.into_iter().flat_map(|part| [part.map_or("", String::as_str), "\0"]));
        if let Some(&answer) = answers.get(key.as_str()) {
            return answer;
        }
        let answer = rows.iter().chain(&*BUILT_IN).find(|row| row.matches(frame)).map(|row| row.known);
        answers.insert(key.clone(), answer);
        answer
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn known(module: &str, function: &str, file: Option<&str>) -> Option<(Layer, Meaning)> {
        let (function, file) = (Some(function.to_owned()), file.map(str::to_owned));
        look_up(&Frame { module: module.into(), function, file, ..Frame::default() })
            .map(|known| (known.layer, known.meaning))
    }

    #[test]
    fn every_built_in_line_is_a_row() {
        for line in TABLE.lines() {
            assert_eq!(Row::parse(line, &[]).err(), None, "{line}");
        }
    }

    #[test]
    fn a_programs_own_names_are_not_taken_for_a_librarys() {
        for function in ["halo_send", "write", "cuda_step", "show_progress"] {
            assert_eq!(known("/a/solver", function, Some("/a/solver.c")), None, "{function}");
        }
        assert_eq!(known("/a/solver", "__write", None), Some((Layer::System, Meaning::Library)));
        let sends = Some((Layer::Communication("libfabric"), Meaning::Sends));
        assert_eq!(known("/lib/libfabric.so.1", "cxip_send", None), sends);
    }

    #[test]
    fn rows_are_read_as_people_type_them() {
        let polls = Some((Layer::Communication("Open MPI"), Meaning::Polls));
        for line in [
            "open mpi polls function spin_*",
            "Open MPI,POLLING,Functions,other,spin_*\r",
            "| Open MPI | poll | function | spin_* | # as in a table",
            "\"Open MPI\"\tpolls;\tmodule: libnet.so  function=*_once",
            "Open MPI polls path net/spin.c",
        ] {
            adopt(line);
            assert_eq!(known("/x/libnet.so.2", "spin_once", Some("/src/net/spin.c")), polls, "{line}");
        }
        adopt("");
        assert_eq!(known("/x/libnet.so.2", "spin_once", None), None);
    }

    #[test]
    fn a_bad_line_says_what_it_lacks() {
        for (line, fault) in [
            ("Net spins function f", "\"spins\" is no meaning"),
            ("Net polls f", "module, function or source"),
            ("polls function f", "layer"),
            ("Net polls function", "no pattern"),
            ("Net polls module *", "every frame"),
        ] {
            let error = Row::parse(line, &[]).err().unwrap_or_default();
            assert!(error.contains(fault), "{line}: {error}");
        }
    }
}
