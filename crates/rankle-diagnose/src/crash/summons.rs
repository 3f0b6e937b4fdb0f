//! Signals to the whole job, and the ends that they ask for: a teardown, or an exit after a checkpoint.

use super::clocks::Clocks;
use super::verdict::spoken;
use super::{ALONE, Judged};
use rankle_model::{Cause, Failure, Kind, Scene, Seconds, signal_name};
use std::collections::BTreeMap;

/// What follows a signal to the whole job within this time is its doing.
const AFTERMATH: Seconds = 300.0;
/// A rank may get such a signal this much sooner than rankle notes it.
const DELIVERY: Seconds = 2.0;
/// A program that says this as it exits has not left as planned.
const COMPLAINTS: &[&str] =
    &["error", "fail", "fatal", "cannot", "could not", "unable", "invalid", "no space", "denied", "quota"];

/// For each signal that ranks have handled, the first and the last time of that.
fn handled(scenes: &[&Scene], clocks: &Clocks) -> BTreeMap<i32, [Seconds; 2]> {
    let mut signals: BTreeMap<i32, (u32, bool, [Seconds; 2])> = BTreeMap::new();
    for scene in scenes {
        for (rank, (signal, at)) in scene.failures.iter().filter_map(|f| Some((f.rank, f.summons?))) {
            let at = at - clocks.of(scene);
            let (first_rank, is_jobs, [first, last]) =
                signals.entry(signal).or_insert((rank, false, [at; 2]));
            // SIGTERM to one rank of several is somebody's kill.
            *is_jobs |= *first_rank != rank || scene.size <= 1 || signal_name(signal) != "SIGTERM";
            (*first, *last) = (first.min(at), last.max(at));
        }
    }
    signals.into_iter().filter(|(_, seen)| seen.1).map(|(signal, seen)| (signal, seen.2)).collect()
}

#[derive(Clone, Copy)]
pub struct Sent {
    signal: i32,
    /// By the common clock.
    at: Seconds,
    /// The launch whose hang it was to end, if it was not for the whole job.
    step: Option<u32>,
}

/// The signals that rankle has had or sent.
pub fn sent(scenes: &[Scene], clocks: &Clocks) -> Vec<Sent> {
    let mut signals = Vec::from_iter(scenes.iter().filter_map(|scene| {
        let step = Some(scene.step).filter(|&step| scene.ends_hang && step != ALONE);
        Some(Sent { signal: scene.signal?, at: scene.at - clocks.of(scene), step })
    }));
    // Every node may tell of the same one.
    signals.sort_by(|a, b| (a.signal, a.step).cmp(&(b.signal, b.step)).then(a.at.total_cmp(&b.at)));
    signals.dedup_by(|later, first| {
        (later.signal, later.step) == (first.signal, first.step) && later.at - first.at < 1.0
    });
    signals
}

/// What one launch has been asked to do.
pub struct Summons {
    signals: Vec<Sent>,
    /// The exit code with which most of the ranks that have ended did so.
    common_code: Option<i32>,
}

impl Summons {
    pub fn new(scenes: &[&Scene], all: &[Judged], clocks: &Clocks, sent: &[Sent]) -> Summons {
        let handled = handled(scenes, clocks)
            .into_iter()
            .flat_map(|(signal, times)| times.map(|at| Sent { signal, at, step: None }));
        let ends =
            Vec::from_iter(all.iter().map(|judged| judged.casualty.failure).filter(|failure| !failure.child));
        let code =
            |failure: &&Failure| if let Cause::Exit { code } = failure.cause { Some(code) } else { None };
        let size = scenes.iter().map(|scene| scene.size).max().unwrap_or(0);
        let is_common = |&first: &i32| {
            let alike = ends.iter().filter(|failure| code(failure) == Some(first)).count();
            2 * alike > ends.len() && (alike > 1 || size <= 1)
        };
        Summons {
            signals: sent.iter().copied().chain(handled).collect(),
            common_code: ends.iter().find_map(code).filter(is_common),
        }
    }
}

/// A remark on a job whose ranks have exited soon after a signal that asks for a checkpoint.
pub fn planned_exit(scenes: &[Scene]) -> Option<String> {
    let exits = scenes.iter().flat_map(|scene| &scene.failures).filter(|failure| !failure.child);
    let mut summoned =
        exits.filter(|failure| matches!(failure.cause, Cause::Exit { .. } | Cause::Abort { code: 0 }));
    let signal =
        summoned.find_map(|failure| failure.summons.filter(|summons| failure.at - summons.1 < AFTERMATH))?.0;
    Some(format!("the ranks exited after {}, as for a planned checkpoint", signal_name(signal)))
}

/// Whether a process ended because the whole job was told to.
pub fn was_asked_for(judged: &Judged, Summons { signals, common_code }: &Summons) -> bool {
    let failure = judged.casualty.failure;
    let died_of = match &failure.cause {
        Cause::Signal(signal) if judged.verdict.kind == Kind::Killed => Some(signal.number),
        Cause::Vanished { signal, oom: None } => *signal,
        // Ctrl-C in Python is a traceback, and then the signal once more.
        Cause::Exit { .. } | Cause::Abort { .. } | Cause::Traceback if judged.verdict.is_deliberate => None,
        _ => return false,
    };
    let is_orderly = match failure.cause {
        Cause::Exit { code: 0 } | Cause::Abort { code: 0 } => true,
        Cause::Exit { code } => {
            let mut words = spoken(failure.last_words()).take(8).map(str::to_lowercase);
            Some(code) == *common_code && !words.any(|line| COMPLAINTS.iter().any(|word| line.contains(word)))
        }
        _ => false,
    };
    signals.iter().any(|&Sent { signal, at, step }| {
        // A later launch is ended too if it outlasts the grace, but its own exit or abort is news.
        let own = judged.casualty.scene.step;
        if died_of.is_none() && step.is_some_and(|step| step != own && own != ALONE) {
            return false;
        }
        let early = if died_of == Some(signal) { DELIVERY } else { 0.0 };
        // Any other may ask for a checkpoint, after which a rank exits or goes on.
        let ends =
            ["SIGHUP", "SIGINT", "SIGQUIT", "SIGKILL", "SIGTERM"].contains(&signal_name(signal).as_str());
        let follows = ends || died_of == Some(signal) || is_orderly;
        follows && (at - early..at + AFTERMATH).contains(&judged.casualty.at())
    })
}
