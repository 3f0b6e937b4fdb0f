//! Hunts among versions and among sizes: how often they are right, and what they cost against baselines.

use crate::bayesect::Bayesect;
use crate::figures::{Bar, judge, show};
use crate::measure::{CONFIDENCE, RATES, against, case, figure, sample, simulate};
use crate::world::{MOST_TRIALS, Run, Segment, World, segment};
use fastrand::Rng;
use rankle_hunt::ordered::{MOST_SIZES, Ordered};
use rankle_hunt::{Hunt, Outcome};
use std::time::Instant;

const VERSIONS: usize = 1024;
const SIZES: [u64; 8] = [16, 32, 64, 128, 256, 512, 1024, 2048];

/// Takes a place for good once it has passed `repeats` times, and the last for bad. Returns the first bad
/// place, and the trials.
fn bisect(world: &World, count: usize, repeats: usize, hasty: bool, random: &mut Rng) -> (usize, Vec<usize>) {
    let (mut first, mut last, mut trials) = (0, count - 1, Vec::new());
    while first < last {
        let (middle, mut failed) = ((first + last) / 2, false);
        for _ in 0..repeats {
            trials.push(middle);
            failed |= world.trial(middle, random) != Outcome::Passed;
            if failed && hasty {
                break;
            }
        }
        if failed { last = middle } else { first = middle + 1 }
    }
    (first, trials)
}

fn against_bisection(
    hunt: (f64, f64),
    count: usize,
    draw: impl Fn(&mut Rng) -> World,
    cost: impl Fn(&World, &[usize]) -> f64,
    bar: Option<Bar>,
) {
    against("bisection", hunt, bar, |repeats, hasty, random| {
        let world = draw(random);
        let (found, trials) = bisect(&world, count, repeats, hasty, random);
        (found == world.segments[0].at, cost(&world, &trials))
    });
}

pub fn versions() {
    let hunt = |world: &World, count, at_once, random: &mut Rng| {
        let run = world.hunt(Ordered::versions(count, CONFIDENCE), at_once, random);
        (run.found(world.segments.iter().map(|segment| segment.at)), run.trials.len() as f64)
    };
    for (rate, barred) in RATES {
        let draw = |random: &mut Rng| World::of([segment(random.usize(..VERSIONS), rate, 0)]);
        let mut unseen = 0;
        let (right, trials) = simulate(sample(barred), |random| {
            let world = draw(random);
            let run = world.hunt(Ordered::versions(VERSIONS, CONFIDENCE), 1, random);
            unseen += usize::from(run.answer.first_failing.is_none());
            (run.found([world.segments[0].at]), run.trials.len() as f64)
        });
        let what = format!("{VERSIONS} versions, failing {:.0}% of runs: right", rate * 100.0);
        figure(&what, right, "%", barred.then_some(Bar::AtLeast(93.0)));
        show("  taken to never fail", 100.0 * unseen as f64 / sample(barred) as f64, "%");
        show("  trials", trials, "");
        let bar = (barred && rate < 1.0).then_some(Bar::AtMost(0.8));
        against_bisection((right, trials), VERSIONS, draw, |_, trials| trials.len() as f64, bar);
        let (right, theirs) = simulate(sample(barred), |random| {
            let world = draw(random);
            let fails = |at| world.trial(at, random) != Outcome::Passed;
            let (found, trials) = Bayesect::hunt(VERSIONS, CONFIDENCE, MOST_TRIALS, fails);
            (found == Some(world.segments[0].at), trials as f64)
        });
        show("  git-bayesect's rule", theirs, &format!("    {right:.1}% right"));
        show("    the hunt against that", trials / theirs, "x");
    }
    for count in [8, VERSIONS] {
        for rate in [1.0, 0.6, 0.3] {
            let what = |what: &str| format!("{count} versions, {:.0}%, {what}", rate * 100.0);
            let one = |random: &mut Rng| World::of([segment(random.usize(..count), rate, 0)]);
            if count < VERSIONS {
                case(&what("one boundary"), |random| hunt(&one(random), count, 1, random));
            }
            case(&what("two boundaries"), |random| {
                let at = random.usize(..count);
                let other = (at + random.usize(1..count)) % count;
                let world = World::of([segment(at.min(other), rate, 0), segment(at.max(other), rate, 1)]);
                hunt(&world, count, 1, random)
            });
            case(&what("one cause with three signatures"), |random| {
                let world = World::of([Segment { at: random.usize(..count), rate, signatures: 0..3 }]);
                hunt(&world, count, 1, random)
            });
        }
        case(&format!("{count} versions that never fail"), |random| {
            hunt(&World::default(), count, 1, random)
        });
    }
    let flaky = |random: &mut Rng| World::of([segment(random.usize(..VERSIONS), 0.6, 0)]);
    case("1024 versions, 60%, four trials at once", |random| hunt(&flaky(random), VERSIONS, 4, random));
    case("1024 versions, 60%, unrelated failures in 1% of runs", |random| {
        hunt(&World { unrelated: 0.01, ..flaky(random) }, VERSIONS, 1, random)
    });
    for count in [10_000, 1_000_000] {
        choosing(Ordered::versions(count, 1.0 - 1e-9), count);
    }
}

