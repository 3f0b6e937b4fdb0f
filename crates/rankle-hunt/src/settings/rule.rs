//! A rule says under which settings the job cannot fail: "A and B", "A or B", "anything but C".

use std::iter::successors;

/// One bit for each setting.
pub type Set = u64;

pub fn members(set: Set) -> impl Iterator<Item = usize> {
    successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

/// The settings of a hunt.
#[derive(Clone)]
pub struct Space {
    /// For each setting, all that have its name.
    kin: Vec<Set>,
    pub names: usize,
}

impl Space {
    pub fn new(names: &[usize]) -> Space {
        let kin = |name| (0..names.len()).filter(|&other| names[other] == name).map(|at| 1 << at).sum();
        let mut space = Space { kin: names.iter().copied().map(kin).collect(), names: 0 };
        space.names = space.names_of(space.all()).count_ones() as usize;
        space
    }

    pub fn len(&self) -> usize {
        self.kin.len()
    }

    pub fn all(&self) -> Set {
        self.kin.iter().fold(0, |all, kin| all | kin)
    }

    pub fn kin(&self, setting: usize) -> Set {
        self.kin[setting]
    }

    /// The first setting of each name that occurs.
    pub fn names_of(&self, set: Set) -> Set {
        members(set).fold(0, |names, setting| names | 1 << self.kin[setting].trailing_zeros())
    }

    /// The other values of these settings' names.
    fn rivals(&self, set: Set) -> Set {
        members(set).fold(0, |rivals, setting| rivals | self.kin[setting] & !(1 << setting))
    }

    /// With one setting made in place of its rivals, or taken back.
    pub fn toggle(&self, point: Set, setting: usize) -> Set {
        point & !self.kin[setting] | !point & 1 << setting
    }

    /// With the first of `more` for each name that has no value yet.
    pub fn fill(&self, point: Set, more: Set) -> Set {
        members(more).fold(point, |point, at| if point & self.kin[at] == 0 { point | 1 << at } else { point })
    }
}

/// The job is safe when some term is met. A term asks for each of its settings to be made or, if that is
/// harmful, not to be made. No terms is "nothing helps".
///
/// Two rules that no trial can tell apart are equal, or they would share their probability for ever.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rule {
    pub terms: Vec<Set>,
    pub harmful: Set,
}

impl Rule {
    /// `None` for a rule under which the job never fails, or whose simplest form is another.
    pub fn new(space: &Space, mut terms: Vec<Set>, harmful: Set) -> Option<Rule> {
        terms.retain(|&term| space.rivals(term & !harmful) & term & !harmful == 0);
        let implied = |term: Set| term | space.rivals(term & !harmful) & harmful;
        terms.iter_mut().for_each(|term| *term &= !space.rivals(*term & !harmful));
        terms.sort_unstable();
        terms.dedup();
        let all = terms.clone();
        terms.retain(|&term| !all.iter().any(|&other| other != term && other & !implied(term) == 0));
        let harmful = harmful & terms.iter().fold(0, |all, term| all | term);
        // "Not this value, or not that one" always holds.
        let splits = |term: Set| space.rivals(term & harmful) & harmful & !term != 0;
        (!terms.iter().any(|&term| term == 0 || splits(term))).then_some(Rule { terms, harmful })
    }

    pub fn is_safe(&self, point: Set) -> bool {
        let unmet = !(point ^ self.harmful);
        self.terms.iter().any(|term| term & unmet == 0)
    }

    /// The settings that matter.
    pub fn support(&self) -> Set {
        self.terms.iter().fold(0, |all, term| all | term)
    }

    pub fn necessary(&self) -> Set {
        self.terms.iter().fold(self.support() & !self.harmful, |all, term| all & term)
    }

    /// The minimal sets with which it is safe, small ones first.
    pub fn sufficient(&self) -> Vec<Set> {
        let all = Vec::from_iter(self.terms.iter().map(|term| term & !self.harmful));
        let mut sets = all.clone();
        sets.retain(|&set| !all.iter().any(|&other| other != set && other & !set == 0));
        sets.sort_unstable_by_key(|set| (set.count_ones(), !set.reverse_bits()));
        sets.dedup();
        sets
    }

    /// The rules that one change makes of it.
    pub fn neighbours(&self, space: &Space) -> Vec<Rule> {
        let (support, mut found) = (self.support(), Vec::new());
        let terms = || self.terms.iter().copied();
        let one = |chosen: Set, new: Set| terms().map(move |term| if term == chosen { new } else { term });
        let mut add = |terms: Vec<Set>, harmful: Set| found.extend(Rule::new(space, terms, harmful));
        for old in members(support).map(|setting| 1 << setting) {
            add(terms().map(|term| term & !old).collect(), self.harmful);
            add(terms().filter(|term| term & old == 0).collect(), self.harmful);
            terms().for_each(|term| add(one(term, term & !old).collect(), self.harmful));
        }
        for chosen in terms() {
            add(terms().filter(|&term| term != chosen).collect(), self.harmful);
        }
        for new in members(space.all()).map(|setting| 1 << setting) {
            let ways = if support & new == 0 { 2 } else { 1 };
            for harmful in [self.harmful, self.harmful | new].into_iter().take(ways) {
                add(terms().map(|term| term | new).collect(), harmful);
                add(terms().chain([new]).collect(), harmful);
                terms().for_each(|term| add(one(term, term | new).collect(), harmful));
                for old in members(support).map(|setting| 1 << setting) {
                    let swapped =
                        || terms().map(|term| if term & old == 0 { term } else { term ^ old | new });
                    add(swapped().collect(), harmful);
                    add(swapped().chain(terms()).collect(), harmful);
                }
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::{HashMap, HashSet};

    #[test]
    fn rules_that_no_trial_tells_apart_are_equal() {
        let space = Space::new(&[0, 0, 0, 1, 2]);
        let points = Vec::from_iter((0..32).filter(|&point| space.rivals(point) & point == 0));
        let mut rules = HashSet::from([Rule::default()]);
        for _ in 0..4 {
            rules.extend(Vec::from_iter(rules.iter().flat_map(|rule| rule.neighbours(&space))));
        }
        assert!(rules.len() > 500);
        let mut known = HashMap::new();
        for rule in &rules {
            let table = Vec::from_iter(points.iter().map(|&point| rule.is_safe(point)));
            assert!(table.contains(&false), "{rule:?}");
            assert_eq!(known.insert(table, rule), None, "{rule:?}");
        }
    }

    #[test]
    fn either_of_two_is_not_necessary() {
        let rule = Rule::new(&Space::new(&[0, 1, 2, 3]), vec![0b1011, 0b1101], 0b1000).unwrap();
        assert_eq!((rule.necessary(), rule.sufficient()), (0b1, vec![0b011, 0b101]));
        assert_eq!([0b011, 0b110, 0b1111].map(|point| rule.is_safe(point)), [true, false, false]);
    }
}
