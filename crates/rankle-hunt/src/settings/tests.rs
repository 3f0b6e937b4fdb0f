use super::*;
use fastrand::Rng;

type Job<'a> = &'a mut dyn FnMut(&[usize]) -> Outcome;

/// Runs `at_once` trials at a time.
fn hunt(mut hunt: Settings, at_once: usize, job: Job) -> (Answer, usize) {
    let (mut running, mut trials) = (Vec::new(), 0);
    loop {
        while running.len() < at_once
            && let Some(point) = hunt.next(&running)
        {
            running.push(point);
        }
        if running.is_empty() {
            return (hunt.answer(), trials);
        }
        let point = running.remove(0);
        hunt.observe(&point, job(&point), 1.0);
        trials += 1;
        assert!(trials < 1000, "it does not end");
    }
}

fn outcome(passes: bool) -> Outcome {
    if passes { Outcome::Passed } else { Outcome::Failed(0) }
}

fn plain(count: usize) -> Settings {
    Settings::new(&Vec::from_iter(0..count), 0.95)
}

/// A job that passes exactly when `passes` says so, given whether each setting is made.
fn certain(settings: Settings, passes: impl Fn(&dyn Fn(usize) -> bool) -> bool) -> Answer {
    let answer = hunt(settings, 1, &mut |point| outcome(passes(&|setting| point.contains(&setting)))).0;
    assert!(answer.decided && answer.confidence >= 0.95 && answer.doubts.is_empty(), "{answer:?}");
    answer
}

/// Necessary, harmful, irrelevant, undecided, and then the sufficient sets.
fn lists(answer: &Answer) -> String {
    let Answer { necessary, harmful, irrelevant, undecided, sufficient, .. } = answer;
    format!("{necessary:?} {harmful:?} {irrelevant:?} {undecided:?} {sufficient:?}")
}

#[test]
fn both_either_and_harm_are_told_apart() {
    let six = |passes: fn(&dyn Fn(usize) -> bool) -> bool| lists(&certain(plain(6), passes));
    assert_eq!(six(|on| on(1) && on(4)), "[1, 4] [] [0, 2, 3, 5] [] [[1, 4]]");
    assert_eq!(six(|on| on(1) || on(4)), "[] [] [0, 2, 3, 5] [] [[1], [4]]");
    assert_eq!(six(|on| on(1) && !on(4)), "[1] [4] [0, 2, 3, 5] [] [[1]]");
    assert_eq!(six(|on| on(0) && (on(2) || on(3))), "[0] [] [1, 4, 5] [] [[0, 2], [0, 3]]");
    assert_eq!(six(|on| (on(0) || on(2)) && !on(5)), "[] [5] [1, 3, 4] [] [[0], [2]]");
    assert_eq!(six(|on| !on(3)), "[] [3] [0, 1, 2, 4, 5] [] [[]]");
    assert_eq!(six(|on| !(on(3) && on(5))), "[] [3, 5] [0, 1, 2, 4] [] [[]]");
    assert_eq!(six(|on| (0..6).all(on)), "[0, 1, 2, 3, 4, 5] [] [] [] [[0, 1, 2, 3, 4, 5]]");
}

#[test]
fn many_necessary_settings_are_not_taken_for_none() {
    let answer = certain(plain(20), |on| (0..20).step_by(3).all(on));
    assert_eq!(answer.necessary, [0, 3, 6, 9, 12, 15, 18]);
    assert_eq!(certain(plain(MOST), |on| on(0) && on(MOST - 1)).sufficient, [[0, MOST - 1]]);
}

#[test]
fn values_of_one_name_are_alternatives() {
    let answer = certain(Settings::new(&[0, 0, 0, 0, 1, 2], 0.95), |on| {
        assert!((0..4).filter(|&value| on(value)).count() <= 1);
        (on(2) || on(3)) && on(5)
    });
    assert_eq!(lists(&answer), "[5] [] [0, 1, 4] [] [[2, 5], [3, 5]]");
    let answer = certain(Settings::new(&[0; 12], 0.95), |on| on(3) || on(10));
    assert_eq!(answer.sufficient, [[3], [10]]);
    assert_eq!(certain(Settings::new(&[0; 12], 0.95), |on| !on(7)).harmful, [7]);
}

