//! What `rankle run` has printed into the log: its verdicts, those that it took back, and its record's name.

use super::account;
use super::blame::Roster;
use super::cause::Story;
use super::sign::{self, Sign, Signs};
use rankle_model::log::{Event, Log, Role};
use rankle_model::{Certainty, Finding, Kind, Report};

/// The paths of the records, as they were printed.
pub fn records(log: &Log) -> impl Iterator<Item = &str> {
    let own = log.events.iter().filter(|event| sign::is_verdict(event));
    own.filter_map(|event| Some(event.fields.get("record")?.trim_matches('\'')))
}

/// A withdrawal is of the last report on a stall. Its repeats are one event, which spans them all.
fn withdrawal<'a>(stall: &Sign, signs: &Signs<'a>) -> Option<&'a Event> {
    let is_about = |withdrawal: &Event, sign: &Sign| {
        let what = withdrawal.fields.get("withdrawn");
        let is_meant = |what: &String| match &**what {
            "slowdown" => sign.kind == Kind::Slowdown,
            _ => matches!(sign.kind, Kind::Hang | Kind::NodeFailure),
        };
        let is_above = sign.event.last.source == withdrawal.last.source && sign.event.last < withdrawal.last;
        sign.event.role == Role::Fatal && what.is_some_and(is_meant) && is_above
    };
    signs.all.iter().map(|sign| sign.event).find(|withdrawal| {
        let is_between = |other: &Sign| {
            is_about(withdrawal, other)
                && other.event.remarks_before.0 > stall.event.remarks_before.1
                && other.event.first < withdrawal.first
        };
        is_about(withdrawal, stall) && !signs.all.iter().any(is_between)
    })
}

pub fn verdicts(log: &Log, roster: &Roster) -> Report {
    let (signs, mut report) = (Signs::new(log, sign::is_verdict), Report::default());
    for lead in signs.all.iter().filter(|sign| sign.event.role == Role::Fatal) {
        let stated = |certainty: &Certainty| {
            lead.event.fields.get("certainty").is_some_and(|name| name == certainty.name())
        };
        let certainty =
            [Certainty::Proven, Certainty::Likely].into_iter().find(stated).unwrap_or(Certainty::Possible);
        let finding = account::finding(&Story { lead, certainty, cast: vec![lead] }, &signs, roster).0;
        match withdrawal(lead, &signs).filter(|_| certainty != Certainty::Proven) {
            Some(withdrawal) => {
                let summary = format!("{}; until then, {}", withdrawal.says, finding.summary);
                report.warnings.push(Finding { summary, ..finding });
            }
            None => report.findings.push(finding),
        }
    }
    report
}

/// Tells whether a message comes after all that rankle has printed into its file.
pub fn is_after_the_run(log: &Log) -> impl Fn(&Event) -> bool {
    let own =
        Vec::from_iter(log.events.iter().filter(|event| sign::is_verdict(event)).map(|event| event.last));
    move |event| {
        own.iter().filter(|own| own.source == event.last.source).max().is_some_and(|&own| own < event.last)
    }
}
