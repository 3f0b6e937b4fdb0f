//! The one failure that counts for each process. A dying process may tell of several: a signal,
//! then its handler's abort, then an exit.

use super::clocks::Clocks;
use super::handler::calls;
use super::traceback::{self, Traceback};
use crate::layers::{Layer, layer};
use rankle_model::{
    Cause, Failure, Finding, Frame, Phase, Process, RankState, Scene, Seconds, Signal, State, Thread,
};
use std::collections::{BTreeMap, HashMap};

/// A handled signal explains an end for this long, when there are no stacks to compare.
const SOON: Seconds = 10.0;
/// An interpreter may take this long from its traceback to its end.
const SHUTDOWN: Seconds = 30.0;

pub struct Casualty<'a> {
    pub failure: &'a Failure,
    pub scene: &'a Scene,
    pub state: Option<&'a RankState>,
    /// The failed thread as it was before the probe took over, outermost first.
    pub stack: Vec<&'a Frame>,
    /// Where it has been seen to stay since, inside a signal handler.
    pub stuck: Option<Vec<&'a Frame>>,
    /// It has an [exception](Casualty::exception).
    pub raised: bool,
    /// How far its node's clock is ahead of the common one.
    pub skew: Seconds,
}

impl<'a> Casualty<'a> {
    pub fn phase(&self) -> Phase {
        self.state.map_or(Phase::Unknown, |state| state.phase)
    }

    /// The Python exception that it is ending of, as opposed to one that it has logged and got over.
    pub fn exception(&self) -> Option<Traceback<'a>> {
        let failure = self.failure;
        let traceback = traceback::last(failure.last_words())?;
        let since = failure.spoke_at.map_or(0.0, |at| failure.at - at);
        let ends = match failure.cause {
            Cause::Traceback => true,
            _ if traceback.in_thread => false,
            // The interpreter's own code.
            Cause::Exit { code: 1 } => since < SHUTDOWN,
            // Libraries that were not closed in order crash on the way out, as PyTorch's threads do.
            Cause::Signal(Signal { sender: None, .. }) => {
                since < SHUTDOWN && !traceback.is_buried && traceback.reaches_the_top() && self.is_exiting()
            }
            Cause::Abort { code } => since < 2.0 && (code == 1 || !traceback.is_buried),
            _ => false,
        };
        ends.then_some(traceback)
    }

    /// Whether a signal has struck it while one of its threads was ending the process.
    pub fn is_exiting(&self) -> bool {
        let exits = |stack: &[&Frame]| {
            // A handler of the signal may be what exits, as Charm++'s does.
            let before_signal = stack.split(|frame| frame.signal).next().unwrap_or_default();
            calls(before_signal, &["exit", "run_exit_handlers", "Py_FinalizeEx"])
        };
        let threads = self.state.and_then(|state| process(state, self.failure)).map(|own| &own.threads);
        let mut others = threads.into_iter().flatten().filter_map(|thread| stacks(self.scene, thread).next());
        matches!(self.failure.cause, Cause::Signal(_))
            && (exits(&self.stack) || others.any(|stack| exits(&stack)))
    }

    /// The time of its failure by the common clock.
    pub fn at(&self) -> Seconds {
        self.failure.at - self.skew
    }

    /// The same, for the order of failures. An interpreter may take seconds from its traceback to its exit.
    pub fn when(&self) -> Seconds {
        self.failure.spoke_at.filter(|_| self.raised).unwrap_or(self.failure.at) - self.skew
    }
}

/// How many of a stack's frames are left without the probe's own handler or hook.
pub fn before_probe(stack: &[&Frame]) -> usize {
    let Some(inner) = stack.iter().rposition(|frame| layer(frame) != Layer::System) else {
        return stack.len();
    };
    if layer(stack[inner]) != Layer::Probe {
        return stack.len();
    }
    let own = |frame: &&&Frame| layer(frame) == Layer::Probe && !frame.signal && frame.mpi_call().is_none();
    let kept = inner + 1 - stack[..=inner].iter().rev().take_while(own).count();
    kept - stack[..kept].last().is_some_and(|frame| frame.signal) as usize
}

fn process<'a>(state: &'a RankState, failure: &Failure) -> Option<&'a Process> {
    state.processes.iter().find(|process| process.pid == failure.pid)
}

fn thread<'a>(state: &'a RankState, failure: &Failure) -> Option<&'a Thread> {
    process(state, failure)?.threads.iter().find(|thread| thread.tid == failure.tid)
}

fn stacks<'a>(scene: &'a Scene, thread: &'a Thread) -> impl Iterator<Item = Vec<&'a Frame>> {
    thread
        .samples
        .iter()
        .map(|sample| sample.stack.map(|s| scene.snapshot.table.frames_of(s)).unwrap_or_default())
}

/// Whether `later` is still on top of `earlier`. The outer ends of very deep stacks are missing.
fn continues(earlier: &[&Frame], later: &[&Frame]) -> bool {
    let inner = &earlier[earlier.len().saturating_sub(8)..];
    let same = |a: &&Frame, b: &&Frame| (&a.module, a.address) == (&b.module, b.address);
    !inner.is_empty()
        && later.windows(inner.len()).any(|part| part.iter().zip(inner).all(|(a, b)| same(a, b)))
}

