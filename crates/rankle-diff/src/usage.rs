//! Where one run has used far more than the other: peaks, growth and call sites.

use crate::{Difference, SIDES, Side};
use rankle_diagnose::resources::history::{self, Point};
use rankle_model::fingerprint::Section;
use rankle_model::{Finding, Gauge, Holder, Kind, Peaks, Resource, Stock, Tally, bytes, grouped, span};
use std::collections::{BTreeMap, BTreeSet};

const MIB: u64 = 1 << 20;
/// Identical runs are within these factors of each other.
const PEAK: f64 = 1.5;
const GROWTH: f64 = 3.0;
const SITE: f64 = 2.0;
/// A pool that others draw on too says nothing of the job until it is this full.
const FULL: f64 = 0.8;

pub struct Used<'a> {
    peaks: &'a Peaks,
    ranks: Option<u64>,
}

impl<'a> Used<'a> {
    pub fn of(side: Side<'a>) -> Option<Used<'a>> {
        let peaks = &side.report.peaks;
        let ranks = side.record.and_then(|run| run.fingerprint.get(Section::Shape, "ranks")?.parse().ok());
        (!peaks.gauges.is_empty()).then_some(Used { peaks, ranks })
    }
}

/// Identical runs differ by less, also when a short one was last read in the midst of its start.
fn jitter(resource: Resource) -> u64 {
    match resource {
        Resource::AddressSpace => 2048 * MIB,
        Resource::Data => 512 * MIB,
        Resource::Memory | Resource::SharedMemory | Resource::GpuMemory => 48 * MIB,
        Resource::Locked | Resource::Pinned | Resource::RegisteredMemory => 8 * MIB,
        Resource::Mappings => 1000,
        Resource::Requests => 256,
        Resource::Descriptors | Resource::Registrations => 64,
        Resource::Threads | Resource::Communicators => 16,
    }
}

/// Under a tight ceiling, less than that is the difference between life and death.
fn jitter_of<'a>(resource: Resource, gauges: impl IntoIterator<Item = &'a Gauge>) -> u64 {
    let reached = gauges.into_iter().filter(|gauge| gauge.fullness(gauge.peak) >= FULL);
    reached.map(|gauge| gauge.peak / 2).fold(jitter(resource), u64::min)
}

fn bears_on(resource: Resource, kind: Kind) -> bool {
    use Resource::*;
    match resource {
        Memory | AddressSpace | Data => matches!(kind, Kind::HostOutOfMemory | Kind::Killed),
        Locked | Pinned | Registrations | RegisteredMemory => kind == Kind::RegistrationExhaustion,
        GpuMemory => kind == Kind::GpuOutOfMemory,
        Mappings | Descriptors | Threads | SharedMemory | Communicators | Requests => {
            kind == Kind::ResourceLimit
        }
    }
}

fn weight(resource: Resource, failure: Option<&Finding>) -> u8 {
    match failure {
        Some(failure) if bears_on(resource, failure.kind) => 95,
        // These two follow memory, which says it better.
        _ if matches!(resource, Resource::AddressSpace | Resource::Data) => 26,
        Some(_) => 68,
        None => 42,
    }
}

/// The side that has far more.
fn larger(amounts: [u64; 2], factor: f64, jitter: u64) -> Option<usize> {
    let exceeds =
        |more: u64, less: u64| more as f64 >= factor * less as f64 && more.saturating_sub(less) >= jitter;
    (0..2).find(|&at| exceeds(amounts[at], amounts[1 - at]))
}

fn name(gauge: &Gauge) -> String {
    let whose = match gauge.holder {
        Holder::Rank(_) => "",
        Holder::Group(_) => " of the control group",
        Holder::User => " of the user",
        Holder::Node => " of the node",
        Holder::Device(_) => " of the device",
    };
    format!("{}{whose}", gauge.resource.noun())
}

fn age(gauge: &Gauge) -> u64 {
    gauge.points.last().map_or(0, |point| point.0)
}

