//! `--notify`: hands each verdict to a command of the user's.

use crate::probe;
use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

/// The longest command in bytes. Escaped, it has to fit one message to the agent.
pub const NOTIFY_LIMIT: usize = 1024;

/// It may hold a secret, and so travels neither in the job's environment nor in the record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notify {
    command: String,
    folder: Option<PathBuf>,
}

impl Notify {
    /// How long the job's exit may wait for the command.
    pub const AT_THE_END: Duration = Duration::from_secs(10);

    pub fn new(command: String) -> Notify {
        let folder = std::env::current_dir()
            .ok()
            .filter(|path| path.to_str().is_some_and(|path| path.len() <= NOTIFY_LIMIT));
        Notify { command, folder }
    }

    /// Returns when the command has ended. What it prints goes to `stderr`, and not among the job's results.
    pub fn run(&self, notice: &str, stderr: &File) -> Result<()> {
        // A file, so that a command which does not read it cannot block rankle or break a pipe.
        let mut input = File::from(memfd_create("rankle-notice", MemfdFlags::CLOEXEC)?);
        input.write_all(notice.as_bytes())?;
        input.rewind()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &self.command]).env("LD_PRELOAD", probe::preload(None)).process_group(0);
        command.stdin(input).stdout(stderr.try_clone()?).stderr(stderr.try_clone()?);
        self.folder.iter().for_each(|folder| _ = command.current_dir(folder));
        let status = rankle_cluster::unblocked(&mut command).status().context("cannot start it")?;
        ensure!(status.success(), "it ended with {status}");
        Ok(())
    }
}
