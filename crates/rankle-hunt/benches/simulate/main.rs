//! Measures the hunts on seeded, simulated failures. Arguments select sections by name.

mod bayesect;
#[allow(dead_code, reason = "the other benchmark uses the rest")]
#[path = "../../../rankle/benches/speed/figures.rs"]
mod figures;
mod ordered;
mod world;

use std::process::ExitCode;

const SECTIONS: &[(&str, fn())] = &[("versions", ordered::versions), ("sizes", ordered::sizes)];

/// How many hunts each figure comes from. `HUNTS=100` gives a quick look.
fn hunts() -> u64 {
    std::env::var("HUNTS").map_or(1000, |count| count.parse().expect("HUNTS is a number"))
}

fn main() -> ExitCode {
    figures::run(SECTIONS)
}
