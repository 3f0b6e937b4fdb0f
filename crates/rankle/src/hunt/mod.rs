//! `rankle hunt`: runs trials until it is known what a flaky failure depends on.
//!
//! A `plan` says what can be tried, and the `history` in its `store` what has been. `drive` chooses
//! trials and has `launch` start them. Each is a process that does its `work` and writes its own `verdict`.

mod arguments;
mod between;
mod cost;
mod drive;
mod fill;
mod git;
mod history;
mod launch;
mod lease;
mod plan;
mod show;
mod store;
mod verdict;
mod work;

pub use arguments::Hunt;

use crate::complain;
use anyhow::{Result, bail, ensure};
use arguments::{Action, Course};
use history::History;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use plan::{Plan, Space};
use rankle_model::counted;
use rankle_report::hunt::Stop;
use store::{Head, Store};

pub fn hunt(arguments: Hunt) -> Result<()> {
    match arguments.action {
        Action::Work { order } => work::work(&serde_json::from_str(&order)?),
        Action::Status { name, json } => show::status(name, json),
        Action::Resume { name, mut course } => {
            let store = Store::named(&name);
            let (head, history) = History::read(&store)?;
            ensure!(
                head.secrets.is_none(),
                "{name} has what may be a secret, which was not stored; run its command again to resume it"
            );
            course.limits = course.limits.or(history.limits);
            pursue(&head.plan, &head, Some(store), course)
        }
        action => {
            let (plan, course, fresh) = Plan::new(action)?;
            let head = Head::new(&plan)?;
            let is_same = |store: &Store| store.read().is_ok_and(|(stored, _)| stored == head);
            let earlier = Store::all().into_iter().rev().find(is_same).filter(|_| !fresh);
            pursue(&plan, &head, earlier.filter(|store| still_holds(&plan, store)), course)
        }
    }
}

/// Whether to go on with an earlier hunt, although a file that its commands name may have changed since.
fn still_holds(plan: &Plan, store: &Store) -> bool {
    let (Ok((_, history)), Some(since)) = (History::read(store), store.modified()) else { return true };
    let is_newer = |path: &&str| {
        std::fs::metadata(path)
            .is_ok_and(|status| status.is_file() && status.modified().is_ok_and(|time| time > since))
    };
    let changed = plan.texts().flat_map(|text| git::paths(text)).find(is_newer);
    // A trial that outlives its hunt may have written the file.
    let Some(file) = changed.filter(|_| history.open().next().is_none()) else { return true };
    let is_finished = history.stop == Some(Stop::Finished);
    complain(&match is_finished {
        true => format!("{file} has changed since {} finished, so this is a new hunt", store.name),
        false => format!("warning: {file} has changed since the last trial; if that matters, add --fresh"),
    });
    !is_finished
}

fn pursue(plan: &Plan, head: &Head, earlier: Option<Store>, course: Course) -> Result<()> {
    let (shown, limits) = (&head.plan, course.limits);
    ensure!(
        limits.parallel() == 1 || plan.sbatch.is_some(),
        "--parallel is for batch jobs; add --slurm or --sbatch"
    );
    ensure!(
        limits.parallel() == 1 || !plan.rebuild,
        "with --parallel, each version needs a build of its own; build into a folder that has {{}} in its name, \
         and name that in the command"
    );
    shown.doubt().iter().for_each(|doubt| complain(&format!("warning: {doubt}")));
    if course.dry_run {
        let mut history =
            earlier.as_ref().map(History::read).transpose()?.map(|read| read.1).unwrap_or_default();
        history.limits = limits;
        return show::dry_run(
            shown,
            &earlier.unwrap_or_else(|| Store::next(plan.space.kind())),
            history,
            course.json,
        );
    }
    survive_logout();
    let store = earlier.map_or_else(|| Store::create(head), Ok)?;
    let lease = store.hold()?;
    let (name, (_, history)) = (&store.name, History::read(&store)?);
    let so_far = counted(history.done(), "trial");
    complain(&match history.stop {
        _ if history.trials.is_empty() => {
            format!("starting {name}; `rankle hunt status {name}` shows how far it has come")
        }
        Some(Stop::Finished) if limits.confidence() <= history.limits.confidence() => {
            format!("{name} has finished already, after {so_far}; if anything has changed since, add --fresh")
        }
        _ => format!("resuming {name} after {so_far}; --fresh would start anew"),
    });
    if let Space::Settings { settings, .. } = &shown.space {
        let kept =
            settings.iter().filter_map(|setting| Some(format!("{}={}", setting.name, setting.off.as_ref()?)));
        let kept = Vec::from_iter(std::collections::BTreeSet::from_iter(kept));
        if !kept.is_empty() {
            complain(&format!("with no setting, a trial has {}", kept.join(" ")));
        }
    }
    let mut driver = drive::Driver::new(plan, &shown.space, &store, history, limits)?;
    let stop = driver.drive()?;
    drop(lease);
    let history = &driver.history;
    if stop != Stop::Stuck || history.done() > 0 {
        let account = show::account(head, &store, history, driver.search.answer());
        show::report(&account, course.json).or_else(|error| has_hung_up().then_some(()).ok_or(error))?;
    }
    match stop {
        Stop::Interrupted if head.secrets.is_some() => {
            bail!("interrupted; to go on, run the same command again")
        }
        Stop::Interrupted => {
            bail!("interrupted; to go on, run the same command again, or `rankle hunt resume {name}`")
        }
        Stop::Stuck => explain_impasse(&store, history),
        Stop::Finished | Stop::MaxTrials | Stop::Budget => Ok(()),
    }
}

fn explain_impasse(store: &Store, history: &History) -> Result<()> {
    let Some((number, ..)) = history.ended().next_back() else { bail!("there is nothing to try") };
    let folder = store.trial(number);
    let is_empty = folder.output().metadata().is_ok_and(|status| status.len() == 0);
    let log = if is_empty && folder.build_log().exists() { folder.build_log() } else { folder.output() };
    crate::nodes::last_output(&log).iter().for_each(|line| complain(line));
    bail!(
        "{} in a row could not run; see {}, put that right, and run the same command again",
        counted(history.streak.len(), "trial"),
        show::short(&log)
    )
}

/// A handler, unlike an ignored signal, is not passed on to the jobs.
fn survive_logout() {
    extern "C" fn go_on(_: i32) {}
    crate::nodes::child::catch_interrupts();
    let action = SigAction::new(SigHandler::Handler(go_on), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler does nothing.
    let _ = unsafe { sigaction(Signal::SIGHUP, &action) };
}

/// The terminal is gone, and the answer waits in `rankle hunt status`.
fn has_hung_up() -> bool {
    nix::unistd::isatty(std::io::stdout()) == Err(nix::errno::Errno::EIO)
}
