//! Measures rankle against its speed targets, each side by side with its baseline in one run.
//! Arguments select sections by name.

mod agent;
mod attach;
mod cores;
mod diff;
mod dumps;
mod faults;
mod figures;
mod heap;
mod latency;
mod ledger;
mod live;
mod logs;
mod overhead;
mod page;
mod runs;
mod scale;
mod sharing;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/cli/support/mod.rs"]
mod support;

use std::process::ExitCode;

const SECTIONS: &[(&str, fn())] = &[
    ("attach", attach::against_other_tools),
    ("probe", overhead::per_call),
    ("solver", overhead::solver),
    ("start", latency::start_up),
    ("agent", agent::footprint),
    ("deadlock", latency::deadlock_to_report),
    ("faults", faults::injection),
    ("delay", faults::capture_delay),
    ("logs", logs::against_ripgrep),
    ("cores", cores::thousands),
    ("dumps", dumps::thousands),
    ("diff", diff::large_inputs),
    ("heap", heap::cost_and_chance),
    ("ledger", ledger::cost),
    ("live", live::cost),
    ("scale", scale::large_jobs),
    ("page", page::opening),
    ("sharing", sharing::large_inputs),
    ("runs", runs::ten_thousand),
];

fn main() -> ExitCode {
    figures::run(SECTIONS)
}
