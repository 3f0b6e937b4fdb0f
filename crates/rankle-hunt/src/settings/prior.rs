//! How plausible each rule is before any trial. Simple rules are likelier, but not by so much that a
//! second or third setting would be dismissed untried.

use super::rule::{Rule, Set, Space, members};
use fastrand::Rng;

/// That a setting which matters is harmful, and how many settings' worth of evidence that is. One that is
/// harmful makes a second likelier.
const HARM: f64 = 0.18;
const HARM_WEIGHT: f64 = 2.0;
/// People hunt since the job fails as it is.
const SAFE_AS_IT_IS: f64 = 0.4;
/// The shares of "all of these", "any of these", "these and any of those", and the rest.
const FORMS: [f64; 4] = [0.55, 0.2, 0.15, 0.1];

/// The probability that so many names matter.
pub fn of_count(names: usize) -> f64 {
    [0.22, 0.19, 0.28].get(names).copied().unwrap_or_else(|| 0.15 * (3.0 / names as f64).powi(3))
}

fn choices(of: usize, take: usize) -> f64 {
    (0..take).map(|taken| (of - taken) as f64 / (take - taken) as f64).product()
}

pub fn of_rule(space: &Space, rule: &Rule) -> f64 {
    let (support, names) = (rule.support(), space.names_of(rule.support()));
    let count = names.count_ones() as usize;
    let values = members(names).map(|name| {
        let all = space.kin(name);
        let (offered, used) = (all.count_ones() as usize, (all & support).count_ones() as usize);
        1.0 / offered as f64 / choices(offered, used)
    });
    let rising =
        |share: f64, count: u32| (0..count).map(|at| share * HARM_WEIGHT + at as f64).product::<f64>();
    let [harm, help] = [rule.harmful, support & !rule.harmful].map(|set| space.names_of(set).count_ones());
    let signs = rising(HARM, harm) * rising(1.0 - HARM, help) / rising(1.0, harm + help);
    let at_rest = if rule.is_safe(0) { SAFE_AS_IT_IS } else { 1.0 };
    let form = of_form(rule.terms.iter().map(|&term| space.names_of(term)).collect(), count);
    of_count(count) / choices(space.names, count) * values.product::<f64>() * signs * form * at_rest
}

/// The share of one way to join `count` names.
fn of_form(mut terms: Vec<Set>, count: usize) -> f64 {
    terms.sort_unstable();
    terms.dedup();
    let common = terms.iter().fold(Set::MAX, |all, term| all & term);
    let is_any = terms.iter().all(|term| (term & !common).count_ones() == 1);
    let [all, any, both, other] = FORMS;
    match (count, terms.len()) {
        (..2, _) => 1.0,
        (2, 1) => all / (all + any),
        (2, _) if is_any => any / (all + any),
        (_, 1) => all,
        _ if is_any && common == 0 => any,
        _ if is_any => both / (count - 2) as f64 / choices(count, common.count_ones() as usize),
        // Each further term is one of all subsets. Were it cheaper, a term could be added for every lucky pass.
        (_, terms) => {
            other / 4.0 / 8f64.powi(count.saturating_sub(3) as i32) / 2f64.powi((count * (terms - 2)) as i32)
        }
    }
}

/// A rule on `count` names, drawn roughly as the prior would.
pub fn draw(space: &Space, count: usize, rng: &mut Rng) -> Option<Rule> {
    let mut names = Vec::from_iter(members(space.names_of(space.all())));
    rng.shuffle(&mut names);
    let value = |&name: &usize| Some(1 << rng.choice(Vec::from_iter(members(space.kin(name))))?);
    let settings: Vec<Set> = names.get(..count)?.iter().filter_map(value).collect();
    let harmful = settings.iter().filter(|_| rng.f64() < HARM).sum();
    let (first, rest) = settings.split_at(rng.usize(1..count - 1));
    let (first, form): (Set, _) = (first.iter().sum(), rng.f64());
    let terms = match FORMS
        .iter()
        .scan(0.0, |sum, share| Some(std::mem::replace(sum, *sum + share) + share))
        .position(|sum| form < sum)
    {
        Some(0) => vec![settings.iter().sum()],
        Some(1) => settings.clone(),
        Some(2) => rest.iter().map(|one| first | one).collect(),
        _ => vec![first, rest.iter().sum()],
    };
    Rule::new(space, terms, harmful)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_further_term_costs_more_than_a_lucky_pass_gains() {
        let space = Space::new(&Vec::from_iter(0..30));
        let prior = |terms: &[Set]| of_rule(&space, &Rule::new(&space, terms.to_vec(), 0).unwrap());
        assert!(prior(&[0b000111, 0b111000, 0b011110]) < prior(&[0b000111, 0b111000]) / 50.0);
    }
}
