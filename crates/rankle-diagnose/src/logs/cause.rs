//! Picks the failures that are no consequence of another.

use super::last_words;
use super::sign::{FAR, NEAR, Sign, Signs, Standing};
use rankle_model::log::Scope;
use rankle_model::{Certainty, Kind};

/// The failures of further steps that are reported after the first.
const FURTHER: usize = 3;
/// A complaint with no more ordinary lines after it than this is the job's last word.
const LAST_WORD: u64 = 5;

pub struct Story<'s, 'a> {
    pub lead: &'s Sign<'a>,
    pub certainty: Certainty,
    /// What ended a process at that moment, and the complaints just before, in the log's order.
    pub cast: Vec<&'s Sign<'a>>,
}

/// The likeliest root cause first.
pub fn stories<'s, 'a>(signs: &'s Signs<'a>) -> Vec<Story<'s, 'a>> {
    let takes_part = |sign: &&Sign| sign.standing.ends_a_process() || sign.standing == Standing::Complaint;
    let mut rest = Vec::from_iter(signs.all.iter().filter(takes_part));
    let mut stories: Vec<Story> = Vec::new();
    while let Some((lead, certainty)) = lead(signs, &rest, stories.is_empty()) {
        let cast = cast(signs, &rest, lead);
        rest.retain(|sign| {
            sign.event.identity != lead.event.identity && !cast.iter().any(|other| other.is(sign))
        });
        stories.push(Story { lead, certainty, cast });
        if stories.len() > FURTHER {
            break;
        }
    }
    // An exception that may have been caught does not go before a failure that nothing followed.
    stories.sort_by_key(|story| {
        story.certainty == Certainty::Possible && story.lead.standing == Standing::Cause
    });
    stories
}

/// The signs that follow each other closely around the lead, and those that end the other files.
fn cast<'s, 'a>(signs: &Signs, rest: &[&'s Sign<'a>], lead: &'s Sign<'a>) -> Vec<&'s Sign<'a>> {
    let mut reach = lead.event.remarks_before.1;
    let belongs = |sign: &&Sign| {
        let (first, last) = sign.event.remarks_before;
        let is_vague = !matches!(sign.standing, Standing::Cause | Standing::Complaint | Standing::Ruling);
        if sign.standing == Standing::Ruling && lead.standing == Standing::Ruling && sign.kind == lead.kind {
            return true;
        } else if !sign.shares_a_file_with(lead) {
            return is_vague || signs.remarks_after(sign) <= FAR;
        } else if sign.precedes(lead) {
            return signs.distance(sign, lead) <= NEAR;
        }
        let follows = first <= reach + if is_vague { FAR } else { NEAR };
        if follows && sign.standing != Standing::Complaint {
            reach = reach.max(last);
        }
        follows
    };
    rest.iter().copied().filter(belongs).collect()
}

/// Whether the scheduler ended a job that was running, so that what follows is its doing.
fn is_cutoff(sign: &Sign) -> bool {
    sign.standing == Standing::Ruling && matches!(sign.kind, Kind::TimeLimit | Kind::Killed)
}

/// Whether it is about what a process runs on, which then fails in any way.
fn is_environmental(kind: Kind) -> bool {
    use Kind::*;
    matches!(
        kind,
        GpuOutOfMemory
            | HostOutOfMemory
            | AbsurdAllocation
            | RegistrationExhaustion
            | ResourceLimit
            | NetworkError
            | GpuError
            | NodeFailure
    )
}

/// The first of its file, and of several files' the earliest, or else the one that the fewest share.
fn earliest<'s, 'a>(candidates: impl Iterator<Item = &'s Sign<'a>>) -> Option<&'s Sign<'a>> {
    let mut firsts = Vec::from_iter(candidates);
    firsts.dedup_by(|later, earlier| later.shares_a_file_with(earlier));
    let count = |sign: &Sign| -> u64 {
        firsts
            .iter()
            .filter(|other| other.event.identity == sign.event.identity)
            .map(|other| other.event.count)
            .sum()
    };
    let unpreceded = firsts.iter().filter(|sign| !firsts.iter().any(|other| other.precedes(sign)));
    unpreceded.min_by_key(|sign| count(sign)).or(firsts.first()).copied()
}

