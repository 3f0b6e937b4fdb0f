//! `rankle attach --pid`: the ranks that descend from a process on this node.

use super::{Attached, Sampled, conclude, sample, search};
use crate::agent::roster::{ALONE, Roster};
use crate::fingerprint::launch::Launch;
use crate::launchers;
use crate::procfs::{self, Process};
use crate::session::{self, Policy};
use anyhow::{Context, Result, bail};
use rankle_model::{Case, Examination, Reason, Run, counted};
use std::path::Path;

pub fn attach(pid: u32, samples: usize, out: Option<&Path>) -> Result<Attached> {
    let (Some(root), Some(stat)) = (Process::new(pid), procfs::stat(pid)) else {
        bail!(
            "there is no process {pid} on {}; give the pid of mpirun or srun, on a node where it has ranks",
            session::host()
        );
    };
    let Some(environment) = procfs::environment(pid) else {
        bail!(
            "cannot read process {pid}, which is another user's or has exited; run this as the user who owns the job"
        );
    };
    let mut roster = Roster::new(Policy::default());
    // A rank's own pid is taken as that rank, and a launcher's mark as inherited.
    roster.add_job(root, launchers::mark(&environment).filter(|_| launchers::is_launcher(&stat.name)));
    search::gather(&mut roster, &[pid]);
    let mut notes = Vec::new();
    let launches = roster.steps.len() - 1;
    if launches > 1 {
        notes.push(format!("process {pid} has {launches} launches under it, and this is the largest; attach to each launcher for the others"));
    }
    let (id, step) = (roster.steps.into_iter())
        .max_by_key(|(id, step)| (*id != ALONE, step.members.len()))
        .context("the job has gone")?;
    if id == ALONE && search::has_launcher(pid) {
        bail!(
            "{} (pid {pid}) has no ranks under it on this node; under Slurm use --job, or else run this where they \
             are, with the pid of their parent",
            stat.name
        );
    }

    let some_rank = step.members.values().find_map(|member| procfs::environment(member.root.pid));
    let slurm_job = some_rank.and_then(|rank| rank.get("SLURM_JOB_ID").map(str::to_owned));
    let first = step.snapshot(1);
    // The ranks' fingerprint takes as long as all the rest of a single look.
    let Sampled { snapshot: second, gap, pauses, portrait } =
        sample(&step, samples, samples > 1 || out.is_some());
    let size = step.size();
    if size as usize > second.ranks.len() {
        notes.push(format!(
            "only {} of {size} are under process {pid} on this node",
            counted(second.ranks.len(), "rank")
        ));
    }
    let case = Case { reason: Reason::Attach, round: 2, gap, size, slurm_job, ..Case::default() };
    let examination = Examination { case, first: vec![first], second: vec![second], ended_after: None };
    let run = Run {
        program: stat.name,
        examinations: vec![examination],
        notes,
        portrait: portrait.unwrap_or_default(),
        ..Run::default()
    };
    Ok(conclude(run, Launch::of(pid).facts(), pauses, out))
}
