//! Which nodes a job has and a cluster has, and a job of its own on one of them.

use crate::{ask, unblocked};
use anyhow::{Context, Result};
use rankle_model::{Batch, Scheduler, Seconds};
use std::collections::HashMap;
use std::env;
use std::ffi::OsStr;
use std::process::Command;
use std::time::Duration;

const DEADLINE: Duration = Duration::from_secs(30);

/// srun takes its variables as options. Inside a job, all but these describe that job.
const SETTINGS: [&str; 7] = [
    "SLURM_CONF",
    "SLURM_JWT",
    "SLURM_SACK_",
    "SLURM_CLUSTERS",
    "SLURM_ACCOUNT",
    "SLURM_QOS",
    "SLURM_RESERVATION",
];

/// The nodes of the job that this process is in, as a list that may have ranges and repetitions.
pub fn own_nodes(batch: &Batch) -> Result<String> {
    let ask = |program: &str, words: &[&str]| ask(Command::new(program).args(words), DEADLINE);
    match batch.scheduler {
        Scheduler::Slurm => env::var("SLURM_JOB_NODELIST")
            .or_else(|_| ask("squeue", &["--noheader", "--jobs", &batch.id, "--format", "%N"])),
        Scheduler::Pbs => {
            let file = env::var_os("PBS_NODEFILE").context("PBS_NODEFILE is not set")?;
            std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))
        }
        Scheduler::Flux if env::var("FLUX_ENCLOSING_ID").is_ok_and(|id| id == batch.id) => {
            ask("flux", &["getattr", "hostlist"])
        }
        Scheduler::Flux => ask("flux", &["jobs", "--no-header", "--format={nodelist}", &batch.id]),
    }
}

/// A node of a Slurm cluster, in one of its partitions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlurmNode {
    pub host: String,
    pub partition: String,
    pub is_open: bool,
    is_default: bool,
    longest_job: Option<Seconds>,
    /// As in `idle`, `drained` or `mixed*`, with the administrator's reason.
    pub state: String,
    gpus: u32,
}

impl SlurmNode {
    /// Whether Slurm has lost touch with it.
    pub fn is_lost(&self) -> bool {
        let word = self.state.split(' ').next().unwrap_or_default();
        word.contains('*') || word.starts_with("down")
    }

    /// Whether no new job will start on it, however long one waits.
    pub fn is_out_of_service(&self) -> bool {
        self.is_lost()
            || ["drain", "fail", "future", "inval", "unknown"].iter().any(|s| self.state.starts_with(s))
    }
}

/// Each node once: in one of the `partitions`, or else in the default one if it can be.
pub fn slurm_nodes(partitions: Option<&str>) -> Result<Vec<SlurmNode>> {
    let mut sinfo = Command::new("sinfo");
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SINFO_")) {
        sinfo.env_remove(name);
    }
    sinfo.args(["--noheader", "--Node", "--format=%N|%P|%a|%l|%T|%G|%E"]);
    Ok(parse(&ask(sinfo.args(partitions.map(|names| format!("--partition={names}"))), DEADLINE)?))
}

fn parse(lines: &str) -> Vec<SlurmNode> {
    let mut nodes: HashMap<&str, SlurmNode> = HashMap::new();
    for line in lines.lines() {
        let fields = Vec::from_iter(line.splitn(7, '|').map(str::trim));
        let [host, partition, availability, limit, state, resources, reason] = fields[..] else { continue };
        let node = SlurmNode {
            host: host.to_owned(),
            partition: partition.trim_end_matches('*').to_owned(),
            is_open: availability == "up",
            is_default: partition.ends_with('*'),
            longest_job: crate::limit::seconds(limit),
            state: if reason == "none" { state.to_owned() } else { format!("{state} ({reason})") },
            gpus: gpus(resources),
        };
        let merit = |node: &SlurmNode| (node.is_open, node.is_default);
        if nodes.get(host).is_none_or(|known| merit(known) < merit(&node)) {
            nodes.insert(host, node);
        }
    }
    nodes.into_values().collect()
}