/// Only the `first` story may be one that has no known cause.
fn lead<'s, 'a>(signs: &Signs, rest: &[&'s Sign<'a>], first: bool) -> Option<(&'s Sign<'a>, Certainty)> {
    let cutoff = rest.iter().copied().filter(|sign| is_cutoff(sign)).min_by_key(|sign| sign.kind);
    // A step with a limit of its own may be followed by another.
    let in_time = |sign: &&Sign| {
        !rest.iter().any(|cut| is_cutoff(cut) && cut.precedes(sign) && signs.distance(cut, sign) <= FAR)
    };
    let live = Vec::from_iter(rest.iter().copied().filter(in_time));
    let with = |standing| live.iter().copied().filter(move |sign| sign.standing == standing);

    let causes = || with(Standing::Cause);
    let first_hand = earliest(causes().filter(|sign| !sign.is_hearsay()));
    let told = earliest(causes().filter(|sign| sign.is_hearsay()));
    let cause = match (first_hand, told) {
        (Some(own), Some(told)) if told.precedes(own) && signs.distance(told, own) > NEAR => Some(told),
        _ => first_hand.or(told),
    };
    let rulings = with(Standing::Ruling).filter(|sign| !is_cutoff(sign));
    // Running out of memory also takes a node's daemons down.
    let ruling =
        rulings.min_by_key(|sign| (sign.kind != Kind::HostOutOfMemory, std::cmp::Reverse(sign.event.scope)));
    match (cause, ruling) {
        (Some(cause), Some(ruling)) if !explains(signs, ruling, cause) => {
            return Some(traced_back(signs, &live, cause));
        }
        (_, Some(ruling)) => return Some((ruling, Certainty::Likely)),
        (Some(cause), None) => return Some(traced_back(signs, &live, cause)),
        (None, None) => {}
    }
    let unexplained = first.then(|| without_cause(signs, &live, cutoff)).flatten();
    unexplained.or(cutoff.map(|cutoff| (cutoff, Certainty::Proven)))
}

/// Whether a kill or a lost node, which is often told last, accounts for a failure.
fn explains(signs: &Signs, ruling: &Sign, cause: &Sign) -> bool {
    if cause.precedes(ruling) && signs.distance(cause, ruling) > NEAR || cause.kind == Kind::AbsurdAllocation
    {
        return false;
    }
    let is_about_peers = matches!(cause.kind, Kind::NetworkError | Kind::Killed)
        || cause.kind == Kind::MpiUsageError && cause.event.scope != Scope::Exact;
    ruling.kind == Kind::HostOutOfMemory || is_about_peers || !cause.precedes(ruling)
}

/// The complaints that lead up to a death, in order.
fn complaints<'s, 'a>(signs: &Signs, live: &[&'s Sign<'a>], death: &Sign) -> Vec<&'s Sign<'a>> {
    let leads_up = |sign: &&Sign| {
        sign.standing == Standing::Complaint && !death.precedes(sign) && signs.distance(sign, death) <= NEAR
    };
    live.iter().copied().filter(leads_up).collect()
}

/// The first of those that say the most.
fn most_telling<'s, 'a>(candidates: impl Iterator<Item = &'s Sign<'a>>) -> Option<&'s Sign<'a>> {
    candidates
        .min_by_key(|sign| (std::cmp::Reverse(sign.event.scope), sign.event.fields.contains_key("handled")))
}

/// A failed call just before a death is its cause, if the death could well follow from it.
fn traced_back<'s, 'a>(
    signs: &Signs,
    live: &[&'s Sign<'a>],
    cause: &'s Sign<'a>,
) -> (&'s Sign<'a>, Certainty) {
    let is_plain =
        cause.event.scope == Scope::Exact && !matches!(cause.kind, Kind::Assertion | Kind::ApplicationAbort);
    let is_programs_own = cause.event.scope == Scope::Any && cause.kind == Kind::UncaughtException;
    let could_cause = |sign: &&Sign| {
        let is_chronic = sign.event.remarks_before.1 - sign.event.remarks_before.0 > FAR;
        let is_self_explained = is_environmental(cause.kind)
            && cause.event.scope >= sign.event.scope
            && sign.kind == Kind::NetworkError;
        is_environmental(sign.kind)
            && !is_chronic
            && !is_self_explained
            && (sign.event.scope == Scope::Exact || sign.is_specific() && !is_plain && !is_programs_own)
    };
    let earlier = most_telling(complaints(signs, live, cause).into_iter().filter(could_cause));
    // `terminate called`, or a library's failed check, may have its reason in a line of its own.
    let is_sequel = |sign: &&Sign| {
        let is_told = matches!(sign.standing, Standing::Cause | Standing::Complaint)
            && sign.event.scope == Scope::Exact;
        is_told
            && sign.kind != Kind::NetworkError
            && is_environmental(sign.kind)
            && cause.precedes(sign)
            && signs.distance(cause, sign) <= 1
    };
    let later = live
        .iter()
        .copied()
        .find(is_sequel)
        .filter(|_| cause.event.scope == Scope::Family && cause.signal.is_none());
    // Where ranks interleave, the first copy of a message may have lost its words, or gained others.
    let is_cleaner = |sign: &&Sign| {
        let is_copy = sign.event.signature == cause.event.signature && signs.distance(cause, sign) <= NEAR;
        let (own, other) = (cause.event.fields.get("message"), sign.event.fields.get("message"));
        is_copy
            && other
                .is_some_and(|other| own.is_none_or(|own| own.len() > other.len() && own.starts_with(other)))
    };
    let cleaner = live.iter().copied().filter(is_cleaner).max_by_key(|sign| sign.event.count);
    let lead = earlier.or(later).or(cleaner).unwrap_or(cause);
    let is_confirmed =
        live.iter().any(|sign| sign.standing.ends_a_process() && sign.event.identity != cause.event.identity);
    let is_doubtful = !is_confirmed
        && (cause.may_be_survived() && signs.remarks_after(cause) > NEAR || signs.may_be_logged(cause));
    (lead, if is_doubtful { Certainty::Possible } else { Certainty::Likely })
}

