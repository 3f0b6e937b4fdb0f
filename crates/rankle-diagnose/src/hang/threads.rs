//! Evidence on threads of one rank that wait for each other.

use crate::draft::Draft;
use crate::job::RankView;
use crate::thread::{Doing, ThreadView};
use rankle_model::counted;
use std::collections::BTreeMap;

/// Lines of evidence on the threads of one rank.
const SHOWN: usize = 4;

/// `threads 11 and 12 each hold a mutex that the other waits for`, if the lead thread is one of such.
pub fn deadlock(view: &RankView) -> Option<String> {
    let cycle = view.mutex_cycle(view.lead()?)?;
    let tids = Vec::from_iter(cycle.iter().map(|thread| thread.thread.tid.to_string()));
    match &tids[..] {
        [] | [_] => None,
        [a, b] => Some(format!("threads {a} and {b} each hold a mutex that the other waits for")),
        _ => Some(format!("threads {} wait for each other's mutexes", tids.join(", "))),
    }
}

pub fn does(thread: &ThreadView) -> String {
    match &thread.doing {
        Doing::Running => "is running".to_owned(),
        Doing::Sleeping => "sleeps".to_owned(),
        Doing::Idle => "is idle".to_owned(),
        Doing::Mpi(routine) => format!("is in {routine}"),
        _ => thread.predicate(false).unwrap_or_else(|| format!("is blocked {}", thread.obstacle())),
    }
}

/// Follows the mutex that the lead thread waits for to its holder, and on from there.
pub fn name_holders(draft: &mut Draft, view: &RankView) {
    let Some(lead) = view.lead() else { return };
    for (index, waiter) in view.mutex_chain(lead).into_iter().enumerate().take(SHOWN) {
        let Some(owner) = waiter.mutex_owner() else { break };
        let mutex = if index == 0 { "the mutex" } else { "that mutex" };
        let text = match view.thread(owner) {
            _ if waiter.thread.tid == owner => format!("the same thread already holds {mutex}"),
            Some(holder) => {
                let place = holder.own_frame().and_then(|frame| frame.place());
                let place = place.map_or(String::new(), |place| format!(" at {place}"));
                format!("thread {owner} holds {mutex}, and {}{}{place}", does(holder), holder.in_function())
            }
            None => format!("thread {owner} holds {mutex}, and has exited or is in another process"),
        };
        draft.evidence("stacks", text);
    }
}

/// Says where the rest of the lead thread's team is. OpenMP's locks do not record their holder.
pub fn name_team(draft: &mut Draft, view: &RankView) {
    let lead = view.lead().map(|lead| lead.thread.tid);
    let mut places: BTreeMap<String, Vec<u32>> = BTreeMap::new();
    for thread in view.threads.iter().filter(|thread| thread.is_worker() && Some(thread.thread.tid) != lead) {
        places.entry(format!("{}{}", does(thread), thread.at())).or_default().push(thread.thread.tid);
    }
    for (place, tids) in places.into_iter().take(SHOWN) {
        let more = match tids.len() - 1 {
            0 => String::new(),
            more => format!(", like {}", counted(more, "other thread")),
        };
        draft.evidence("stacks", format!("thread {} {place}{more}", tids[0]));
    }
}
