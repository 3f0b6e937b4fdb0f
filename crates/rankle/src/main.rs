//! The `rankle` command: arguments, wiring and exit codes.

mod arguments;
mod bundle;
mod diff;
mod explain;
mod hunt;
mod manual;
mod nodes;
mod output;
mod prune;
mod runs;
mod store;

use anyhow::{Result, bail};
use arguments::{Arguments, Attach, Command, OnHang, Run};
use clap::Parser;
use output::{complain, print, tell};
use rankle_diagnose::Detail;
use rankle_logs::{Catalogue, Producer};
use rankle_model::Report;
use rankle_report::{Length, Pauses, printable};
use rankle_watch::{Kill, Options, Policy, Render};
use std::path::PathBuf;

/// The exit code of any command but `run` that could not do its work.
const FAILED: i32 = 2;

fn main() {
    let command = Arguments::parse().command;
    if !matches!(
        command,
        Command::Witness | Command::Enter { .. } | Command::Relay { .. } | Command::Agent { serve: false }
    ) {
        rankle_watch::load_frames().iter().for_each(|fault| complain(&format!("warning: {fault}")));
    }
    command.doing().into_iter().for_each(output::working);
    let outcome = match command {
        Command::Run(arguments) => std::process::exit(run(arguments)),
        Command::Attach(arguments) => attach(arguments),
        Command::Explain(arguments) => explain::explain(arguments),
        Command::Bundle(arguments) => bundle::bundle(arguments),
        Command::Diff(arguments) => diff::diff(arguments),
        Command::Runs(arguments) => runs::runs(arguments),
        Command::Hunt(arguments) => hunt::hunt(arguments),
        Command::Signatures { folder } => signatures(folder),
        Command::Prune(arguments) => prune::prune(arguments),
        Command::Nodes(arguments) => nodes::nodes(arguments),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { folder } => manual::man(folder.as_deref()),
        Command::Doctor => doctor(),
        Command::Agent { serve: false } => rankle_watch::detach(),
        Command::Enter { program, arguments } => {
            std::process::exit(rankle_watch::enter(&program, &arguments))
        }
        Command::Scout { job, samples } => rankle_watch::scout(&job, samples),
        Command::Agent { serve: true } => rankle_watch::serve(RENDER),
        Command::Witness => return rankle_watch::witness(),
        Command::Relay { socket, pattern } => return rankle_watch::relay(&socket, pattern),
    };
    output::done();
    if let Err(error) = outcome {
        complain(&format!("{error:#}"));
        std::process::exit(FAILED);
    }
}

const RENDER: Render = Render {
    text: |report, stream| output::terminal(stream).dress(&rankle_report::text(report, Length::Screen)),
    notice: rankle_report::notice,
};

fn run(arguments: Run) -> i32 {
    let kill = Kill { signal: arguments.kill_signal, grace: arguments.grace };
    let policy = Policy {
        stall_after: arguments.stall_after.map(|duration| duration.as_secs_f64()),
        kill: (arguments.on_hang == OnHang::Kill).then_some(kill),
    };
    let Run { command, out, progress, no_probe, check_heap, notify, note, tags, .. } = arguments;
    rankle_watch::run(
        Options { command, out, policy, progress, probe: !no_probe, check_heap, notify, note, tags },
        RENDER,
    )
}

fn detail(verbose: bool) -> Detail {
    if verbose { Detail::Full } else { Detail::Folded }
}

fn diagnose(run: &rankle_model::Run, verbose: bool) -> Report {
    Report { fingerprint: run.fingerprint.clone(), ..rankle_diagnose::explain(run, detail(verbose)) }
}

fn show(report: &Report, style: &arguments::Style, pauses: Option<Pauses>) -> Result<()> {
    if style.json {
        return print(&rankle_report::json(report, pauses));
    }
    tell(&rankle_report::text(report, if style.verbose { Length::Whole } else { Length::Screen }))
}

fn attach(arguments: Attach) -> Result<()> {
    let (samples, out) = (arguments.samples as usize, arguments.out.as_deref());
    let mut attached = match (arguments.pid, &arguments.job) {
        (Some(pid), _) => rankle_watch::attach(pid, samples, out)?,
        (None, job) => {
            rankle_watch::attach_job(job.as_deref().unwrap_or(""), samples, arguments.timeout, out)?
        }
    };
    attached.pauses.sort_unstable();
    let microseconds = |at: usize| attached.pauses.get(at).map_or(0, |pause| pause.as_micros() as u64);
    let count = attached.pauses.len();
    let pauses = Pauses { median: microseconds(count / 2), max: microseconds(count.saturating_sub(1)) };
    show(&diagnose(&attached.run, arguments.style.verbose), &arguments.style, Some(pauses))
}

fn signatures(folder: Option<PathBuf>) -> Result<()> {
    let catalogue = Catalogue::load(&Vec::from_iter(rankle_logs::site_folders().into_iter().chain(folder)));
    for Producer { name, file, signatures } in &catalogue.producers {
        print(&format!("{signatures:>4}  {:<24} {}\n", printable(name), printable(file)))?;
    }
    let faults = [catalogue.faults.clone(), catalogue.try_examples()].concat();
    faults.iter().for_each(|fault| complain(fault));
    if !faults.is_empty() {
        bail!("found {}; docs/signatures.md has the form", rankle_model::counted(faults.len(), "fault"));
    }
    Ok(())
}

fn doctor() -> Result<()> {
    rankle_watch::doctor().into_iter().try_for_each(|check| {
        let (verdict, text) =
            check.outcome.map_or_else(|error| ("FAIL", format!("{error:#}")), |found| ("ok", found));
        tell(&format!("{verdict:<4}  {}: {}\n", check.name, printable(&text)))
    })
}
