//! Words what lay behind a death.

use super::ceilings::{self, Ceiling};
use super::shape::Shape;
use super::{absurd, forecast, history, sites};
use rankle_model::{
    Account, Certainty, Frame, Gauge, Holder, Kind, Outcome, RankSet, Request, Resource, Stock, Usage, bytes,
    grouped, span,
};

/// A request of this many times all that is held would have failed by itself.
const ALONE: u64 = 16;

pub struct Shortage {
    pub kind: Kind,
    pub certainty: Certainty,
    /// `ran out of file descriptors`. It suits one rank and several.
    pub deed: String,
    /// `a leak`.
    pub why: Option<String>,
    /// Those that used up a pool, if they are not the one that died.
    pub culprits: Option<RankSet>,
    /// The line that asked.
    pub frame: Option<Frame>,
    /// That line has used it up, and has not merely met the limit.
    pub is_source: bool,
    /// Each with its source, the decisive one first.
    pub evidence: Vec<(&'static str, String)>,
    pub advice: Vec<String>,
}

/// Registrations and threads are the reason, whichever ceiling they meet.
pub fn kind(ceiling: &Ceiling, stock: Option<Stock>) -> Kind {
    match stock {
        Some(Stock::Registration) => Kind::RegistrationExhaustion,
        Some(Stock::Thread) => Kind::ResourceLimit,
        _ => ceiling.kind,
    }
}

pub fn mostly(gauge: &Gauge) -> Option<String> {
    gauge.mostly.as_ref().map(|(count, what)| format!("{} of them are {what}", grouped(*count)))
}

/// The request, its answer and its callers.
pub fn of_request(request: &Request) -> Vec<String> {
    let size = match request.bytes {
        0 => String::new(),
        size @ (..1024 | 0x8000_0000_0000..) => format!(" of {size} bytes"),
        size => format!(" of {size} bytes ({})", bytes(size)),
    };
    let answer = match (request.outcome, &request.error) {
        (Outcome::Refused, Some(error)) => format!("failed with {error}"),
        (Outcome::Refused, None) => "failed".to_owned(),
        (Outcome::Asked, _) => "did not return".to_owned(),
        _ => "succeeded".to_owned(),
    };
    let free = request.free.map(|free| format!(", with {} free", bytes(free))).unwrap_or_default();
    let total = request.total.map(|total| {
        format!("{} {}", if free.is_empty() { ", on a device of" } else { " of" }, bytes(total))
    });
    let mut lines = vec![format!("{}{size} {answer}{free}{}", request.routine, total.unwrap_or_default())];
    lines.extend(sites::describe(&request.stack).map(|place| format!("it was asked for in {place}")));
    lines
}

fn before(request: &Request) -> Option<String> {
    let largest = if request.largest > 0 {
        format!("; the largest of {} so far was {}", grouped(request.before.made), bytes(request.largest))
    } else {
        String::new()
    };
    (request.before.made > 0)
        .then(|| format!("the process held {}{largest}", sites::holding(request.before, request.stock)))
}

pub fn last_sizes(account: &Account) -> Option<String> {
    let grants = Vec::from_iter(
        account.last.iter().filter(|event| event.outcome == Outcome::Granted).map(|event| bytes(event.bytes)),
    );
    let last = &grants[grants.len().saturating_sub(5)..];
    (last.len() > 1 && account.tally.peak > 0)
        .then(|| format!("its last {}s, oldest first: {}", account.stock.noun(), last.join(", ")))
}

impl Shortage {
    /// With only the request as evidence.
    pub fn new(kind: Kind, certainty: Certainty, deed: String, request: Option<&Request>) -> Shortage {
        let evidence = request.into_iter().flat_map(of_request).map(|text| ("probe", text)).collect();
        let frame = request.and_then(|request| sites::own(&request.stack)).cloned();
        Shortage {
            kind,
            certainty,
            deed,
            why: None,
            culprits: None,
            frame,
            is_source: true,
            evidence,
            advice: Vec::new(),
        }
    }

    pub fn cite(&mut self, source: &'static str, lines: impl IntoIterator<Item = String>) {
        self.evidence.extend(lines.into_iter().map(|text| (source, text)));
    }
}

pub fn of_absurd(usage: &Usage, request: &Request, what: String, certainty: Certainty) -> Shortage {
    let mut shortage =
        Shortage::new(Kind::AbsurdAllocation, certainty, format!("asked for {what}"), Some(request));
    let account =
        usage.accounts.iter().find(|account| (account.pid, account.stock) == (request.pid, request.stock));
    // After hours of good steps, a leak is the first guess.
    let is_alone = request.bytes / ALONE > request.before.bytes;
    let held = before(request).map(|held| {
        if is_alone { format!("this one request is the cause, and no leak: {held}") } else { held }
    });
    shortage.cite("probe", held.into_iter().chain(account.and_then(last_sizes)));
    Shortage { advice: absurd::advice(request), ..shortage }
}

/// A refusal that none of the gauges explains.
pub fn of_unknown_ceiling(
    usage: &Usage,
    request: &Request,
    levels: Vec<(&Gauge, u64)>,
    certainty: Certainty,
) -> Shortage {
    let (kind, what, advice) = match request.stock {
        Stock::Registration => (
            Kind::RegistrationExhaustion,
            "a registration",
            "the adapter's translation tables may be full: look at the kernel's messages, and try huge pages",
        ),
        Stock::Host => (
            Kind::HostOutOfMemory,
            "memory",
            "see whether vm.overcommit_memory is 2, and compare Committed_AS with CommitLimit in /proc/meminfo",
        ),
        Stock::Thread => (
            Kind::ResourceLimit,
            "a thread",
            "check kernel.threads-max and kernel.pid_max, and the size of the thread's stack",
        ),
        _ => (Kind::ResourceLimit, "locked memory", "check that all of the range is mapped, and `ulimit -l`"),
    };
    let mut shortage = Shortage::new(kind, certainty, format!("could not get {what}"), Some(request));
    let limited = levels.iter().filter(|level| level.0.ceiling.is_some());
    let limited = Vec::from_iter(
        limited
            .map(|(gauge, level)| format!("{} {}", gauge.resource.noun(), ceilings::against(gauge, *level))),
    );
    shortage.cite(
        "gauges",
        (!limited.is_empty()).then(|| format!("no known ceiling was reached: {}", limited.join(", "))),
    );
    shortage.advice.push(advice.to_owned());
    let account =
        usage.accounts.iter().find(|account| (account.pid, account.stock) == (request.pid, request.stock));
    let resource = if request.stock == Stock::Host { Resource::Memory } else { Resource::Registrations };
    let Some((account, hoard)) = account.and_then(|account| {
        Some((account, sites::hoard(account, resource, sites::amount(account.tally, resource), request.at)?))
    }) else {
        shortage.cite("probe", before(request));
        return shortage;
    };
    shortage.cite("probe", [sites::cite(account, &hoard)].into_iter().chain(sites::gaps(account)));
    if let Some(trend) =
        usage.gauge(resource, &Holder::Rank(request.rank)).and_then(|gauge| history::trend(&gauge.points))
    {
        shortage.cite("gauges", [growth(resource, trend)]);
        (shortage.why, shortage.frame) =
            (Some(Shape::Leak(None).name().to_owned()), sites::own(hoard.stack).cloned());
        shortage.advice.insert(0, ceilings::release(resource, Some(request.stock)).to_owned());
    }
    shortage
}

pub fn growth(resource: Resource, trend: history::Trend) -> String {
    format!("it had grown by {} for the last {}", forecast::pace(resource, trend.rate), span(trend.lasted))
}
