//! `--between`: the settings that lead from a run that failed to one that passed.

use super::plan::Setting;
use crate::{complain, diagnose};
use anyhow::{Result, bail, ensure};
use rankle_diff::Change;
use rankle_model::Fingerprint;
use rankle_model::fingerprint::{HIDDEN, Section};
use rankle_runs::Outcome;
use std::path::Path;

fn open(path: &Path) -> Result<(Fingerprint, Outcome)> {
    let run = rankle_record::open(&crate::runs::records::locate(path))?.run;
    ensure!(
        run.fingerprint.section(Section::Variable).next().is_some(),
        "{} does not say which variables its ranks had; record the run again, or name them with --try",
        path.display()
    );
    let outcome = rankle_runs::outcome(&run, &diagnose(&run, false));
    Ok((run.fingerprint, outcome))
}

/// Also returns the differences that cannot be tried.
pub fn settings(a: &Path, b: &Path) -> Result<(Vec<Setting>, Vec<String>)> {
    let (failed, passed) = match (open(a)?, open(b)?) {
        ((first, Outcome::Passed), (second, Outcome::Passed)) => {
            complain("warning: both runs passed, so the first is taken for the one that may fail");
            (first, second)
        }
        ((passed, Outcome::Passed), (failed, _)) | ((failed, _), (passed, Outcome::Passed)) => {
            (failed, passed)
        }
        _ => bail!("neither run passed; give --between one that did, or name settings with --try"),
    };
    let (mut settings, mut untried) = (Vec::new(), Vec::new());
    for Change { key, a: off, b: on } in rankle_diff::changes(&failed, &passed) {
        let is_secret = on.iter().chain(&off).any(|value| value.contains(HIDDEN));
        match key.section {
            Section::Variable if key.name == "PWD" => {}
            Section::Variable if !is_secret => settings.push(Setting { name: key.name, on, off }),
            Section::Variable => untried.push(format!("{} (a secret)", key.name)),
            Section::Changed => untried.push(format!("{} (set by the program or a library)", key.name)),
            Section::Tag => {}
            Section::Launch if key.name == "note" => {}
            section => untried.push(format!("{} ({})", key.name, section.name())),
        }
    }
    Ok((settings, untried))
}
