//! `rankle explain`: reads what each path holds, and prints the verdicts.

use crate::arguments::Explain;
use crate::{FAILED, complain, diagnose, show};
use anyhow::Result;

pub fn explain(arguments: Explain) -> Result<()> {
    let mut reports = Vec::new();
    for path in &arguments.paths {
        let opened = match rankle_record::open(path) {
            Ok(opened) => opened,
            Err(error) => {
                complain(&error.to_string());
                continue;
            }
        };
        opened.losses.iter().for_each(|loss| complain(&format!("warning: {loss}")));
        if let Some(other) = opened.other_runs.last() {
            let (path, count) = (path.display(), opened.other_runs.len() + 1);
            complain(&format!(
                "{path} holds {count} runs, and this is the newest; the one before is {}",
                other.display()
            ));
        }
        let mut report = diagnose(&opened.run, arguments.style.verbose);
        if !opened.losses.is_empty() && report.findings.is_empty() {
            report.outcome = "what is left of the record shows no hang or slowdown".to_owned();
        }
        reports.push(report);
    }
    let all_read = reports.len() == arguments.paths.len();
    if arguments.style.json && !reports.is_empty() {
        reports = vec![rankle_diagnose::combine(reports)];
    }
    reports.iter().try_for_each(|report| show(report, &arguments.style, None))?;
    if !all_read {
        std::process::exit(FAILED);
    }
    Ok(())
}