/// The worst case is many trials at places of their own, with many signatures, and more still running.
fn choosing(mut hunt: Ordered, count: usize) {
    let world = World::of([Segment { at: count / 3, rate: 0.3, signatures: 0..5 }]);
    let mut random = Rng::with_seed(0);
    for _ in 0..500 {
        let at = random.usize(..count);
        hunt.observe(&at, world.trial(at, &mut random), 60.0);
    }
    let running = Vec::from_iter((0..16).map(|_| random.usize(..count)));
    let began = Instant::now();
    assert!(hunt.next(&running).is_some());
    let what = format!("choosing among {count}, after 500 trials and with 16 running");
    judge(&what, began.elapsed().as_secs_f64(), "s", Bar::Under(1.0));
}

pub fn sizes() {
    let hunt = |world: &World, random: &mut Rng| world.hunt(Ordered::sizes(&SIZES, CONFIDENCE), 1, random);
    let right = |world: &World, run: &Run| run.found(world.segments.first().map(|segment| segment.at));
    // In runs of the smallest failing size.
    let cost = |world: &World, trials: &[usize]| {
        trials.iter().map(|&at| SIZES[at] as f64).sum::<f64>() / SIZES[world.segments[0].at] as f64
    };
    let flat = RATES.map(|(rate, barred)| (vec![rate], barred));
    let rising = [vec![0.6, 1.0], vec![0.3, 1.0], vec![0.3, 0.6, 1.0], vec![0.1, 0.5, 1.0]];
    for (rates, barred) in flat.into_iter().chain(rising.map(|rates| (rates, false))) {
        let draw = |random: &mut Rng| {
            let onset = random.usize(..=SIZES.len() - rates.len());
            World::of(Vec::from_iter(rates.iter().zip(onset..).map(|(&rate, at)| segment(at, rate, 0))))
        };
        let (mut trials, mut contradicted) = (0, 0);
        let result = simulate(sample(barred), |random| {
            let world = draw(random);
            let run = hunt(&world, random);
            trials += run.trials.len();
            contradicted += usize::from(run.answer.contradiction.is_some());
            (right(&world, &run), cost(&world, &run.trials))
        });
        let percents = Vec::from_iter(rates.iter().map(|rate| format!("{:.0}%", rate * 100.0)));
        let what = format!("8 doublings, failing {} of runs: right", percents.join(" then "));
        figure(&what, result.0, "%", barred.then_some(Bar::AtLeast(93.0)));
        show("  with a contradiction that is none", 100.0 * contradicted as f64 / sample(barred) as f64, "%");
        show("  trials", trials as f64 / sample(barred) as f64, "");
        show("  cost, in runs of the smallest failing size", result.1, "");
        against_bisection(result, SIZES.len(), draw, cost, None);
    }
    case("8 doublings that never fail", |random| {
        let run = hunt(&World::default(), random);
        (run.found([]), run.trials.len() as f64)
    });
    case("8 doublings, of which one always fails: found and contradicted", |random| {
        let at = random.usize(..SIZES.len() - 1);
        let run = hunt(&World::of([segment(at, 1.0, 0), segment(at + 1, 0.0, 0)]), random);
        (run.found([at]) && run.answer.contradiction.is_some(), run.trials.len() as f64)
    });
    choosing(Ordered::sizes(&Vec::from_iter(1..=MOST_SIZES as u64), CONFIDENCE), MOST_SIZES);
}
