//! Small seeded simulations. `make bench` has the large ones.

#[path = "../../benches/simulate/world.rs"]
mod world;

use super::{Contradiction, Ordered};
use crate::{Hunt, Outcome};
use fastrand::Rng;
use world::{Run, Segment, World, segment};

const SIZES: [u64; 6] = [2, 4, 8, 16, 32, 64];

fn versions(world: &World, count: usize, seed: u64) -> Run {
    world.hunt(Ordered::versions(count, 0.95), 1, &mut Rng::with_seed(seed))
}

fn sizes(world: &World, seed: u64) -> Run {
    world.hunt(Ordered::sizes(&SIZES, 0.95), 1, &mut Rng::with_seed(seed))
}

/// Asserts that at least nine in ten hunts are right.
#[track_caller]
fn mostly(right: impl Fn(u64) -> bool) {
    let wrong = Vec::from_iter((0..40).filter(|&seed| !right(seed)));
    assert!(wrong.len() <= 4, "wrong with the seeds {wrong:?}");
}

#[test]
fn a_certain_failure_is_found_anywhere_in_few_trials() {
    for count in 1..=10 {
        for at in 0..count {
            let run = versions(&World::of([segment(at, 1.0, 0)]), count, 0);
            assert!(run.found([at]) && run.trials.len() <= 12, "{at} of {count}: {:?}", run.trials);
            assert_eq!((run.answer.first_failing, &run.answer.boundaries[0].within), (Some(at), &(at..=at)));
        }
    }
    for at in 0..SIZES.len() {
        let run = sizes(&World::of([segment(at, 1.0, 0)]), 0);
        assert!(run.found([at]) && run.trials.len() <= 25, "{at}: {:?}", run.trials);
        assert!(run.trials.iter().all(|&tried| tried <= at + 1), "{at}: {:?}", run.trials);
    }
    for at in [0, 1, 654_321, 999_999] {
        let run = versions(&World::of([segment(at, 1.0, 0)]), 1_000_000, 0);
        assert!(run.found([at]) && run.trials.len() <= 35, "{at}: {:?}", run.trials);
    }
}

#[test]
fn a_flaky_failure_is_found() {
    mostly(|seed| versions(&World::of([segment(seed as usize, 0.3, 0)]), 40, seed).found([seed as usize]));
    mostly(|seed| sizes(&World::of([segment(seed as usize % 6, 0.3, 0)]), seed).found([seed as usize % 6]));
}

#[test]
fn a_low_rate_below_a_certain_failure_is_found() {
    mostly(|seed| sizes(&World::of([segment(3, 0.3, 0), segment(4, 1.0, 0)]), seed).found([3]));
}

#[test]
fn a_failure_that_never_shows_is_ruled_out_at_the_top() {
    for run in [versions(&World::default(), 1000, 0), sizes(&World::default(), 0)] {
        assert!(run.found([]) && run.answer.first_failing.is_none() && run.trials.len() < 60);
        assert!(run.answer.rate.high < 0.1 && run.answer.tried.last().unwrap().passed == 29);
    }
    assert_eq!(Ordered::versions(0, 0.95).next(&[]), None);
}

#[test]
fn every_change_of_signature_is_reported() {
    let world = World::of([segment(20, 0.9, 0), segment(23, 0.5, 1), segment(70, 1.0, 2)]);
    mostly(|seed| versions(&world, 100, seed).found([20, 23, 70]));
    let boundaries = versions(&World::of([segment(2, 1.0, 0), segment(5, 1.0, 1)]), 8, 0).answer.boundaries;
    assert_eq!((boundaries[0].before, boundaries[0].after), (None, boundaries[1].before));
    assert!(boundaries[1].after.is_some() && boundaries[1].after != boundaries[1].before);
}

#[test]
fn a_failure_that_was_fixed_and_came_back_is_reported_where_the_trials_show_it() {
    let world = World::of([segment(10, 1.0, 0), segment(40, 0.0, 0), segment(80, 1.0, 0)]);
    let (mut hunt, mut random) = (Ordered::versions(100, 0.95), Rng::with_seed(0));
    for at in [20, 30, 35, 50, 60, 70, 90] {
        hunt.observe(&at, world.trial(at, &mut random), 60.0);
    }
    let run = world.hunt(hunt, 1, &mut random);
    assert!(run.found([10, 40, 80]), "{:?}", run.answer);
    assert_eq!((run.answer.boundaries[1].after, run.answer.boundaries[2].before), (None, None));
}

