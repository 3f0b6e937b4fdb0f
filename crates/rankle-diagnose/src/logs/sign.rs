//! What each message means for the job, and how near two messages are.

use crate::crash::fault;
use rankle_model::log::{Event, Log, Quote, Role, Scope, Time, TimeForm};
use rankle_model::{Evidence, Kind, Seconds, signal_name};

/// Messages with at most this many ordinary lines between them are of one moment.
pub const NEAR: u64 = 30;
/// With more than this many, the job went on. Fewer may be a buffer that a dying process flushes.
pub const FAR: u64 = 250;
/// The same after an exception that was logged.
const WORKED_ON: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// A process died, and this is why.
    Cause,
    /// A call failed.
    Complaint,
    /// A process chose to end, for a reason that this does not give.
    Stop,
    /// SIGKILL, which may be the launcher's.
    Kill,
    Victim,
    Ruling,
    Teardown,
    Warning,
    Harmless,
    Finished,
    /// It would be a cause or a victim, had the job not gone on.
    Outlived,
}

impl Standing {
    pub fn ends_a_process(self) -> bool {
        use Standing::*;
        matches!(self, Cause | Stop | Kill | Victim | Ruling | Teardown)
    }
}

pub struct Sign<'a> {
    pub event: &'a Event,
    pub standing: Standing,
    pub kind: Kind,
    /// The signal that it names, or that its exit code stands for.
    pub signal: Option<i32>,
    pub says: String,
    pub advice: Vec<String>,
}

pub struct Signs<'a> {
    pub log: &'a Log,
    pub all: Vec<Sign<'a>>,
}

/// Whether it is the report that `rankle run` printed, and no message of the job's.
pub fn is_verdict(event: &Event) -> bool {
    event.fields.contains_key("verdict")
}

fn of_signal(number: i32) -> (Standing, Kind, &'static [&'static str]) {
    match signal_name(number).as_str() {
        name @ ("SIGSEGV" | "SIGBUS" | "SIGFPE" | "SIGILL" | "SIGTRAP") => {
            let (kind, advice) = fault(name);
            (Standing::Cause, kind, advice)
        }
        "SIGABRT" => (Standing::Stop, Kind::ApplicationAbort, &[]),
        "SIGXCPU" => {
            (Standing::Cause, Kind::TimeLimit, &["raise the limit on CPU time: `ulimit -t`, or the queue's"])
        }
        "SIGXFSZ" => (Standing::Cause, Kind::ResourceLimit, &["raise the limit on file size: `ulimit -f`"]),
        "SIGKILL" => (
            Standing::Kill,
            Kind::Killed,
            &[
                "SIGKILL is most often the kernel's OOM killer: compare `sacct -j JOB -o MaxRSS,ReqMem,State`, or \
               `dmesg -T` on the node, with the memory that the job had",
            ],
        ),
        _ => (Standing::Teardown, Kind::Killed, &[]),
    }
}

