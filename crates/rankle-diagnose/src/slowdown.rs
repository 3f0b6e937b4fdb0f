//! A job that still moves, at a fraction of its earlier pace.

use crate::draft::{Draft, hosts_named};
use crate::job::{Job, Status};
use rankle_model::{Certainty, Crawl, Kind, Load, Report, counted, span};

/// A rank that is outside MPI for this share of the time holds the others up.
const BUSY: f64 = 0.6;
/// One that is outside for no more than this share is held up.
const HELD_UP: f64 = 0.35;
/// With no rank to blame, a smaller fall than this may be the work itself changing.
const STEEP: f64 = 10.0;

pub fn diagnose(job: &Job, report: &mut Report) {
    let mut crawls: Vec<(&str, &Crawl)> =
        job.snapshots.iter().filter_map(|s| Some((s.host.as_str(), s.crawl.as_ref()?))).collect();
    crawls.sort_by_key(|crawl| crawl.0);
    let Some(&(_, longest)) = crawls.iter().max_by(|a, b| a.1.lasted.total_cmp(&b.1.lasted)) else {
        return of_lines(job, report);
    };
    let (before, now) =
        crawls.iter().fold((0.0, 0.0), |sums, (_, crawl)| (sums.0 + crawl.rate_before, sums.1 + crawl.rate));
    let factor = before / now.max(f64::MIN_POSITIVE);
    let loads = || crawls.iter().flat_map(|(_, crawl)| &crawl.loads);
    let position = |load: &Load| job.ranks.binary_search_by_key(&load.rank, |view| view.rank()).ok();
    let mut slow: Vec<(usize, &Load)> =
        loads().filter(|load| load.now >= BUSY).filter_map(|load| Some((position(load)?, load))).collect();
    slow.sort_by_key(|slow| slow.0);
    let held_up = loads().filter(|load| load.now <= HELD_UP).count();

    let (since, rates) = (since(factor, longest), fell("MPI operations", before, now, longest));
    let mut lasting = true;
    let mut draft;
    if let Some(&(first, load)) = slow.first().filter(|_| held_up >= slow.len()) {
        let blamed: Vec<usize> = slow.iter().map(|slow| slow.0).collect();
        let ranks = job.set(blamed.iter().copied());
        let function = job.ranks[first].lead().map_or(String::new(), |lead| lead.in_function());
        let summary = format!("{since}: {} {} slow{function}", ranks.named(), ranks.verb("is", "are"));
        draft = Draft::new(job, Certainty::Likely, &blamed, summary);
        if draft.are_whole_hosts {
            let (hosts, is) =
                (&draft.finding.hosts, if draft.finding.hosts.len() == 1 { "is" } else { "are" });
            draft.finding.summary =
                format!("{since}: {} {is} slow, with {}{function}", hosts_named(hosts), ranks.named());
        }
        let shares =
            format!("{:.0}% of its time outside MPI ({:.0}% before)", 100.0 * load.now, 100.0 * load.before);
        draft.evidence(
            "probe",
            format!(
                "rank {} spends {shares}, while {} mostly in MPI",
                load.rank,
                counted(held_up, "rank") + if held_up == 1 { " waits" } else { " wait" }
            ),
        );
        draft.evidence("progress", rates);
        draft.next(match draft.are_whole_hosts {
            true => "see what changed on that node then: another process, swapping, or a processor that is throttled",
            false => "see what changed for this rank then: more work, denormal numbers, swapping, or another process on its core",
        });
        draft.next_debugger();
    } else if factor < STEEP {
        return;
    } else if slow.is_empty() && 2 * held_up > loads().count() {
        draft = Draft::new(
            job,
            Certainty::Possible,
            &[],
            format!("{since}, and the time goes in MPI on every rank"),
        );
        draft
            .evidence("progress", rates)
            .next("unless the messages have grown, check the network for errors and congestion");
    } else {
        lasting = false;
        draft =
            Draft::new(job, Certainty::Possible, &[], format!("{since}, with no rank slower than the rest"));
        draft
            .evidence("progress", rates)
            .next("if the work per step has not grown, look for denormal numbers or swapping");
    }
    add(draft, lasting, report);
}

/// Without MPI calls, only the stacks tell where the time goes.
fn of_lines(job: &Job, report: &mut Report) {
    let Some(crawl) = &job.case.fewer_lines else { return };
    let factor = crawl.rate_before / crawl.rate.max(f64::MIN_POSITIVE);
    if factor < STEEP {
        return;
    }
    let is_held_up = 2 * job.with_status(Status::Waiting).count() > job.ranks.len();
    let (sequel, next) = match is_held_up {
        true => (
            ", and most ranks wait",
            "unless the messages have grown, check the network for errors and congestion",
        ),
        false => (
            "",
            "unless the work between those lines has grown, look for network errors, denormal numbers or swapping",
        ),
    };
    let mut draft = Draft::new(job, Certainty::Possible, &[], since(factor, crawl) + sequel);
    let rates = fell("lines that match --progress", crawl.rate_before, crawl.rate, crawl);
    draft.evidence("progress", rates).next(next);
    add(draft, is_held_up, report);
}

fn since(factor: f64, crawl: &Crawl) -> String {
    format!("the job has run {factor:.0} times slower since {} after its start", span(crawl.began_after))
}

fn fell(what: &str, before: f64, now: f64, crawl: &Crawl) -> String {
    format!(
        "{what} fell from {} to {} a second, and stayed there for {}",
        rate(before),
        rate(now),
        span(crawl.lasted)
    )
}

fn add(mut draft: Draft, is_finding: bool, report: &mut Report) {
    draft.finding.kind = Kind::Slowdown;
    draft.finding.spare = Some("it still makes progress");
    if is_finding { &mut report.findings } else { &mut report.warnings }.push(draft.finish());
}

fn rate(per_second: f64) -> String {
    format!("{per_second:.*}", if per_second < 10.0 { 2 } else { 0 })
}