/// As in `gpu:v100:4(S:0,1),gpu:t4:1,mps:400`.
fn gpus(resources: &str) -> u32 {
    let count = |resource: &str| {
        resource.strip_prefix("gpu:")?.split('(').next()?.rsplit(':').next()?.parse::<u32>().ok()
    };
    resources.split(',').filter_map(count).sum()
}

/// Keeps a new job from taking the shape of the one that this process is in.
pub(crate) fn leave_job(command: &mut Command) {
    for (name, _) in env::vars_os() {
        let starts = |start: &&str| name.as_encoded_bytes().starts_with(start.as_bytes());
        if ["SLURM_", "SRUN_"].iter().any(starts) && !SETTINGS.iter().any(starts) {
            command.env_remove(name);
        }
    }
}

/// A job on one node.
pub struct Request<'a> {
    pub name: &'a str,
    pub time: Duration,
    /// The user's own options for srun, which overrule those chosen here.
    pub options: &'a [String],
}

/// Waits in the queue, and then runs `words` with all of the node. SIGTERM withdraws or ends the job.
pub fn on_node(node: &SlurmNode, request: &Request, words: &[impl AsRef<OsStr>]) -> Command {
    let mut srun = Command::new("srun");
    leave_job(&mut srun);
    let unless = |starts: &[&str], option: String| {
        let is_given =
            request.options.iter().any(|given| starts.iter().any(|start| given.starts_with(start)));
        (!is_given).then_some(option)
    };
    let seconds = request.time.as_secs_f64().min(node.longest_job.unwrap_or(f64::INFINITY));
    srun.args([format!("--nodelist={}", node.host), format!("--partition={}", node.partition)])
        .arg(format!("--time={}", (seconds / 60.0).ceil()))
        .args(["--nodes=1", "--ntasks=1", "--mpi=none", "--cpu-bind=none", "--export=ALL"])
        .args(unless(&["--oversubscribe", "-s"], "--exclusive".to_owned()))
        .args(unless(&["--mem"], "--mem=0".to_owned()))
        // A step does not get the GPUs that its job has only through --exclusive.
        .args(
            unless(&["--gres=", "--gpus", "-G"], format!("--gres=gpu:{}", node.gpus))
                .filter(|_| node.gpus > 0),
        )
        .args(request.options)
        .arg(format!("--job-name={}", request.name));
    unblocked(srun.args(words));
    srun
}

/// Removes the user's jobs of this name, in case an srun was ended before it could.
pub fn cancel_named(name: &str) -> Result<()> {
    // SAFETY: getuid has no preconditions.
    let user = unsafe { nix::libc::getuid() };
    ask(Command::new("scancel").args([format!("--name={name}"), format!("--user={user}")]), DEADLINE)
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_asked_for_in_the_default_partition_with_its_gpus() {
        let lines = "g1|debug|up|30:00|idle|gpu:v100:4(S:0,1),gpu:2,mps:400|none\n\
                     g1|batch*|up|5:00|idle|gpu:v100:4(S:0,1),gpu:2,mps:400|none\n";
        let [node] = &parse(lines)[..] else { panic!() };
        let line = |options: &[String]| {
            let request = Request { name: "x", time: Duration::from_secs(3600), options };
            Vec::from_iter(on_node(node, &request, &["true"]).get_args())
                .join(OsStr::new(" "))
                .display()
                .to_string()
        };
        assert!(line(&[]).contains("--partition=batch --time=5 ") && line(&[]).contains("--gres=gpu:6"));
        assert!(!line(&["--gpus=1".into()]).contains("--gres"));
    }

    #[test]
    fn a_busy_node_is_worth_waiting_for_and_a_drained_one_is_not() {
        let is_out =
            |state: &str| parse(&format!("n|p|up|infinite|{state}|(null)|a*b|c"))[0].is_out_of_service();
        assert_eq!(
            ["allocated", "idle~", "drained", "idle*", "down"].map(is_out),
            [false, false, true, true, true]
        );
    }
}
