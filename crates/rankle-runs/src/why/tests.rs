//! Seeded campaigns of experiments, in which the cause is known.

use super::*;
use crate::{Imported, Pool, Row, Source};
use fastrand::Rng;

type Factors = Vec<(String, String)>;

fn table(runs: impl Iterator<Item = (Factors, bool)>) -> Table {
    let run = |(day, (factors, failed)): (usize, (Factors, bool))| {
        let outcome = if failed { Outcome::Failed("hang".to_owned().into()) } else { Outcome::Passed };
        let row = Row { at: Some(day as f64 * 86_400.0), outcome, source: Source::Sheet, ..Row::default() };
        Imported { row, factors: factors.into_iter().collect(), ..Imported::default() }
    };
    Table::new(Pool::default(), Vec::new(), runs.enumerate().map(run).collect())
}

fn factors(pairs: &[(&str, &dyn ToString)]) -> Factors {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

fn name<'a>(lead: &Lead<'a>) -> &'a str {
    lead.key.map_or("time", |key| &key.name)
}

/// Forty runs with twenty switches and a size. `V_1` mostly follows `V_0`. Gives the factors that are named.
fn named(seed: u64, chance: fn(bool) -> f64) -> Vec<String> {
    let mut random = Rng::with_seed(seed);
    let table = table((0..40).map(|_| {
        let mut switches = Vec::from_iter((0..20).map(|_| random.bool()));
        switches[1] = switches[0] != (random.f64() < 0.15);
        let mut factors =
            Vec::from_iter(switches.iter().enumerate().map(|(at, on)| (format!("V_{at}"), on.to_string())));
        factors.push(("nodes".to_owned(), (1 << random.u32(0..8)).to_string()));
        (factors, random.f64() < chance(switches[0]))
    }));
    let leads = why(&table, &|_| true).leads;
    leads.iter().filter(|lead| lead.p <= SIGNIFICANT).map(|lead| name(lead).to_owned()).collect()
}

#[test]
fn an_innocent_factor_is_seldom_named_and_a_cause_mostly_is() {
    let by_chance = (0..400).filter(|&seed| !named(seed, |_| 0.3).is_empty()).count();
    let caused = Vec::from_iter((0..400).map(|seed| named(seed, |on| if on { 0.7 } else { 0.03 })));
    let found = caused.iter().filter(|names| names.contains(&"V_0".to_owned())).count();
    let wronged = caused.iter().filter(|names| names.iter().any(|name| name != "V_0")).count();
    println!("of 400: {by_chance} name a factor by chance; {found} find the cause, {wronged} name another");
    assert!(by_chance <= 26 && found >= 340 && wronged <= 40, "{by_chance} {found} {wronged}");
}

#[test]
fn a_variable_that_came_with_an_upgrade_is_to_be_changed_back() {
    let run = |late: bool| {
        (factors(&[("FI_X", &if late { "hybrid" } else { "hardware" }), ("system", &late)]), late)
    };
    let table = table((0..14).map(|day| run(day >= 7)));
    let why = why(&table, &|_| true);
    let [lead] = &why.leads[..] else { panic!("{} leads", why.leads.len()) };
    assert_eq!(
        (why.verdict, name(lead), &lead.condition),
        (Verdict::Found, "FI_X", &Condition::Is("hybrid".into()))
    );
    let confounded = Vec::from_iter(lead.confounded.iter().map(|(relation, other)| (*relation, name(other))));
    assert_eq!(confounded, [(Relation::Same, "system"), (Relation::Same, "time")]);
    let next = why.next.unwrap();
    assert!(matches!(&next.set[..], [(key, value)] if key.name == "FI_X" && value == "hardware"));
    assert!(matches!(next.purpose, Purpose::Separate(fixed, _) if fixed.len() == 2));
}

#[test]
fn a_failed_run_is_repeated_as_it_was_only_if_the_site_has_changed_since() {
    let next_value = |other: &str, values: [&str; 2], failed: &[bool]| {
        let run = |&bad: &bool| (factors(&[("FI_X", &bad), (other, &values[usize::from(bad)])]), bad);
        let table = table(failed.iter().map(run));
        why(&table, &|_| true).next.unwrap().set[0].1.clone()
    };
    assert_eq!(next_value("DB_URL", ["none", "x://[hidden]@db"], &[true, false].repeat(7)), "false");
    assert_eq!(next_value("system", ["new", "old"], &[[true; 7], [false; 7]].concat()), "true");
}

#[test]
fn a_threshold_is_found_and_explains_what_only_follows_it() {
    let table = table((0..80).map(|day| {
        let nodes = [64, 256, 4096, 8192][day % 4];
        let is_large = (nodes > 256) != (day % 5 == 0);
        (factors(&[("nodes", &nodes), ("queue", &if is_large { "large" } else { "small" })]), nodes > 256)
    }));
    let why = why(&table, &|_| true);
    let lead = &why.leads[0];
    assert_eq!((why.leads.len(), &lead.condition), (1, &Condition::AtLeast("4096".into())));
    assert!(matches!(&lead.confounded[..], [(Relation::Explained, other)] if name(other) == "queue"));
    let next = why.next.unwrap();
    assert!(next.set[0].1 == "1024" && next.hunt.unwrap().contains("scale --from 256 --to 4096"));
}

#[test]
fn versions_are_in_the_order_of_their_releases() {
    let condition = |name: &str, values: [&str; 4]| {
        let table = table((0..32).map(|day| (factors(&[(name, &values[day % 4])]), day % 4 >= 2)));
        why(&table, &|_| true).leads.remove(0).condition
    };
    let from = |value: &str| Condition::AtLeast(value.into());
    assert_eq!(condition("UCX", ["1.8", "1.9", "1.11", "1.12"]), from("1.11"));
    assert_eq!(condition("solver", ["1.8.1", "1.9", "1.10.0", "v2.0.1"]), from("1.10.0"));
    assert_eq!(condition("cfl", ["0.25", "0.5", "1.25", "1.5"]), from("1.25"));
    assert!(matches!(condition("x", ["1.8", "1.9", "1.11", "1.12"]), Condition::Is(_) | Condition::IsNot(_)));
}

#[test]
fn two_causes_are_both_named() {
    let run = |day: usize| (factors(&[("A_X", &(day % 2)), ("B_X", &(day / 2 % 2))]), day % 4 == 3);
    let table = table((0..48).map(run));
    let leads = why(&table, &|_| true).leads;
    assert!(leads.len() == 2 && leads.iter().all(|lead| lead.p < 0.01 && lead.confounded.is_empty()));
}

#[test]
fn it_says_when_the_runs_cannot_tell() {
    let verdict = |failed: &[bool], varies: bool| {
        let run = |(day, failed): (usize, &bool)| (factors(&[("A_X", &(varies && day % 2 == 0))]), *failed);
        why(&table(failed.iter().enumerate().map(run)), &|_| true).verdict
    };
    assert_eq!(verdict(&[], true), Verdict::NoFailure);
    assert_eq!(verdict(&[true; 4], true), Verdict::NoPass);
    assert_eq!(verdict(&[true, false, true, false], true), Verdict::TooFew);
    assert_eq!(verdict(&[true, false, true, false], false), Verdict::NothingVaries);
    assert_eq!(verdict(&[true, true, false, false].repeat(6), true), Verdict::Nothing);
}