#[test]
fn a_job_that_always_or_never_fails_is_called_that() {
    let answer = certain(plain(4), |_| false);
    assert_eq!((answer.shape, lists(&answer)), (Shape::NothingHelps, "[] [] [0, 1, 2, 3] [] []".into()));
    let (answer, trials) = hunt(plain(4), 1, &mut |_| Outcome::Passed);
    assert_eq!((answer.shape, lists(&answer)), (Shape::NeverFailed, "[] [] [] [0, 1, 2, 3] []".into()));
    assert!(answer.decided && answer.confidence >= 0.95 && answer.rate.high < RAREST && trials < 60);
}

#[test]
fn a_rare_failure_under_harmful_settings_is_not_missed() {
    let (mut rng, fresh) = (Rng::with_seed(1), plain(6));
    let mut job = |point: &[usize]| outcome(!point.contains(&0) || !point.contains(&3) || rng.f64() > 0.3);
    let missed = (0..50).filter(|_| hunt(fresh.clone(), 1, &mut job).0.shape == Shape::NeverFailed);
    assert!(missed.count() <= 1);
}

#[test]
fn flaky_answers_are_as_good_as_they_claim_also_with_trials_side_by_side() {
    for at_once in [1, 4] {
        let (mut rng, fresh) = (Rng::with_seed(at_once as u64), plain(6));
        let mut job = |point: &[usize]| outcome(point.contains(&0) && point.contains(&3) || rng.f64() > 0.3);
        let right = (0..100).filter(|_| hunt(fresh.clone(), at_once, &mut job).0.sufficient == [[0, 3]]);
        assert!(right.count() >= 92);
    }
}

#[test]
fn a_hunt_that_is_cut_short_claims_only_what_it_knows() {
    let mut settings = plain(6);
    for (point, passes) in [(vec![], false), (vec![], false), (vec![0, 1, 2], true), (vec![3, 4, 5], false)] {
        settings.observe(&point, outcome(passes), 1.0);
    }
    let answer = settings.answer();
    assert!(!answer.decided && answer.confidence < 0.5 && settings.trials_left() > 3);
    assert_eq!(lists(&answer), "[] [] [] [0, 1, 2, 3, 4, 5] []");
}

#[test]
fn a_setting_that_breaks_the_launch_is_left_undecided() {
    let mut job =
        |point: &[usize]| if point.contains(&2) { Outcome::SetAside } else { outcome(point.contains(&4)) };
    let (answer, trials) = hunt(plain(6), 1, &mut job);
    assert_eq!((lists(&answer), &answer.unusable), ("[4] [] [0, 1, 3, 5] [2] [[4]]".into(), &vec![2]));
    assert!(trials < 30);
    assert!(hunt(plain(3), 1, &mut |_| Outcome::SetAside).1 <= 16);
}

#[test]
fn one_unrelated_failure_is_a_doubt_and_not_the_answer() {
    let mut settings = plain(3);
    for round in 0..12 {
        for point in [vec![], vec![1, 2], vec![0], vec![0, 1, 2]] {
            settings.observe(&point, outcome(point.contains(&0) && (round, point.len()) != (5, 1)), 1.0);
        }
    }
    let answer = settings.answer();
    assert_eq!(answer.necessary, [0]);
    assert!(answer.doubts[0].contains("second cause"));
}

#[test]
fn a_setting_that_only_makes_it_rarer_is_a_doubt() {
    for rounds in [20, 100] {
        let mut settings = plain(2);
        for round in 0..rounds {
            settings.observe(&vec![], outcome(round % 10 == 0), 1.0);
            settings.observe(&vec![0], outcome(round % 4 != 0), 1.0);
        }
        let answer = settings.answer();
        assert!(answer.doubts.iter().any(|doubt| doubt.contains("rarer")), "{answer:?}");
    }
}
