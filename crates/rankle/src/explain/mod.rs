//! `rankle explain`: prints the verdicts on what the paths hold.

mod handover;
mod issue;
mod load;
mod page;
mod recurrence;
mod sorting;
mod symbols;

pub use handover::reload;
pub use load::{Loaded, Request, catalogue, load};
pub use recurrence::recurrence;
pub use symbols::resolve;

use crate::arguments::Explain;
use crate::bundle::Hiding;
use crate::{FAILED, complain, print, show};
use anyhow::Result;
use page::Sources;
use rankle_report::Length;

pub fn explain(arguments: Explain) -> Result<()> {
    let Explain { paths, exes, debug_dirs, style, redact, markdown, html, .. } = &arguments;
    let (verbose, spool) = (style.verbose, *redact || *markdown || html.is_some());
    let printed = *markdown && !*redact;
    let mut loaded = load(Request { paths, exes, debug_dirs, verbose, listener: None, printed, spool })?;
    if !loaded.reports.is_empty() {
        if *redact {
            loaded = handover::redacted(&loaded, &arguments)?;
        }
        write(&mut loaded, &arguments)?;
    }
    let Loaded { records, files, has_failed, .. } = loaded;
    // Exiting would leave what was unpacked behind.
    drop(files);
    if has_failed {
        std::process::exit(FAILED);
    }
    // Freeing a large job's record would take a tenth as long as explaining it.
    std::mem::forget(records);
    Ok(())
}

fn write(loaded: &mut Loaded, arguments: &Explain) -> Result<()> {
    let Explain { paths, style, .. } = arguments;
    if let Some(file) = &arguments.html {
        let mut reports = std::mem::take(&mut loaded.reports);
        // The redacted copies have no secrets.
        if !arguments.redact {
            let mut hiding = Hiding::default();
            hiding.learn_files(&loaded.files.logs);
            hiding.reports(&loaded.logs, &mut reports);
        }
        let sources =
            if arguments.redact { Sources::Omit } else { Sources::Quote { records: &loaded.records } };
        page::write(file, &reports, paths, sources)
    } else if arguments.markdown {
        print(&issue::markdown(loaded))
    } else if arguments.folded {
        let stacks = rankle_report::folded(
            &loaded.reports,
            if style.verbose { Length::Whole } else { Length::Screen },
        );
        if stacks.is_empty() {
            complain("there are no stacks to fold; `rankle attach --out DIR` takes those of a running job");
        }
        print(&stacks)
    } else if style.json {
        show(&rankle_diagnose::combine(std::mem::take(&mut loaded.reports)), style, None)
    } else {
        loaded.reports.iter().try_for_each(|report| show(report, style, None))
    }
}
