//! Gathers what the reports on a hunt need.

use super::cost;
use super::history::{History, Search};
use super::plan::{Plan, Space};
use super::store::{Head, Store};
use super::verdict::Verdict;
use crate::{complain, print, tell};
use anyhow::Result;
use rankle_diagnose::shell_word;
use rankle_model::counted;
use rankle_report::hunt::{self, Account, Answer, Forecast, Trial};
use rankle_watch::Secrets;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

/// From the working directory, if it is below that.
pub fn short(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    shell_word(&path.strip_prefix(here).unwrap_or(path).to_string_lossy())
}

fn line(words: &[String]) -> String {
    Secrets::default().command(words)
}

/// Without `--rebuild`, each version is taken to have a build of its own.
fn replaced(plan: &Plan, history: &History) -> Option<String> {
    plan.build.as_ref().filter(|_| !plan.rebuild)?;
    let mut first = HashMap::new();
    let mut builds = history.ended().filter_map(|(_, point, ending)| Some((point, ending.build.as_ref()?)));
    let (point, _) = builds.find(|&(point, build)| *first.entry(point).or_insert(build) != build)?;
    Some(format!(
        "{} has run as two different executables; if every build installs to one place, hunt again with --rebuild",
        plan.space.describe(point)
    ))
}

fn outlived(history: &History) -> Option<String> {
    let passed = history.ended().filter(|(.., ending)| ending.verdict == Verdict::Passed);
    let mut crashes = passed.filter_map(|(trial, _, ending)| Some((trial, ending.outlived.as_ref()?)));
    let (trial, kind) = crashes.next()?;
    Some(format!(
        "a process crashed in {} that passed, as in trial {trial} ({kind}); if that is the failure, have the script exit \
         with its status, as `set -e` does",
        counted(1 + crashes.count(), "trial")
    ))
}

pub fn account(head: &Head, store: &Store, history: &History, answer: Answer) -> Account {
    let plan = &head.plan;
    let trials = history.trials.iter().map(|(&number, trial)| {
        let ending = trial.ending.as_ref();
        let outcome = match ending.map(|ending| ending.verdict.clone()) {
            None => hunt::Outcome::Open,
            Some(Verdict::Passed) => hunt::Outcome::Passed,
            Some(Verdict::Failed(signature)) => hunt::Outcome::Failed(signature),
            Some(Verdict::SetAside(why)) => hunt::Outcome::SetAside(why),
            Some(Verdict::Lost(why)) => hunt::Outcome::Lost(why),
        };
        Trial {
            number,
            point: trial.point.clone(),
            outcome,
            seconds: ending.map(|ending| ending.seconds),
            nodes: ending.map_or(0, |ending| ending.nodes),
            record: Some(store.record(number)).filter(|record| record.exists()).map(|record| short(&record)),
            folder: short(&store.trial(number).0),
        }
    });
    let undelivered =
        BTreeSet::from_iter(history.ended().flat_map(|(.., ending)| ending.undelivered.clone()));
    let commits = match (&plan.space, &answer) {
        (Space::Commits(range), Answer::Ordered(answer)) => {
            let describe = |at: usize| Some((at, range.checkout.describe(&range.commits[at])?));
            answer.boundaries.iter().filter_map(|boundary| describe(boundary.at)).collect()
        }
        _ => Default::default(),
    };
    Account {
        name: store.name.clone(),
        noun: plan.space.noun(),
        labels: plan.space.labels(),
        command: line(&plan.command),
        commits,
        answer,
        asked: history.limits.confidence(),
        stop: history.stop,
        is_running: false,
        has_secrets: head.secrets.is_some(),
        signatures: history.signatures.clone(),
        trials: trials.collect(),
        untried: if let Space::Settings { untried, .. } = &plan.space { untried.clone() } else { Vec::new() },
        undelivered: undelivered.into_iter().collect(),
        doubts: [plan.doubt(), replaced(plan, history), outlived(history)].into_iter().flatten().collect(),
    }
}

fn read(store: &Store) -> Result<Account> {
    let (head, mut history) = History::read(store)?;
    history.catch_up(store);
    let answer = Search::new(&head.plan, &history).answer();
    Ok(Account { is_running: store.is_running(), ..account(&head, store, &history, answer) })
}

pub fn report(account: &Account, json: bool) -> Result<()> {
    if json { print(&hunt::json(account)) } else { tell(&hunt::text(account)) }
}

pub fn status(name: Option<String>, json: bool) -> Result<()> {
    if let Some(name) = name {
        return report(&read(&Store::named(&name))?, json);
    }
    let readable =
        |store: &Store| read(store).inspect_err(|error| complain(&format!("warning: {error:#}"))).ok();
    let accounts = Vec::from_iter(Store::all().iter().filter_map(readable));
    if json { print(&hunt::list_json(&accounts)) } else { tell(&hunt::list_text(&accounts)) }
}

/// `plan` is without its secrets.
pub fn dry_run(plan: &Plan, store: &Store, mut history: History, json: bool) -> Result<()> {
    history.catch_up(store);
    let (mut search, done) = (Search::new(plan, &history), history.done());
    let room = history.limits.max_trials.map_or(usize::MAX, |most| (most as usize).saturating_sub(done));
    let next = search
        .next(&history.running())
        .filter(|point| room > 0 && cost::allowance(plan, &history, point).is_ok());
    let mut forecast = Forecast { name: store.name.clone(), done, ..Forecast::default() };
    if let Some(point) = next {
        let filling = cost::filling(plan, &point);
        let variables = plan.space.variables(&point);
        let unset =
            variables.iter().filter(|(name, value)| value.is_none() && std::env::var_os(name).is_some());
        let set = variables
            .iter()
            .filter_map(|(name, value)| Some(format!("{name}={} ", shell_word(value.as_ref()?))));
        let mut before = String::from_iter(unset.map(|(name, _)| format!("-u {} ", shell_word(name))));
        before.insert_str(0, if before.is_empty() { "" } else { "env " });
        before.extend(set);
        forecast.next = Some(plan.space.describe(&point));
        forecast.steps.extend(plan.build.iter().map(|script| ("build", filling.script(script))));
        forecast.steps.extend(plan.sbatch.iter().map(|_| ("sbatch", line(&cost::options(plan, &point)))));
        forecast.steps.extend(plan.setup.iter().map(|script| ("setup", filling.script(script))));
        forecast.steps.push(("command", before + &line(&cost::command(plan, &point))));
        forecast.trials = search.trials_left().clamp(1, room);
        forecast.nodes = cost::nodes(plan, &history, &point);
        forecast.seconds = cost::estimate(plan, &history, &point);
        if let Space::Sizes(sizes) = &plan.space {
            forecast.most_nodes = cost::nodes(plan, &history, &vec![sizes.len() - 1]);
        }
    }
    if json { print(&hunt::forecast_json(&forecast)) } else { tell(&hunt::forecast_text(&forecast)) }
}
