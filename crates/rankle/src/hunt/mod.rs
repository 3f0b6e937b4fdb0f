//! `rankle hunt`.

/// Run trials until it is known what a flaky failure depends on
#[derive(clap::Args)]
pub struct Hunt {}

pub fn hunt(_: Hunt) -> anyhow::Result<()> {
    anyhow::bail!("this command is not built yet")
}
