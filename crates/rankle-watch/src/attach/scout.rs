//! One node's part in `rankle attach --job`. It tells of the job's launches with their first round,
//! waits to hear which to sample, and tells their second.

use super::wire::{Launch, News};
use super::{sample, search};
use crate::agent::roster::{ALONE, Roster};
use crate::agent::step::Step;
use crate::procfs::{self, Family, Process};
use crate::session::{self, Policy};
use anyhow::Result;
use std::collections::HashMap;
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const HEARTBEAT: Duration = Duration::from_millis(500);

pub fn scout(job: &str, samples: usize) -> Result<()> {
    let node = session::node_name();
    let say = |news: News| rankle_cluster::wire::send(&mut io::stdout().lock(), &node, &news);
    let (lines, orders) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        io::stdin().lines().map_while(Result::ok).for_each(|line| drop(lines.send(line)));
        // Nobody listens any more, whatever this process may be stuck in.
        std::process::exit(0)
    })?;

    let (roster, launches) = find(job);
    say(News::Found(launches))?;
    let wanted = Vec::from_iter(orders.recv()?.split(' ').filter_map(|id| id.parse::<u32>().ok()));
    let (done, results) = mpsc::channel();
    for (id, step) in roster.steps.into_iter().filter(|(id, _)| wanted.contains(id)) {
        let done = done.clone();
        std::thread::Builder::new().spawn(move || drop(done.send((id, sample(&step, samples, true)))))?;
    }
    drop(done);
    let mut sampled = Vec::new();
    loop {
        match results.recv_timeout(HEARTBEAT) {
            Ok(result) => sampled.push(result),
            Err(RecvTimeoutError::Timeout) => say(News::Busy)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(say(News::Sampled(sampled))?),
        }
    }
}

fn find(job: &str) -> (Roster, Vec<Launch>) {
    let (roots, family) = (search::roots(job), Family::now());
    let mut roster = Roster::new(Policy::default());
    // What the script has left in the background may have outlived its parent, and so look like a root too.
    let scripts = roots.iter().filter(|root| root.step == "batch").filter_map(|root| Process::new(root.pid));
    if let Some(script) = scripts.min_by_key(|script| (script.started, script.pid))
        && !search::has_launcher(script.pid)
    {
        roster.add_job(script, None);
    }
    search::gather(&mut roster, &Vec::from_iter(roots.iter().map(|root| root.pid)));
    let steps: HashMap<u32, &String> = (roots.iter())
        .flat_map(|root| family.tree(root.pid).into_iter().map(|pid| (pid, &root.step)))
        .collect();
    let describe = |(&id, step): (&u32, &Step)| {
        let process =
            step.members.values().next().and_then(|first| first.processes(&family).0.first().copied());
        let of_members = step.members.values().filter_map(|member| steps.get(&member.root.pid));
        Launch {
            id,
            steps: of_members.map(|&step| step.clone()).collect(),
            program: process.and_then(procfs::stat).map(|stat| stat.name).unwrap_or_default(),
            size: if id == ALONE { 1 } else { step.size() },
            first: step.snapshot(1),
        }
    };
    let launches = roster.steps.iter().map(describe).collect();
    (roster, launches)
}