impl<'a> Sign<'a> {
    /// `None` for a report of a clean exit.
    fn new(event: &'a Event) -> Option<Sign<'a>> {
        let code = event.fields.get("code").and_then(|code| code.parse::<i32>().ok());
        // A shell's 128+N, and Python's -N. Other codes in those ranges are programs' own.
        let coded = code
            .filter(|_| event.role == Role::Report)
            .map(|code| if code < 0 { code.wrapping_neg() } else { code - 128 });
        let signal = event.signal.or(coded.filter(|number| [2, 4, 6, 7, 8, 9, 11, 15].contains(number)));
        if event.role == Role::Report && signal.is_none() && code == Some(0) {
            return None;
        }
        let by_signal = signal.map(of_signal);
        let standing = match (event.role, by_signal) {
            (Role::Fatal | Role::Report | Role::Abort, Some((standing, ..))) if event.kind.is_none() => {
                standing
            }
            (Role::Fatal | Role::Abort, Some((Standing::Teardown, ..))) => Standing::Teardown,
            (Role::Report, _)
                if event.kind.is_some_and(|kind| !matches!(kind, Kind::ApplicationAbort | Kind::Killed)) =>
            {
                Standing::Cause
            }
            (Role::Report, Some((standing, ..))) => standing,
            // Python prints the exception that another one has replaced.
            (Role::Fatal, _) if event.scope == Scope::Any && event.fields.contains_key("handled") => {
                Standing::Complaint
            }
            (Role::Fatal, _) => Standing::Cause,
            (Role::Report | Role::Abort, _) => Standing::Stop,
            (Role::Error, _) => Standing::Complaint,
            (Role::Warning, _) => Standing::Warning,
            (Role::Victim, _) => Standing::Victim,
            (Role::Ruling, _) => Standing::Ruling,
            (Role::Teardown, _) => Standing::Teardown,
            (Role::Finished, _) => Standing::Finished,
            (Role::Harmless | Role::Fact | Role::Ignore, _) => Standing::Harmless,
        };
        let usual = if standing == Standing::Teardown { Kind::Killed } else { Kind::ApplicationAbort };
        let is_by_signal = event.kind.is_none() || event.role == Role::Report && standing != Standing::Stop;
        let by_signal = by_signal.filter(|known| is_by_signal && known.0 == standing);
        let says = match (signal, code) {
            (Some(number), _)
                if event.says.is_empty() || by_signal.is_some() && standing != Standing::Teardown =>
            {
                format!("died of {}", signal_name(number))
            }
            _ if !event.says.is_empty() => event.says.clone(),
            (_, Some(code)) => format!("exited with code {code}"),
            _ if standing == Standing::Teardown => "got a signal to end".to_owned(),
            _ => "stopped with an error".to_owned(),
        };
        let general = by_signal.map_or(&[][..], |known| known.2).iter().map(|&step| step.to_owned());
        Some(Sign {
            event,
            standing,
            kind: by_signal.map(|known| known.1).or(event.kind).unwrap_or(usual),
            signal,
            says,
            advice: if event.advice.is_empty() { general.collect() } else { event.advice.clone() },
        })
    }

    pub fn is(&self, other: &Sign) -> bool {
        std::ptr::eq(self.event, other.event)
    }

    pub fn shares_a_file_with(&self, other: &Sign) -> bool {
        self.event.first.source == other.event.first.source
    }

    /// Whether its signature knows what went wrong, and not only that something did.
    pub fn is_specific(&self) -> bool {
        self.event.scope != Scope::Any
    }

    /// Whether a launcher tells it of a process, some time after the fact.
    pub fn is_hearsay(&self) -> bool {
        self.event.role == Role::Report
    }

    /// Whether a program can print it and go on: an exception that it logs, a request that it retries.
    pub fn may_be_survived(&self) -> bool {
        let is_fault =
            matches!(self.kind, Kind::HeapCorruption | Kind::InvalidMemoryAccess | Kind::IllegalInstruction);
        matches!(self.standing, Standing::Cause | Standing::Victim)
            && self.signal.is_none()
            && !is_verdict(self.event)
            && !is_fault
            && !self.is_hearsay()
    }

    /// Whether it is known to come first: by its place in one file, or else by its time.
    pub fn precedes(&self, other: &Sign) -> bool {
        match self.shares_a_file_with(other) {
            true => self.event.first < other.event.first,
            false => elapsed(self.event.time, other.event.time).is_some_and(|gap| gap > 0.0),
        }
    }
}

/// The time from one stamp to another, if they can be compared.
pub fn elapsed(from: Option<Time>, to: Option<Time>) -> Option<Seconds> {
    const DAY: Seconds = 86_400.0;
    let (from, to) = (from?, to?);
    let gap = to.seconds - from.seconds;
    match (from.form, to.form) {
        (TimeForm::NoDate, TimeForm::NoDate) if gap < -DAY / 2.0 => Some(gap + DAY),
        (one, other) if one == other => Some(gap),
        // A job that stops for a day or more looks as if it had stopped for less.
        (TimeForm::NoYear, TimeForm::Local) | (TimeForm::Local, TimeForm::NoYear) => {
            Some((gap + 60.0).rem_euclid(DAY) - 60.0)
        }
        _ => None,
    }
}

impl<'a> Signs<'a> {
    /// Of the events that are `wanted`.
    pub fn new(log: &'a Log, wanted: impl Fn(&Event) -> bool) -> Signs<'a> {
        let mut signs = Signs {
            log,
            all: log.events.iter().filter(|event| wanted(event)).filter_map(Sign::new).collect(),
        };
        let in_hindsight = |sign: &Sign| match sign.standing {
            Standing::Stop if signs.was_told_to_end(sign) => Standing::Teardown,
            _ if sign.may_be_survived() && (signs.went_on_after(sign) || signs.was_got_over(sign)) => {
                Standing::Outlived
            }
            standing => standing,
        };
        let standings = Vec::from_iter(signs.all.iter().map(in_hindsight));
        signs.all.iter_mut().zip(standings).for_each(|(sign, standing)| sign.standing = standing);
        signs
    }

    pub fn with(&self, standing: Standing) -> impl DoubleEndedIterator<Item = &Sign<'a>> + Clone {
        self.all.iter().filter(move |sign| sign.standing == standing)
    }

