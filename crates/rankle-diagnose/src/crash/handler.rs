//! Crashes that show only as a signal handler on a stack: in a core, or in a job that seems to hang.

use crate::layers::{Layer, layer};
use rankle_model::{Cause, Examination, Failure, Frame, RankState, Scene, Signal, Snapshot};

const SIGABRT: i32 = 6;

/// Parts of the names of functions that only a crash's handler calls.
const CRASH_HANDLERS: &[&str] = &[
    "show_stackframe",
    "opal_backtrace_print",
    "ucs_handle_error",
    "ucs_error_freeze",
    "faulthandler_fatal_error",
    "backtrace_handler",
    "realm_freeze",
    "realm_backtrace",
    "gasneti_defaultSignalHandler",
    "gasneti_freezeForDebugger",
    "KillOnAllSigs",
    "PetscSignalHandlerDefault",
];

pub fn calls(stack: &[&Frame], names: &[&str]) -> bool {
    let bare = |frame: &Frame| {
        Some(frame.function.as_deref()?.trim_start_matches("__GI_").trim_start_matches('_').to_owned())
    };
    stack.iter().filter_map(|frame| bare(frame)).any(|name| names.contains(&name.as_str()))
}

/// A handler that has printed its trace sends the signal again, and that is what a core shows.
pub fn before_reraise(stack: &[&Frame]) -> usize {
    let signal = stack.iter().position(|frame| frame.signal);
    signal.filter(|&at| calls(&stack[at..], &["raise", "gsignal", "abort", "kill"])).unwrap_or(stack.len())
}

/// The signal, as far as it shows, if a stack is in the handler of a fatal one.
fn crash_in(stack: &[&Frame]) -> Option<(usize, i32)> {
    let at = stack.iter().position(|frame| frame.signal)?;
    let (interrupted, handler) = stack.split_at(at);
    let names = || handler.iter().filter_map(|frame| frame.function.as_deref());
    let known = names().any(|name| CRASH_HANDLERS.iter().any(|part| name.contains(part)));
    let library =
        interrupted.iter().rposition(|frame| layer(frame) == Layer::Program).map_or(0, |own| own + 1);
    if calls(&interrupted[library..], &["abort"]) {
        return Some((at, SIGABRT));
    }
    // Open MPI's handler has no name in a stripped library.
    let traces = handler.get(1).is_some_and(|frame| frame.module_name().starts_with("libopen-pal"))
        && calls(handler, &["backtrace"]);
    (known || traces).then_some((at, 0))
}

/// The crashes behind a stall that no probe has told of.
pub fn scene_in(examination: &Examination) -> Vec<Scene> {
    let scenes = |snapshot: &Snapshot| {
        let mut cut = snapshot.clone();
        let mut failures = Vec::new();
        for RankState { rank, processes, .. } in &mut cut.ranks {
            let Some(process) = processes.first_mut() else { continue };
            for thread in &mut process.threads {
                let frames =
                    |stack: Option<u32>| stack.map(|s| snapshot.table.frames_of(s)).unwrap_or_default();
                let crashes: Option<Vec<_>> =
                    thread.samples.iter().map(|s| crash_in(&frames(s.stack))).collect();
                let (Some(&[(depth, number), ..]), Some(sample)) =
                    (crashes.as_deref(), thread.samples.first_mut())
                else {
                    continue;
                };
                let mut stack = snapshot.table.stacks[sample.stack? as usize].clone();
                stack.frames.truncate(depth);
                sample.stack = Some(cut.table.stacks.len() as u32);
                cut.table.stacks.push(stack);
                let cause = Cause::Signal(Signal { number, ..Signal::default() });
                failures.push(Failure {
                    rank: *rank,
                    pid: process.pid,
                    tid: thread.tid,
                    cause,
                    ..Failure::default()
                });
            }
        }
        let scene = Scene { step: 1, size: examination.case.size, ..Scene::default() };
        Some([
            Scene { failures, snapshot: cut, ..scene.clone() },
            Scene { at: 1.0, snapshot: snapshot.clone(), ..scene },
        ])
    };
    let has_handler = |snapshot: &Snapshot| snapshot.table.frames.iter().any(|frame| frame.signal);
    if !examination.second.iter().any(has_handler) {
        return Vec::new();
    }
    examination.second.iter().filter_map(scenes).flatten().collect()
}
