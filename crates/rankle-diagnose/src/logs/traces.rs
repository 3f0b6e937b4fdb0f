//! Ties the backtraces in a log to its messages, and merges them into one tree.

mod blame;
mod owner;
mod picture;
#[cfg(test)]
mod tests;

pub use blame::{own_frame, phase};
pub use owner::seen_with;
pub use picture::draw;
use rankle_model::log::{Event, Log, Speaker, Trace};
use std::collections::{BTreeSet, HashSet};

/// The backtrace that the first speaker of a message printed with it.
pub fn of<'a>(event: &Event, log: &'a Log) -> Option<&'a Trace> {
    seen_with(event, log).map(|(trace, _)| trace)
}

/// The program's functions in which the speakers of a message died, by the backtrace that each printed with it.
pub fn functions<'a>(event: &Event, log: &'a Log) -> BTreeSet<&'a str> {
    fn key(speaker: &Speaker) -> Option<(Option<&str>, u32)> {
        speaker
            .rank
            .map(|rank| (None, rank))
            .or(speaker.pid.map(|pid| (Some(speaker.host.as_deref().unwrap_or_default()), pid)))
    }
    let mut waiting: HashSet<_> = event.speakers.iter().filter_map(key).collect();
    let mut seen = Vec::from_iter(
        log.traces.iter().flat_map(|trace| trace.sightings.iter().map(move |seen| (seen, trace))),
    );
    seen.retain(|(seen, _)| {
        key(&seen.speaker).is_some_and(|key| waiting.contains(&key)) && seen.last_line >= event.first.line
    });
    seen.sort_by_key(|(seen, _)| seen.place);
    seen.retain(|(seen, _)| key(&seen.speaker).is_some_and(|key| waiting.remove(&key)));
    seen.sort_by_key(|(_, trace)| std::ptr::from_ref(*trace));
    seen.dedup_by_key(|(_, trace)| std::ptr::from_ref(*trace));
    seen.into_iter().filter_map(|(_, trace)| trace.frames[own_frame(trace)?].function.as_deref()).collect()
}
