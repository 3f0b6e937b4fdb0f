//! One snapshot of 64 hung ranks, by rankle and by the usual alternatives.

use std::ptr::null_mut;
use std::time::Instant;

use serde_json::Value;

use crate::figures::{Bar, judge, median, show, time};
use crate::support::{Lab, Mpi, Process, RANKLE, have, on_path};

const RANKS: u32 = 64;
const ROUNDS: usize = 5;

pub fn against_other_tools() {
    let Some(mpi) = Mpi::any() else { return };
    if !have(on_path("eu-stack") && on_path("gdb"), "eu-stack and gdb") {
        return;
    }
    let lab = Lab::new();
    let job = lab.start(&mpi.job(&lab, RANKS, "hangs/solver.c", "limiter")).allow(300);
    let ranks = job.until_hung(&lab, "solver");
    assert_eq!(ranks.len(), RANKS as usize);
    let each_rank = |tool: &str, flags: &[&str]| -> f64 {
        // Neither tool may fetch debug files from a server.
        let run = |rank: &Process| {
            time(lab.command(tool).env_remove("DEBUGINFOD_URLS").args(flags).arg(rank.0.to_string())).0
        };
        ranks.iter().map(run).sum()
    };

    let [mut ours, mut pauses, mut eu_stack, mut bare] = [const { Vec::new() }; 4];
    for _ in 0..ROUNDS {
        let launcher = job.process().0.to_string();
        let (elapsed, json) =
            time(lab.command(RANKLE).args(["attach", "--samples", "1", "--json", "--pid", &launcher]));
        let json: Value = serde_json::from_str(&json).expect("JSON");
        assert_complete(&json);
        ours.push(elapsed);
        pauses.push(json["pause_us"]["median"].as_f64().expect("a median pause") / 1e3);
        eu_stack.push(each_rank("eu-stack", &["-p"]));
        bare.push(bare_ptrace(&ranks));
    }
    let gdb = each_rank("gdb", &["-nx", "-batch", "-ex", "thread apply all bt", "-p"]);

    let ours = median(&ours);
    show(&format!("rankle attach --samples 1, {RANKS} ranks (median of {ROUNDS})"), ours, "ms");
    show("eu-stack -p for each rank", median(&eu_stack), "ms");
    show("gdb -p for each rank (once)", gdb, "ms");
    show("bare ptrace of every thread", median(&bare), "ms");
    judge("times faster than eu-stack", median(&eu_stack) / ours, "x", Bar::AtLeast(10.0));
    show("times faster than gdb", gdb / ours, "x");
    show("times slower than bare ptrace", ours / median(&bare), "x");
    judge("median pause of a rank", median(&pauses), "ms", Bar::Under(1.0));
}

/// A snapshot counts only if every rank has a stack with source lines.
fn assert_complete(json: &Value) {
    let has_lines =
        |group: &&Value| group["frames"].as_array().into_iter().flatten().any(|f| f["file"] == "solver.c");
    let groups = json["groups"].as_array().into_iter().flatten().filter(has_lines);
    assert_eq!(groups.filter_map(|group| group["count"].as_u64()).sum::<u64>(), u64::from(RANKS), "{json:#}");
}

/// The floor for a tool that stops one thread at a time: milliseconds to seize, interrupt, read and release.
fn bare_ptrace(ranks: &[Process]) -> f64 {
    let began = Instant::now();
    for Process(thread) in ranks.iter().flat_map(|rank| rank.threads()) {
        let mut registers = [0_u64; 64];
        let mut buffer =
            libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size_of_val(&registers) };
        let none = null_mut::<libc::c_void>();
        // SAFETY: the only memory written is `buffer` and the `registers` that it describes, and both are live.
        let results = unsafe {
            [
                libc::ptrace(libc::PTRACE_SEIZE, thread, none, none),
                libc::ptrace(libc::PTRACE_INTERRUPT, thread, none, none),
                libc::waitpid(thread, null_mut(), libc::__WALL).into(),
                libc::ptrace(libc::PTRACE_GETREGSET, thread, libc::NT_PRSTATUS as usize, &raw mut buffer),
                libc::ptrace(libc::PTRACE_DETACH, thread, none, none),
            ]
        };
        assert!(!results.contains(&-1), "ptrace of thread {thread}: {results:?}");
    }
    began.elapsed().as_secs_f64() * 1e3
}
