//! What the coordinator does with each entry from a node.

use super::Coordinator;
use super::cutoff::sigterm_in;
use super::watch::Watch;
use crate::agent::roster::ALONE;
use crate::said::SAID;
use rankle_diagnose::resources::forecast;
use rankle_model::fingerprint::Portrait;
use rankle_model::{Occasion, Usage};
use rankle_record::{Entry, Pulse};
use std::time::{Duration, Instant};

impl Coordinator {
    pub(super) fn hear(&mut self, mut entry: Entry, local: bool) {
        if let Some(lines) = self.desk.complete_entry(&mut entry) {
            self.journal.write(lines);
        }
        match entry {
            Entry::Pulse(pulse) => self.hear_pulse(pulse, local),
            Entry::Snapshot(snapshot) => {
                if let Some(watch) = self.watches.values_mut().find(|watch| watch.expects(snapshot.round)) {
                    watch.snapshot(snapshot);
                }
            }
            Entry::Departed { step, snapshot } => {
                self.watches
                    .entry(step)
                    .or_insert_with(|| Watch::new(step, &self.session))
                    .departed(snapshot);
            }
            Entry::Scene(scene) => {
                if local {
                    self.journal.write(Entry::Scene(scene.clone()));
                }
                let sigterm = sigterm_in(&scene);
                self.crashes.add(scene);
                sigterm.into_iter().for_each(|sigterm| self.hear_sigterm(sigterm));
            }
            Entry::Usage(usage) => {
                if local {
                    self.journal.write(Entry::Usage(usage.clone()));
                }
                match usage.occasion {
                    Occasion::Forecast => self.foretell(&usage),
                    Occasion::Failure | Occasion::Stall => self.crashes.usage.push(usage),
                    _ if !usage.requests.is_empty() => self.crashes.usage.push(usage),
                    _ => {}
                }
            }
            Entry::Launch(_) if local => self.journal.write(entry),
            Entry::Portrait(portrait) => {
                if local {
                    self.journal.write(Entry::Portrait(portrait.clone()));
                }
                self.portraits.push(portrait);
                // A script may make thousands of launches.
                if self.portraits.len() >= 64 && self.portraits.len().is_power_of_two() {
                    Portrait::keep_launches(&mut self.portraits, 8);
                }
            }
            Entry::Note(note) if self.warned.insert(note.clone()) => self.note(note),
            Entry::Order(order) if local => self.orders.1.write(Entry::Order(order)),
            Entry::Blind if std::mem::take(&mut self.session.pattern) => {
                // What the user meant by a stall can no longer be told.
                self.session.policy.kill = None;
                let note = "warning: --progress has lost sight of the output; other signs of progress count from now on, and the job will not be ended";
                self.note(note.to_owned());
            }
            Entry::Output { matches, last_line, ago } => {
                if matches > 0 {
                    self.matches.beat();
                    self.matched = self.matched.saturating_add(matches);
                }
                // A rank's supervisor is another process, and takes the reports in its file for output.
                let last_line = last_line.filter(|line| !SAID.has_quoted(line));
                self.last_line = last_line.map(|line| (line, Instant::now(), ago)).or(self.last_line.take());
            }
            _ => {}
        }
    }

    fn hear_pulse(&mut self, pulse: Pulse, local: bool) {
        self.without_ranks.take_if(|_| pulse.step != ALONE);
        let period = self.session.period().max(Duration::from_secs(15));
        let is_due = match pulse.ranks.is_empty() {
            true => pulse.ends_course() && self.courses_ended.insert(pulse.step),
            false => self.pulse_written.is_none_or(|at| at.elapsed() >= period),
        };
        if local && is_due {
            self.pulse_written = Some(Instant::now());
            self.journal.write(Entry::Pulse(pulse.clone()));
        }
        let is_not_first = !self.hosts.is_empty() || pulse.step != ALONE && self.matched > 0;
        if pulse.step != ALONE && !self.hosts.contains(&pulse.host) {
            self.hosts.insert(pulse.host.clone());
        }
        if let Some(at) = self.crashes.silences.iter().position(|silence| silence.host == pulse.host) {
            self.crashes.silences.remove(at);
            self.journal.write(Entry::Silent(self.crashes.silences.clone()));
            if self.crashes.silences.is_empty() {
                self.voice.say("every node is heard again".to_owned());
            }
        }
        if !pulse.ranks.is_empty() || self.watches.contains_key(&pulse.step) {
            let step = pulse.step;
            let watch = self.watches.entry(step).or_insert_with(|| Watch::new(step, &self.session));
            let was_live = watch.roll.live().next().is_some();
            let action = watch.pulse(pulse, local);
            let is_live = watch.roll.live().next().is_some();
            // Nothing tells whose lines have matched, so each step has to show again that it prints some.
            match (was_live, is_live) {
                (false, true) if is_not_first => watch.lines.take_over(self.matched),
                (true, false) if step != ALONE => {
                    let others = self.watches.iter_mut().filter(|(other, _)| **other != step);
                    others.for_each(|(_, other)| other.lines.take_over(self.matched));
                }
                _ => {}
            }
            action.into_iter().for_each(|action| self.act(action));
        }
    }

    /// Thousands of nodes may see the same thing coming, so only a much nearer ceiling is news.
    fn foretell(&mut self, usage: &Usage) {
        for forecast in forecast::all(usage) {
            let known = self.foretold.entry((usage.step, forecast.gauge.resource)).or_insert(f64::INFINITY);
            if forecast::is_news(forecast.left, *known) {
                *known = forecast.left;
                self.voice.warn(vec![forecast.warning(usage)]);
            }
        }
    }
}
