//! The process that runs one trial or one build, and writes its result. It needs no hunt to be alive.

use super::arguments::Watch;
use super::fill::{self, Filling};
use super::git::Checkout;
use super::lease::Lease;
use super::store::TrialFolder;
use super::verdict::{self, Cut, Ending, Verdict};
use crate::nodes::child::{Child, catch_interrupts, is_interrupted};
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use rankle_model::{Run, Seconds};
use rankle_watch::{Family, Process, Secrets, own_environment};
use serde::{Deserialize, Serialize};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

/// What `rankle run` may take, after the grace, to finish its record.
const AFTERMATH: Duration = Duration::from_secs(10);
/// Its `--notify` makes this file.
const REPORTED: &str = ".reported";
/// This one lists what a tree has got from the user's checkout.
pub const LENT: &str = ".lent";

/// It has the secrets, and so travels as an argument and not as a file.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub folder: TrialFolder,
    pub directory: PathBuf,
    pub value: Option<String>,
    pub variables: Vec<(String, Option<String>)>,
    pub task: Task,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Build { script: Option<String>, tree: Option<Tree> },
    Trial(Box<Trial>),
}

#[derive(Serialize, Deserialize)]
pub struct Tree {
    pub checkout: Checkout,
    pub path: PathBuf,
    /// What the trials will run.
    pub texts: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub setup: Option<String>,
    pub command: Vec<String>,
    pub watch: Watch,
    pub tags: Vec<String>,
    /// The values that its variables must not have.
    #[serde(default)]
    pub withheld: Vec<(String, String)>,
    pub record: PathBuf,
    pub is_job: bool,
    pub timeout: Option<Duration>,
    /// What is left of the budget.
    pub allowance: Option<Seconds>,
}

pub fn work(order: &Order) -> Result<()> {
    let began = Instant::now();
    catch_interrupts();
    // Whatever the job leaves behind becomes this process's child, and can be found.
    let _ = nix::sys::prctl::set_child_subreaper(true);
    let (mut ending, _lease) = match &order.task {
        Task::Build { script, tree } => {
            let failed = |error| Verdict::SetAside(format!("the checkout failed: {error:#}"));
            (order.build(script.as_ref(), tree.as_ref()).unwrap_or_else(failed).into(), None)
        }
        Task::Trial(trial) => {
            let lease = Lease::take(&order.folder.lease())
                .context("cannot begin the trial; set RANKLE_DIR to a folder that every node sees")?;
            let lease = lease.context("this trial has been run or given up already")?;
            let lost = |error| Verdict::Lost(format!("{error:#}")).into();
            (order.run(trial, began).unwrap_or_else(lost), Some(lease))
        }
    };
    ending.seconds = began.elapsed().as_secs_f64();
    if let Verdict::Failed(why) | Verdict::SetAside(why) | Verdict::Lost(why) = &mut ending.verdict {
        let set = order.variables.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        let words = if let Task::Trial(trial) = &order.task { &trial.command[..] } else { &[] };
        *why = Secrets::new(own_environment().chain(set)).with_those_in(words).text(why);
    }
    let written = std::fs::write(order.folder.result(), serde_json::to_vec(&ending)?);
    written.with_context(|| format!("cannot write {}", order.folder.result().display()))
}

impl Order {
    pub fn filling(&self) -> Filling {
        Filling { value: self.value.clone(), folder: self.folder.files().display().to_string() }
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.directory).env("PWD", &self.directory).env_remove("RANKLE_DISABLE");
        command
            .env(fill::FOLDER, self.folder.files())
            .envs(self.value.iter().map(|value| (fill::VALUE, value)));
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// `Passed` if it succeeds.
    fn shell(&self, what: &str, script: &str, cut: impl FnMut() -> Option<Cut>) -> Result<Verdict> {
        let mut shell = self.command("/bin/sh");
        let (status, cut) = follow(shell.args(["-c", &self.filling().script(script)]), Duration::ZERO, cut)?;
        Ok(match (cut, status) {
            (Some(Cut::Timeout), _) => Verdict::SetAside(format!("the {what} ran past the timeout")),
            (Some(cut), _) => Verdict::Lost(cut.reason().to_owned()),
            (None, Some(0)) => Verdict::Passed,
            (None, code) => Verdict::SetAside(format!("the {what} failed with code {}", code.unwrap_or(-1))),
        })
    }

    fn build(&self, script: Option<&String>, tree: Option<&Tree>) -> Result<Verdict> {
        let filled = |texts: &[String]| Vec::from_iter(texts.iter().map(|text| self.filling().word(text)));
        if let Some(Tree { checkout, path, .. }) = tree {
            checkout.make_tree(self.value.as_deref().unwrap_or_default(), path)?;
            checkout.lend(&filled(script.map(std::slice::from_ref).unwrap_or_default()), path, false)?;
        }
        let verdict = script.map_or(Ok(Verdict::Passed), |script| self.shell("build", script, || None))?;
        sweep();
        if let (Verdict::Passed, Some(Tree { checkout, path, texts })) = (&verdict, tree) {
            std::fs::write(self.folder.0.join(LENT), checkout.lend(&filled(texts), path, true)?.join("\n"))?;
        }
        Ok(verdict)
    }