    /// How many ordinary lines follow its last repeat in its file.
    pub fn remarks_after(&self, sign: &Sign) -> u64 {
        let source = &self.log.sources[sign.event.last.source as usize];
        source.remarks.saturating_sub(sign.event.remarks_before.1)
    }

    /// How many ordinary lines lie between two messages. Across files, that is how many follow the
    /// earlier in its own.
    pub fn distance(&self, earlier: &Sign, later: &Sign) -> u64 {
        let (one, other) = (earlier.event.remarks_before, later.event.remarks_before);
        match earlier.shares_a_file_with(later) {
            true => other.0.saturating_sub(one.1).max(one.0.saturating_sub(other.1)),
            false => self.remarks_after(earlier),
        }
    }

    pub fn finishes_after(&self, sign: &Sign) -> bool {
        self.with(Standing::Finished)
            .any(|end| !end.shares_a_file_with(sign) || end.event.last > sign.event.last)
    }

    /// Whether a process aborted in its handler for SIGTERM, as PETSc does.
    fn was_told_to_end(&self, stop: &Sign) -> bool {
        let ranks = |sign: &Sign<'_>| {
            Vec::from_iter(sign.event.speakers.iter().take(64).filter_map(|speaker| speaker.rank))
        };
        let is_same_rank = |told: &Sign| ranks(stop).first().is_some_and(|rank| ranks(told).contains(rank));
        let is_just_before =
            |told: &&Sign| !told.is_hearsay() && told.precedes(stop) && self.distance(told, stop) <= NEAR;
        !stop.is_hearsay() && self.with(Standing::Teardown).filter(is_just_before).any(is_same_rank)
    }

    /// Whether it is an exception below a logger's error, as `logging.exception` prints one that was caught.
    /// A program may also log an error and then raise one.
    pub fn may_be_logged(&self, sign: &Sign) -> bool {
        let is_level =
            |text: &str| text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == "ERROR");
        let is_above = |other: &Sign| {
            other.shares_a_file_with(sign)
                && other.event.last < sign.event.first
                && other.event.remarks_before.1 == sign.event.remarks_before.0
                && other.event.quotes.iter().any(|quote| is_level(&quote.text))
        };
        sign.event.producer == "Python"
            && sign.may_be_survived()
            && (sign.event.context.last().is_some_and(|remark| is_level(&remark.quote.text))
                || self.with(Standing::Complaint).any(is_above))
    }

    /// Whether a lone process has logged it, worked on, and then died of something else.
    fn was_got_over(&self, sign: &Sign) -> bool {
        let is_alone =
            |sign: &Sign| sign.event.count == 1 && sign.event.speakers.iter().all(|who| who.rank.is_none());
        let is_later = |other: &Sign| {
            other.shares_a_file_with(sign) && sign.precedes(other) && self.distance(sign, other) > WORKED_ON
        };
        // A lost peer, or a parent's `CalledProcessError`, follows from another process's end.
        let is_sequel = |other: &Sign| {
            other.kind == Kind::NetworkError
                || other.event.fields.get("exception").is_some_and(|name| name.contains("Process"))
        };
        let is_its_end = |other: &Sign| is_later(other) && is_alone(other) && !is_sequel(other);
        is_alone(sign) && self.may_be_logged(sign) && self.with(Standing::Cause).any(is_its_end)
    }

    fn went_on_after(&self, sign: &Sign) -> bool {
        if self.remarks_after(sign) <= FAR && !self.finishes_after(sign) {
            return false;
        }
        // A scheduler's summary may come before the output, or in another file.
        let is_death = |other: &&Sign| other.standing.ends_a_process() && !other.may_be_survived();
        let confirms = |death: &Sign| match death.shares_a_file_with(sign) {
            true => self.distance(sign, death) <= NEAR,
            false => self.remarks_after(sign) <= FAR,
        };
        !self.all.iter().filter(is_death).any(confirms)
    }

    pub fn cite(&self, quote: &Quote) -> Evidence {
        Evidence {
            source: self.log.sources[quote.place.source as usize].name.clone(),
            line: Some(quote.place.line),
            text: quote.text.clone(),
        }
    }
}