/// The best that can be said where no process has given its reason for dying.
fn without_cause<'s, 'a>(
    signs: &Signs,
    live: &[&'s Sign<'a>],
    cutoff: Option<&Sign>,
) -> Option<(&'s Sign<'a>, Certainty)> {
    let with = |standing| live.iter().copied().filter(move |sign| sign.standing == standing);
    let precedes_all = |sign: &Sign, standing| !with(standing).any(|other| other.precedes(sign));
    // A signal from the scheduler may be felt before it is announced.
    let stop = earliest(
        with(Standing::Stop).filter(|stop| cutoff.is_none() || precedes_all(stop, Standing::Teardown)),
    );
    let kill = earliest(with(Standing::Kill)).filter(|kill| {
        let is_answer = stop.is_some_and(|stop| {
            stop.precedes(kill) || !stop.is_hearsay() && precedes_all(stop, Standing::Victim)
        });
        cutoff.is_none() && !is_answer
    });
    let timeout = earliest(with(Standing::Victim).filter(|sign| sign.kind != Kind::NetworkError));
    let victim = earliest(with(Standing::Victim)).filter(|_| cutoff.is_none());
    // A script may end a helper of its own, and go on.
    let is_outlived = |sign: &Sign| sign.is_hearsay() && signs.remarks_after(sign) > FAR;
    let teardown = earliest(with(Standing::Teardown).filter(|sign| !is_outlived(sign)))
        .filter(|sign| cutoff.is_none() && !signs.finishes_after(sign));
    let victim = timeout.or(victim).filter(|victim| {
        stop.is_none_or(|stop| !stop.precedes(victim) || stop.is_hearsay() && timeout.is_some())
    });
    let Some(death) = timeout
        .filter(|timeout| kill.is_none_or(|kill| timeout.precedes(kill)))
        .and(victim)
        .or(kill)
        .or(victim)
        .or(stop)
        .or(teardown)
    else {
        return cutoff.is_none().then(|| last_complaint(signs, live)).flatten();
    };

    let before = complaints(signs, live, death).into_iter().filter(|sign| match death.standing {
        Standing::Kill => {
            sign.is_specific() && sign.kind != Kind::NetworkError && is_environmental(sign.kind)
        }
        Standing::Victim if death.is_specific() => sign.is_specific() && sign.kind != Kind::LaunchFailure,
        Standing::Teardown => signs.distance(sign, death) <= LAST_WORD,
        _ => true,
    });
    // Standard output is flushed late, and so a reason may follow the abort.
    let lacks_a_reason =
        death.standing == Standing::Stop || death.standing == Standing::Victim && !death.is_specific();
    let after =
        || with(Standing::Complaint).filter(|sign| lacks_a_reason && signs.distance(death, sign) <= NEAR);
    // A summary at the top of a file is of an end at its bottom.
    let at_end = || {
        // After a rank has given its reason and exited, an error is that of the script around it.
        let is_the_scripts = |sign: &Sign| {
            let speakers = &death.event.speakers;
            !sign.is_specific()
                && death.shares_a_file_with(sign)
                && speakers.iter().any(|speaker| speaker.rank.is_some())
                && last_words::before(death, speakers, signs).reason.is_some()
        };
        last_complaint(signs, live)
            .map(|found| found.0)
            .filter(|sign| death.is_hearsay() && death.standing == Standing::Stop && !is_the_scripts(sign))
    };
    let reason = most_telling(before)
        .or_else(|| most_telling(after().filter(|_| !death.is_hearsay())))
        .or_else(at_end);
    let named = || {
        with(Standing::Stop)
            .find(|sign| sign.kind != Kind::ApplicationAbort)
            .filter(|_| death.standing == Standing::Stop)
    };
    let lead = reason.or_else(named).unwrap_or(death);
    let is_sure = death.standing == Standing::Stop
        || reason.is_some_and(Sign::is_specific)
        || timeout.is_some_and(|sign| sign.is(lead));
    Some((lead, if is_sure { Certainty::Likely } else { Certainty::Possible }))
}

/// A complaint at which the log ends, though nothing says that a process did.
fn last_complaint<'s, 'a>(signs: &Signs, live: &[&'s Sign<'a>]) -> Option<(&'s Sign<'a>, Certainty)> {
    let is_last = |sign: &&Sign| {
        let tail = signs.log.sources[sign.event.last.source as usize].tail.iter();
        let mut later = tail.filter(|remark| remark.quote.place > sign.event.last);
        if later.clone().any(last_words::is_content) {
            return false;
        }
        let reach = if later.next_back().is_some_and(last_words::complains) { NEAR } else { LAST_WORD };
        sign.standing == Standing::Complaint
            && signs.remarks_after(sign) <= reach
            && !signs.finishes_after(sign)
    };
    Some((most_telling(live.iter().copied().filter(is_last))?, Certainty::Possible))
}
