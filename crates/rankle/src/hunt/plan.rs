//! What a hunt tries, and how. Two commands with the same plan are the same hunt.

use super::arguments::{Action, Course, Trials, Watch};
use super::{between, fill, git};
use anyhow::{Context, Result, bail, ensure};
use rankle_hunt::ordered::MOST_SIZES;
use rankle_hunt::settings::MOST;
use rankle_model::fingerprint::UNSET;
use rankle_watch::{Secrets, own_environment};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const MOST_VALUES: usize = 100_000;

/// Places in the plan's list: of the settings that are on, or of the one size or version.
pub type Point = Vec<usize>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub space: Space,
    pub directory: PathBuf,
    pub command: Vec<String>,
    pub setup: Option<String>,
    pub build: Option<String>,
    /// Each build replaces the one before.
    pub rebuild: bool,
    /// `None` when the trials run here.
    pub sbatch: Option<Vec<String>>,
    pub timeout: Option<Duration>,
    pub watch: Watch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Space {
    /// With the differences between two runs that are no variables.
    Settings {
        settings: Vec<Setting>,
        untried: Vec<String>,
    },
    Sizes(Vec<u64>),
    Values(Vec<String>),
    Commits(git::Range),
}

/// A variable's value with the setting and without it. `None` is no such variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub on: Option<String>,
    pub off: Option<String>,
}

impl Setting {
    fn label(&self) -> String {
        format!("{}={}", self.name, self.on.as_deref().unwrap_or(UNSET))
    }
}

impl Space {
    pub fn kind(&self) -> &'static str {
        match self {
            Space::Settings { .. } => "settings",
            Space::Sizes(_) => "scale",
            Space::Values(_) | Space::Commits(_) => "versions",
        }
    }

    /// What the places stand for.
    pub fn labels(&self) -> Vec<String> {
        match self {
            Space::Settings { settings, .. } => settings.iter().map(Setting::label).collect(),
            Space::Sizes(sizes) => sizes.iter().map(u64::to_string).collect(),
            Space::Values(values) | Space::Commits(git::Range { commits: values, .. }) => values.clone(),
        }
    }

    /// What `{}` stands for.
    pub fn value(&self, point: &Point) -> Option<String> {
        match self {
            Space::Settings { .. } => None,
            Space::Sizes(sizes) => Some(sizes[point[0]].to_string()),
            Space::Values(values) | Space::Commits(git::Range { commits: values, .. }) => {
                Some(values[point[0]].clone())
            }
        }
    }

    /// `size`, `version` or `commit`.
    pub fn noun(&self) -> &'static str {
        match self {
            Space::Settings { .. } => "setting",
            Space::Sizes(_) => "size",
            Space::Values(_) => "version",
            Space::Commits(_) => "commit",
        }
    }

    pub fn describe(&self, point: &Point) -> String {
        match self {
            Space::Settings { .. } if point.is_empty() => "no setting".to_owned(),
            Space::Settings { settings, .. } => {
                Vec::from_iter(point.iter().map(|&at| settings[at].label())).join(" ")
            }
            Space::Commits(range) => format!("commit {:.10}", range.commits[point[0]]),
            _ => format!("{} {}", self.noun(), self.value(point).unwrap_or_default()),
        }
    }

    /// For each setting, the value that it would have if it were switched.
    pub fn withheld(&self, point: &Point) -> Vec<(String, String)> {
        let Space::Settings { settings, .. } = self else { return Vec::new() };
        let other = |(at, Setting { name, on, off }): (usize, &Setting)| {
            Some((name.clone(), if point.contains(&at) { off } else { on }.clone()?))
        };
        settings.iter().enumerate().filter_map(other).collect()
    }

    /// Each variable that the hunt decides on.
    pub fn variables(&self, point: &Point) -> Vec<(String, Option<String>)> {
        let Space::Settings { settings, .. } = self else { return Vec::new() };
        let off = settings.iter().map(|setting| (setting.name.clone(), setting.off.clone()));
        let on = point.iter().map(|&at| (settings[at].name.clone(), settings[at].on.clone()));
        BTreeMap::from_iter(off.chain(on)).into_iter().collect()
    }
}

impl Plan {
    /// Also returns the limits, and whether to start anew.
    pub fn new(action: Action) -> Result<(Plan, Course, bool)> {
        let (space, build, rebuild, trials) = match action {
            Action::Settings { tries, between, trials } => (settings(tries, &between)?, None, false, trials),
            Action::Scale { from, to, sizes, trials } => (scale(from.zip(to), sizes)?, None, false, trials),
            Action::Versions { git: Some(range), build, rebuild, trials, .. } => {
                (Space::Commits(git::Range::new(&range)?), build, rebuild, trials)
            }
            Action::Versions { values, build, rebuild, trials, .. } => {
                // A job that does not choose among the builds can only run the latest.
                let is_shared = !trials.command.iter().chain(&trials.setup).any(|text| fill::has_value(text));
                let rebuild = rebuild || build.is_some() && is_shared;
                (versions(values)?, build, rebuild, trials)
            }
            _ => unreachable!("the other actions have no plan of their own"),
        };
        let Trials { course, fresh, setup, slurm, sbatch, timeout, watch, command } = trials;
        let options = shlex::split(&sbatch.join(" ")).context("a quote in --sbatch is not closed")?;
        let sbatch = (slurm || !sbatch.is_empty()).then_some(options);
        let directory = std::env::current_dir().context("cannot tell the working directory")?;
        let mut plan = Plan { space, directory, command, setup, build, rebuild, sbatch, timeout, watch };
        if let Space::Commits(range) = &plan.space {
            plan.command
                .iter_mut()
                .chain(&mut plan.setup)
                .chain(&mut plan.build)
                .for_each(|text| range.anchor(text));
        }
        plan.check()?;
        Ok((plan, course, fresh))
    }

