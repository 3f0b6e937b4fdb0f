//! `rankle runs`.

/// List the recorded runs, and say what goes with failure
#[derive(clap::Args)]
pub struct Runs {}

pub fn runs(_: Runs) -> anyhow::Result<()> {
    anyhow::bail!("this command is not built yet")
}