#[test]
fn one_cause_with_several_signatures_is_one_boundary() {
    for (count, signatures) in [(8, 2), (100, 3), (30, 1000)] {
        let world = World::of([Segment { at: 3, rate: 0.8, signatures: 0..signatures }]);
        mostly(|seed| {
            let run = versions(&world, count, seed);
            run.found([3]) && run.trials.len() < 80
        });
    }
}

#[test]
fn an_unrelated_failure_at_a_good_version_is_outweighed() {
    mostly(|seed| {
        let mut hunt = Ordered::versions(100, 0.95);
        hunt.observe(&30, Outcome::Failed(1), 60.0);
        World::of([segment(60, 0.8, 0)]).hunt(hunt, 1, &mut Rng::with_seed(seed)).found([60])
    });
}

#[test]
fn versions_that_do_not_build_are_passed_over() {
    for broken in [0..300, 400..690, 710..1000, 512..513] {
        let run = versions(&World { broken, ..World::of([segment(700, 1.0, 0)]) }, 1000, 0);
        assert!(run.found([700]) && run.trials.len() < 40, "{:?}", run.trials);
    }
}

#[test]
fn a_boundary_among_versions_that_do_not_build_is_left_open() {
    for (broken, within) in
        [(400..800, 400..=800), (700..701, 700..=701), (699..700, 699..=700), (0..750, 0..=750)]
    {
        let run = versions(&World { broken, ..World::of([segment(700, 1.0, 0)]) }, 1000, 0);
        assert!(!run.answer.decided && run.trials.len() < 60, "{:?}", run.trials);
        assert_eq!(run.answer.boundaries[0].within, within);
    }
    for broken in [0..1000, 600..1000] {
        let run = versions(&World { broken, ..World::of([segment(700, 1.0, 0)]) }, 1000, 0);
        assert!(!run.answer.decided && run.answer.first_failing.is_none(), "{:?}", run.answer);
        assert!(run.trials.len() < 80, "{:?}", run.trials);
    }
}

#[test]
fn a_launch_that_failed_by_chance_is_tried_again() {
    let mut hunt = Ordered::versions(8, 0.95);
    hunt.observe(&4, Outcome::SetAside, 1.0);
    assert!(World::of([segment(4, 1.0, 0)]).hunt(hunt, 1, &mut Rng::with_seed(0)).found([4]));
}

#[test]
fn passes_above_a_failing_size_contradict_a_threshold_but_one_clears_nothing() {
    let run = sizes(&World::of([segment(2, 1.0, 0), segment(3, 0.0, 0)]), 0);
    assert!(run.found([2]));
    assert_eq!(run.answer.contradiction, Some(Contradiction { fails_at: 2, passes_at: 3 }));
    mostly(|seed| {
        let mut hunt = Ordered::sizes(&SIZES, 0.95);
        hunt.observe(&5, Outcome::Passed, 60.0);
        let run = World::of([segment(3, 0.6, 0)]).hunt(hunt, 1, &mut Rng::with_seed(seed));
        run.found([3]) && run.answer.contradiction.is_none()
    });
}

#[test]
fn trials_that_run_at_once_spread_out() {
    let (mut hunt, mut running) = (Ordered::versions(1000, 0.95), Vec::new());
    for _ in 0..4 {
        running.push(hunt.next(&running).unwrap());
    }
    running.sort_unstable();
    assert!(running.windows(2).all(|pair| pair[1] - pair[0] > 50), "{running:?}");
    let run = World::of([segment(333, 1.0, 0)]).hunt(hunt, 4, &mut Rng::with_seed(0));
    assert!(run.found([333]) && run.trials.len() < 36, "{:?}", run.trials);
}

#[test]
fn thousands_of_trials_leave_the_numbers_finite() {
    let world = World::of([Segment { at: 2, rate: 1.0, signatures: 0..2 }, segment(4, 0.0, 0)]);
    for mut hunt in [Ordered::versions(6, 0.95), Ordered::sizes(&SIZES, 0.95)] {
        let mut random = Rng::with_seed(0);
        (0..30_000).for_each(|trial| hunt.observe(&(trial % 6), world.trial(trial % 6, &mut random), 1.0));
        let answer = hunt.answer();
        assert!(answer.decided && answer.first_failing == Some(2), "{answer:?}");
        assert_eq!((hunt.next(&[]), hunt.trials_left()), (None, 0));
    }
}
