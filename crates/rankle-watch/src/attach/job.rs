//! `rankle attach --job`: every launch of a Slurm job, on all its nodes.
//!
//! No node takes its samples until all have taken their first round. So a rank that is unchanged in its
//! second was waiting while every other was, however late each scout started, and no clocks are compared.

use super::squad::Squad;
use super::wire::{Launch, News};
use super::{Attached, Sampled, conclude};
use crate::agent::roster::ALONE;
use anyhow::{Result, anyhow, bail, ensure};
use rankle_cluster::{Running, running};
use rankle_diagnose::{Detail, examine};
use rankle_model::fingerprint::Portrait;
use rankle_model::{Case, Examination, RankSet, Reason, Run, Snapshot, counted, host_list};
use rankle_record::Step;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

/// Each launch that is sampled has its own copy of the symbols on a node.
const MOST_LAUNCHES: usize = 16;

/// One launch, on all the nodes that have told of it.
#[derive(Default)]
struct Whole {
    steps: BTreeSet<String>,
    program: String,
    size: u32,
    /// By Slurm's name for the node.
    first: BTreeMap<String, Snapshot>,
    second: BTreeMap<String, Sampled>,
}

/// `patience` is how long the nodes may be silent.
pub fn attach_job(name: &str, samples: usize, patience: Duration, out: Option<&Path>) -> Result<Attached> {
    let job = running(name)?;
    let (mut squad, found) = muster(&job, samples, patience)?;
    let present = Vec::from_iter(found.keys().cloned());
    let mut notes = Vec::new();
    let mut launches = choose(join(found), &job, &mut notes);
    let lacking =
        |hosts: &[String]| Vec::from_iter(job.hosts.iter().filter(|h| hosts.binary_search(h).is_err()));
    if launches.is_empty() {
        let absent = lacking(&present);
        ensure!(
            absent.is_empty(),
            "the nodes that answer have no rank of job {name}; {}",
            silence(&absent, patience)
        );
        bail!(
            "job {name} has no ranks at the moment; `squeue --steps --jobs {}` lists its steps, so try again when one runs",
            job.batch.id
        );
    }

    squad.order(&Vec::from_iter(launches.keys().map(Step::to_string)).join(" "));
    let answers = squad.hear(&present, patience);
    if answers.is_empty() {
        return Err(failure(&squad, &job, patience));
    }
    drop(squad);
    let silent = lacking(&Vec::from_iter(answers.keys().cloned()));
    for (host, news) in answers {
        let News::Sampled(all) = news else { continue };
        for (id, sampled) in all {
            launches.entry(id).and_modify(|launch| drop(launch.second.insert(host.clone(), sampled)));
        }
    }
    notes.extend((!silent.is_empty()).then(|| silence(&silent, patience)));
    check_access(&launches)?;

    let (mut run, mut pauses) = (Run { notes, ..Run::default() }, Vec::new());
    let (several, mut launches) = (launches.len() > 1, Vec::from_iter(launches.into_values()));
    // A report begins with a run's last examination.
    launches.sort_by_key(|launch| (launch.size, Reverse(launch.steps.clone())));
    for (round, mut launch) in (2..).step_by(2).zip(launches) {
        pauses.extend(launch.second.values_mut().flat_map(|sampled| std::mem::take(&mut sampled.pauses)));
        let portraits = launch.second.values_mut().filter_map(|sampled| sampled.portrait.take());
        run.portrait = Portrait::merge(portraits.collect()).unwrap_or_default();
        run.program = launch.program.clone();
        let label = several.then(|| launch.label(&job));
        let examination = launch.examination(&job, round, label, &silent);
        if let Some(label) = &examination.case.label {
            let report = examine(&examination, Detail::Folded);
            run.notes.extend(report.findings.is_empty().then(|| format!("{label}: {}", report.outcome)));
        }
        run.examinations.push(examination);
    }
    Ok(conclude(run, Vec::new(), pauses, out))
}

/// A step whose scouts have all answered, and what they found.
fn muster(job: &Running, samples: usize, patience: Duration) -> Result<(Squad, BTreeMap<String, News>)> {
    let mut hosts = job.hosts.clone();
    loop {
        let mut squad = Squad::start(&job.batch, &hosts, samples)?;
        let found = squad.hear(&hosts, patience);
        if found.len() == hosts.len() {
            return Ok((squad, found));
        }
        if found.is_empty() {
            return Err(failure(&squad, job, patience));
        }
        // A step with a node missing gets no input, and srun soon gives it up.
        hosts = found.into_keys().collect();
    }
}

fn failure(squad: &Squad, job: &Running, patience: Duration) -> anyhow::Error {
    let (said, id) = (squad.complaints(), &job.batch.id);
    match (said.iter().find(|line| line.contains("execve()")), said.first()) {
        (Some(line), _) => anyhow!(
            "the nodes of job {id} cannot run this rankle ({line}); copy it to a folder that they share, such as \
             your home, and run that copy"
        ),
        (None, Some(line)) => anyhow!(
            "cannot start a step in job {id} ({line}); if the job still runs, log in to one of {} and use --pid",
            host_list(&job.hosts)
        ),
        (None, None) => anyhow!("{}", silence(&job.hosts, patience)),
    }
}