    fn run(&self, trial: &Trial, began: Instant) -> Result<Ending> {
        let limit = |since: Instant| match () {
            _ if trial.allowance.is_some_and(|left| began.elapsed().as_secs_f64() > left) => {
                Some(Cut::Budget)
            }
            _ => trial.timeout.filter(|&timeout| since.elapsed() > timeout).map(|_| Cut::Timeout),
        };
        let own_nodes = rankle_cluster::own_batch().map(|batch| batch.nodes).filter(|_| trial.is_job);
        let setup = trial.setup.as_ref().map(|script| self.shell("setup", script, || limit(began)));
        if let Some(verdict) = setup.transpose()?.filter(|verdict| *verdict != Verdict::Passed) {
            sweep();
            return Ok(Ending { nodes: own_nodes.unwrap_or(1), ..verdict.into() });
        }
        let mut stall =
            Stall { flag: self.folder.0.join(REPORTED), began: Instant::now(), due: None, looked: began };
        let followed = follow(&mut self.rankle_run(trial)?, trial.watch.grace + AFTERMATH, || {
            limit(stall.began).or_else(|| stall.has_lasted(trial).then_some(Cut::Stall))
        });
        sweep();
        let (code, cut) = followed?;
        let mut run = rankle_record::open(&trial.record).map_or(Run::default(), |opened| opened.run);
        rankle_watch::complete_lines(&mut run);
        // With a full disk, the exit code is all that there is.
        (run.exit_code, run.ended) = (run.exit_code.or(code), true);
        let report = crate::diagnose(&run, false);
        Ok(Ending {
            nodes: own_nodes.unwrap_or(run.hosts.len() as u32).max(1),
            undelivered: verdict::undelivered(&run, &self.variables, &trial.withheld),
            build: verdict::build(&run),
            outlived: verdict::outlived(&report),
            ..verdict::verdict(&run, report, &self.folder.output(), cut, trial.is_job, self.value.as_deref())
                .into()
        })
    }

    fn rankle_run(&self, trial: &Trial) -> Result<Command> {
        let Watch { stall_after, progress, grace, no_probe, check_heap } = &trial.watch;
        let mut run = self.command(std::env::current_exe()?);
        run.args(["run", "--on-hang=kill", "--out"]).arg(&trial.record);
        run.arg(format!("--notify=: >\"${}/../{REPORTED}\"", fill::FOLDER));
        run.arg(format!("--grace={}ms", grace.as_millis()));
        run.args(stall_after.map(|after| format!("--stall-after={}ms", after.as_millis().max(1))));
        run.args(progress.iter().map(|pattern| format!("--progress={pattern}")));
        run.args(no_probe.then_some("--no-probe")).args(check_heap.then_some("--check-heap"));
        run.args(trial.tags.iter().map(|tag| format!("--tag={tag}")));
        run.arg("--").args(self.filling().command(&trial.command));
        Ok(run)
    }
}

/// Watches for a hang or a crawl that `rankle run` reports and does not end.
struct Stall {
    flag: PathBuf,
    began: Instant,
    /// When to see whether it still stands.
    due: Option<Instant>,
    looked: Instant,
}

impl Stall {
    fn has_lasted(&mut self, trial: &Trial) -> bool {
        if self.due.is_none() && self.looked.elapsed() > Duration::from_secs(1) {
            self.looked = Instant::now();
            let usual = self.began.elapsed().clamp(Duration::from_secs(60), Duration::from_secs(600));
            let is_reported = std::fs::remove_file(&self.flag).is_ok();
            self.due = is_reported.then(|| Instant::now() + trial.watch.stall_after.unwrap_or(usual));
        }
        let stands =
            |opened: rankle_record::Opened| verdict::is_stalled(&crate::diagnose(&opened.run, false));
        self.due.take_if(|due| *due <= Instant::now()).is_some()
            && rankle_record::open(&trial.record).is_ok_and(stands)
    }
}

/// Runs a command until it ends or `cut` gives a reason to end it. Returns its exit code, and that reason.
fn follow(
    command: &mut Command,
    patience: Duration,
    mut cut: impl FnMut() -> Option<Cut>,
) -> Result<(Option<i32>, Option<Cut>)> {
    let code = |status: ExitStatus| status.code().or(status.signal().map(|signal| 128 + signal));
    let place = command.get_current_dir().map(|folder| folder.display().to_string()).unwrap_or_default();
    let (mut child, began) =
        (Child::start(command).with_context(|| format!("cannot start in {place}"))?, Instant::now());
    loop {
        let status = child.ended();
        // A scheduler signals all processes at once, and the job may be the first to go.
        let reason = is_interrupted().then_some(Cut::Interrupted);
        if let Some(status) = status {
            return Ok((code(status), reason));
        }
        if let Some(reason) = reason.or_else(&mut cut) {
            child.signal(Signal::SIGTERM);
            let status = child.end_by(Instant::now() + patience.max(Duration::from_secs(2)));
            return Ok((status.and_then(code), Some(reason)));
        }
        std::thread::sleep(
            (began.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(100)),
        );
    }
}

/// Ends what is left of the trial, in rounds, since a process may fork between the listing and its death.
fn sweep() {
    for _ in 0..200 {
        let descendants = Family::now().tree(std::process::id()).into_iter().skip(1);
        let left = Vec::from_iter(descendants.filter_map(Process::new).filter(|process| process.is_alive()));
        if left.is_empty() {
            return;
        }
        left.iter().for_each(|process| process.signal(Signal::SIGKILL as i32));
        std::thread::sleep(Duration::from_millis(5));
    }
}
