//! Starts builds and trials, here or as batch jobs, and tells when they have ended.

use super::arguments::Watch;
use super::history::History;
use super::lease::{self, State};
use super::plan::{Plan, Point, Space};
use super::store::{Store, TrialFolder};
use super::verdict::{Cut, Ending, Verdict};
use super::work::{Order, Task, Tree, Trial};
use super::{cost, git};
use crate::complain;
use crate::nodes::child::{Child, is_interrupted};
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use rankle_diagnose::shell_word;
use rankle_model::Seconds;
use rankle_watch::{Process, Secrets, own_environment};
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// What sbatch says when the trouble is not with what was asked for.
const PASSING: [&str; 5] = ["MaxSubmit", "timed out", "Unable to contact", "did not answer", "temporarily"];

pub struct Launcher<'a> {
    plan: &'a Plan,
    store: &'a Store,
    /// The trials that this process has started here.
    children: HashMap<usize, std::process::Child>,
    /// When Slurm was last asked, these batch jobs were gone, and these could never start.
    gone: HashSet<String>,
    hopeless: HashMap<String, String>,
    asked: Option<Instant>,
    has_complained: bool,
}

impl<'a> Launcher<'a> {
    pub fn new(plan: &'a Plan, store: &'a Store) -> Launcher<'a> {
        Launcher {
            plan,
            store,
            children: HashMap::new(),
            gone: HashSet::new(),
            hopeless: HashMap::new(),
            asked: None,
            has_complained: false,
        }
    }

    pub fn prepare(&self, trial: usize) -> Result<()> {
        let folder = self.store.trial(trial);
        let make = || {
            // A journal that has lost its end may not know of it.
            if folder.0.exists() {
                fs::remove_dir_all(&folder.0)?;
            }
            fs::create_dir_all(folder.files())?;
            File::create(folder.output()).and_then(|_| File::create(folder.result()))
        };
        make().map(drop).with_context(|| format!("cannot make {}", folder.0.display()))
    }

    fn tree(&self, point: &Point) -> Option<Tree> {
        let Space::Commits(range) = &self.plan.space else { return None };
        let path = self.store.trees().join(format!("{:.12}", range.commits[point[0]]));
        let texts = self.plan.command.iter().chain(&self.plan.setup).cloned().collect();
        Some(Tree { checkout: range.checkout.clone(), path, texts })
    }

    pub fn lacks_tree(&self, point: &Point) -> bool {
        self.tree(point).is_some_and(|tree| !tree.path.exists())
    }

    fn order(&self, trial: usize, point: &Point, task: Task) -> Order {
        let in_tree: Option<std::path::PathBuf> =
            self.tree(point).map(|tree| tree.path.join(tree.checkout.within).components().collect());
        let mut variables = self.plan.space.variables(point);
        variables.extend(in_tree.iter().flat_map(|_| git::VARIABLES).map(|name| (name.to_owned(), None)));
        Order {
            folder: self.store.trial(trial),
            directory: in_tree.unwrap_or_else(|| self.plan.directory.clone()),
            value: self.plan.space.value(point),
            variables,
            task,
        }
    }

    /// Builds on this node, and waits for that. The build ends if the hunt is killed.
    pub fn build(&self, trial: usize, point: &Point) -> Result<Ending> {
        let task = Task::Build { script: self.plan.build.clone(), tree: self.tree(point) };
        let folder = self.store.trial(trial);
        let log = File::create(folder.build_log())?;
        let mut child = Child::start(&mut worker(&self.order(trial, point, task), log)?)?;
        if child.wait_while(|| !is_interrupted()).is_none() {
            child.signal(Signal::SIGTERM);
            child.end_by(Instant::now() + Duration::from_secs(10));
        }
        let ending = folder.ending().unwrap_or(Verdict::Lost(Cut::Interrupted.reason().to_owned()).into());
        File::create(folder.result())?;
        Ok(ending)
    }

    /// Returns the batch job's id, or how the trial has ended if it could not be started.
    pub fn start(
        &mut self,
        number: usize,
        history: &History,
        allowance: Option<Seconds>,
    ) -> Result<Result<Option<String>, Verdict>> {
        let (plan, trial) = (self.plan, &history.trials[&number]);
        let (stall_after, timeout) = cost::patience(plan, history, &trial.point);
        let mut tags = vec![format!("hunt={}", self.store.name)];
        // A record has a `commit` already.
        let noun = if let Space::Sizes(_) = plan.space { "size" } else { "version" };
        tags.extend(plan.space.value(&trial.point).map(|value| format!("{noun}={value}")));
        let task = Task::Trial(Box::new(Trial {
            setup: plan.setup.clone(),
            command: plan.command.clone(),
            watch: Watch { stall_after, ..plan.watch.clone() },
            tags,
            withheld: plan.space.withheld(&trial.point),
            record: self.store.record(number),
            is_job: trial.job.is_some(),
            timeout,
            allowance,
        }));
        let order = self.order(number, &trial.point, task);
        let mut log = File::options().append(true).open(order.folder.output())?;
        let mut worker = worker(&order, log.try_clone()?)?;
        let (Some(name), Some(options)) = (&trial.job, &plan.sbatch) else {
            // In a session of its own, it outlives the terminal and the hunt.
            // SAFETY: the closure makes one system call, which is safe between fork and exec.
            unsafe { worker.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
            self.children.insert(number, worker.spawn().context("cannot start a trial")?);
            return Ok(Ok(None));
        };
        let words = [worker.get_program()].into_iter().chain(worker.get_args());
        let line = format!(
            "exec {}",
            Vec::from_iter(words.map(|word| shell_word(&word.to_string_lossy()))).join(" ")
        );
        let filled = Vec::from_iter(options.iter().map(|option| order.filling().word(option)));
        let refusal =
            match rankle_cluster::submit(name, &filled, &line, &order.directory, &order.folder.output()) {
                Ok(id) => return Ok(Ok(Some(id))),
                Err(error) => Secrets::new(own_environment()).text(&format!("{error:#}").replace('\n', "; ")),
            };
        // An sbatch that got no answer may yet have submitted it.
        if !lease::forestall(&order.folder.lease()) {
            return Ok(Ok(None));
        }
        let _ = writeln!(log, "{refusal}");
        Ok(Err(self.refused(refusal)))
    }

    /// It counts against what was tried only if that decides what is asked of Slurm.
    fn refused(&self, why: String) -> Verdict {
        let depends = self.plan.sbatch.iter().flatten().any(|option| super::fill::has_value(option));
        let is_final = depends && !PASSING.iter().any(|words| why.contains(words));
        if is_final { Verdict::SetAside(why) } else { Verdict::Lost(why) }
    }

    /// Asks Slurm which jobs are gone, unless it was asked within `period`.
    pub fn look_at_queue(&mut self, history: &History, period: Duration) {
        let names = Vec::from_iter(history.open().filter_map(|(_, trial)| trial.job.clone()));
        if names.is_empty() || self.asked.is_some_and(|asked| asked.elapsed() < period) {
            return;
        }
        match rankle_cluster::queued(&names) {
            Ok(listed) => {
                self.gone = names.into_iter().filter(|name| !listed.contains_key(name)).collect();
                self.hopeless = listed.into_iter().filter_map(|(name, why)| Some((name, why?))).collect();
            }
            Err(_) if self.has_complained => {}
            Err(error) => {
                self.has_complained = true;
                complain(&format!("warning: {error:#}; waiting for the trials' own results"));
            }
        }
        self.asked = Some(Instant::now());
    }

    /// `None` while it waits or runs.
    pub fn ending(&mut self, trial: usize, job: Option<&String>) -> Option<Ending> {
        let folder = self.store.trial(trial);
        if let Some(why) = job.and_then(|name| self.hopeless.remove(name))
            && lease::forestall(&folder.lease())
        {
            self.stop(trial, job);
            return Some(self.refused(format!("Slurm would never start it: {why}")).into());
        }
        // This comes before the result is read, which a trial writes last.
        let is_over = match (job, self.children.get_mut(&trial)) {
            (Some(name), _) => self.gone.contains(name),
            (None, Some(child)) => Some(!matches!(child.try_wait(), Ok(None))).filter(|is_over| *is_over)?,
            (None, None) => lease::forestall(&folder.lease()) || !lease::state(&folder.lease()).is_held(),
        };
        self.children.remove(&trial);
        folder.ending().or_else(|| is_over.then(|| lost(&folder).into()))
    }

    pub fn stop(&mut self, trial: usize, job: Option<&String>) {
        let lease = self.store.trial(trial).lease();
        lease::forestall(&lease);
        let own = self.children.get(&trial).and_then(|child| Process::new(child.id()));
        if let Some(Err(error)) = job.map(|name| rankle_cluster::cancel_named(name)) {
            complain(&format!("warning: cannot cancel trial {trial}: {error:#}"));
        } else if let (None, Some(process), _) | (None, _, State::Here(process)) =
            (job, own, lease::state(&lease))
        {
            process.signal(Signal::SIGTERM as i32);
        }
        self.asked = None;
    }
}

fn lost(folder: &TrialFolder) -> Verdict {
    let why = match lease::forestall(&folder.lease())
        || fs::read(folder.lease()).is_ok_and(|holder| holder.is_empty())
    {
        true => "it never began",
        false => "it ended without a result",
    };
    Verdict::Lost(why.to_owned())
}

fn worker(order: &Order, log: File) -> Result<Command> {
    // If rankle has been replaced during the hunt, the new one is in its place.
    let program = std::env::current_exe()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned();
    let mut worker = Command::new(program);
    worker.args(["hunt", "work", &serde_json::to_string(order)?]);
    worker.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    Ok(worker)
}
