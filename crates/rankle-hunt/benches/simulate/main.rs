//! Measures the hunts on seeded, simulated failures. Arguments select sections by name.

mod bayesect;
#[allow(dead_code, reason = "the other benchmark uses the rest")]
#[path = "../../../rankle/benches/speed/figures.rs"]
mod figures;
mod measure;
mod ordered;
mod settings;
mod world;

use std::process::ExitCode;

const SECTIONS: &[(&str, fn())] =
    &[("settings", settings::settings), ("versions", ordered::versions), ("sizes", ordered::sizes)];

fn main() -> ExitCode {
    figures::run(SECTIONS)
}
