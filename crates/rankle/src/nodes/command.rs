//! The user's own job as a check: it runs on this node alone, under `rankle run`, and is explained here.

use super::child::{self, Child};
use super::wire::Plan;
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use rankle_diagnose::logs::{self, Seen};
use rankle_diagnose::{Detail, shell_word};
use rankle_logs::Catalogue;
use rankle_model::{Certainty, Finding, Kind, Report, span};
use rankle_nodes::{Check, Status};
use rankle_report::Length;
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

/// The time for ending a job that has overrun, and for its diagnosis.
pub const AFTERMATH: Duration = Duration::from_secs(60);
const GRACE: Duration = Duration::from_secs(6);
/// The lines of a diagnosis, and of the job's last output, that are kept.
const DETAILS: usize = 24;
const LAST_LINES: usize = 3;

/// What marks this process as one task of many, and would make the job one too.
const TASK_VARIABLES: &str = "SLURM_STEP SLURM_PROCID SLURM_LOCALID SLURM_NODEID SLURM_GTIDS SLURM_TASK_PID \
                              SLURM_NTASKS SLURM_NPROCS SLURM_CPU_BIND SLURM_MPI_TYPE SLURM_DISTRIBUTION \
                              SLURM_SRUN_COMM SLURM_MEM_PER_ SLURM_EXCLUSIVE PMI_ PMIX_RANK PMIX_NAMESPACE \
                              PMIX_SERVER_URI FLUX_TASK FLUX_JOB_ FLUX_URI PBS_ENVIRONMENT RANKLE_DISABLE";

pub fn run(plan: &Plan, words: &[OsString], deadline: Duration, host: &str) -> Result<Check> {
    let mut folders = tempfile::Builder::new();
    let scratch = folders.prefix("rankle-node-").tempdir().or_else(|_| folders.tempdir_in("/dev/shm"));
    let scratch = scratch.context("cannot make a temporary folder for the job's record")?;
    let (record, log) = (scratch.path().join("record"), scratch.path().join("output"));
    let output = File::options().append(true).create(true).open(&log)?;

    let mut run = Command::new(env::current_exe()?);
    run.envs(plan.variables.iter().cloned()).current_dir(&plan.folder);
    run.args(["run", "--on-hang=kill", "--grace=2s", "--out"]).arg(&record);
    run.args(plan.stall_after.map(|after| format!("--stall-after={}ms", after.as_millis().max(1))));
    let srun_options = confine(&mut run, host, scratch.path())?;
    let is_srun = words.first().is_some_and(|program| Path::new(program).ends_with("srun"));
    run.arg("--")
        .args(words.first())
        .args(srun_options.iter().filter(|_| is_srun))
        .args(words.iter().skip(1));
    let mut job = match Child::start(run.stdout(output.try_clone()?).stderr(output)) {
        Ok(job) => job,
        Err(error) => {
            return Ok(Check::fail(
                Check::NOT_STARTED,
                format!("cannot start in {}: {error}", plan.folder.display()),
            ));
        }
    };

    let until = Instant::now() + deadline;
    let Some(status) = job.wait_while(|| Instant::now() < until && !child::is_interrupted()) else {
        let look =
            (!child::is_interrupted()).then(|| rankle_watch::attach(job.pid(), 4, None).ok()).flatten();
        let last_output = last_output(&log);
        job.signal(Signal::SIGTERM);
        job.end_by(Instant::now() + GRACE);
        let seen =
            format!("timed out after {}; raise --deadline if it needs longer", span(deadline.as_secs_f64()));
        let report = look.map(|look| rankle_diagnose::explain(&look.run, Detail::Folded)).unwrap_or_default();
        let details = [details(report, &log), last_output].concat();
        return Ok(Check { details, ..Check::new(Status::TimedOut, seen) });
    };
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(-1);
    Ok(verdict(code, &record, &log, host))
}

/// Makes the job's allocation look like this one node. Returns the options that keep an srun on it.
fn confine(run: &mut Command, host: &str, scratch: &Path) -> Result<Vec<String>> {
    for (name, _) in env::vars_os() {
        if TASK_VARIABLES.split(' ').any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
            run.env_remove(name);
        }
    }
    if env::var_os("PBS_JOBID").is_some() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        fs::write(scratch.join("nodes"), format!("{host}\n").repeat(cores))?;
        run.env("PBS_NODEFILE", scratch.join("nodes"));
    }
    if env::var_os("SLURM_JOB_ID").is_none() {
        return Ok(Vec::new());
    }
    let cores = env::var("SLURM_CPUS_ON_NODE").unwrap_or("1".to_owned());
    run.envs(["SLURM_JOB_NODELIST", "SLURM_NODELIST"].map(|name| (name, host)))
        .envs(["SLURM_JOB_NUM_NODES", "SLURM_NNODES"].map(|name| (name, "1")))
        .envs(["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"].map(|name| (name, &cores)));
    let options = vec!["--overlap".to_owned(), "--nodes=1".to_owned(), format!("--nodelist={host}")];
    // No variable gives srun a node, so the one that a script calls is wrapped.
    let path = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    if let Some(srun) = path.iter().map(|folder| folder.join("srun")).find(|file| file.is_file()) {
        let words =
            Vec::from_iter([srun.display().to_string()].iter().chain(&options).map(|word| shell_word(word)));
        let wrapper = scratch.join("srun");
        fs::write(&wrapper, format!("#!/bin/sh\nexec {} \"$@\"\n", words.join(" ")))?;
        fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o700))?;
        run.env("PATH", env::join_paths([scratch.to_owned()].into_iter().chain(path))?);
    }
    Ok(options)
}

