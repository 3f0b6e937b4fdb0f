//! `rankle explain`: prints the verdicts on what the paths hold.

mod load;
mod page;
mod sorting;
mod symbols;

pub use load::{Loaded, Request, catalogue, load};
pub use symbols::resolve;

use crate::arguments::Explain;
use crate::{FAILED, show};
use anyhow::Result;
use page::Sources;

pub fn explain(arguments: Explain) -> Result<()> {
    let Explain { paths, exes, debug_dirs, style, .. } = &arguments;
    let Loaded { records, mut reports, has_failed, .. } =
        load(Request { paths, exes, debug_dirs, verbose: style.verbose, listener: None })?;
    if style.json && !reports.is_empty() {
        reports = vec![rankle_diagnose::combine(reports)];
    }
    match &arguments.html {
        Some(file) => page::write(file, &reports, paths, Sources::Quote { records: &records })?,
        None => reports.iter().try_for_each(|report| show(report, style, None))?,
    }
    if has_failed {
        std::process::exit(FAILED);
    }
    // Freeing a large job's record would take a tenth as long as explaining it.
    std::mem::forget(records);
    Ok(())
}