fn peak(
    gauges: [Option<&Gauge>; 2],
    used: &[Used; 2],
    failures: [Option<&Finding>; 2],
) -> Option<Difference> {
    let resource = gauges.iter().flatten().next()?.resource;
    let peaks = gauges.map(|gauge| gauge.map_or(0, |gauge| gauge.peak));
    let at = larger(peaks, PEAK, jitter_of(resource, gauges.into_iter().flatten()))?;
    let (more, less) = (gauges[at]?, gauges[1 - at]);
    let mut difference = Difference {
        section: "peak",
        name: name(more),
        values: gauges.map(|gauge| gauge.map(|gauge| resource.amount(gauge.peak))),
        amounts: gauges.map(|gauge| gauge.map(|gauge| gauge.peak as f64)),
        weight: weight(resource, failures[at]),
        why: format!("none was seen in {}", SIDES[1 - at]),
        ..Difference::default()
    };
    if let Some(ceiling) = more.ceiling.filter(|_| more.fullness(more.peak) >= 0.5) {
        difference.details.push(format!("{}'s ceiling is {}", SIDES[at], resource.amount(ceiling)));
    }
    let Some(less) = less else { return Some(difference) };
    difference.why = format!("{:.1} times as much in {}", more.peak as f64 / less.peak as f64, SIDES[at]);
    if let ([Some(a), Some(b)], Holder::Rank(_)) = (used.each_ref().map(|used| used.ranks), &more.holder)
        && a != b
    {
        difference.why += &format!(" for each rank, of {a} against {b}");
        if larger([peaks[0].saturating_mul(a), peaks[1].saturating_mul(b)], PEAK, 1).is_none() {
            difference.weight = difference.weight.saturating_sub(20);
            difference.details.push("all ranks together have about as much in both".to_owned());
        }
    }
    // A run that was read only as it began has no level to compare at.
    let until = history::until(&more.points, age(less));
    if age(more) as f64 >= PEAK * age(less) as f64 && until.len() > 1 && less.points.len() > 1 {
        let then = until.iter().map(|point| point.1).max().unwrap_or(0);
        let (longer, lasted) = (SIDES[at], span(age(less) as f64 / 1e3));
        difference
            .details
            .push(format!("{longer} ran longer; at {lasted}, it had {}", resource.amount(then)));
    }
    Some(difference)
}

/// In a second, from the low of the run's second quarter to that of its last. The first is its start.
fn drift(points: &[Point]) -> Option<f64> {
    let end = points.last()?.0;
    let low = |quarter: u64| {
        let within = points.iter().filter(|point| (point.0 * 4 / (end + 1)) == quarter);
        within.min_by_key(|point| point.1)
    };
    let (early, late) = (low(1)?, low(3)?);
    Some((late.1 as f64 - early.1 as f64).max(0.0) * 1e3 / (late.0 - early.0) as f64)
}

fn growth(seen: [Option<&Gauge>; 2], failures: [Option<&Finding>; 2]) -> Option<Difference> {
    let resource = seen.iter().flatten().next()?.resource;
    let unseen = Gauge::default();
    let gauges = seen.map(|gauge| gauge.unwrap_or(&unseen));
    let trends = gauges.map(|gauge| history::trend(&gauge.points));
    let rates = [0, 1].map(|at| trends[at].map(|trend| trend.rate).or_else(|| drift(&gauges[at].points)));
    let at = (0..2).find(|&at| {
        trends[at].is_some_and(|trend| {
            trend.growth >= jitter_of(resource, gauges) / 2
                && rates[1 - at].is_none_or(|rate| trend.rate >= GROWTH * rate)
        })
    })?;
    // Where the other run has too few readings for a rate, its peak must show that it has not grown so.
    if rates[1 - at].is_none() && larger(gauges.map(|gauge| gauge.peak), PEAK, 1) != Some(at) {
        return None;
    }
    let spell = |rate: Option<f64>| match rate.map(|rate| (rate * 60.0).round() as u64) {
        None => "unknown, from too few readings".to_owned(),
        Some(0) => "steady".to_owned(),
        Some(amount) => format!("+{} a minute", resource.amount(amount)),
    };
    Some(Difference {
        section: "growth",
        name: name(gauges[at]),
        values: [0, 1].map(|at| seen[at].map(|_| spell(rates[at]))),
        amounts: rates,
        weight: weight(resource, failures[at]),
        why: format!("it rose steadily for {} in {}", span(trends[at]?.lasted), SIDES[at]),
        ..Difference::default()
    })
}

/// What each function holds, and where. Lines move from one build to the next.
fn holdings(peaks: &Peaks) -> BTreeMap<(Stock, String), (Tally, Option<String>)> {
    let mut holdings: BTreeMap<_, (Tally, _)> = BTreeMap::new();
    for (account, frames) in &peaks.accounts {
        for (site, own) in account.sites.iter().zip(frames) {
            let Some(frame) = own.as_ref().or(site.stack.first()) else { continue };
            let (sum, _) =
                holdings.entry((account.stock, frame.name())).or_insert((Tally::default(), frame.place()));
            (sum.live, sum.peak) =
                (sum.live.saturating_add(site.tally.live), sum.peak.saturating_add(site.tally.peak));
        }
    }
    holdings
}

