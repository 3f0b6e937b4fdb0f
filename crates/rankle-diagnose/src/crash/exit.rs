//! Verdicts on a process that ended by itself: an exit, an abort, an exception, or MPI's fatal error.

use super::casualty::Casualty;
use super::verdict::{Standing, Verdict, said};
use rankle_model::{Cause, Certainty, Kind, Phase};

/// What libraries say when the process at the other end has gone, or does not answer.
pub const PEER_LOST: &[&str] = &[
    "closed by peer",
    "reset by peer",
    "reset by remote peer",
    "Connection refused",
    "Broken pipe",
    "process_vm_readv",
    "Endpoint timeout",
    "Transport retry count exceeded",
    "remote process exited",
    "process failure",
    "Timed out waiting",
    "collective operation timeout",
];

/// What tells their Python exceptions from those of a program's own connections.
const TRANSPORTS: &[&str] = &["gloo", "NCCL", "c10d", "torch/distributed", "torch.distributed", "mpi4py"];

/// `code` is `None` for `MPI_Abort`.
pub fn of_exit(casualty: &Casualty, code: Option<i32>, mut verdict: Verdict) -> Verdict {
    verdict.is_deliberate = true;
    if let Some(traceback) = casualty.exception() {
        verdict = if traceback.is_buried { verdict.likely() } else { verdict };
        let name = traceback.exception.split([':', ' ']).next().unwrap_or_default();
        (verdict.own, verdict.detail) = (traceback.own(), ("stderr", traceback.exception.to_owned()));
        verdict.frames = traceback.frames.into();
        let mentions = |words: &[&str], text: &str| words.iter().any(|word| text.contains(word));
        let innermost = verdict.frames.last().and_then(|frame| frame.file.as_deref()).unwrap_or("");
        let of_transport = mentions(TRANSPORTS, traceback.exception) || mentions(TRANSPORTS, innermost);
        if of_transport && casualty.scene.size > 1 && mentions(PEER_LOST, traceback.exception) {
            return of_lost_peer(verdict);
        }
        verdict.is_deliberate =
            ["KeyboardInterrupt", "SystemExit"].contains(&name) || name.ends_with("SignalException");
        // torchrun only passes on what its workers did.
        if name.ends_with("ChildFailedError") {
            verdict.standing = Standing::Teardown;
        }
        let kind = match name {
            "MemoryError" => Kind::HostOutOfMemory,
            "AssertionError" => Kind::Assertion,
            _ => Kind::UncaughtException,
        };
        let mut advice = vec!["find why this rank's data leads to the exception"];
        if casualty.failure.cause == Cause::Traceback && casualty.phase() == Phase::Finalizing {
            advice.push("start the script with `python -m mpi4py`, so that an exception ends the job instead of hanging it");
        }
        return verdict.say(kind, format!("raised {name}"), &advice);
    }
    if is_mpi_error(casualty) {
        return of_mpi_error(casualty, verdict);
    }
    let is_helper = ![0, casualty.failure.pid].contains(&casualty.failure.tid) && verdict.frame().is_none();
    if is_helper && casualty.stack.iter().any(|frame| frame.in_mpi_library()) {
        let advice =
            ["MPI does that when it loses its launcher: find what ended that, such as `timeout -s KILL`"];
        return of_lost_peer(verdict).say(Kind::Killed, "exited from a thread of the MPI library", &advice);
    }
    let advice = ["see what this line checks, and why that fails on this rank"];
    let Some(code) = code else {
        return verdict.say(Kind::ApplicationAbort, "called MPI_Abort", &advice).quote_last(casualty);
    };
    if casualty
        .stack
        .iter()
        .filter_map(|frame| frame.function.as_deref())
        .any(|name| name.starts_with("_gfortran_runtime_error"))
    {
        let verdict = verdict.say(
            Kind::Assertion,
            "failed a Fortran run-time check",
            &["check the indexes and shapes on this line"],
        );
        return Verdict { is_deliberate: false, ..verdict.quote_last(casualty) };
    }
    let standing = match (casualty.phase(), code) {
        (Phase::Finalized, _) => Standing::Finished,
        // A serial program's exit code is its own business.
        _ if casualty.scene.size <= 1 => Standing::Finished,
        // Charm++'s processes exit with 1 when their launcher has finished.
        (Phase::Unknown | Phase::Script, _) | (_, 0) => Standing::Left,
        _ => Standing::Own,
    };
    let early = if matches!(casualty.phase(), Phase::Running | Phase::Finalizing) { " early" } else { "" };
    let advice = [
        "find why it leaves before the others; an error path should call MPI_Abort, and any other MPI_Finalize",
    ];
    let advice = if early.is_empty() { &["see this rank's last output for why"] } else { &advice };
    let verdict = verdict
        .say(Kind::ApplicationAbort, format!("exited{early} with code {code}"), advice)
        .standing(standing);
    if code == 0 { verdict } else { verdict.quote_last(casualty) }
}

pub fn of_lost_peer(verdict: Verdict) -> Verdict {
    let advice = [
        "the rank that reports this is the victim: look for a rank or node that died unseen, then at the network",
        "after a timeout, rerun with --stall-after under half of it, to have the missing rank named",
    ];
    Verdict { certainty: Certainty::Possible, ..verdict }
        .say(Kind::NetworkError, "lost another rank, or gave up waiting for it", &advice)
        .standing(Standing::Victim)
}

/// Whether the MPI library is ending the job from inside a call.
pub fn is_mpi_error(casualty: &Casualty) -> bool {
    let routine = casualty.stack.iter().find_map(|frame| frame.mpi_call());
    let fatal = casualty
        .stack
        .iter()
        .filter_map(|frame| frame.function.as_deref())
        .any(|name| name.contains("errors_are_fatal"));
    let ends = matches!(casualty.failure.cause, Cause::Abort { .. } | Cause::Exit { .. });
    let calls_abort = casualty.stack.iter().any(|frame| frame.mpi_call().as_deref() == Some("MPI_Abort"));
    // A handler of the program's may exit in the middle of any call.
    let interrupted = casualty.stack.iter().any(|frame| frame.signal);
    fatal
        || ends
            && !interrupted
            && !calls_abort
            && (routine.is_some() || said(casualty, &["Fatal error in "]).is_some())
}

pub fn of_mpi_error(casualty: &Casualty, verdict: Verdict) -> Verdict {
    let routine = casualty.stack.iter().find_map(|frame| frame.mpi_call());
    let routine = routine
        .or(casualty.failure.calls.last().map(|call| call.name.to_string()))
        .unwrap_or("MPI".to_owned());
    if said(casualty, PEER_LOST).is_some() {
        return of_lost_peer(verdict).quote(casualty, PEER_LOST);
    }
    let verdict = Verdict {
        is_deliberate: false,
        detail: ("stacks", format!("the MPI library ended the job from inside {routine}")),
        ..verdict
    };
    let verdict = verdict.quote(casualty, &["Fatal error in ", "MPI_ERR_"]).likely();
    if casualty.phase() == Phase::Initializing {
        let advice =
            ["check that the launcher and its PMI belong to this MPI, and read the library's own message"];
        return verdict.say(Kind::LaunchFailure, "could not initialise MPI", &advice);
    }
    let advice =
        ["check this call's counts, ranks, tags and handles; for a receive, also the size of what was sent"];
    verdict.say(Kind::MpiUsageError, format!("had a fatal error from {routine}"), &advice)
}
