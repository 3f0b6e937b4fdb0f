//! The coordinator's work once the job has ended: the last entries, the last word, and one file.

use super::nodes::News;
use super::{Coordinator, Ending, Event};
use crate::session;
use rankle_model::fingerprint::Portrait;
use rankle_model::{Fate, RankSet};
use rankle_record::{Entry, Folder};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

/// After this long without an answer from the file system, the report goes ahead with what is known.
const BLOCKED: Duration = Duration::from_secs(3);

impl Coordinator {
    /// `is_missed` says that the job should have had ranks by now.
    pub(super) fn finish(mut self, ending: &Ending, is_missed: bool, inbox: &Receiver<Event>) {
        let parts = self.read_the_rest(inbox);
        if is_missed {
            self.miss_ranks();
        }
        let is_whole_job = ending.exit_code.is_some();
        let live = self.watches.values().flat_map(|watch| watch.roll.live());
        let left: RankSet = live.flat_map(|node| node.pulse.ranks.iter()).collect();
        if ending.failed && !self.is_killing && parts.is_some() {
            self.miss_nodes();
        }
        let is_explained = ending.signalled || self.crashes.is_alert() || !self.crashes.silences.is_empty();
        let is_finishing = !ending.failed && self.watches.values().all(|watch| watch.roll.is_finishing());
        if !is_whole_job && !is_finishing && !left.is_empty() && !is_explained {
            let left = left.named();
            self.note(format!(
                "the ranks on rank 0's node have ended, so {left} on other nodes can no longer be watched; a crash there will still be in the record, for `rankle explain`"
            ));
            self.voice.has_reported = true;
        }
        for watch in std::mem::take(&mut self.watches).into_values() {
            watch
                .finish(ending, self.crashes.is_only_teardown())
                .into_iter()
                .for_each(|action| self.act(action));
        }
        let portrait = Portrait::of_run(std::mem::take(&mut self.portraits));
        let oddities = portrait.as_ref().map(rankle_diagnose::oddities::warnings).unwrap_or_default();
        if !oddities.is_empty() {
            self.voice.warn(oddities);
        }
        for report in self.crashes.finish(ending.exit_code) {
            self.voice.report(report);
        }

        let Coordinator { session, mut voice, journal, orders, mut hosts, crashes, .. } = self;
        if hosts.is_empty() {
            hosts.insert(session::host());
        }
        journal.write(Entry::End {
            exit_code: ending.exit_code,
            hosts: hosts.into_iter().collect(),
            at: Some(session::now()),
        });
        let ((closed, is_closed), folder) = (mpsc::channel::<()>(), session.folder.clone());
        let closing = thread::Builder::new().name("closing".into()).spawn(move || {
            if let (true, Some(parts)) = (journal.close(), parts) {
                join(&folder, orders.1.close(), parts, is_whole_job);
            }
            drop(closed);
        });
        // A launcher waits for the end of the stderr that the voice has borrowed.
        let _ = is_closed.recv_timeout(Duration::from_secs(1) + session.time_to_join());
        for event in inbox.try_iter() {
            if let Event::WriteFailed(error) = event {
                voice.write_failed(&error);
            }
        }
        let code =
            ending.exit_code.filter(|&code| code != 0).map(|code| format!("the job exited with code {code}"));
        voice.close(crashes.planned_exit().or(code));
        let _ = closing.map(thread::JoinHandle::join);
    }

    /// Takes note of the nodes that have said nothing of the job's end.
    pub(super) fn miss_nodes(&mut self) {
        let knows = self.crashes.fate() == Some(Fate::NodeFailure);
        let lost = self.watches.values().flat_map(|watch| watch.roll.unaccounted(self.hearing, knows));
        let witnesses = self.crashes.witnesses();
        let lost = lost.filter(|silence| !witnesses.contains(silence.host.as_str())).collect();
        self.add_silences(lost);
    }

    /// Returns the other nodes' parts, unless the file system has stopped answering.
    fn read_the_rest(&mut self, inbox: &Receiver<Event>) -> Option<Vec<(PathBuf, bool)>> {
        let (mut parts, mut answered) = ((!self.nodes.finish()).then(Vec::new), Instant::now());
        while parts.is_none() || self.schedule.is_asking {
            match inbox.recv_timeout(BLOCKED.saturating_sub(answered.elapsed())) {
                Ok(Event::Nodes(News::Finished(found))) => parts = Some(found),
                Ok(event) => drop(self.handle(event)),
                Err(_) => break,
            }
            answered = Instant::now();
        }
        parts
    }
}

fn join(folder: &Folder, has_orders: bool, parts: Vec<(PathBuf, bool)>, is_whole_job: bool) {
    // A scheduler kills the agents with their step, before they can say goodbye.
    let is_over = is_whole_job || parts.iter().all(|part| part.1);
    let own = std::iter::once(folder.coordinator_part())
        .chain((has_orders && is_over).then(|| folder.orders_part()));
    let finished = parts.into_iter().filter(|part| part.1 || is_over).map(|part| part.0);
    // The parts read the same as they are.
    let _ = folder.compact(&Vec::from_iter(own.chain(finished)));
}
