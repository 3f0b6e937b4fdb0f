//! The hunt's loop: choose a trial, start it, and take in what has ended.

use super::arguments::Limits;
use super::cost;
use super::history::{History, Search};
use super::launch::Launcher;
use super::plan::{Plan, Point, Space};
use super::store::{Entry, Store};
use super::verdict::{Ending, Verdict};
use super::work::LENT;
use crate::complain;
use crate::nodes::child::is_interrupted;
use anyhow::Result;
use rankle_model::span;
use rankle_report::hunt::{Stop, percent};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// After this many trials that could not run and none that could, the hunt tries the ends of its list.
const BAD_START: usize = 3;
/// After this many in a row it stops: of lost trials, and of any that could not run.
const LOST_IN_A_ROW: usize = 5;
const UNRUN_IN_A_ROW: usize = 40;
/// How long Ctrl-C waits for the trials to end, after their grace.
const FAREWELL: Duration = Duration::from_secs(20);

pub struct Driver<'a> {
    plan: &'a Plan,
    /// The same without its secrets, for what is printed.
    shown: &'a Space,
    store: &'a Store,
    pub history: History,
    pub search: Search,
    launcher: Launcher<'a>,
    /// When a trial last began or ended.
    changed: Instant,
    /// The open trials that have been told to end.
    stopped: HashSet<usize>,
    lent: HashSet<String>,
}

impl<'a> Driver<'a> {
    pub fn new(
        plan: &'a Plan,
        shown: &'a Space,
        store: &'a Store,
        mut history: History,
        limits: Limits,
    ) -> Result<Self> {
        store.append(&Entry::Started(limits))?;
        history.apply(Entry::Started(limits));
        let (search, launcher) = (Search::new(plan, &history), Launcher::new(plan, store));
        let (changed, stopped, lent) = (Instant::now(), HashSet::new(), HashSet::new());
        Ok(Driver { plan, shown, store, history, search, launcher, changed, stopped, lent })
    }

    fn note(&mut self, entry: Entry) -> Result<()> {
        self.store.append(&entry)?;
        self.history.apply(entry);
        self.changed = Instant::now();
        Ok(())
    }

    pub fn drive(&mut self) -> Result<Stop> {
        for (number, trial) in self.history.open() {
            complain(&format!("trial {number}, {}: taking it over", self.shown.describe(&trial.point)));
        }
        // Anything may have replaced a build in a shared place since.
        if self.plan.rebuild {
            self.forget_builds()?;
        }
        self.collect()?;
        let stop = loop {
            let obstacle = self.fill()?;
            if is_interrupted() {
                self.stop_all();
                let until = Instant::now() + self.plan.watch.grace + FAREWELL;
                while self.history.open().next().is_some() && Instant::now() < until {
                    self.wait_while(|| Instant::now() < until)?;
                }
                break Stop::Interrupted;
            }
            if self.history.open().next().is_none() {
                match obstacle {
                    Some(stop) => break stop,
                    None => continue,
                }
            }
            if obstacle == Some(Stop::Finished) && self.search.answer().is_decided() {
                self.stop_all();
            }
            self.wait_while(|| !is_interrupted())?;
        };
        if stop == Stop::Finished || stop == Stop::Stuck {
            // Trees take room, and what kept builds from running may be in them.
            let _ = std::fs::remove_dir_all(self.store.trees());
            if stop == Stop::Stuck {
                self.forget_builds()?;
            }
        }
        self.note(Entry::Stopped(stop))?;
        Ok(stop)
    }

    /// Starts trials until there is no room, or else says why it starts no more.
    fn fill(&mut self) -> Result<Option<Stop>> {
        while self.history.open().count() < self.history.limits.parallel() && !is_interrupted() {
            let point = match self.choose() {
                Ok(point) => point,
                Err(stop) => return Ok(Some(stop)),
            };
            let begun = self.history.done() + self.history.open().count();
            if self.history.limits.max_trials.is_some_and(|most| begun >= most as usize) {
                return Ok(Some(Stop::MaxTrials));
            }
            let Ok(allowance) = cost::allowance(self.plan, &self.history, &point) else {
                return Ok(Some(Stop::Budget));
            };
            // A queue that refuses one more job may take it when another has ended.
            if !self.begin(point, allowance)? {
                break;
            }
        }
        Ok(None)
    }

    fn choose(&mut self) -> Result<Point, Stop> {
        let (history, running) = (&self.history, self.history.running());
        let has_run = history.ended().any(|(.., ending)| ending.counts());
        let Some(point) = self.search.next(&running) else {
            return Err(if has_run || !running.is_empty() { Stop::Finished } else { Stop::Stuck });
        };
        let streak = Vec::from_iter(history.streak.iter().map(|number| &history.trials[number]));
        let is_lost = |ending: &Ending| matches!(ending.verdict, Verdict::Lost(_));
        let lost = streak.iter().rev().take_while(|trial| trial.ending.as_ref().is_some_and(is_lost)).count();
        if lost >= LOST_IN_A_ROW || streak.len() >= UNRUN_IN_A_ROW {
            return Err(Stop::Stuck);
        }
        if has_run || streak.len() - lost < BAD_START {
            return Ok(point);
        }
        let ends = match self.shown {
            Space::Settings { .. } => vec![vec![]],
            Space::Sizes(_) => vec![vec![0]],
            versions => vec![vec![versions.labels().len() - 1], vec![0]],
        };
        let is_new = |end: &Point| !running.contains(end) && streak.iter().all(|trial| trial.point != *end);
        ends.into_iter().find(is_new).ok_or(Stop::Stuck)
    }