fn sites(used: &[Used; 2], failures: [Option<&Finding>; 2]) -> Vec<Difference> {
    let held = used.each_ref().map(|used| holdings(used.peaks));
    let site = |key: &(Stock, String)| {
        let (stock, function) = key;
        let resource = match stock {
            Stock::Registration => Resource::RegisteredMemory,
            Stock::Communicator => Resource::Communicators,
            _ if stock.is_on_device() => Resource::GpuMemory,
            _ => Resource::Memory,
        };
        // What is live says little, since a run that passes frees it before its end.
        let size = |tally: &Tally| if resource.is_bytes() { tally.peak } else { tally.live };
        let found = held.each_ref().map(|held| held.get(key));
        let sizes = found.map(|found| found.map_or(0, |found| size(&found.0)));
        let at = larger(sizes, SITE, jitter(resource) / 2)?;
        // A site may be missing only because it has another name there, or no stack.
        let whole = used[1 - at].peaks.accounts.iter().find(|known| known.0.stock == *stock);
        if found[1 - at].is_none()
            && whole.is_some_and(|whole| SITE * size(&whole.0.tally) as f64 > sizes[at] as f64)
        {
            return None;
        }
        let spell = |(tally, _): &(Tally, _)| match resource.is_bytes() {
            true => format!("up to {}, {} left", bytes(tally.peak), grouped(tally.live)),
            false => format!("{} left", grouped(tally.live)),
        };
        let place = found[at]?.1.as_ref().map_or(String::new(), |place| format!(", at {place}"));
        Some(Difference {
            section: "site",
            name: format!("{}s from {function}", stock.noun()),
            values: found.map(|found| found.map(spell)),
            amounts: found.map(|found| found.map(|found| size(&found.0) as f64)),
            weight: weight(resource, failures[at]) - 1,
            why: format!("far more in {}{place}", SIDES[at]),
            ..Difference::default()
        })
    };
    BTreeSet::from_iter(held.iter().flat_map(BTreeMap::keys)).into_iter().filter_map(site).collect()
}

/// The adapters' and GPUs' counts of errors that rose in one run alone.
fn errors(used: &[Used; 2]) -> Vec<Difference> {
    let rise = |used: &Used, name: &str| {
        used.peaks
            .counters
            .iter()
            .filter(|(_, counter)| counter.name == name)
            .map(|(_, counter)| counter.rise)
            .max()
    };
    let names = used.iter().flat_map(|used| &used.peaks.counters).map(|(_, counter)| &counter.name);
    let difference = |name: &String| {
        let rises = used.each_ref().map(|used| rise(used, name));
        rises.contains(&None).then(|| Difference {
            section: "errors",
            name: name.clone(),
            values: rises.map(|rise| rise.map(|rise| format!("+{}", grouped(rise)))),
            amounts: rises.map(|rise| rise.map(|rise| rise as f64)),
            weight: 67,
            why: "a device's count of errors rose".to_owned(),
            ..Difference::default()
        })
    };
    BTreeSet::from_iter(names).into_iter().filter_map(difference).collect()
}

pub fn compare(used: &[Used; 2], failures: [Option<&Finding>; 2]) -> Vec<Difference> {
    let (mut differences, mut seen) = (Vec::new(), std::collections::HashSet::new());
    let all = used.iter().flat_map(|used| &used.peaks.gauges).map(|(_, gauge)| gauge);
    for like in all.filter(|gauge| seen.insert(gauge.sort())) {
        let gauges = used.each_ref().map(|used| {
            used.peaks.gauges.iter().map(|(_, gauge)| gauge).find(|gauge| gauge.sort() == like.sort())
        });
        let is_full = gauges.iter().flatten().any(|gauge| gauge.fullness(gauge.peak) >= FULL);
        if !is_full && !matches!(like.holder, Holder::Rank(_) | Holder::Device(_)) {
            continue;
        }
        differences.extend(peak(gauges, used, failures));
        differences.extend(growth(gauges, failures));
    }
    differences.extend(sites(used, failures));
    differences.extend(errors(used));
    differences
}
