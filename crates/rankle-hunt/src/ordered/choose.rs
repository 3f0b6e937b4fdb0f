//! The trial that tells most for its cost.

use super::Ordered;
use super::places::{Places, Seen};
use super::segments::{Posterior, greatest};
use crate::Outcome;

/// A trial is not worth running if its bits are less than this share of the doubt that is allowed.
const USELESS: f64 = 0.02;
/// Seconds that any trial takes beyond its own.
const LAUNCH: f64 = 1.0;
/// Each trial is charged this share of one at the size where the failure is expected to begin. Without it,
/// hundreds would go to sizes that cost next to nothing, which the trials at larger ones clear anyway.
const TOLL: f64 = 0.3;

pub fn best(hunt: &Ordered, posterior: &Posterior, running: &[usize]) -> Option<usize> {
    let open = hunt.places.open(running);
    let forecasts = Vec::from_iter(open.iter().map(|open| posterior.forecast(open.at)));
    let mut bits = Vec::from_iter(forecasts.iter().map(|forecast| forecast.information()));
    if bits.iter().all(|&bits| bits < USELESS * (1.0 - hunt.confidence)) {
        return None;
    }
    if !running.is_empty() {
        bits.fill(0.0);
        for future in 0..futures(posterior) {
            let then = Posterior::new(&hunt.prior, &imagine(hunt, posterior, running, future));
            bits.iter_mut().zip(&open).for_each(|(bits, open)| *bits += then.forecast(open.at).information());
        }
    }

    let all = hunt.places.total(..);
    let toll = hunt.sizes.as_ref().map_or(0.0, |sizes| {
        let onset = (0..sizes.len()).find(|&at| posterior.forecast(at).can_fail > 0.5);
        TOLL * cost(hunt, &all, onset.unwrap_or(sizes.len() - 1), 0.5)
    });
    let worth = |index: usize| {
        let cost = cost(hunt, &all, open[index].at, forecasts[index].failure());
        bits[index] * open[index].usable / (cost + toll)
    };
    Some(open[greatest(0..open.len(), worth)].at)
}

/// How many sets of outcomes are imagined for the trials that still run. Each takes a posterior of its
/// own, so there are fewer once hundreds of places have been tried.
fn futures(posterior: &Posterior) -> usize {
    (1200 / posterior.nodes.len()).clamp(2, 8)
}

/// The places after one draw of the running trials' outcomes.
fn imagine(hunt: &Ordered, posterior: &Posterior, running: &[usize], future: usize) -> Places {
    let mut places = hunt.places.clone();
    let mut random = fastrand::Rng::with_seed((future + futures(posterior) * places.total(..).ran()) as u64);
    // One level for all, since places fail together with those after them.
    let level = (future as f64 + 0.5) / futures(posterior) as f64;
    let mut running = running.to_vec();
    running.sort_unstable();
    for at in running {
        let forecast = posterior.forecast(at);
        let fails = forecast.can_fail > level && random.f64() * forecast.can_fail < forecast.failure();
        let signature = greatest((0..forecast.fails.len()).rev(), |label| forecast.fails[label]);
        places.add(at, if fails { Outcome::Failed(signature) } else { Outcome::Passed }, 0.0);
    }
    places
}

/// Of a trial that fails with this probability. A size takes the time of the nearest that has run, and a
/// version that of `all`.
fn cost(hunt: &Ordered, all: &Seen, at: usize, failure: f64) -> f64 {
    let Some(sizes) = &hunt.sizes else { return seconds(all, failure) };
    let ran = hunt.places.seen.iter().filter(|(_, seen)| seen.ran() > 0);
    let nearest = ran.min_by_key(|(other, _)| other.abs_diff(at)).map_or(all, |(_, seen)| seen);
    sizes[at].max(1) as f64 * seconds(nearest, failure)
}

fn seconds(seen: &Seen, failure: f64) -> f64 {
    let either = (seen.seconds_passing + seen.seconds_failing) / seen.ran().max(1) as f64;
    let mean = |sum: f64, count: usize| if count == 0 { either } else { sum / count as f64 };
    LAUNCH
        + failure * mean(seen.seconds_failing, seen.failed())
        + (1.0 - failure) * mean(seen.seconds_passing, seen.passed)
}