/// `hang` is the verdict on the launch, if it hung.
pub fn gather<'a>(scenes: &[&'a Scene], clocks: &Clocks, hang: Option<&Finding>) -> Vec<Casualty<'a>> {
    let mut chains: BTreeMap<(u32, u32, Option<&str>), Vec<Casualty>> = BTreeMap::new();
    // Looks at processes that had outlived a signal.
    let mut later: HashMap<u32, Vec<(&Scene, &RankState)>> = HashMap::new();
    for &scene in scenes {
        let states: HashMap<u32, &RankState> =
            scene.snapshot.ranks.iter().map(|state| (state.rank, state)).collect();
        for state in scene.snapshot.ranks.iter().filter(|_| scene.failures.is_empty()) {
            later.entry(state.rank).or_default().push((scene, state));
        }
        for failure in &scene.failures {
            let state = states.get(&failure.rank).copied();
            let thread = state.and_then(|state| thread(state, failure));
            let mut stack = thread.and_then(|thread| stacks(scene, thread).next()).unwrap_or_default();
            stack.truncate(before_probe(&stack));
            if failure.core.is_some() {
                stack.truncate(super::handler::before_reraise(&stack));
            }
            let stuck = failure.in_handler.then(|| stack.clone());
            if let Some(signal) = stuck.iter().flatten().position(|frame| frame.signal) {
                stack.truncate(signal);
            }
            let chain = chains.entry((failure.rank, failure.pid, failure.core.as_deref())).or_default();
            // Each is recorded at once, and again with its stack.
            let same = |known: &Casualty| (known.failure.at, known.failure.tid) == (failure.at, failure.tid);
            let mut casualty =
                Casualty { failure, scene, state, stack, stuck, raised: false, skew: clocks.of(scene) };
            casualty.raised = casualty.exception().is_some();
            match chain.iter().position(same) {
                Some(at) if chain[at].stack.is_empty() => chain[at] = casualty,
                Some(_) => {}
                None => {
                    chain.reserve_exact(1);
                    chain.push(casualty);
                }
            }
        }
    }
    let pick = |mut chain: Vec<Casualty<'a>>| {
        chain.sort_by(|a, b| a.failure.at.total_cmp(&b.failure.at));
        let hung = hang.map(|hang| hang.ranks.contains(chain[0].failure.rank));
        for casualty in chain.iter_mut().filter(|casualty| casualty.stuck.is_none()) {
            let looks = later.get(&casualty.failure.rank).into_iter().flatten();
            let mut looks = looks.filter(|look| look.0.at > casualty.failure.at);
            casualty.stuck =
                looks.find_map(|&(scene, state)| stuck(casualty, scene, state, hung == Some(true)));
        }
        let end = chain.iter().position(|casualty| !casualty.failure.may_be_survived());
        let counts = |casualty: &Casualty| match (&casualty.failure.cause, end.map(|end| &chain[end])) {
            _ if casualty.stuck.is_some() => true,
            (Cause::Traceback, _) => hang.is_some_and(|hang| is_behind(hang, casualty)),
            (_, Some(end)) if casualty.stack.is_empty() || end.stack.is_empty() => {
                !end.failure.is_teardown() && end.failure.at - casualty.failure.at < SOON
            }
            (_, Some(end)) => continues(&casualty.stack, &end.stack),
            (_, None) => false,
        };
        let at = chain[..end.unwrap_or(chain.len())].iter().rposition(counts).or(end)?;
        Some(chain.swap_remove(at))
    };
    chains.into_values().filter_map(pick).collect()
}

/// Whether a traceback explains a hang: the rank is on its way out, or has lost a thread.
fn is_behind(hang: &Finding, casualty: &Casualty) -> bool {
    let Some(traceback) = casualty.exception() else { return false };
    let began_the_stall = casualty.scene.at - casualty.failure.at < casualty.scene.snapshot.quiet + SOON;
    // The program's own code is off the stack once the interpreter shuts down.
    let leaving = hang.frame.as_ref().is_none_or(|frame| !frame.python || !traceback::is_users(frame));
    casualty.phase() == Phase::Finalizing
        || hang.ranks.contains(casualty.failure.rank)
            && began_the_stall
            && !traceback.is_buried
            && (leaving || traceback.in_thread)
}

/// A program that lives with its faults is often seen in its handler too, but never asleep there.
fn stuck<'a>(
    casualty: &Casualty,
    scene: &'a Scene,
    state: &'a RankState,
    hung: bool,
) -> Option<Vec<&'a Frame>> {
    let thread = thread(state, casualty.failure)?;
    let in_handler = |stack: Vec<&Frame>| {
        let signal = stack.iter().position(|frame| frame.signal);
        signal.is_some_and(|signal| continues(&casualty.stack, &stack[..signal]))
    };
    let asleep = thread.samples.iter().all(|sample| sample.state != State::Running);
    let lasting = asleep || hung || !casualty.failure.may_be_survived();
    (lasting && stacks(scene, thread).all(in_handler)).then(|| stacks(scene, thread).last()).flatten()
}
