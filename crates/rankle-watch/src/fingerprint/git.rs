//! Asks git about the directory in which a job starts, in a way that changes nothing there.

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use rankle_model::counted;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

/// How many changed files are named.
const NAMED: usize = 5;
/// The seconds after which git is ended.
const LIMIT: u32 = 60;

pub fn ask(directory: &Path, mut answer: impl FnMut(&str, String)) -> Option<()> {
    directory.ancestors().any(|folder| folder.join(".git").exists()).then_some(())?;
    answer("commit", git(directory, &["rev-parse", "--verify", "HEAD"])?.trim().to_owned());
    // To look for untracked files would walk through all of the job's output.
    let status =
        git(directory, &["status", "--porcelain", "--untracked-files=no", "--ignore-submodules=dirty"])?;
    let files = Vec::from_iter(status.lines().filter_map(|line| line.get(3..)));
    let named = files[..files.len().min(NAMED)].join(", ") + if files.len() > NAMED { ", …" } else { "" };
    answer(
        "changes",
        if files.is_empty() {
            "none".to_owned()
        } else {
            format!("{}: {named}", counted(files.len(), "file"))
        },
    );
    Some(())
}

fn git(directory: &Path, arguments: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    // Without the variable, `status` takes the index's lock, and a `git commit` in the job would fail.
    git.env("GIT_OPTIONAL_LOCKS", "0").args(["-c", "core.fsmonitor=", "-c", "core.preloadIndex=false"]);
    git.args(arguments).current_dir(directory).env_remove("LD_PRELOAD").process_group(0);
    // SAFETY: the closure makes only system calls, which is safe between fork and exec.
    unsafe {
        git.pre_exec(|| {
            libc::nice(10);
            libc::alarm(LIMIT);
            nix::sys::signal::SigSet::empty().thread_set_mask()?;
            Ok(set_pdeathsig(Signal::SIGKILL)?)
        })
    };
    let output = git.stdin(Stdio::null()).stderr(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
