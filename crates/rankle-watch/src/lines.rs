//! Source lines in a job of many nodes. Thousands of nodes that read the same debug information at once
//! would flood the file system, so they leave it unread and one process looks their addresses up.

use crate::agent::step::Step;
use crate::procfs;
use rankle_model::{Frame, Framed, Lines, Lookup, Run, counted};
use rankle_record::Entry;
use rankle_stacks::Library;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

/// Up to this many nodes each read their own.
static READERS: LazyLock<usize> = LazyLock::new(|| {
    std::env::var("RANKLE_DEBUG_READERS").ok().and_then(|count| count.trim().parse().ok()).unwrap_or(32)
});
/// Reading from a hung file system never ends.
const DEADLINE: Duration = Duration::from_secs(20);
/// Symbols take much memory, which a job that goes on should get back.
const KEPT: Duration = Duration::from_secs(60);
const MISSING: &str = "source lines are missing for";

/// Has this process leave debug information unread, if one of its steps seems to be on too many nodes.
pub(crate) fn heed_size<'a>(steps: impl IntoIterator<Item = &'a Step>) {
    let is_large = |step: &Step| {
        !step.members.is_empty() && (step.size() as usize).div_ceil(step.members.len()) > *READERS
    };
    rankle_stacks::leave_debug_information(steps.into_iter().any(is_large));
}

type Clerk = (Sender<Vec<Frame>>, Receiver<Vec<Lookup>>);

/// Looks addresses up on a thread of its own.
#[derive(Default)]
pub struct Desk {
    clerk: Option<Clerk>,
    lines: Lines,
    /// By address: the modules and builds that have been asked for.
    asked: BTreeMap<u64, Vec<(String, Option<String>)>>,
    /// The requests without an answer. While there are any from earlier, none is waited for.
    open: usize,
}

impl Desk {
    /// Completes an entry's frames. Returns what is new of that, for the record.
    pub fn complete_entry(&mut self, entry: &mut Entry) -> Option<Entry> {
        let news = match entry {
            Entry::Snapshot(snapshot) => self.complete(snapshot),
            Entry::Scene(scene) => self.complete(scene),
            Entry::Usage(usage) => self.complete(usage),
            _ => self.answers(false),
        };
        (!news.is_empty()).then_some(Entry::Lines(news))
    }

    fn complete(&mut self, framed: &mut impl Framed) -> Vec<Lookup> {
        let mut wanted = Vec::new();
        framed.unread(&mut |frame| {
            let asked = self.asked.entry(frame.address).or_default();
            if !asked.iter().any(|(module, build)| (module, build) == (&frame.module, &frame.unread)) {
                asked.push((frame.module.clone(), frame.unread.clone()));
                wanted.push(frame.clone());
            }
        });
        let is_sent = !wanted.is_empty() && self.clerk.get_or_insert_with(clerk).0.send(wanted).is_ok();
        self.open += usize::from(is_sent);
        let news = self.answers(is_sent && self.open == 1);
        framed.complete(&self.lines);
        news
    }

    fn answers(&mut self, wait: bool) -> Vec<Lookup> {
        let Some((_, answers)) = &self.clerk else { return Vec::new() };
        let awaited = wait.then(|| answers.recv_timeout(DEADLINE).ok()).flatten();
        let all = awaited.into_iter().chain(answers.try_iter());
        let news = Vec::from_iter(all.inspect(|_| self.open -= 1).flatten());
        self.lines.add(news.iter().cloned());
        news
    }
}

fn clerk() -> Clerk {
    let ((requests, inbox), (outbox, answers)) = (mpsc::channel::<Vec<Frame>>(), mpsc::channel());
    // Without the thread, no request can be sent.
    let _ = std::thread::Builder::new().name("lines".into()).spawn(move || {
        while let Ok(first) = inbox.recv() {
            let mut library = Library::default();
            for frames in std::iter::once(first).chain(std::iter::from_fn(|| inbox.recv_timeout(KEPT).ok())) {
                let found = frames.iter().filter_map(|frame| library.look_up(frame, procfs::own_processes));
                let _ = outbox.send(found.collect());
            }
        }
    });
    (requests, answers)
}

/// Looks up what nobody has yet, in the binaries that this machine has, and notes what is still missing.
pub fn complete_lines(run: &mut Run) {
    Desk::default().complete(run);
    // An attach has recorded what it could not find.
    run.notes.retain(|note| !note.starts_with(MISSING));
    let mut missing = BTreeSet::new();
    run.unread(&mut |frame| missing.extend([frame.module.clone()]));
    if let Some(first) = missing.first() {
        let more = Some(missing.len() - 1).filter(|&more| more > 0);
        let more = more.map_or(String::new(), |more| format!(" and {}", counted(more, "more file")));
        run.notes.push(format!(
            "{MISSING} {first}{more}: the job had too many nodes for each to read them, \
             and the same build cannot be read here; run `rankle explain` on its record where it can"
        ));
    }
}
