//! The most that a run has used, as a table and as JSON.

use crate::json::frame;
use rankle_model::{Frame, Gauge, Holder, Peaks, bytes, grouped};
use serde_json::{Value, json};

/// The sites of each account that a screen has room for.
const SITES: usize = 3;

pub fn holder(gauge: &Gauge) -> String {
    match &gauge.holder {
        Holder::Rank(rank) => format!("rank {rank}"),
        Holder::Group(_) => "control group".to_owned(),
        Holder::User => "user".to_owned(),
        Holder::Node => "node".to_owned(),
        Holder::Device(name) => name.clone(),
    }
}

fn place(frame: &Frame) -> String {
    frame.place().map_or(frame.name(), |place| format!("{} at {place}", frame.name()))
}

/// Each with its whole stack.
pub fn requests(peaks: &Peaks) -> Vec<String> {
    let lines = peaks.requests.iter().flat_map(|request| {
        let answer = request.error.as_ref().map_or(String::new(), |error| format!(", refused with {error}"));
        let title =
            format!("  rank {}: {} of {}{answer}", request.rank, request.routine, bytes(request.bytes));
        [String::new(), title]
            .into_iter()
            .chain(request.stack.iter().map(|frame| format!("    {}", place(frame))))
    });
    lines.collect()
}

pub fn lines(peaks: &Peaks, is_whole: bool) -> Vec<String> {
    let mut rows = Vec::new();
    for (host, gauge) in &peaks.gauges {
        let ceiling =
            gauge.ceiling.map_or(String::new(), |ceiling| format!(" of {}", gauge.resource.amount(ceiling)));
        rows.push([
            gauge.resource.noun().to_owned(),
            gauge.resource.amount(gauge.peak) + &ceiling,
            format!("{} on {host}", holder(gauge)),
        ]);
    }
    for (account, frames) in &peaks.accounts {
        for (site, own) in account.sites.iter().zip(frames).take(if is_whole { usize::MAX } else { SITES }) {
            let Some(frame) = own.as_ref().or(site.stack.first()) else { continue };
            let place = place(frame);
            let size = if site.tally.peak > 0 { bytes(site.tally.peak) } else { grouped(site.tally.live) };
            let counts = format!("{} made, {} left", grouped(site.tally.made), grouped(site.tally.live));
            rows.push([
                format!("{}s", account.stock.noun()),
                size,
                format!("rank {}, from {place}: {counts}", account.rank),
            ]);
        }
        for (count, what) in [
            (account.dropped, "not followed, since the table was full"),
            (account.untraced, "without a call site"),
        ] {
            rows.extend((count > 0).then(|| {
                [
                    format!("{}s", account.stock.noun()),
                    grouped(count),
                    format!("rank {}, {what}", account.rank),
                ]
            }));
        }
    }
    for (host, counter) in &peaks.counters {
        rows.push([
            counter.name.clone(),
            format!("+{}", grouped(counter.rise)),
            format!("{} on {host}", counter.device),
        ]);
    }
    let [first, second] =
        [0, 1].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let lines =
        rows.iter().map(|[what, amount, whose]| format!("  {what:<first$}  {amount:<second$}  {whose}"));
    rows.first()
        .map(|_| [String::new(), "  the most that was used:".to_owned()])
        .into_iter()
        .flatten()
        .chain(lines)
        .collect()
}

pub fn json(peaks: &Peaks) -> Value {
    let gauges = peaks.gauges.iter().map(|(host, gauge)| {
        json!({
            "resource": gauge.resource.name(),
            "host": host,
            "holder": holder(gauge),
            "rank": if let Holder::Rank(rank) = gauge.holder { Some(rank) } else { None },
            "peak": gauge.peak,
            "ceiling": gauge.ceiling,
            "history": Vec::from_iter(gauge.points.iter().map(|point| json!([point.0 as f64 / 1e3, point.1]))),
        })
    });
    let accounts = peaks.accounts.iter().map(|(account, _)| {
        let last = account
            .last
            .iter()
            .map(|event| json!({ "at": event.at, "outcome": event.outcome, "bytes": event.bytes }));
        json!({
            "kind": account.stock.name(),
            "rank": account.rank,
            "made": account.tally.made,
            "live": account.tally.live,
            "bytes": account.tally.bytes,
            "peak": account.tally.peak,
            "refused": account.refused,
            "dropped": account.dropped,
            "untraced": account.untraced,
            "sizes": account.sizes,
            "last": Vec::from_iter(last),
        })
    });
    let sites = peaks.accounts.iter().flat_map(|(account, frames)| {
        account.sites.iter().zip(frames).map(|(site, own)| {
            json!({
                "kind": account.stock.name(),
                "rank": account.rank,
                "made": site.tally.made,
                "live": site.tally.live,
                "bytes": site.tally.bytes,
                "peak": site.tally.peak,
                "frame": own.as_ref().map(frame),
                "frames": Vec::from_iter(site.stack.iter().map(frame)),
            })
        })
    });
    let counters = peaks.counters.iter().map(|(host, counter)| json!({ "host": host, "device": counter.device, "name": counter.name, "rise": counter.rise }));
    let requests = peaks.requests.iter().map(|request| {
        json!({
            "kind": request.stock.name(),
            "rank": request.rank,
            "routine": request.routine,
            "bytes": request.bytes,
            "outcome": request.outcome,
            "error": request.error,
            "free": request.free,
            "frames": Vec::from_iter(request.stack.iter().map(frame)),
        })
    });
    json!({
        "requests": Vec::from_iter(requests),
        "gauges": Vec::from_iter(gauges),
        "accounts": Vec::from_iter(accounts),
        "sites": Vec::from_iter(sites),
        "counters": Vec::from_iter(counters),
    })
}