    /// Returns false if the queue has refused it.
    fn begin(&mut self, point: Point, allowance: Option<f64>) -> Result<bool> {
        let trial = self.history.next_number();
        // Another folder may have a hunt of the same name.
        let mark = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros();
        let job = self.plan.sbatch.as_ref().map(|_| format!("rankle-{}-{trial}-{mark:05x}", self.store.name));
        self.launcher.prepare(trial)?;
        self.note(Entry::Chosen { trial, point: point.clone(), job })?;
        let what = format!("trial {trial}, {}", self.shown.describe(&point));
        let is_made = self.plan.build.is_some() || matches!(self.shown, Space::Commits(_));
        if is_made && (!self.history.built.contains(&point[0]) || self.launcher.lacks_tree(&point)) {
            if self.plan.build.is_some() {
                complain(&format!("{what}: building"));
            }
            if let Some(ending) = self.build(trial, &point)? {
                return self.end(trial, ending).map(|()| true);
            }
        }
        match self.launcher.start(trial, &self.history, allowance)? {
            Ok(Some(id)) => complain(&format!("{what}: submitted as job {id}")),
            Ok(None) => complain(&format!("{what}: running")),
            Err(verdict) => return self.end(trial, verdict.into()).map(|()| false),
        }
        Ok(true)
    }

    fn forget_builds(&mut self) -> Result<()> {
        self.history
            .built
            .clone()
            .into_iter()
            .try_for_each(|at| self.note(Entry::Built { at, is_whole: false }))
    }

    /// Returns the trial's ending if the build fails.
    fn build(&mut self, trial: usize, point: &Point) -> Result<Option<Ending>> {
        if self.plan.rebuild {
            self.forget_builds()?;
        } else if self.history.built.contains(&point[0]) {
            self.note(Entry::Built { at: point[0], is_whole: false })?;
        }
        let ending = self.launcher.build(trial, point)?;
        if ending.verdict != Verdict::Passed {
            return Ok(Some(ending));
        }
        let lent = std::fs::read_to_string(self.store.trial(trial).0.join(LENT)).unwrap_or_default();
        for file in lent.lines().filter(|file| self.lent.insert(file.to_string())) {
            complain(&format!(
                "{file} is neither tracked nor built, so the commits run with the one in your checkout"
            ));
        }
        self.note(Entry::Built { at: point[0], is_whole: true }).map(|()| None)
    }

    fn end(&mut self, trial: usize, ending: Ending) -> Result<()> {
        self.note(Entry::Ended { trial, ending: ending.clone() })?;
        let point = &self.history.trials[&trial].point;
        self.search.observe(point, &ending, &self.history.signatures);
        let time = span(ending.seconds);
        let mut outcome = match &ending.verdict {
            Verdict::Passed => format!("passed in {time}"),
            Verdict::Failed(signature) => format!("failed after {time}: {signature}"),
            Verdict::SetAside(why) => format!("set aside: {why}"),
            Verdict::Lost(_) if self.stopped.contains(&trial) => "stopped".to_owned(),
            Verdict::Lost(why) => format!("not counted: {why}"),
        };
        if ending.counts() && !self.history.signatures.is_empty() {
            outcome += &format!("; {} sure so far", percent(self.search.answer().confidence()));
        }
        complain(&format!("trial {trial}, {}: {outcome}", self.shown.describe(point)));
        // The hunt's own doing is no sign of trouble.
        self.history.streak.retain(|number| !self.stopped.contains(number));
        Ok(())
    }

    /// Returns whether any trial has ended.
    fn collect(&mut self) -> Result<bool> {
        let least = Duration::from_secs(if self.stopped.is_empty() { 5 } else { 1 });
        self.launcher.look_at_queue(
            &self.history,
            (self.changed.elapsed() / 4).clamp(least, Duration::from_secs(120)),
        );
        let ended = |(number, trial): (usize, &super::history::Trial)| {
            Some((number, self.launcher.ending(number, trial.job.as_ref())?))
        };
        let ended = Vec::from_iter(self.history.open().filter_map(ended));
        let any = !ended.is_empty();
        ended.into_iter().try_for_each(|(trial, ending)| self.end(trial, ending)).map(|()| any)
    }

    /// Until a trial ends. The longer nothing has happened, the more seldom it looks.
    fn wait_while(&mut self, is_patient: impl Fn() -> bool) -> Result<()> {
        let (least, most) = if self.plan.sbatch.is_some() { (100, 10_000) } else { (1, 500) };
        while !self.collect()? && is_patient() {
            let pause = (self.changed.elapsed() / 20)
                .clamp(Duration::from_millis(least), Duration::from_millis(most));
            let until = Instant::now() + pause;
            while Instant::now() < until && is_patient() {
                std::thread::sleep(pause.min(Duration::from_millis(100)));
            }
        }
        Ok(())
    }

    fn stop_all(&mut self) {
        for (number, trial) in self.history.open().filter(|(number, _)| self.stopped.insert(*number)) {
            self.launcher.stop(number, trial.job.as_ref());
            self.changed = Instant::now();
        }
    }
}
