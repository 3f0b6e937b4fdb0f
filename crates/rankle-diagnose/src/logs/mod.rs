//! The verdict on a job's logs and backtrace dumps.
//!
//! `sign` says what each message means for the job, `cause` picks the failures that are no
//! consequence of another, `blame` finds their ranks and hosts, and `account` words them.

mod account;
mod blame;
mod cause;
pub mod dumps;
mod ending;
mod last_words;
mod merge;
mod own;
mod sentence;
mod sign;
mod silence;
mod sizes;
pub mod traces;
mod warnings;

pub use merge::Seen;
pub use own::records;

use crate::Detail;
use blame::Roster;
use cause::Story;
use merge::merge;
use rankle_model::log::{Event, Log, Place, Role, Speaker, Trace};
use rankle_model::{Finding, Kind, Report};
use sign::{Signs, Standing};
use std::collections::HashMap;

pub fn explain(log: &Log, detail: Detail) -> Report {
    let (roster, is_outlived) = (Roster::new(log), own::is_before_a_success(log));
    // Nothing marks where a run began. A death that it does not tell of is another step's, as dumps may be.
    let is_death = |event: &Event| {
        !sign::is_verdict(event)
            && (event.signal.is_some() || matches!(event.role, Role::Report | Role::Ruling))
    };
    let is_one_step = log.dumps.is_none() && !log.events.iter().any(is_death);
    let mut report = with_outlived(log, &roster, detail, |event| is_one_step && is_outlived(event.last));
    let mut own = own::verdicts(log, &roster);
    if let Some((verdict, logged)) = own.findings.first_mut().zip(report.findings.first()) {
        own::add_last_words(verdict, logged);
    }
    if !own.findings.is_empty() || !own.warnings.is_empty() {
        report = merge(own, Seen::Throughout, report);
    }
    if report.findings.is_empty() {
        report.findings.extend(ending::finding(&Signs::new(log, |_| true), &roster, is_outlived));
    }
    if let Some(job) = &log.job {
        let summaries =
            report.findings.iter_mut().chain(&mut report.warnings).map(|finding| &mut finding.summary);
        summaries.chain([&mut report.outcome]).for_each(|text| *text = format!("job {job}: {text}"));
    }
    report
}

/// One diagnosis of a log and of what is `known` from the same job's record or cores.
pub fn explain_with(known: Report, seen: Seen, log: &Log, detail: Detail) -> Report {
    let logged = match seen {
        Seen::Throughout => of_the_job(log, &Roster::new(log), detail, |_| true),
        Seen::Afterwards => explain(log, detail),
    };
    merge(known, seen, logged)
}

/// The same for a run that was watched to exit code 0 with no finding, and so has got over what its log shows.
pub fn explain_with_success(known: Report, log: &Log, detail: Detail) -> Report {
    let (roster, is_after) = (Roster::new(log), own::is_after_the_run(log));
    // The log is of several runs, and another has failed.
    if !own::verdicts(log, &roster).findings.is_empty() {
        return explain_with(known, Seen::Afterwards, log, detail);
    }
    merge(known, Seen::Throughout, with_outlived(log, &roster, detail, |event| !is_after(event)))
}

/// The job's verdict, with warnings in place of the failures that a successful run has outlived.
fn with_outlived(log: &Log, roster: &Roster, detail: Detail, is_outlived: impl Fn(&Event) -> bool) -> Report {
    let counts = |event: &Event| {
        matches!(event.kind, Some(Kind::TimeLimit | Kind::NodeFailure)) || !is_outlived(event)
    };
    let mut after = of_the_job(log, roster, detail, counts);
    if log.events.iter().all(counts) {
        return after;
    }
    let during = of_the_job(log, roster, detail, |event| !counts(event));
    // Both have the verdict on any stack dumps.
    after.findings.retain(|finding| !during.findings.contains(finding));
    after.warnings.retain(|warning| !during.warnings.contains(warning));
    let outlived = during.findings.into_iter().map(|finding| Finding {
        summary: format!("the run ended with code 0, though {}", finding.summary),
        ..finding
    });
    after.warnings.splice(..0, outlived.chain(during.warnings));
    after
}

/// What the job itself and its launchers have written.
fn of_the_job(log: &Log, roster: &Roster, detail: Detail, wanted: impl Fn(&Event) -> bool) -> Report {
    let signs = Signs::new(log, |event| !sign::is_verdict(event) && wanted(event));
    let stories = cause::stories(&signs);
    let traced = Vec::from_iter(
        signs
            .all
            .iter()
            .filter(|sign| sign.standing.ends_a_process())
            .take(64)
            .filter_map(|sign| Some((traces::of(sign.event, log)?, sign))),
    );
    let note = |trace: &Trace| {
        let sign = traced.iter().find(|(known, _)| std::ptr::eq(*known, trace)).map(|pair| pair.1);
        sign.map_or(String::new(), |sign| match sign.standing {
            Standing::Teardown => "ended in the teardown".to_owned(),
            _ => sign.says.split(": ").next().unwrap_or_default().to_owned(),
        })
    };
    let findings = Vec::from_iter(stories.iter().map(|story| account::finding(story, &signs, roster)));
    // Often only the launcher says whose message it was, and so whose backtrace.
    let label = |(Story { lead, .. }, (finding, backtrace)): (&Story, &(Finding, Option<Place>))| {
        let is_own = lead.standing != Standing::Victim && lead.event.peers.is_empty();
        let rank =
            finding.ranks.first().filter(|_| is_own && lead.event.count == 1 && finding.ranks.len() == 1)?;
        Some(((*backtrace)?, rank))
    };
    let labels = HashMap::<_, _>::from_iter(stories.iter().zip(&findings).filter_map(label));
    let rank_of = |speaker: &Speaker, place| roster.rank(speaker).or_else(|| labels.get(&place).copied());
    // The backtraces in a healthy log are of exceptions that were caught, and those of a later step would
    // be read as the first failure's.
    let is_anothers = findings.iter().position(|(_, backtrace)| backtrace.is_some()).is_some_and(|at| at > 0);
    let mut report = match (stories.is_empty() || is_anothers) && detail == Detail::Folded {
        true => Report::default(),
        false => traces::draw(log, &rank_of, &note, detail),
    };
    report.findings = findings.into_iter().map(|(finding, _)| finding).collect();
    report.warnings = warnings::of(&signs, &stories, roster);
    report.outcome = silence::outcome(&signs);
    report.notes.extend(log.notes.iter().cloned());
    if let Some(dumps) = &log.dumps {
        let mut dumped = dumps::explain(dumps, &log.sources, detail);
        if signs.with(Standing::Finished).next().is_some()
            && dumped.findings.iter().all(|finding| !finding.kind.is_failure())
        {
            dumped.warnings.append(&mut dumped.findings);
            dumped.warnings.iter_mut().for_each(|warning| {
                warning.summary.insert_str(0, "the job went on to its end; before that, ")
            });
            dumped.outcome.clear();
        }
        report = merge(dumped, Seen::Afterwards, report);
    }
    report
}
