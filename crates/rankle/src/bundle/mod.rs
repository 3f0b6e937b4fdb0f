//! `rankle bundle`: packs a record and logs into one file, which `explain` opens anywhere.
//!
//! `stage` writes the copies, in which `hiding` has removed the secrets, and for which `survey` has found
//! the names to replace. `archive` packs and unpacks them. docs/sharing.md has the format.

mod archive;
mod hiding;
mod stage;
mod survey;

pub use archive::{Kind, Unpacked, is_bundle, unpack};
pub use hiding::Hiding;
pub use stage::{spool, stage};
pub use survey::survey;

use crate::explain::{Request, load, recurrence, reload};
use crate::{complain, tell};
use anyhow::{Context, Result, bail, ensure};
use rankle_model::{bytes, counted};
use rankle_report::printable;
use std::path::{Path, PathBuf};

/// The files that are listed by name.
const LISTED: usize = 10;

/// Pack a record and logs into one file, for `explain` or `diff` on another machine
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankle bundle                                   the newest record
  rankle bundle --redact rankle-runs slurm-41.out -o hang.rankle.tar.gz
  tar -tzvf hang.rankle.tar.gz                    see what is in it

What looks like a secret is hidden; read the logs for others. Binaries, sources and core files are left out.")]
pub struct Bundle {
    /// Records, logs and dumps, as for explain [default: the newest record in $RANKLE_DIR or ./rankle-runs]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The file to write [default: NAME.rankle.tar.gz, after the record or the first log]
    #[arg(long, short, alias = "out", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the names of users, hosts, accounts and folders with stand-ins
    #[arg(long)]
    redact: bool,
    /// Replace FILE if it is a bundle
    #[arg(long)]
    force: bool,
}

fn check_free(file: &Path, force: bool) -> Result<()> {
    let name = file.display();
    ensure!(file != Path::new("-"), "a bundle is written to a file; give -o a name");
    let folder = std::path::absolute(file)?.with_file_name("");
    ensure!(folder.is_dir(), "there is no folder {}; make it, or give -o another name", folder.display());
    if file.symlink_metadata().is_ok() {
        ensure!(
            is_bundle(file),
            "{name} exists and is no bundle, so it is left as it is; give -o another name"
        );
        ensure!(force, "{name} exists; give -o another name, or add --force to replace it");
    }
    Ok(())
}

pub fn bundle(Bundle { paths, output, redact, force }: Bundle) -> Result<()> {
    output.iter().try_for_each(|file| check_free(file, force))?;
    let loaded = load(Request { paths: &paths, spool: true, ..Request::default() })?;
    ensure!(!loaded.has_failed, "nothing was packed; leave out what cannot be read");
    const CORES: &str = "core files are not packed, since they hold all of a process's memory; \
                         `rankle explain --markdown` on them gives their stacks";
    if loaded.records.is_empty() && loaded.files.logs.is_empty() && loaded.files.flight.is_empty() {
        bail!("{}", if loaded.cores.is_some() { CORES } else { "there is no record, log or dump to pack" });
    }

    // The copies are made beside the bundle, since a node's /tmp is often small.
    let beside = std::path::absolute(output.as_deref().unwrap_or(Path::new("bundle")))?.with_file_name("");
    let mut names = redact.then(|| survey(&loaded));
    let mut staged = stage(&loaded, names.as_mut(), &beside)
        .with_context(|| format!("cannot write in {}", beside.display()))?;
    staged.manifest.recurrence = recurrence(&loaded);
    let file = output.unwrap_or_else(|| staged.default_name());
    check_free(&file, force)?;
    let size =
        archive::pack(&staged, &file, force).with_context(|| format!("cannot write {}", file.display()))?;

    let members = &staged.manifest.files;
    let mut lines = vec![format!("wrote {} ({}), with:", file.display(), bytes(size))];
    lines.extend(
        members.iter().take(LISTED).map(|member| format!("  {:>10}  {}", bytes(member.bytes), member.path)),
    );
    lines.extend(
        (members.len() > LISTED).then(|| format!("  and {}", counted(members.len() - LISTED, "more file"))),
    );
    if staged.hidden > 0 {
        lines.push(format!(
            "what looks like a secret is hidden in {} of the logs",
            counted(staged.hidden, "line")
        ));
    }
    lines.push(match redact {
        true => "the names that rankle recognises are replaced; read the logs for others before you send it"
            .to_owned(),
        false => "it names users, hosts and folders; --redact replaces those".to_owned(),
    });
    tell(&String::from_iter(lines.iter().map(|line| printable(line) + "\n")))?;
    match loaded.cores {
        Some(_) => complain(CORES),
        None => drop(reload(&loaded, staged, None)?),
    }
    Ok(())
}
