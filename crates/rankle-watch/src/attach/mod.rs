//! `rankle attach`: one look at a running job, which is left running.
//!
//! `local` starts from a process on this node. `job` has the scheduler start a `scout` on each node of
//! a job, and talks to them over `wire`. Both find their ranks with `search`.

mod job;
mod local;
mod scout;
mod search;
mod squad;
mod wire;

pub use job::attach_job;
pub use local::attach;
pub use scout::scout;

use crate::agent::step::Step;
use crate::{coordinator, fingerprint, session};
use rankle_model::fingerprint::{Fact, Portrait};
use rankle_model::{Examination, Run, Seconds, Snapshot};
use rankle_record::{Entry, Writer};
use rankle_stacks::Plan;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(250);

pub struct Attached {
    pub run: Run,
    /// How long each rank was held for each sample.
    pub pauses: Vec<Duration>,
}

/// A node's second round.
#[derive(Serialize, Deserialize)]
struct Sampled {
    snapshot: Snapshot,
    /// How long the samples took, which is the least time since the first round.
    gap: Seconds,
    pauses: Vec<Duration>,
    portrait: Option<Portrait>,
}

fn sample(step: &Step, samples: usize, with_portrait: bool) -> Sampled {
    crate::lines::heed_size([step]);
    let began = Instant::now();
    let stacks = step.sample(Plan { samples, interval: INTERVAL });
    let gap = if samples > 1 { began.elapsed().as_secs_f64() } else { 0.0 };
    let mut snapshot = step.snapshot(2);
    let pauses = stacks.add_to(&mut snapshot);
    Sampled {
        snapshot,
        gap,
        pauses,
        portrait: with_portrait.then(|| fingerprint::portrait_of(step)).flatten(),
    }
}

fn conclude(run: Run, launch: Vec<Fact>, pauses: Vec<Duration>, out: Option<&Path>) -> Attached {
    let mut run = Run { attached: true, fingerprint: run.portrait.fingerprint(launch.clone()), ..run };
    crate::complete_lines(&mut run);
    if let Some(out) = out
        && let Err(error) = record(&run, launch, out)
    {
        run.notes.push(format!("warning: cannot write the record in {}: {error}", out.display()));
    }
    Attached { run, pauses }
}

fn record(run: &Run, launch: Vec<Fact>, out: &Path) -> std::io::Result<()> {
    let mut entries = vec![
        coordinator::start(run.program.clone(), true),
        Entry::Launch(launch),
        Entry::Portrait(run.portrait.clone()),
    ];
    for Examination { case, first, second, .. } in &run.examinations {
        entries.extend(first.iter().chain(second).cloned().map(Entry::Snapshot));
        entries.push(Entry::Examined(case.clone()));
    }
    entries.extend(run.notes.iter().cloned().map(Entry::Note));
    entries.push(Entry::End { exit_code: None, hosts: run.hosts.clone(), at: None });
    let folder = session::folder(Some(out), session::new_run_name());
    folder.create()?;
    Writer::create(folder.whole())?.append(&entries)
}
