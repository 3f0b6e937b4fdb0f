//! `rankle nodes check`: makes the plan, has it carried out, and keeps and prints the verdicts.

use super::arguments::Check;
use super::routes::{self, Launcher, Route};
use super::wire::Plan;
use super::{child, dispatch, now};
use crate::store::Store;
use crate::{complain, print, tell};
use anyhow::{Context, Result, bail, ensure};
use rankle_diagnose::shell_word;
use rankle_model::Scheduler;
use rankle_nodes::{Judged, Name, Standing, Sweep};
use rankle_report::Length;
use rankle_report::nodes::{self, Circumstances, Kept};
use rankle_watch::{Secrets, own_environment};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

/// The variables by which programs and libraries are found.
const SEARCH_PATHS: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];
/// Each is a file, and more than this have a cause that is not the nodes.
const REPRODUCERS: usize = 32;

pub fn check(arguments: Check) -> Result<()> {
    // If srun has started rankle on every node, one of them does it for all.
    if std::env::var_os("SLURM_STEP_ID").is_some()
        && std::env::var("SLURM_PROCID").is_ok_and(|task| task != "0")
    {
        return Ok(());
    }
    let (mut plan, wants_versions) = plan(&arguments)?;
    let (routes, store, at) = (routes::choose(&arguments)?, Store::of_sweeps(), now());
    let name = Store::new_name(at);
    let options = srun_options(&arguments);
    let has = |wanted: fn(&Route) -> bool| routes.errands.iter().any(|(route, _)| wanted(route));
    if !options.is_empty() && has(|route| !matches!(route, Route::Job(_))) {
        complain(
            "warning: --account, --gres and --srun-option apply only to nodes that get a job of their own",
        );
    }
    let needs_mailbox = has(|route| matches!(route, Route::Step(batch) if batch.scheduler == Scheduler::Pbs));
    let mailbox = needs_mailbox.then(|| store.mailbox()).transpose()?;
    if let Some(mailbox) = &mailbox {
        plan.mailbox = Some(mailbox.path().to_owned());
        plan.variables =
            own_environment().filter(|(name, _)| SEARCH_PATHS.contains(&name.as_str())).collect();
    }

    child::catch_interrupts();
    let launcher = Launcher {
        plan: &plan,
        command: &arguments.command,
        name: &format!("rankle-nodes-{name}"),
        options: &options,
        is_whole_job: arguments.nodes.is_none(),
    };
    let dispatch::Outcome { mut nodes, was_refused } =
        dispatch::run(routes, &launcher, arguments.wait, arguments.jobs as usize);
    drop(mailbox);
    for node in &mut nodes {
        node.rounds
            .iter_mut()
            .for_each(|round| round.retain(|check| wants_versions || check.name != Name::Versions));
        node.rounds.retain(|round| !round.is_empty());
    }
    let was_reached = nodes.iter().any(|node| node.identity.at.is_some());
    let judged = rankle_nodes::judge(nodes);

    let mut kept = Kept::default();
    if was_reached && let Err(error) = keep(&judged, &plan, &arguments.command, (name, at), &store, &mut kept)
    {
        complain(&format!("warning: {error:#}; set RANKLE_DIR to a folder that you can write"));
    }
    match (arguments.json, arguments.verbose) {
        (true, _) => print(&nodes::check_json(&judged, &kept)),
        (_, true) => tell(&nodes::check_text(&judged, &kept, Length::Whole)),
        _ => tell(&nodes::check_text(&judged, &kept, Length::Screen)),
    }?;
    if child::is_interrupted() {
        bail!("interrupted; the results so far are above");
    }
    ensure!(!was_refused, "the checks started on no node; the report has the reasons");
    Ok(())
}

