//! What `--check-heap` costs, and the chance that a given block is guarded on one rank.

use crate::figures::{median, show};
use crate::support::{Lab, Mpi};

/// The program's arguments, and how many runs to take the median of.
const CASES: [(&str, usize); 10] = [
    ("pair", 1),
    ("small", 1),
    ("large", 1),
    ("rate 100", 1),
    ("rate 10000", 1),
    ("rate 1000000", 1),
    ("lasting 8 8000000", 5),
    ("lasting 100 800", 5),
    ("lasting 100 800000", 5),
    ("lasting 10000 800", 5),
];

pub fn cost_and_chance() {
    let Some(mpi) = Mpi::openmpi() else { return };
    let lab = Lab::new();
    let job = mpi.job(&lab, 1, "benches/speed/heap.c", "");
    for (flag, label) in [("", "without the flag: "), ("--check-heap", "with it: ")] {
        report(&lab, &format!("rankle run {flag} -- {job} start"), 9, label);
    }
    for (arguments, runs) in CASES {
        report(&lab, &format!("rankle run --check-heap -- {job} {arguments}"), runs, "");
    }
}

fn report(lab: &Lab, line: &str, runs: usize, label: &str) {
    let outputs = Vec::from_iter((0..runs).map(|_| lab.run(line).expect_code(0).stdout));
    for (index, first) in outputs[0].lines().enumerate() {
        let figure = |output: &String| output.lines().nth(index)?.split(' ').next()?.parse::<f64>().ok();
        let words = Vec::from_iter(first.splitn(3, ' '));
        show(
            &format!("{label}{}", words[2]),
            median(&Vec::from_iter(outputs.iter().filter_map(figure))),
            words[1],
        );
    }
}
