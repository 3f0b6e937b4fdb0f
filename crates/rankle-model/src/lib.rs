//! Rank sets, stacks, MPI state and findings as plain data.
//!
//! This crate is internal to rankle and has no stable interface. Its serialised form is the
//! record format, though: a field may be added with a default, but never renamed or removed.

mod account;
mod cluster;
mod course;
mod ending;
mod failure;
mod finding;
pub mod fingerprint;
pub mod hosts;
mod lines;
pub mod log;
mod mpi;
mod observation;
mod ranks;
mod resource;
mod shared;
mod signal;
mod stack;

pub use account::{Account, Event, Outcome, Request, Site, Stock, Tally};
pub use cluster::{Batch, Scheduler};
pub use course::{Course, Milestone, Progress};
pub use ending::{Clock, Cutoff, Fate, Silence};
pub use failure::{Cause, Failure, HeapFault, Misuse, Oom, PastCall, Scene, Sender, Signal};
pub use finding::{Certainty, Evidence, Finding, Group, Kind, Party, Path, Report, Waits};
pub use fingerprint::Fingerprint;
pub use hosts::host_list;
pub use lines::{Framed, Lines, Lookup};
pub use mpi::{Call, Channel, Collective, Comm, CommId, Envelope, Mpi, MpiThread, Op, WORLD};
pub use observation::{
    Basis, Case, Crawl, Examination, LastOutput, Load, Phase, RankState, Reason, Run, Snapshot,
};
pub use ranks::{Rank, RankSet};
pub use resource::{
    Counter, Gauge, Gpu, GpuUser, Holder, KernelMessage, Occasion, Peaks, Reading, Resource, Usage,
};
pub use shared::Shared;
pub use signal::{signal_name, signal_number};
pub use stack::{Frame, Process, Sample, Stack, StackTable, State, Syscall, Target, Thread};

/// A length of time in seconds, or a time of day in seconds since 1970.
pub type Seconds = f64;

/// `0.4s`, `12s`, `4m12s` or `3h05m`.
pub fn span(seconds: Seconds) -> String {
    match seconds.round() as u64 {
        _ if seconds < 0.95 => format!("{:.1}s", seconds.max(0.0)),
        s @ 0..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m{:02}s", s / 60, s % 60),
        s => format!("{}h{:02}m", s / 3600, s % 3600 / 60),
    }
}

/// `1 rank` or `3 ranks`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `1,048,576`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `24 bytes`, `200 MiB` or `1.5 GiB`.
pub fn bytes(count: u64) -> String {
    let power = count.checked_ilog2().unwrap_or(0) as usize / 10;
    let Some(unit) = power.checked_sub(1).map(|at| ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][at]) else {
        return counted(count as usize, "byte");
    };
    let amount = count as f64 / (1u64 << (10 * power)) as f64;
    let text = format!("{amount:.*}", (amount < 100.0) as usize);
    format!("{} {unit}", text.trim_end_matches(".0"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn amounts_are_short() {
        let sizes = [0, 1023, 1536, 200 << 20, u64::MAX].map(super::bytes);
        assert_eq!(sizes, ["0 bytes", "1023 bytes", "1.5 KiB", "200 MiB", "16 EiB"]);
        assert_eq!([999, 65_030, 1 << 20].map(super::grouped), ["999", "65,030", "1,048,576"]);
    }

    #[test]
    fn spans_have_two_units_at_most() {
        let spans = [0.42, 12.2, 59.7, 252.0, 11_130.0].map(super::span);
        assert_eq!(spans, ["0.4s", "12s", "1m00s", "4m12s", "3h05m"]);
    }
}