fn silence(hosts: &[impl AsRef<str>], patience: Duration) -> String {
    let hosts = host_list(hosts);
    format!(
        "{hosts} did not answer within {}; look at `scontrol show node {hosts}`, check that this rankle can be run \
         there, or raise --timeout",
        humantime::format_duration(patience)
    )
}

fn join(found: BTreeMap<String, News>) -> BTreeMap<Step, Whole> {
    let mut launches: BTreeMap<Step, Whole> = BTreeMap::new();
    for (host, news) in found {
        let News::Found(shares) = news else { continue };
        for Launch { id, steps, program, size, first } in shares {
            let whole = launches.entry(id).or_insert_with(|| Whole { program, ..Whole::default() });
            whole.steps.extend(steps);
            whole.size = whole.size.max(size);
            whole.first.insert(host.clone(), first);
        }
    }
    launches
}

fn choose(mut all: BTreeMap<Step, Whole>, job: &Running, notes: &mut Vec<String>) -> BTreeMap<Step, Whole> {
    all.retain(|_, launch| job.step.as_ref().is_none_or(|step| launch.steps.contains(step)));
    // A script that has started ranks by means of its own only waits for them.
    if all.iter().any(|(&id, launch)| id != ALONE && launch.steps.contains("batch")) {
        all.remove(&ALONE);
    }
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|(_, launch)| Reverse(launch.size));
    if all.len() > MOST_LAUNCHES {
        notes.push(format!(
            "the job has {} launches, and these are the largest {MOST_LAUNCHES}; name another with --job {}.STEP",
            all.len(),
            job.batch.id
        ));
    }
    all.into_iter().take(MOST_LAUNCHES).collect()
}

/// With neither stacks nor probes, there is nothing to judge.
fn check_access(launches: &BTreeMap<Step, Whole>) -> Result<()> {
    let nodes = launches.values().flat_map(|launch| launch.second.values());
    let refusals = nodes.flat_map(|sampled| &sampled.snapshot.ranks).map(|rank| {
        let problem = rank.processes.first()?.problem.as_ref();
        problem.filter(|problem| problem.starts_with(rankle_stacks::REFUSED) && rank.mpi.is_none())
    });
    match Option::<Vec<_>>::from_iter(refusals).as_deref() {
        Some([problem, ..]) => bail!(
            "no rank can be read, since {problem}; start the job under `rankle run`, whose ranks admit its agents, \
             or ask the admins about kernel.yama.ptrace_scope"
        ),
        _ => Ok(()),
    }
}

impl Whole {
    /// `step 41.2 (solver)`.
    fn label(&self, job: &Running) -> String {
        let step = self.steps.first().map_or("?", String::as_str);
        format!("step {}.{step} ({}, {})", job.batch.id, self.program, counted(self.size as usize, "rank"))
    }

    fn examination(
        mut self,
        job: &Running,
        round: u32,
        label: Option<String>,
        silent: &[&String],
    ) -> Examination {
        let ranks = |snapshot: &Snapshot| Vec::from_iter(snapshot.ranks.iter().map(|state| state.rank));
        let told: RankSet = self.first.values().flat_map(ranks).collect();
        let size = self.size.max(told.len() as u32);
        let untold: RankSet = (0..size.min(1 << 24)).filter(|&rank| !told.contains(rank)).collect();
        // A node that never answered matters if ranks are missing and the launch may have some there.
        let lacks = !untold.is_empty() && !silent.is_empty();
        let spans = Vec::from_iter(self.steps.iter().filter(|_| lacks).map(|step| job.hosts_of(step)));
        let may_hold =
            |host| spans.iter().any(|hosts| hosts.as_ref().is_none_or(|hosts| hosts.contains(host)));
        let absent = silent.iter().copied().filter(|host| !self.first.contains_key(*host) && may_hold(host));
        let absent = Vec::from_iter(absent);
        let stopped = Vec::from_iter(silent.iter().filter_map(|host| self.first.remove(*host)));
        let theirs = if absent.len() == 1 { untold.clone() } else { RankSet::default() };
        let mut silent = Vec::from_iter(absent.into_iter().map(|host| (host.clone(), theirs.clone())));
        silent.extend(stopped.iter().map(|first| (first.host.clone(), ranks(first).into_iter().collect())));

        let gap = self.second.values().map(|sampled| sampled.gap).reduce(f64::min).unwrap_or(0.0);
        let slurm_job = Some(job.batch.id.clone());
        Examination {
            case: Case {
                reason: Reason::Attach,
                round,
                gap,
                size,
                silent,
                slurm_job,
                label,
                ..Case::default()
            },
            first: self.first.into_values().map(|first| Snapshot { round: round - 1, ..first }).collect(),
            second: self.second.into_values().map(|sampled| Snapshot { round, ..sampled.snapshot }).collect(),
            ended_after: None,
        }
    }
}
