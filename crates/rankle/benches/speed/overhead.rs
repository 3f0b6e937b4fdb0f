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
    const PAIRS: usize = 21;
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
        let added: Vec<f64> = plain.iter().zip(&watched).map(|(p, w)| 100.0 * (w / p - 1.0)).collect();
        let name = mpi.name;
        show(
            &format!("{name}: {STEPS} steps without rankle (median of {PAIRS})"),
            median(&plain) * 1e3,
            "ms",
        );
        show(&format!("{name}: with rankle"), median(&watched) * 1e3, "ms");
        judge(&format!("{name}: added, median of the pairs"), median(&added), "%", Bar::Under(1.0));
        let noise = quantile(&added, 0.75) - quantile(&added, 0.25);
        show(&format!("{name}: noise, interquartile range of the pairs"), noise, "%");
    }
}
