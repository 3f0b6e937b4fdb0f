//! `rankle doctor`: tries each thing that rankle needs, and names the remedy for what fails.

use crate::link::{Link, Listener};
use crate::run::witness::Witness;
use crate::{probe, procfs, session};
use anyhow::{Context, Result, bail, ensure};
use rankle_record::{Entry, Writer};
use rankle_stacks::{Plan, Sampler};
use std::fs;
use std::time::Duration;

pub struct Check {
    pub name: &'static str,
    /// What was found, or what is wrong and what to do about it.
    pub outcome: Result<String>,
}

pub fn doctor() -> Vec<Check> {
    let outcomes = [
        ("ptrace", ptrace()),
        ("preload", preload()),
        ("record folder", record_folder()),
        ("agent socket", socket()),
        ("I/O counters", io_counters()),
    ];
    outcomes.into_iter().map(|(name, outcome)| Check { name, outcome }).collect()
}

/// A child of this process that has reached its `main`.
fn subject(command: std::process::Command) -> Result<Witness> {
    let mut subject = Witness::start(command).context("cannot start a process to try it on")?;
    subject.saw(libc::SIGUSR1).context("the process to try it on did not start")?;
    Ok(subject)
}

fn ptrace() -> Result<String> {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let subject = subject(Witness::command())?;
    let pid = subject.process.id();
    if let Err(error) = rankle_stacks::can_trace(pid) {
        let remedy = match scope.trim() {
            scope @ ("2" | "3") => format!("kernel.yama.ptrace_scope is {scope}; ask the administrators for 1"),
            _ => "in a container, allow ptrace (--cap-add SYS_PTRACE); otherwise ask the administrators which policy forbids it".to_owned(),
        };
        bail!("{error}. Reports will name ranks and MPI calls, but no source lines. Remedy: {remedy}");
    }
    let capture = Sampler::new().capture(&[pid], &Plan { samples: 1, interval: Duration::ZERO });
    let frames = capture.table.stacks.iter().map(|stack| stack.frames.len()).max().unwrap_or(0);
    ensure!(
        frames > 1,
        "attaching works, but no stack could be read. Remedy: mount /proc, and allow process_vm_readv"
    );
    Ok(match scope.trim() {
        "1" => "stacks can be read under `rankle run`. Yama is at scope 1, so `rankle attach` reads only ranks that allow it, as Open MPI's and UCX's do",
        _ => "stacks can be read",
    }
    .to_owned())
}

fn preload() -> Result<String> {
    let record = session::folder(None, session::new_run_name());
    let library = probe::install(&record.path)
        .context("the probe cannot be unpacked, so reports will rest on stacks alone. Remedy")?;
    let mut command = Witness::command();
    command.env("LD_PRELOAD", probe::preload(Some(&library)));
    let subject = subject(command)?;
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    ensure!(
        procfs::maps(subject.process.id()).contains(&*name),
        "the loader did not take {}. Remedy: set RANKLE_CACHE to another folder, or run with --no-probe",
        library.display()
    );
    Ok(format!(
        "the probe loads from {}; every node must see that folder, or set RANKLE_CACHE",
        library.display()
    ))
}

fn record_folder() -> Result<String> {
    let parent = session::records_folder();
    let existed = parent.exists();
    let folder = session::folder(None, session::new_run_name());
    let written = folder.create().and_then(|()| Writer::create(folder.whole())?.append(&[Entry::Goodbye]));
    let _ = fs::remove_file(folder.whole());
    let _ = fs::remove_dir(&folder.path);
    if !existed {
        let _ = fs::remove_dir(&parent);
    }
    if let Err(error) = written {
        bail!(
            "cannot write in {}: {error}. Remedy: set RANKLE_DIR, or give --out, to a folder with room that every node sees",
            parent.display()
        );
    }
    Ok(format!("{} is writable; every node must see it, or set RANKLE_DIR", parent.display()))
}

fn socket() -> Result<String> {
    let name = format!("rankle-doctor-{:016x}", fastrand::u64(..));
    if let Err(error) = Listener::bind(&name).and_then(|_listener| Link::connect(&name)) {
        bail!(
            "{error}. Jobs will run unwatched. Remedy: allow Unix sockets with abstract names, or use `rankle attach`"
        );
    }
    Ok("ranks can reach the agent".to_owned())
}

fn io_counters() -> Result<String> {
    procfs::io(std::process::id()).context("/proc/PID/io is missing, so a long checkpoint looks like a stall. Remedy: give --progress or a longer --stall-after")?;
    Ok("file I/O and output count as progress".to_owned())
}