/// Versions are always read, since history and reproducers give them; and whether they are judged.
fn plan(arguments: &Check) -> Result<(Plan, bool)> {
    let has_command = !arguments.command.is_empty();
    let is_wanted = |name: &Name| {
        !arguments.skip.contains(name)
            && (arguments.checks.contains(name) || arguments.checks.is_empty() && !has_command)
    };
    ensure!(has_command || Name::BUILT_IN.iter().any(is_wanted), "--skip leaves nothing to check");
    let deadline = |name| match name {
        Name::Versions if !is_wanted(&name) => Duration::from_secs(30),
        Name::Command => arguments.deadline.unwrap_or(Duration::from_secs(15 * 60)),
        Name::Gpu => arguments.deadline.unwrap_or(Duration::from_secs(120)),
        _ => arguments.deadline.unwrap_or(Duration::from_secs(30)),
    };
    let names = Name::BUILT_IN.into_iter().filter(|name| *name == Name::Versions || is_wanted(name));
    let folder = std::env::current_dir().context("the working folder is gone; change to another")?;
    let records = folder.join(rankle_watch::records_folder());
    let records = Some(records).filter(|records| !records.starts_with(&folder) && records.is_dir());
    let folders = [folder.clone()]
        .into_iter()
        .chain(records)
        .chain(arguments.paths.iter().map(|path| folder.join(path)));
    let plan = Plan {
        checks: names
            .chain(has_command.then_some(Name::Command))
            .map(|name| (name, deadline(name)))
            .collect(),
        repeat: arguments.repeat,
        settings: rankle_checks::Settings { folders: folders.collect(), gpu_api: arguments.gpu_api },
        stall_after: arguments.stall_after,
        folder,
        ..Plan::default()
    };
    serde_json::to_string(&plan).context("a folder's name is not UTF-8; run this from another")?;
    Ok((plan, is_wanted(&Name::Versions)))
}

fn srun_options(arguments: &Check) -> Vec<String> {
    let account = arguments.account.iter().map(|account| format!("--account={account}"));
    let gres = arguments.gres.iter().map(|gres| format!("--gres={gres}"));
    account.chain(gres).chain(arguments.options.iter().cloned()).collect()
}

fn keep(
    judged: &Judged,
    plan: &Plan,
    command: &[OsString],
    (name, at): (String, f64),
    store: &Store,
    kept: &mut Kept,
) -> Result<()> {
    let secrets = Secrets::new(own_environment());
    let program = command.first().and_then(|program| Path::new(program).file_name());
    let program = program.map(|program| secrets.hide(&program.to_string_lossy(), 100));
    // Were the command at fault, its sweep would say nothing of the nodes.
    if !judged.command_is_suspect || plan.checks.len() > 2 {
        kept.sweep = Some(store.add(&name, &[Sweep::of(judged, name.clone(), at, program)])?);
    }
    let quote = |path: &Path| shell_word(&path.display().to_string());
    let variable = |(name, value): (String, String)| (name, shell_word(&value));
    let circumstances = Circumstances {
        folder: quote(&plan.folder),
        folders: Vec::from_iter(plan.settings.folders.iter().map(|folder| quote(folder))).join(" "),
        command: secrets.command(&Vec::from_iter(command.iter().map(|word| word.to_string_lossy()))),
        variables: own_environment()
            .filter(|(name, _)| SEARCH_PATHS.contains(&name.as_str()))
            .map(variable)
            .collect(),
        modules: std::env::var("LOADEDMODULES").unwrap_or_default(),
        good_node: judged.hosts(Standing::Good).first().map(|&host| host.to_owned()),
    };
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for verdict in judged.verdicts.iter().filter(|verdict| verdict.standing <= Standing::Flaky) {
        alike.entry((verdict.likeness(), &verdict.node.versions)).or_default().push(verdict);
    }
    for group in alike.into_values().take(REPRODUCERS) {
        let path = store.add_script(
            &format!("{name}-{}", group[0].node.host),
            &nodes::reproducer(&group, &circumstances),
        )?;
        kept.reproducers.extend(group.iter().map(|verdict| (verdict.node.host.clone(), path.clone())));
    }
    Ok(())
}
