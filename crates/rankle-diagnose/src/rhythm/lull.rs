//! When small output stops counting as progress: once a rank's main thread has long been parked in
//! one call. How soon depends on who does the writing.

use rankle_model::Seconds;

/// NCCL's watchdog aborts a PyTorch job after 10 minutes in one collective. This leaves time for a
/// second examination and for other nodes' answers.
const BEFORE_THE_WATCHDOG: Seconds = 360.0;
/// The same, for output that may come from real work.
const LAST_CALL: Seconds = 420.0;

/// Kinds of I/O, the weakest sign of progress first. Small I/O by other threads is none at all.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Sign {
    /// Small, by a rank's main thread.
    MainThread,
    /// Small, by a main thread that also computes.
    Work,
    /// Too much for a heartbeat, or progress of any other kind.
    Bulk,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lull {
    /// The longest time for which some rank's main thread has neither slept nor woken.
    pub parked: Seconds,
    /// The time since each [`Sign`], or a stronger one.
    pub since: [Seconds; 3],
}

impl Lull {
    pub fn pass(&mut self, seconds: Seconds) {
        self.since.iter_mut().for_each(|since| *since += seconds);
    }

    pub fn note(&mut self, sign: Sign) {
        self.since[..=sign as usize].fill(0.0);
    }

    /// That of two nodes together. The rank that waits and the one that writes may be on either.
    pub fn join(self, other: Lull) -> Lull {
        Lull {
            parked: self.parked.max(other.parked),
            since: [0, 1, 2].map(|i| self.since[i].min(other.since[i])),
        }
    }

    /// How long the job has made no progress, if heartbeats are none.
    pub fn quiet(&self, threshold: Seconds) -> Seconds {
        let without = |sign: Sign| self.parked.min(self.since[sign as usize]);
        let patience = super::patience(threshold).min(LAST_CALL.max(threshold));
        if without(Sign::Bulk) >= patience { without(Sign::Bulk) } else { without(Sign::Work) }
    }

    /// Whether a main thread has lately been among the writers, so that it may be reporting progress.
    pub fn is_doubtful(&self, quiet: Seconds) -> bool {
        self.since[Sign::MainThread as usize] < quiet / 2.0
    }
}

/// The most that a PyTorch job's threshold may be. A job that has outlived longer pauses has more time.
pub fn watchdog_limit(longest_gap: Option<Seconds>) -> Seconds {
    BEFORE_THE_WATCHDOG.max(1.5 * longest_gap.unwrap_or(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first time at which a job is stalled whose other node gives this sign all along.
    fn stalled_after(sign: Option<Sign>, threshold: Seconds) -> Option<(u32, bool)> {
        let (mut waiting, mut writing) = (Lull::default(), Lull::default());
        (1..=3600).find_map(|second| {
            waiting.parked += 1.0;
            waiting.pass(1.0);
            writing.pass(1.0);
            sign.into_iter().for_each(|sign| writing.note(sign));
            let lull = waiting.join(writing);
            let quiet = lull.quiet(threshold);
            (quiet >= threshold).then(|| (second, lull.is_doubtful(quiet)))
        })
    }

    #[test]
    fn with_no_flags_only_bulk_outlasts_the_watchdog() {
        let threshold = super::super::threshold(None, None).0.min(watchdog_limit(None));
        assert_eq!(stalled_after(None, threshold), Some((360, false)));
        assert_eq!(stalled_after(Some(Sign::MainThread), threshold), Some((360, true)));
        assert_eq!(stalled_after(Some(Sign::Work), threshold), Some((420, true)));
        assert_eq!(stalled_after(Some(Sign::Bulk), threshold), None);
    }

    #[test]
    fn output_from_work_gets_more_time() {
        assert_eq!(stalled_after(None, 5.0), Some((5, false)));
        assert_eq!(stalled_after(Some(Sign::Work), 5.0), Some((50, true)));
    }
}
