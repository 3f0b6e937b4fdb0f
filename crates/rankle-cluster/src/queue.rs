//! Slurm batch jobs that are known by their names, so that one can be found again without its id.

use crate::nodes::leave_job;
use crate::running::squeue;
use crate::{ask, limit};
use anyhow::{Context, Result};
use rankle_model::Seconds;
use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

const DEADLINE: Duration = Duration::from_secs(120);

/// Slurm may accept a job that asks for more than it can ever have, and then keeps it waiting for these reasons.
const NEVER: &str = "PartitionConfig PartitionNodeLimit PartitionTimeLimit BadConstraints PerJob InvalidAccount \
                     InvalidQOS QOSMin DependencyNeverSatisfied";

/// Returns the job's id. `options` are the user's, and cannot change the name or the output.
pub fn submit(name: &str, options: &[String], line: &str, directory: &Path, output: &Path) -> Result<String> {
    let mut sbatch = Command::new("sbatch");
    if std::env::var_os("SLURM_JOB_ID").is_some() {
        leave_job(&mut sbatch);
    }
    let output = output.to_string_lossy().replace('%', "%%");
    sbatch.args(options).args(["--parsable", "--no-requeue", "--open-mode=append", "--job-name", name]);
    sbatch.args(["--output", &output, "--error", &output, "--wrap", line]).current_dir(directory);
    // Neither Ctrl-C nor a hang-up may leave it unknown whether there is a job.
    let answer = ask(sbatch.process_group(0), DEADLINE)?;
    let id = answer.lines().last().and_then(|line| line.split(';').next());
    Ok(id.context("sbatch named no job")?.trim().to_owned())
}

/// Those of the names that this user's jobs have, while they wait, run or are cleaned up. Each comes with
/// the reason why it will never start, if it has one.
pub fn queued(names: &[String]) -> Result<HashMap<String, Option<String>>> {
    let user = nix::unistd::getuid().to_string();
    let rows = squeue(&["--user", &user, "--name", &names.join(","), "--format=%j|%r"])?;
    let is_final = |reason: &&str| NEVER.split(' ').any(|word| reason.contains(word));
    let rows = rows.lines().filter_map(|row| row.split_once('|'));
    Ok(rows
        .map(|(name, reason)| (name.to_owned(), Some(reason).filter(is_final).map(str::to_owned)))
        .collect())
}

/// The last value of an option among sbatch's or srun's, in any of its four forms.
fn option<'a>(words: &'a [String], short: &str, long: &str) -> Option<&'a str> {
    words.iter().enumerate().rev().find_map(|(at, word)| match word == short || word == long {
        true => words.get(at + 1).map(String::as_str),
        false => word.strip_prefix(short).or_else(|| word.strip_prefix(long)?.strip_prefix('=')),
    })
}

/// The least number of nodes that the options ask for.
pub fn nodes_asked(words: &[String]) -> Option<u32> {
    option(words, "-N", "--nodes")?.split('-').next()?.parse().ok()
}

/// The time limit that the options ask for.
pub fn time_asked(words: &[String]) -> Option<Seconds> {
    let time = option(words, "-t", "--time")?;
    // A bare number is minutes, and what follows the days begins with hours.
    let padding = match (time.contains('-'), time.matches(':').count()) {
        (true, 0) => ":0:0",
        (true, 1) | (false, 0) => ":0",
        _ => "",
    };
    limit::seconds(&format!("{time}{padding}")).filter(|&seconds| seconds > 0.0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn options_are_read_as_slurm_reads_them() {
        let words = |line: &str| Vec::from_iter(line.split(' ').map(str::to_owned));
        let nodes = ["-N4", "-p x -N 2-8", "-N1 --nodes=16", "--nodelist=n1"];
        assert_eq!(nodes.map(|line| super::nodes_asked(&words(line))), [Some(4), Some(2), Some(16), None]);
        let times = ["-t 30", "--time=1:30", "-t2:00:00", "--time 1-2", "-t 1-0:30"];
        let seconds = [1800.0, 90.0, 7200.0, 93_600.0, 88_200.0];
        assert_eq!(times.map(|line| super::time_asked(&words(line))), seconds.map(Some));
    }
}
