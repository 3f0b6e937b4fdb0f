//! Hunts among settings: how often they are right, and what they cost against removing one at a time.

use crate::figures::{Bar, judge, show};
use crate::measure::{CONFIDENCE, RATES, against, case, figure, sample, simulate};
use crate::world::MOST_TRIALS;
use fastrand::Rng;
use rankle_hunt::settings::{Condition, Settings, Shape};
use rankle_hunt::{Hunt, Outcome};
use std::time::Instant;

const SETTINGS: usize = 6;

/// When a job is safe. A capital is a setting that must be made, a small letter one that must not, and a
/// space is "or". Removal can find only the first three.
const RULES: [(&str, &str); 9] = [
    ("A", "one is necessary"),
    ("AB", "both of two"),
    ("ABC", "all of three"),
    ("A B", "either of two"),
    ("AB AC", "one, and either of two"),
    ("Ab", "one is necessary and one harms"),
    ("a", "one harms"),
    ("a b", "two harm together"),
    ("", "nothing helps"),
];

struct Job {
    safe_when: Vec<Condition>,
    rate: f64,
}

impl Job {
    /// The rule's letters stand for settings that are drawn at random.
    fn new(rule: &str, count: usize, rate: f64, random: &mut Rng) -> Job {
        let mut settings = Vec::from_iter(0..count);
        random.shuffle(&mut settings);
        let from = |term: &str, first: u8| {
            let letters = term.bytes().filter(|letter| (first..first + 26).contains(letter));
            let mut found = Vec::from_iter(letters.map(|letter| settings[(letter - first) as usize]));
            found.sort_unstable();
            found
        };
        let condition = |term| Condition { with: from(term, b'A'), without: from(term, b'a') };
        Job { safe_when: rule.split_whitespace().map(condition).collect(), rate }
    }

    fn fails(&self, point: &[usize], random: &mut Rng) -> bool {
        let is_made = |setting| point.contains(setting);
        let is_safe =
            self.safe_when.iter().any(|it| it.with.iter().all(is_made) && !it.without.iter().any(is_made));
        !is_safe && random.f64() < self.rate
    }

    /// Whether the hunt is decided and right, its trials, and the seconds that its slowest choice took.
    fn hunt(&self, mut hunt: Settings, random: &mut Rng) -> (bool, f64, f64) {
        let (mut trials, mut slowest, mut began) = (0, 0.0, Instant::now());
        while let Some(point) = hunt.next(&[]).filter(|_| trials < MOST_TRIALS) {
            (trials, slowest) = (trials + 1, began.elapsed().as_secs_f64().max(slowest));
            began = Instant::now();
            let outcome = if self.fails(&point, random) { Outcome::Failed(0) } else { Outcome::Passed };
            hunt.observe(&point, outcome, 60.0);
        }
        let answer = hunt.answer();
        let is_right = answer.safe_when.len() == self.safe_when.len()
            && answer.safe_when.iter().all(|condition| self.safe_when.contains(condition));
        (answer.decided && answer.shape != Shape::NeverFailed && is_right, trials as f64, slowest)
    }

    /// Sees that the job passes with all settings, and then without each in turn. It is told that none harms
    /// and none can stand in for another.
    fn remove(&self, repeats: usize, hasty: bool, random: &mut Rng) -> (bool, f64) {
        let (mut necessary, mut trials) = (Vec::new(), 0);
        for removed in 0..=SETTINGS {
            let point = Vec::from_iter((0..SETTINGS).filter(|&setting| setting != removed));
            let first_failure = (0..repeats).position(|_| self.fails(&point, random));
            trials += first_failure.filter(|_| hasty).map_or(repeats, |at| at + 1);
            necessary.extend(first_failure.map(|_| removed));
        }
        (necessary == self.safe_when[0].with, trials as f64)
    }
}

fn fresh(count: usize) -> Settings {
    Settings::new(&Vec::from_iter(0..count), CONFIDENCE)
}

pub fn settings() {
    let six = fresh(SETTINGS);
    let hunt = |job: Job, random: &mut Rng| {
        let (is_right, trials, _) = job.hunt(six.clone(), random);
        (is_right, trials)
    };
    for (rate, barred) in RATES {
        let one_of = |rules: &[(&str, &str)], random: &mut Rng| {
            Job::new(rules[random.usize(..rules.len())].0, SETTINGS, rate, random)
        };
        let what = |what: &str| format!("{SETTINGS} settings, failing {:.0}% of runs, {what}", rate * 100.0);
        let bar = barred.then_some(Bar::AtLeast(93.0));
        let (right, trials) = simulate(sample(barred), |random| hunt(one_of(&RULES, random), random));
        figure(&what("any rule: right"), right, "%", bar);
        show("  trials", trials, "");
        let (right, trials) = simulate(sample(barred), |random| hunt(one_of(&RULES[..3], random), random));
        figure(&what("1 to 3 necessary: right"), right, "%", bar);
        show("  trials", trials, "");
        let bar = (barred && rate < 1.0).then_some(Bar::AtMost(0.8));
        let repeats = against("removal", (right, trials), bar, |repeats, hasty, random| {
            one_of(&RULES[..3], random).remove(repeats, hasty, random)
        });
        show(
            "    against removal that trusts all settings to pass",
            trials / (SETTINGS * repeats) as f64,
            "x",
        );
        for (rule, words) in RULES.into_iter().filter(|_| barred) {
            case(&format!("  {words}"), |random| hunt(Job::new(rule, SETTINGS, rate, random), random));
        }
    }
    let (random, began, thirty) = (&mut Rng::with_seed(0), Instant::now(), fresh(30));
    let start = began.elapsed().as_secs_f64();
    let rules = RULES.iter().map(|rule| rule.0).chain(["ABCDEFGH"]);
    let slowest = rules.map(|rule| Job::new(rule, 30, 0.3, random).hunt(thirty.clone(), random).2);
    judge(
        "the slowest choice in ten hunts among 30 settings",
        start + slowest.fold(0.0, f64::max),
        "s",
        Bar::Under(1.0),
    );
}
