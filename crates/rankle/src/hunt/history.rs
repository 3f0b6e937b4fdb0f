//! What a hunt's journal says has happened, and what follows from that.

use super::arguments::Limits;
use super::plan::{Plan, Point, Space};
use super::store::{Entry, Head, Store};
use super::verdict::{Ending, Verdict};
use anyhow::Result;
use rankle_hunt::ordered::Ordered;
use rankle_hunt::settings::Settings;
use rankle_hunt::{Hunt, Outcome};
use rankle_report::hunt::{Answer, Stop};
use std::collections::{BTreeMap, BTreeSet};

pub struct Trial {
    pub point: Point,
    pub job: Option<String>,
    pub ending: Option<Ending>,
}

impl Ending {
    /// Whether the job itself has passed or failed.
    pub fn counts(&self) -> bool {
        matches!(self.verdict, Verdict::Passed | Verdict::Failed(_))
    }
}

#[derive(Default)]
pub struct History {
    /// By number.
    pub trials: BTreeMap<usize, Trial>,
    /// Their numbers, in the order in which they ended.
    order: Vec<usize>,
    /// The latest of those, if none of them counts.
    pub streak: Vec<usize>,
    pub signatures: Vec<String>,
    pub built: BTreeSet<usize>,
    pub limits: Limits,
    pub stop: Option<Stop>,
}

impl History {
    pub fn read(store: &Store) -> Result<(Head, History)> {
        let ((head, entries), mut history) = (store.read()?, History::default());
        let places = head.plan.space.labels().len();
        let fits = |point: &Point| {
            point.iter().all(|&at| at < places)
                && (point.len() == 1 || matches!(head.plan.space, Space::Settings { .. }))
        };
        let is_sound = |entry: &Entry| !matches!(entry, Entry::Chosen { point, .. } if !fits(point));
        entries.filter(is_sound).for_each(|entry| history.apply(entry));
        Ok((head, history))
    }

    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Started(limits) => (self.limits, self.stop, self.streak) = (limits, None, Vec::new()),
            Entry::Chosen { trial, point, job } => {
                _ = self.trials.insert(trial, Trial { point, job, ending: None })
            }
            Entry::Built { at, is_whole: true } => _ = self.built.insert(at),
            Entry::Built { at, is_whole: false } => _ = self.built.remove(&at),
            Entry::Ended { trial: number, ending } => {
                let Some(trial) = self.trials.get_mut(&number).filter(|trial| trial.ending.is_none()) else {
                    return;
                };
                if let Verdict::Failed(signature) = &ending.verdict
                    && !self.signatures.contains(signature)
                {
                    self.signatures.push(signature.clone());
                }
                if ending.counts() {
                    self.streak.clear()
                } else {
                    self.streak.push(number)
                }
                trial.ending = Some(ending);
                self.order.push(number);
            }
            Entry::Stopped(stop) => {
                self.stop = Some(stop);
                // What kept all of these from running was not in what they tried, and may have been put right.
                for number in self.streak.iter().filter(|_| stop == Stop::Stuck) {
                    if let Some(ending) = self.trials.get_mut(number).and_then(|trial| trial.ending.as_mut())
                        && let Verdict::SetAside(why) = &ending.verdict
                    {
                        ending.verdict = Verdict::Lost(why.clone());
                    }
                }
            }
        }
    }

    /// Each with its number, in the order in which they ended.
    pub fn ended(&self) -> impl DoubleEndedIterator<Item = (usize, &Point, &Ending)> + Clone {
        self.order.iter().filter_map(|number| {
            let trial = &self.trials[number];
            Some((*number, &trial.point, trial.ending.as_ref()?))
        })
    }

    pub fn open(&self) -> impl Iterator<Item = (usize, &Trial)> {
        self.trials.iter().filter(|(_, trial)| trial.ending.is_none()).map(|(number, trial)| (*number, trial))
    }

    pub fn running(&self) -> Vec<Point> {
        self.open().map(|(_, trial)| trial.point.clone()).collect()
    }

    /// The trials that have ended and were not lost.
    pub fn done(&self) -> usize {
        self.ended().filter(|(.., ending)| !matches!(ending.verdict, Verdict::Lost(_))).count()
    }

    pub fn next_number(&self) -> usize {
        self.trials.last_key_value().map_or(1, |(number, _)| number + 1)
    }

    /// Takes in the results that trials have written while no hunt was there to note them.
    pub fn catch_up(&mut self, store: &Store) {
        let ended = |(trial, _)| Some(Entry::Ended { trial, ending: store.trial(trial).ending()? });
        Vec::from_iter(self.open().filter_map(ended)).into_iter().for_each(|entry| self.apply(entry));
    }
}

/// Either kind of inference.
pub enum Search {
    Settings(Box<Settings>),
    Ordered(Box<Ordered>),
}

impl Search {
    pub fn new(plan: &Plan, history: &History) -> Search {
        let confidence = history.limits.confidence();
        let mut search = match &plan.space {
            Space::Settings { settings, .. } => {
                let mut names = Vec::from_iter(settings.iter().map(|setting| &setting.name));
                names.sort();
                names.dedup();
                let numbers =
                    settings.iter().map(|setting| names.partition_point(|name| **name < setting.name));
                Search::Settings(Settings::new(&Vec::from_iter(numbers), confidence).into())
            }
            Space::Sizes(sizes) => Search::Ordered(Ordered::sizes(sizes, confidence).into()),
            versions => Search::Ordered(Ordered::versions(versions.labels().len(), confidence).into()),
        };
        history.ended().for_each(|(_, point, ending)| search.observe(point, ending, &history.signatures));
        search
    }

    pub fn observe(&mut self, point: &Point, ending: &Ending, signatures: &[String]) {
        let outcome = match &ending.verdict {
            Verdict::Passed => Outcome::Passed,
            Verdict::Failed(text) => {
                Outcome::Failed(signatures.iter().take_while(|known| *known != text).count())
            }
            Verdict::SetAside(_) => Outcome::SetAside,
            Verdict::Lost(_) => return,
        };
        match self {
            Search::Settings(hunt) => hunt.observe(point, outcome, ending.seconds),
            Search::Ordered(hunt) => hunt.observe(&point[0], outcome, ending.seconds),
        }
    }

    pub fn next(&mut self, running: &[Point]) -> Option<Point> {
        match self {
            Search::Settings(hunt) => hunt.next(running),
            Search::Ordered(hunt) => hunt.next(&running.concat()).map(|at| vec![at]),
        }
    }

    pub fn answer(&self) -> Answer {
        match self {
            Search::Settings(hunt) => Answer::Settings(hunt.answer()),
            Search::Ordered(hunt) => Answer::Ordered(hunt.answer()),
        }
    }

    pub fn trials_left(&self) -> usize {
        match self {
            Search::Settings(hunt) => hunt.trials_left(),
            Search::Ordered(hunt) => hunt.trials_left(),
        }
    }
}
