//! `rankle diff`.

/// Show what differs between two runs, machines, logs or stack snapshots
#[derive(clap::Args)]
pub struct Diff {}

pub fn diff(_: Diff) -> anyhow::Result<()> {
    anyhow::bail!("this command is not built yet")
}
