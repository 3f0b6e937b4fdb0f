//! The short-lived threads that visit processes, and the watch that is kept on them.
//!
//! A visit can wait long for its target to get a core, or hang for ever on the target's memory map.
//! So whenever the visits stand still another worker joins in, and one that stays silent is given up.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::lock;
use super::visit::{MustEnd, Progress, Report, Subject, Visit};
use crate::elf::Modules;

/// With no visit finished for this long, another worker starts.
const STANDSTILL: Duration = Duration::from_millis(4);
/// A visit that shows no sign of life for this long is given up.
const SILENCE: Duration = Duration::from_secs(3);
const FIRST_WORKERS: usize = 2;
const MOST_WORKERS: usize = 64;

const HANGS: &str =
    "reading the process hangs in the kernel: its memory map is locked, or a file system is stuck";

type Queue = Arc<Mutex<VecDeque<(usize, Visit)>>>;

enum Message {
    Done(usize, Subject),
    /// The worker has ended and leaves this visit unfinished.
    Resume(usize, Box<Visit>),
}

#[derive(Default)]
pub struct Crew {
    /// The visits that were given up, by pid. Each is alive for as long as its worker hangs.
    hanging: HashMap<u32, Weak<Mutex<Progress>>>,
}

impl Crew {
    /// Visits each process once.
    pub fn sample(&mut self, subjects: &mut [Subject], modules: &Arc<Modules>) -> Vec<Report> {
        self.hanging.retain(|_, visit| visit.strong_count() > 0);
        let queue = Queue::default();
        let mut open = HashMap::new();
        for (index, subject) in subjects.iter_mut().enumerate() {
            let subject = std::mem::replace(subject, Subject::new(subject.pid, subject.compare));
            let hangs = self.hanging.contains_key(&subject.pid);
            let visit = Visit::new(subject, modules, hangs);
            lock(&visit.progress).report.problem = hangs.then(|| HANGS.to_owned());
            open.insert(index, Arc::clone(&visit.progress));
            lock(&queue).push_back((index, visit));
        }

        let mut reports: Vec<Report> = subjects.iter().map(|_| Report::default()).collect();
        let (sender, inbox) = channel();
        let hire = || {
            let (queue, sender) = (Arc::clone(&queue), sender.clone());
            std::thread::Builder::new().name("rankle-stacks".into()).spawn(move || work(&queue, &sender))
        };
        for _ in 0..FIRST_WORKERS.min(subjects.len()) {
            // A failure shows as a standstill.
            let _ = hire();
        }
        while !open.is_empty() {
            match inbox.recv_timeout(STANDSTILL) {
                Ok(Message::Done(index, subject)) => {
                    if let Some(progress) = open.remove(&index) {
                        reports[index] = std::mem::take(&mut lock(&progress).report);
                        subjects[index] = subject;
                    }
                }
                Ok(Message::Resume(index, visit)) => {
                    lock(&visit.progress).pulse = None;
                    lock(&queue).push_front((index, *visit));
                    let _ = hire();
                }
                Err(_) => {
                    open.retain(|&index, shared| {
                        let mut progress = lock(shared);
                        let silent = progress.pulse.is_some_and(|pulse| pulse.elapsed() > SILENCE);
                        if silent {
                            let report = std::mem::take(&mut progress.report);
                            reports[index] = Report { problem: Some(HANGS.to_owned()), ..report };
                            self.hanging.insert(subjects[index].pid, Arc::downgrade(shared));
                        }
                        !silent
                    });
                    let waiting = lock(&queue).len();
                    let busy = open.len().saturating_sub(waiting);
                    if waiting > 0
                        && busy < MOST_WORKERS
                        && let Err(error) = hire()
                        && busy == 0
                    {
                        lock(&queue).clear();
                        for (index, _) in open.drain() {
                            reports[index].problem = Some(format!("cannot start a thread: {error}"));
                        }
                    }
                }
            }
        }
        reports
    }
}

/// A worker sleeps until its target has stopped, and the target is held for as long as it oversleeps.
fn wake_promptly() {
    const SHORTEST_SLICE: u64 = 100_000;
    // SAFETY: `sched_attr` holds only integers, and each call is given its size. All three calls
    // affect only this thread, and may fail without harm.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1000 as libc::c_ulong);
        // Since Linux 6.12 a thread that asks for short slices goes ahead of spinning ranks.
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of_val(&attributes), 0) == 0 {
            attributes.sched_runtime = SHORTEST_SLICE;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw mut attributes, 0);
        }
    }
}

fn work(queue: &Queue, sender: &Sender<Message>) {
    wake_promptly();
    loop {
        let Some((index, mut visit)) = lock(queue).pop_front() else { return };
        let outcome = catch_unwind(AssertUnwindSafe(|| visit.run()));
        if outcome.is_err() {
            lock(&visit.progress).report.problem = Some("an internal error ended the snapshot".to_owned());
        }
        let (message, may_go_on) = match outcome {
            Ok(Err(MustEnd)) => (Message::Resume(index, Box::new(visit)), false),
            _ => (Message::Done(index, visit.subject), outcome.is_ok()),
        };
        if sender.send(message).is_err() || !may_go_on {
            return;
        }
    }
}