    /// The words and shell commands that a trial runs.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        self.command.iter().chain(&self.setup).chain(&self.build)
    }

    /// What may make every trial the same.
    pub fn doubt(&self) -> Option<String> {
        let Space::Commits(range) = &self.space else { return None };
        let words = self.texts().flat_map(|text| git::paths(text));
        let own = Vec::from_iter(BTreeSet::from_iter(words.filter(|word| range.checkout.is_named_by(word))));
        (!own.is_empty()).then(|| {
            format!(
                "every commit uses your checkout's {}; for a commit's own, give a relative path that stays in the checkout",
                own.join(" and ")
            )
        })
    }

    fn check(&self) -> Result<()> {
        let varies = self.texts().chain(self.sbatch.iter().flatten()).any(|text| fill::has_value(text));
        ensure!(
            varies || matches!(self.space, Space::Settings { .. } | Space::Commits(_)),
            "every trial would be the same; put {{}} where the {} belongs, in the command or in --sbatch",
            self.space.noun()
        );
        ensure!(
            !Path::new(&self.command[0]).ends_with("sbatch"),
            "rankle cannot watch a job through sbatch; give its options as --sbatch '…', and the script or its \
             launch line as the command"
        );
        Ok(())
    }

    /// As it may be stored.
    pub fn without_secrets(&self) -> Plan {
        let mut plan = self.clone();
        let mut variables = Vec::from_iter(own_environment());
        if let Space::Settings { settings, .. } = &self.space {
            variables.extend(
                settings.iter().filter_map(|setting| Some((setting.name.clone(), setting.on.clone()?))),
            );
        }
        let secrets = Secrets::new(variables.into_iter()).with_those_in(&Vec::from_iter(self.texts()));
        plan.command = secrets.arguments(&self.command);
        plan.sbatch = self.sbatch.as_ref().map(|options| secrets.arguments(options));
        for text in plan.setup.iter_mut().chain(&mut plan.build).chain(&mut plan.watch.progress) {
            *text = secrets.text(text);
        }
        match &mut plan.space {
            Space::Settings { settings, .. } => {
                for Setting { name, on, off } in settings {
                    on.iter_mut().chain(off).for_each(|value| *value = secrets.variable(name, value));
                }
            }
            Space::Values(values) => values.iter_mut().for_each(|value| *value = secrets.text(value)),
            Space::Sizes(_) | Space::Commits(_) => {}
        }
        plan
    }
}

fn settings(tries: Vec<(String, String)>, records: &[PathBuf]) -> Result<Space> {
    let (mut settings, untried) = match records {
        [a, b] => between::settings(a, b)?,
        _ => Default::default(),
    };
    for (name, value) in &tries {
        let is_another = |own: &String| !tries.iter().any(|tried| (&tried.0, &tried.1) == (name, own));
        let off = match settings.iter().find(|known| known.name == *name) {
            Some(known) => known.off.clone(),
            None => std::env::var(name).ok().filter(is_another),
        };
        let setting = Setting { name: name.clone(), on: Some(value.clone()), off };
        if setting.on != setting.off && !settings.contains(&setting) {
            settings.push(setting);
        }
    }
    if settings.is_empty() {
        let others = if untried.is_empty() { "nothing else".to_owned() } else { untried.join(", ") };
        bail!("the runs differ in no variable that can be tried, and in {others}; see `rankle diff`");
    }
    let count = settings.len();
    ensure!(count <= MOST, "{count} settings are too many; name {MOST} at most with --try");
    Ok(Space::Settings { settings, untried })
}

fn scale(range: Option<(u64, u64)>, mut sizes: Vec<u64>) -> Result<Space> {
    if let Some((from, to)) = range {
        ensure!(from <= to, "--from {from} is above --to {to}; give the smaller size first");
        sizes.extend(
            std::iter::successors(Some(from), |size| size.checked_mul(2)).take_while(|&size| size < to),
        );
        sizes.push(to);
    }
    sizes.sort_unstable();
    sizes.dedup();
    ensure!(
        sizes.len() <= MOST_SIZES,
        "{} sizes are too many; give --sizes {MOST_SIZES} at most",
        sizes.len()
    );
    Ok(Space::Sizes(sizes))
}

fn versions(values: Vec<String>) -> Result<Space> {
    let values =
        values.iter().flat_map(|value| value.lines()).map(str::trim).filter(|value| !value.is_empty());
    let (values, mut seen) = (Vec::from_iter(values.map(str::to_owned)), HashSet::new());
    if let Some(twice) = values.iter().find(|value| !seen.insert(*value)) {
        bail!("--values has {twice} twice; list each version once, oldest first");
    }
    ensure!(
        (1..=MOST_VALUES).contains(&values.len()),
        "give --values from 1 to {MOST_VALUES} versions, as in 1.8,1.9"
    );
    Ok(Space::Values(values))
}