fn verdict(code: i32, record: &Path, log: &Path, host: &str) -> Check {
    let last_output = last_output(log);
    let not_started = last_output.last().and_then(|line| line.split_once("rankle: cannot start "));
    if let Some((_, why)) = not_started.filter(|_| code == 125) {
        return Check::fail(Check::NOT_STARTED, format!("cannot start {why}"));
    }
    let recorded =
        rankle_record::open(record).ok().map(|opened| rankle_diagnose::explain(&opened.run, Detail::Folded));
    let has_failed = |report: &Report| report.findings.iter().any(|finding| finding.kind.is_failure());
    if code == 0 && !recorded.as_ref().is_some_and(has_failed) {
        return Check::new(Status::Pass, "it exited with code 0");
    }
    let reading = rankle_logs::read(&Catalogue::load(&rankle_logs::site_folders()), &[log.to_owned()]);
    let report = match (recorded, reading.logs.first()) {
        (Some(recorded), Some(log)) => logs::explain_with(recorded, Seen::Throughout, log, Detail::Folded),
        (None, Some(log)) => logs::explain(log, Detail::Folded),
        (recorded, None) => recorded.unwrap_or_default(),
    };
    // A launcher's words on tearing a job down say less than the code that one of its ranks exited with.
    let is_vague =
        |finding: &Finding| (finding.kind, finding.certainty) == (Kind::Killed, Certainty::Possible);
    let Some(finding) = report.findings.first().filter(|finding| code > 128 || !is_vague(finding)).cloned()
    else {
        let exit = format!("it exited with code {code}");
        return Check { details: last_output, ..Check::fail(&exit, &exit) };
    };
    let seen = format!("{}: {} ({})", finding.kind.name(), finding.summary, finding.certainty.name());
    Check {
        details: details(report, log).into_iter().skip(1).collect(),
        kind: Some(finding.kind.name().to_owned()),
        ..Check::fail(&format!("{code} {} {:x}", finding.kind.name(), fingerprint(&finding, host)), seen)
    }
}

/// Of its place or, failing that, of its words without the numbers and names that differ from node to node.
fn fingerprint(finding: &Finding, host: &str) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    let is_common = |word: &&str| !word.contains(host) && !word.contains(|c: char| c.is_ascii_digit());
    let words = || finding.summary.split(' ').filter(is_common).collect();
    let text: String =
        finding.frame.as_ref().map_or_else(words, |frame| frame.place().unwrap_or(frame.name()));
    BuildHasherDefault::<DefaultHasher>::new().hash_one(text)
}

/// The report's lines, without advice about a process and a record that are gone.
fn details(report: Report, log: &Path) -> Vec<String> {
    let mut findings = Vec::from_iter(report.findings.into_iter().take(1));
    for finding in &mut findings {
        finding.next_steps.retain(|step| {
            !["gdb -p", "rankle explain", "`rankle run`"].iter().any(|words| step.contains(words))
        });
    }
    let text =
        rankle_report::text(&Report { findings, paths: report.paths, ..Report::default() }, Length::Screen);
    let text = text.replace(&log.display().to_string(), "its output");
    let lines = text.lines().filter(|line| !line.is_empty());
    lines.take(DETAILS).map(|line| line.strip_prefix("  ").unwrap_or(line).to_owned()).collect()
}

pub fn last_output(log: &Path) -> Vec<String> {
    let mut end = Vec::new();
    if let Ok(mut file) = File::open(log) {
        let is_cut = file.seek(SeekFrom::End(-8192)).is_ok();
        let _ = file.take(8192).read_to_end(&mut end);
        // The lost start of a line may have said that a secret follows.
        end.drain(..if is_cut { end.iter().position(|&byte| byte == b'\n').unwrap_or(end.len()) } else { 0 });
    }
    let text = String::from_utf8_lossy(&end);
    let is_the_jobs = |line: &&str| !line.trim().is_empty() && !line.starts_with("rankle: no ");
    let lines = Vec::from_iter(text.lines().filter(is_the_jobs));
    lines[lines.len().saturating_sub(LAST_LINES)..].iter().map(|line| format!("| {line}")).collect()
}
