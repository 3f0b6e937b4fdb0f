//! Takes the stacks for a scene on a thread of its own, which keeps its symbols while failures come.

use crate::heap;
use rankle_model::{Cause, HeapFault, Rank, Scene, Signal};
use rankle_stacks::{Capture, Plan, Sampler};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

/// Reading binaries from a hung file system never ends.
const DEADLINE: Duration = Duration::from_secs(30);
/// Symbols take much memory, which a job that has survived a signal should get back.
const KEPT: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_millis(60);

struct Request {
    pids: Vec<u32>,
    samples: usize,
    /// For each failure, the signal to ask the guarded heap about.
    signals: Vec<Option<(u32, Signal)>>,
}

struct Worker {
    requests: Sender<Request>,
    answers: Receiver<(Capture, Vec<Option<HeapFault>>)>,
    used: Instant,
}

#[derive(Default)]
pub struct Camera(Option<Worker>);

impl Camera {
    /// Adds the stacks of `subjects` to their ranks in the scene.
    pub fn shoot(&mut self, scene: &mut Scene, subjects: &[(Rank, u32)], samples: usize) {
        let signals = scene.failures.iter().map(|failure| match &failure.cause {
            Cause::Signal(signal) if signal.sender.is_none() => Some((failure.pid, signal.clone())),
            _ => None,
        });
        let request = Request {
            pids: subjects.iter().map(|subject| subject.1).collect(),
            samples,
            signals: signals.collect(),
        };
        let Some(worker) = self.0.take().or_else(start) else { return };
        let _ = worker.requests.send(request);
        let Ok((capture, faults)) = worker.answers.recv_timeout(DEADLINE) else { return };
        self.0 = Some(Worker { used: Instant::now(), ..worker });

        scene.snapshot.table = capture.table;
        scene.failures.iter_mut().zip(faults).for_each(|(failure, fault)| failure.heap = fault);
        for (process, (rank, _)) in capture.processes.into_iter().zip(subjects) {
            if let Some(state) = scene.snapshot.ranks.iter_mut().find(|state| state.rank == *rank) {
                let at = if process.pid == state.pid { 0 } else { state.processes.len() };
                state.processes.insert(at, process);
            }
        }
    }

    pub fn rest(&mut self) {
        self.0.take_if(|worker| worker.used.elapsed() > KEPT);
    }
}

fn start() -> Option<Worker> {
    let ((requests, inbox), (outbox, answers)) = (mpsc::channel::<Request>(), mpsc::channel());
    let work = move || {
        let mut sampler = Sampler::new();
        for Request { pids, samples, signals } in inbox {
            let capture = sampler.capture(&pids, &Plan { samples, interval: INTERVAL });
            let inspect = |asked: Option<(u32, Signal)>| {
                asked.and_then(|(pid, signal)| heap::inspect(pid, &signal, &mut sampler))
            };
            let _ = outbox.send((capture, signals.into_iter().map(inspect).collect()));
        }
    };
    std::thread::Builder::new().name("camera".into()).spawn(work).ok()?;
    Some(Worker { requests, answers, used: Instant::now() })
}
