//! What the probe costs: for each MPI call, and for a whole solver.

use std::collections::BTreeMap;

use crate::figures::{Bar, judge, median, quantile, show};
use crate::support::{Lab, Mpi};

/// Without rankle and with it. Open MPI's yield when idle is a system call, whose noise would hide the probe.
const RUNS: [&str; 2] =
    ["env OMPI_MCA_mpi_yield_when_idle=0", "env OMPI_MCA_mpi_yield_when_idle=0 rankle run --"];

pub fn per_call() {
    for mpi in [Mpi::openmpi(), Mpi::openmpi5(), Mpi::mpich(), Mpi::standard_abi()].into_iter().flatten() {
        let lab = Lab::new();
        let job = mpi.job(&lab, 1, "benches/speed/calls.c", "");
        // Noise only ever adds time, so the least of the alternating repeats is the best estimate.
        let mut least = BTreeMap::<String, [f64; 2]>::new();
        for _ in 0..5 {
            for (side, run) in RUNS.iter().enumerate() {
                for line in lab.run(&format!("{run} {job}")).expect_code(0).stdout.lines() {
                    let (nanoseconds, call) = line.split_once(' ').expect("a time and a name");
                    let best = &mut least.entry(call.to_owned()).or_insert([f64::INFINITY; 2])[side];
                    *best = best.min(nanoseconds.parse().expect("a number"));
                }
            }
        }
        for (call, [plain, probed]) in least {
            judge(
                &format!("{}: {call}, added to {plain:.1} ns", mpi.name),
                probed - plain,
                "ns",
                Bar::AtMost(15.0),
            );
        }
    }
}

/// Two ranks, so that each has a core. Times are the solver's own, without the launcher's start-up.
pub fn solver() {
    const PAIRS: usize = 41;
    const STEPS: u32 = 10_000;
    for mpi in [Mpi::openmpi(), Mpi::mpich()].into_iter().flatten() {
        let lab = Lab::new();
        let job = mpi.job(&lab, 2, "healthy/solver.c", &format!("{STEPS} 50000"));
        let mut seconds = [Vec::new(), Vec::new()];
        for pair in 0..PAIRS {
            for side in [pair % 2, 1 - pair % 2] {
                let stderr = lab.run(&format!("{} {job}", RUNS[side])).expect_code(0).stderr;
                let time = stderr.lines().find_map(|line| line.strip_prefix("seconds ")?.parse::<f64>().ok());
                seconds[side].push(time.expect("the solver's time"));
            }
        }
        let [plain, watched] = seconds;
        // Noise only ever adds time, so the faster runs say most.
        let [plain_time, watched_time] = [&plain, &watched].map(|seconds| quantile(seconds, 0.1));
        let name = mpi.name;
        show(
            &format!("{name}: {STEPS} steps without rankle (first decile of {PAIRS})"),
            plain_time * 1e3,
            "ms",
        );
        show(&format!("{name}: with rankle"), watched_time * 1e3, "ms");
        judge(&format!("{name}: added"), 100.0 * (watched_time / plain_time - 1.0), "%", Bar::Under(1.0));
        show(
            &format!("{name}: added, by the medians"),
            100.0 * (median(&watched) / median(&plain) - 1.0),
            "%",
        );
        let noise = 100.0 * (quantile(&plain, 0.25) / quantile(&plain, 0.0) - 1.0);
        show(&format!("{name}: noise, from the fastest plain run to the first quartile"), noise, "%");
    }
}
