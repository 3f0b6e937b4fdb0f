//! What `rankle run` has printed into the log: its verdicts, those that it took back, and its record's name.

use super::account;
use super::blame::Roster;
use super::cause::Story;
use super::sign::{self, Sign, Signs};
use rankle_model::log::{Event, Log, Place, Role};
use rankle_model::{Certainty, Finding, Kind, Report};
use std::collections::{BTreeMap, HashSet};

/// The paths of the records as they were printed, each with whether that was below a report.
pub fn records(log: &Log) -> impl Iterator<Item = (&str, bool)> {
    log.events
        .iter()
        .filter(|event| sign::is_verdict(event))
        .filter_map(|event| Some((event.fields.get("record")?.trim_matches('\''), !is_all_clear(event))))
}

fn is_success(event: &Event) -> bool {
    sign::is_verdict(event) && is_all_clear(event) && !event.fields.contains_key("remark")
}

fn is_all_clear(verdict: &Event) -> bool {
    verdict.says.starts_with("no failure")
}

/// For each sign, the line that has taken it back. That is about the last report on such a stall.
fn withdrawals<'a>(signs: &[Sign<'a>]) -> Vec<Option<&'a Event>> {
    let mut withdrawals = vec![None; signs.len()];
    for (at, Sign { event, .. }) in signs.iter().enumerate() {
        let Some(what) = event.fields.get("withdrawn") else { continue };
        let kinds: &[Kind] =
            if what == "slowdown" { &[Kind::Slowdown] } else { &[Kind::Hang, Kind::NodeFailure] };
        let is_meant = |sign: &Sign| {
            sign.event.role == Role::Fatal
                && kinds.contains(&sign.kind)
                && sign.event.first.source == event.first.source
        };
        let Some(last) = signs[..at].iter().rposition(is_meant) else { continue };
        let is_with_it =
            |sign: &&Sign| is_meant(sign) && sign.event.remarks_before == signs[last].event.remarks_before;
        let count = signs[..=last].iter().rev().take_while(is_with_it).count();
        withdrawals[last + 1 - count..=last].fill(Some(*event));
    }
    withdrawals
}

pub fn verdicts(log: &Log, roster: &Roster) -> Report {
    let (signs, mut report) = (Signs::new(log, sign::is_verdict), Report::default());
    let mut told = HashSet::new();
    for (lead, withdrawal) in signs.all.iter().zip(withdrawals(&signs.all)) {
        if lead.event.role != Role::Fatal || !told.insert((lead.event.identity, withdrawal.is_some())) {
            continue;
        }
        let stated = |certainty: &Certainty| {
            lead.event.fields.get("certainty").is_some_and(|name| name == certainty.name())
        };
        let certainty =
            [Certainty::Proven, Certainty::Likely].into_iter().find(stated).unwrap_or(Certainty::Possible);
        let finding = account::finding(&Story { lead, certainty, cast: vec![lead] }, &signs, roster).0;
        match withdrawal {
            Some(withdrawal) => {
                let summary = format!("{}; until then, {}", withdrawal.says, finding.summary);
                report.warnings.push(Finding { summary, ..finding });
            }
            None if lead.event.fields.contains_key("survived") => {
                report.warnings.push(Finding { summary: lead.event.says.clone(), ..finding })
            }
            None => {
                let is_later_success = |event: &Event| {
                    is_success(event)
                        && event.last.source == lead.event.last.source
                        && event.last > lead.event.last
                };
                if report.notes.is_empty() && log.events.iter().any(is_later_success) {
                    report.notes.push("a later run in this log ended with code 0 and no finding".to_owned());
                }
                report.findings.push(finding)
            }
        }
    }
    report
}

/// The printed verdict on an abort has the function, and the job's own lines above it have its last words.
pub fn add_last_words(verdict: &mut Finding, logged: &Finding) {
    let line = |finding: &Finding| finding.evidence.first().and_then(|first| first.line);
    let is_in_another_file = verdict.evidence.first().map(|first| &first.source)
        != logged.evidence.first().map(|first| &first.source);
    let is_its = [verdict.kind, logged.kind] == [Kind::ApplicationAbort; 2]
        && (logged.ranks.is_empty() || logged.ranks.overlaps(&verdict.ranks))
        && (is_in_another_file || line(logged) < line(verdict));
    if let Some(words) = logged.summary.find(": ").filter(|_| is_its) {
        verdict.summary += &logged.summary[words..];
    }
}

/// Tells whether a message comes after all that rankle has printed into its file.
pub fn is_after_the_run(log: &Log) -> impl Fn(&Event) -> bool {
    let own =
        Vec::from_iter(log.events.iter().filter(|event| sign::is_verdict(event)).map(|event| event.last));
    move |event| {
        own.iter().filter(|own| own.source == event.last.source).max().is_some_and(|&own| own < event.last)
    }
}

/// Tells whether the next thing that rankle has printed below a place is the end of a run that succeeded.
pub fn is_before_a_success(log: &Log) -> impl Fn(Place) -> bool {
    let own = BTreeMap::from_iter(
        log.events
            .iter()
            .filter(|event| sign::is_verdict(event))
            .flat_map(|event| [event.first, event.last].map(|place| (place, is_success(event)))),
    );
    move |place| {
        own.range(place..).next().is_some_and(|(own, &is_success)| own.source == place.source && is_success)
    }
}
