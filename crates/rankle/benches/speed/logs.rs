//! The time and memory that `rankle explain` needs for large logs, against ripgrep's.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::Command;

use rankle_logs::Catalogue;

use crate::figures::{Bar, judge, measure, median, show};
use crate::support::{Lab, have, on_path};

const END: &str = "srun: error: n07: task 200: Segmentation fault\n";

/// A line of a healthy job, with the words and prefixes that such jobs use.
pub fn ordinary(rng: &mut fastrand::Rng, step: u64) -> String {
    let (x, rank) = (rng.f64(), rng.u32(..4096));
    match rng.u8(..8) {
        0 => format!("{rank:>4}: step {step} t={x:.6} dt={:.3e} L2 error {:.4e}", x / 9.0, x / 7e3),
        1 => format!(
            "2026-03-01 14:22:05,120 INFO epoch {step} loss {x:.5} lr 3.0e-05 memory 61.2 GB allocated"
        ),
        2 => format!(
            "GAMG: solving for p, initial residual = {x:.8}, final residual = {:.3e}, iterations 12",
            x / 1e4
        ),
        3 => {
            format!("n{rank:04}:4021:4025 [3] NCCL INFO AllReduce: opCount {step:x} count 1048576 datatype 7")
        }
        4 => format!("[rank {rank}] writing checkpoint /scratch/run/chk_{step:08}.h5 ... done in {x:.2} s"),
        _ => format!("{step:>10} {x:>16.8e} {:>16.8e} {:>16.8e} {rank:>8}", x * 3.0, -x),
    }
}

/// A line of one of four messages, as all ranks of a large job print them.
fn failing(rng: &mut fastrand::Rng, step: u64) -> String {
    let (rank, address) = (rng.u32(..131_072), rng.u64(..1 << 47));
    let (host, pid) = (rank / 64, 4000 + rank % 64);
    match step % 4 {
        0 => format!(
            "[1772374925.120034] [n{host}:{pid}:0] ib_md.c:356 UCX ERROR ibv_reg_mr(address={address:#x}, length=8192, access=0xf) failed: Cannot allocate memory"
        ),
        1 => format!("{rank}: ERROR: negative density in cell {step}"),
        2 => format!(
            "Abort(1) on node {rank} (rank {rank} in comm 0): application called MPI_Abort(MPI_COMM_WORLD, 1) - process {rank}"
        ),
        _ => format!("srun: error: n{host}: task {rank}: Segmentation fault"),
    }
}

/// A line of backtraces that differ from rank to rank.
fn tracing(rng: &mut fastrand::Rng, step: u64) -> String {
    let (process, depth) = (step / 16, step % 16);
    let who = format!("[n{}:{}]", process / 64 % 2048, 4000 + process % 64);
    match depth {
        0 => format!("{who} Signal: Segmentation fault (11)"),
        _ => format!(
            "{who} [{:>2}] ./wave(_ZN4wave4Grid7advanceEd+{:#x})[{:#x}]",
            depth - 1,
            rng.u8(..4),
            0x40_0000 + depth * 64
        ),
    }
}

/// Repeats 50 MB of lines, since making them takes longer than reading them.
fn write(lab: &Lab, megabytes: usize, line: fn(&mut fastrand::Rng, u64) -> String) {
    let (mut rng, mut lines) = (fastrand::Rng::with_seed(1), String::new());
    for step in 0.. {
        if lines.len() >= 50_000_000 {
            break;
        }
        lines += &(line(&mut rng, step) + "\n");
    }
    let mut file = BufWriter::new(File::create(lab.path("job.log")).expect("a file"));
    (0..megabytes / 50).try_for_each(|_| file.write_all(lines.as_bytes())).expect("room for the log");
    file.write_all(END.as_bytes()).and_then(|()| file.flush()).expect("room for the log");
    // Or the kernel would still be writing it out during the measurement.
    file.get_ref().sync_all().expect("room for the log");
}

/// The median time of some alternating runs of each command, and its most memory.
fn race<const N: usize>(rounds: usize, commands: [&dyn Fn() -> Command; N]) -> [(f64, f64); N] {
    let runs = Vec::from_iter((0..rounds).map(|_| commands.map(|command| measure(command()))));
    std::array::from_fn(|at| {
        let times = Vec::from_iter(runs.iter().map(|run| run[at].0));
        (median(&times), runs.iter().map(|run| run[at].1).fold(0.0, f64::max))
    })
}

pub fn against_ripgrep() {
    if !have(on_path("rg"), "ripgrep") {
        return;
    }
    let (lab, catalogue) = (Lab::new(), Catalogue::load(&[]));
    let texts = Vec::from_iter(catalogue.literal_texts());
    fs::write(lab.path("texts"), texts.join(&b'\n')).expect("a file");
    show("literal texts that rankle looks for, and ripgrep is given", texts.len() as f64, "");
    let explain = || lab.shell("rankle explain job.log");

    fs::write(lab.path("job.log"), END).expect("a file");
    show("a log of one line, median of 15", race(15, [&explain])[0].0 * 1e3, "ms");

    write(&lab, 1000, ordinary);
    let [ours, theirs] = race(5, [&explain, &|| lab.shell("rg --count --fixed-strings -f texts job.log")]);
    show("1 GB of ordinary lines, median of 5", ours.0, "s");
    show("ripgrep on the same", theirs.0, "s");
    judge("rankle against ripgrep", ours.0 / theirs.0, "x", Bar::AtMost(2.0));
    judge("peak resident memory", ours.1, "MB", Bar::Under(200.0));

    for (what, megabytes, line) in [
        ("ordinary lines", 1000, ordinary as fn(&mut _, _) -> _),
        ("errors", 100, failing),
        ("backtraces", 100, tracing),
    ] {
        let [small, large] = [megabytes, 10 * megabytes].map(|megabytes| {
            write(&lab, megabytes, line);
            race(1, [&explain])[0]
        });
        show(&format!("{} MB of {what}", 10 * megabytes), large.0, "s");
        judge("  against a tenth of it", large.0 / small.0, "x", Bar::AtMost(12.0));
        judge("  peak resident memory", large.1, "MB", Bar::Under(200.0));
    }
}
