//! What the probe costs: for each MPI call, and for a whole solver.
//!
//! A shared machine's speed drifts by more than that from one run to the next, so each program
//! measures both sides itself, in turns of a few milliseconds.

use std::collections::BTreeMap;

use crate::figures::{Bar, judge, median, quantile, show};
use crate::support::{Lab, Mpi};

/// Open MPI's yield when idle is a system call, whose noise would hide the probe.
const RUN: &str = "env OMPI_MCA_mpi_yield_when_idle=0 rankle run --";
const REPEATS: usize = 15;

/// The times past the probe and through it, by what was timed.
fn measure(lab: &Lab, job: &str, repeats: usize) -> BTreeMap<String, Vec<[f64; 2]>> {
    let mut times = BTreeMap::<String, Vec<[f64; 2]>>::new();
    for _ in 0..repeats {
        for line in lab.run(&format!("{RUN} {job}")).expect_code(0).stdout.lines() {
            let words: Vec<&str> = line.splitn(3, ' ').collect();
            times
                .entry(words[2].to_owned())
                .or_default()
                .push([0, 1].map(|i| words[i].parse().expect("a number")));
        }
    }
    times
}

pub fn per_call() {
    for mpi in [Mpi::openmpi(), Mpi::openmpi5(), Mpi::mpich(), Mpi::standard_abi()].into_iter().flatten() {
        let lab = Lab::new();
        let mut slowest: f64 = 0.0;
        for (call, runs) in measure(&lab, &mpi.job(&lab, 1, "benches/speed/calls.c", ""), REPEATS) {
            // Whatever else uses the core only ever adds time, to both sides.
            let [direct, probed] =
                [0, 1].map(|side| quantile(&Vec::from_iter(runs.iter().map(|run| run[side])), 0.0));
            judge(
                &format!("{}: {call}, added to {direct:.1} ns", mpi.name),
                probed - direct,
                "ns",
                Bar::AtMost(15.0),
            );
            slowest = runs.iter().map(|run| run[1] - run[0]).fold(slowest, f64::max);
        }
        show(&format!("{}: the most added in any one run", mpi.name), slowest, "ns");
    }
}

/// Two ranks, so that each has a core.
pub fn solver() {
    for mpi in [Mpi::openmpi(), Mpi::mpich()].into_iter().flatten() {
        let lab = Lab::new();
        let pairs =
            measure(&lab, &mpi.job(&lab, 2, "benches/speed/steps.c", ""), 2).remove("step").expect("steps");
        let added = Vec::from_iter(pairs.iter().map(|pair| 100.0 * (pair[1] / pair[0] - 1.0)));
        let name = mpi.name;
        show(
            &format!("{name}: a step without the probe"),
            median(&Vec::from_iter(pairs.iter().map(|pair| pair[0]))),
            "us",
        );
        judge(
            &format!("{name}: added, median of {} pairs", pairs.len()),
            median(&added),
            "%",
            Bar::Under(1.0),
        );
        show(
            &format!("{name}: interquartile range of the pairs"),
            quantile(&added, 0.75) - quantile(&added, 0.25),
            "%",
        );
    }
}
