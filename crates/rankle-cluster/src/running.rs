//! Looks up a running Slurm job by any of the names that `squeue` shows.

use crate::ask;
use anyhow::{Result, bail, ensure};
use rankle_model::Batch;
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::process::Command;
use std::time::Duration;

const DEADLINE: Duration = Duration::from_secs(30);

pub struct Running {
    /// Its id is the plain number, also for a task of an array.
    pub batch: Batch,
    /// The step that was named: `2`, or `batch`.
    pub step: Option<String>,
    /// Where that step, or else the job, may have ranks. Sorted.
    pub hosts: Vec<String>,
    /// Each running step's nodes, as a host list.
    steps: BTreeMap<String, String>,
}

impl Running {
    /// `None` where that is unknown, as for the batch script, whose `mpirun` may reach any node.
    pub fn hosts_of(&self, step: &str) -> Option<Vec<String>> {
        expand(self.steps.get(step).filter(|_| step != "batch")?).ok()
    }
}

/// `name` is `41`, `41_3` or `41+1`, with or without `.STEP`. The job must be this user's.
pub fn running(name: &str) -> Result<Running> {
    let (job, step) = name.split_once('.').map_or((name, None), |(job, step)| (job, Some(step)));
    let is_number = |text: &str| text.parse::<u32>().is_ok() && !text.starts_with('+');
    ensure!(
        job.splitn(2, ['_', '+']).all(is_number)
            && step.is_none_or(|step| step == "batch" || is_number(step)),
        "{name:?} is no Slurm job's id; give one as `squeue` shows it, such as 41, 41_3 or 41.2. Under PBS and Flux, \
         run `rankle attach --pid` on one of the job's nodes"
    );
    let rows = match squeue(&["--states=all", "--jobs", job, "--format=%A|%i|%T|%U|%u|%N|%B|%r"]) {
        Err(error)
            if error.downcast_ref::<std::io::Error>().is_some_and(|e| e.kind() == ErrorKind::NotFound) =>
        {
            bail!(
                "--job needs Slurm, and there is no squeue on PATH; run this on the cluster's login node, or use --pid \
             on one of the job's nodes"
            )
        }
        Err(error) if error.to_string().contains("Invalid job id") => String::new(),
        Err(error) => bail!("{error:#}; check that `squeue` works here"),
        Ok(rows) => rows,
    };
    let [id, nodes, script_host] = choose(&rows, job, nix::unistd::getuid().as_raw())?;

    // Steps are listed by the array's name for the job.
    let listed = squeue(&["--steps", "--jobs", job, "--format=%i|%N"])?;
    let steps = listed.lines().filter_map(|row| row.split_once('.')?.1.split_once('|'));
    let steps: BTreeMap<_, _> = steps.map(|(step, nodes)| (step.to_owned(), nodes.to_owned())).collect();
    let mut hosts = expand(nodes)?;
    let batch = Batch { id: id.to_owned(), nodes: hosts.len() as u32, ..Batch::default() };
    if let Some(step) = step.filter(|&step| step != "batch") {
        let Some(nodes) = steps.get(step) else {
            bail!(
                "job {job} has no running step {step}; `squeue --steps --jobs {job}` lists those that it has"
            );
        };
        // The step of mpirun's daemons leaves out the node where mpirun has ranks of its own.
        let spanned = expand(nodes)?;
        hosts.retain(|host| spanned.binary_search(host).is_ok() || host == script_host);
    }
    Ok(Running { batch, step: step.map(str::to_owned), hosts, steps })
}

/// The id, the nodes and the batch script's node of the one running job among squeue's rows.
fn choose<'a>(rows: &'a str, job: &str, user: u32) -> Result<[&'a str; 3]> {
    let rows = Vec::from_iter(
        rows.lines().filter_map(|row| <[&str; 8]>::try_from(Vec::from_iter(row.splitn(8, '|'))).ok()),
    );
    let live = Vec::from_iter(rows.iter().filter(|row| row[2] == "RUNNING"));
    if let [first, _, ..] = live[..] {
        bail!("job {job} has {} parts that run; name one, such as {}", live.len(), first[1]);
    }
    let waiting = || rows.iter().find(|row| row[2] == "PENDING");
    let Some(&[id, _, state, uid, owner, nodes, script_host, reason]) =
        live.first().copied().or_else(waiting).or(rows.first())
    else {
        bail!(
            "Slurm knows no job {job}; `squeue --me` lists yours. If it has ended, give its output or record to \
             `rankle explain`"
        );
    };
    ensure!(
        uid == user.to_string(),
        "job {job} is {owner}'s; only its owner can attach, so run this as {owner}"
    );
    match state {
        "RUNNING" => Ok([id, nodes, script_host]),
        "PENDING" | "CONFIGURING" | "REQUEUED" | "REQUEUE_HOLD" => {
            bail!(
                "job {job} has not started ({state}, {reason}); try again when `squeue --jobs {job}` shows it running"
            )
        }
        "SUSPENDED" | "STOPPED" => {
            bail!("job {job} is {state}, and takes no new step; try again when it is resumed")
        }
        _ => bail!("job {job} is no longer running ({state}); give its output or record to `rankle explain`"),
    }
}

pub(crate) fn squeue(options: &[&str]) -> Result<String> {
    let mut command = Command::new("squeue");
    // These are the user's filters and formats.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SQUEUE_")) {
        command.env_remove(name);
    }
    ask(command.args(["--noheader", "--all"]).args(options), DEADLINE)
}

/// Sorted.
fn expand(list: &str) -> Result<Vec<String>> {
    let mut names = rankle_model::hosts::expand(list)?;
    names.sort_unstable();
    Ok(names)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_array_stands_for_its_task_only_while_one_runs() {
        let choose = |rows| super::choose(rows, "41", 7).map_err(|error| error.to_string());
        let one = "41|41_[4-9]|PENDING|7|ann||n/a|Resources\n44|41_3|RUNNING|7|ann|n[1-2]|n1|None\n";
        assert_eq!(choose(one), Ok(["44", "n[1-2]", "n1"]));
        let two = format!("{one}43|41_2|RUNNING|7|ann|n3|n3|None\n");
        assert!(choose(&two).unwrap_err().contains("such as 41_3"));
    }
}
