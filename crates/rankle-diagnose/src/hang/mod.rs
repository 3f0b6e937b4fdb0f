//! Decides whether an examined job hangs, and passes each root of its wait-for graph to the
//! module that words that kind.

mod cycle;
mod departed;
mod library;
mod mismatch;
mod outlier;
mod outside;
mod python;
mod runtime;
mod threads;

use crate::draft::{Draft, hosts_named};
use crate::graph::{Graph, Root};
use crate::job::{Job, Status};
use crate::thread::Doing;
use crate::{rhythm, silence};
use rankle_model::{Certainty, Finding, Kind, Phase, Reason, counted, span};

pub use mismatch::exists as has_mismatch;

/// More findings than this would not fit a screen.
const MOST: usize = 4;
/// Two rounds that are closer than this prove nothing.
const PROOF_GAP: f64 = 0.9;
const UNMATCHED: &str = "no line of this program has matched --progress: check the pattern, that the program flushes its \
                         output, and that no script sends that to a file of its own";

/// The findings, or why the job is not taken to hang.
pub fn diagnose(job: &Job, graph: &Graph) -> Result<Vec<Finding>, String> {
    // Without stacks, a rank that allows any thread to call MPI may have one that still can.
    let blind = job
        .ranks
        .iter()
        .any(|view| !view.has_stacks() && view.state.mpi.as_ref().is_some_and(|mpi| mpi.multiple));
    let provable = job.case.gap >= PROOF_GAP && !blind;
    let certainty = if provable { Certainty::Proven } else { Certainty::Likely };
    let mut findings = mismatch::findings(job, certainty);
    if findings.is_empty() && graph.doomed.contains(&true) {
        findings = blame(job, graph, graph.roots(job, true), certainty);
    }
    if matches!(job.case.reason, Reason::Deadlock | Reason::Limit) {
        findings.retain(|finding| finding.certainty == Certainty::Proven);
        if findings.is_empty() {
            return Err("no deadlock could be proven".to_owned());
        }
    }
    if findings.is_empty() {
        may_be_healthy(job, graph).map_or(Ok(()), Err)?;
        findings = suspect(job, graph);
    }
    findings.truncate(MOST);
    let debugged =
        job.ranks.iter().flat_map(|view| &view.state.processes).any(|process| process.tracer.is_some());
    for finding in &mut findings {
        if finding.certainty == Certainty::Possible {
            finding.spare = Some("the hang is only possible");
        }
        if job.case.unmatched && finding.certainty != Certainty::Proven {
            finding.certainty = Certainty::Possible;
            finding.spare = Some("no line of this program has matched --progress, and it is active");
            finding.next_steps.insert(0, UNMATCHED.to_owned());
        }
        if debugged {
            finding.spare = Some("a debugger is attached to it");
        }
    }
    if findings.is_empty() { Err("no rank was seen to hold the others up".to_owned()) } else { Ok(findings) }
}

/// A reason to think that a job without a deadlock is healthy, or needs more time.
fn may_be_healthy(job: &Job, graph: &Graph) -> Option<String> {
    let live: Vec<_> = job.ranks.iter().filter(|view| view.status != Status::Exited).collect();
    let threshold = match job.case.reason {
        Reason::Stall { pattern: true, .. } if !is_starting(job) => return None,
        Reason::Stall { threshold, .. } => Some(threshold),
        _ => None,
    };
    if live.is_empty() && job.case.silent.is_empty() {
        return Some("every rank has exited".to_owned());
    }
    // Without the probe, one rank's seeming progress can be a neighbour's write to its stack.
    let communicating = job.with_status(Status::Communicating).count();
    if communicating > 0 && (job.is_probed() || 3 * communicating > job.with_status(Status::Waiting).count())
    {
        return Some("the ranks are communicating".to_owned());
    }
    let computing = live.iter().filter(|view| view.computing).count();
    if 2 * computing > live.len() && !live.iter().any(|view| view.is_halted()) {
        return Some(format!("{computing} of {} computing", counted(live.len(), "rank")));
    }

    if let Some(why) = runtime::may_be_healthy(&live) {
        return Some(why);
    }

    let has_waited =
        |at: usize| job.ranks[at].state.parked.is_some_and(|parked| 2.0 * parked >= job.case.quiet);
    if job.case.heartbeats && !job.with_status(Status::Waiting).any(has_waited) {
        return Some("output goes on, and no rank has long been in a collective".to_owned());
    }

    let leads = || live.iter().filter_map(|view| view.doer());
    let slow_by_nature = is_starting(job)
        || live.iter().any(|view| view.prepares())
        || live
            .iter()
            .filter_map(|view| view.awaited_worker())
            .any(|worker| worker.main.doing == Doing::Sleeping)
        || leads().chain(live.iter().flat_map(|view| &view.threads)).any(|thread| thread.in_file_io())
        || job.with_status(Status::Waiting).any(|at| library::awaits_storage(job, graph, at))
        || (job.is_probed() || job.ranks.len() > 1)
            && leads().all(|lead| lead.doing == Doing::Sleeping)
            && !live.iter().any(|view| view.polls());
    let allowed = rhythm::patience(threshold?);
    (slow_by_nature && job.case.quiet < allowed).then(|| format!("this may take up to {}", span(allowed)))
}

/// Whether some rank has yet to finish `MPI_Init`, or sleeps before any has communicated.
fn is_starting(job: &Job) -> bool {
    let threads = job.ranks.iter().filter_map(|view| view.state.mpi.as_ref()).flat_map(|mpi| &mpi.threads);
    let fresh = job.is_probed() && threads.into_iter().all(|thread| thread.completed == 0);
    let mut live = job.ranks.iter().filter(|view| view.status != Status::Exited);
    live.any(|view| match view.state.phase {
        Phase::Loaded | Phase::Initializing => true,
        Phase::Script => view.lead().is_some_and(|lead| lead.doing == Doing::Sleeping),
        Phase::Running if fresh && view.status == Status::Outside => {
            view.lead().is_some_and(|lead| lead.doing == Doing::Sleeping)
        }
        _ => view.routine().starts_with("MPI_Init"),
    })
}

/// Findings for a stall that is no certain deadlock.
fn suspect(job: &Job, graph: &Graph) -> Vec<Finding> {
    let samples =
        job.ranks.iter().filter_map(|view| Some(view.lead()?.thread.samples.len())).max().unwrap_or(0);
    let overdue = !matches!(job.case.reason, Reason::Stall { threshold, .. } if job.case.quiet < threshold);
    // Without the probe, polls that succeed look like polls in vain.
    let restless = |at: usize| {
        let lead = job.ranks[at].lead().filter(|lead| lead.within().is_none());
        job.ranks[at].waits.is_empty() && lead.is_some_and(|lead| lead.thread.advanced)
    };
    let waiting = || job.with_status(Status::Waiting);
    let may_move = 2 * waiting().filter(|&at| restless(at)).count() > waiting().count()
        || job.snapshots.iter().any(|snapshot| snapshot.trickle)
        || job.case.main_thread_writes;
    let sure = overdue
        && !may_move
        && samples > 1
        && job.case.silent.is_empty()
        && job.ranks.iter().any(|view| view.has_stacks());
    let certainty = if sure { Certainty::Likely } else { Certainty::Possible };

    let mut roots = graph.roots(job, false);
    if job.with_status(Status::Waiting).next().is_none() {
        // Nobody waits for a message, so whoever has not finished is what the job waits for.
        let unfinished = |&at: &usize| match job.ranks[at].status {
            Status::Finalized => job.ranks[at].routine() != "MPI_Finalize",
            status => status == Status::Outside,
        };
        let ranks: Vec<usize> = (0..job.ranks.len()).filter(unfinished).collect();
        let finalizing: Vec<usize> = job.with_status(Status::Finalized).collect();
        if job.with_status(Status::Communicating).next().is_some() {
            return vec![outlier::livelock(job)];
        } else if !ranks.is_empty() {
            return outside::findings(job, &ranks, certainty);
        } else if !finalizing.is_empty() {
            return vec![library::finding(job, graph, &finalizing, certainty)];
        }
        roots.clear();
    }
    let mut findings = blame(job, graph, roots, certainty);
    if !job.case.silent.is_empty() || graph.waits_for_unseen() {
        findings.insert(0, unseen(job));
    }
    if findings.is_empty() && job.with_status(Status::Communicating).next().is_some() {
        findings.push(outlier::livelock(job));
    }
    findings
}

fn blame(job: &Job, graph: &Graph, roots: Vec<Root>, certainty: Certainty) -> Vec<Finding> {
    let (cycles, singles): (Vec<Root>, Vec<Root>) = roots.into_iter().partition(|root| root.cycle);
    let with = |status: Status| -> Vec<usize> {
        singles.iter().map(|root| root.ranks[0]).filter(|&at| job.ranks[at].status == status).collect()
    };
    let mut findings = Vec::new();
    findings.extend(departed::findings(
        job,
        graph,
        &[with(Status::Exited), with(Status::Finalized)].concat(),
        certainty,
    ));
    findings.extend(cycle::findings(job, graph, &cycles, certainty));
    findings.extend(outside::findings(job, &with(Status::Outside), certainty));
    let stranded = with(Status::Waiting);
    if findings.is_empty() && !stranded.is_empty() {
        if let Some(finding) = runtime::finding(job, &stranded, certainty) {
            return vec![finding];
        }
        let unexplained = stranded
            .iter()
            .all(|&at| job.ranks[at].waits.is_empty() && !library::awaits_storage(job, graph, at));
        let outlier = unexplained.then(|| outlier::finding(job)).flatten();
        findings.push(outlier.unwrap_or_else(|| library::finding(job, graph, &stranded, certainty)));
    }
    findings
}

fn unseen(job: &Job) -> Finding {
    let ranks = job.unseen();
    let mut hosts: Vec<String> = job.case.silent.iter().map(|(host, _)| host.clone()).collect();
    hosts.sort();
    // Nodes hardly fail all at once, but what they write may all be held up.
    let are_cut_off = hosts.len() > 1 && job.case.delays.len() <= 1;
    let whose = match hosts.len() {
        0 => "rankle never heard from".to_owned(),
        _ if are_cut_off => "no other node answers, for".to_owned(),
        1 => format!("{} does not answer for", hosts_named(&hosts)),
        _ => format!("{} do not answer for", hosts_named(&hosts)),
    };
    let summary = format!("the job has stalled, and {whose} {}", ranks.named());
    let mut draft = Draft::new(job, Certainty::Possible, &[], summary);
    draft.evidence(
        "progress",
        format!("there is no snapshot of {}; the rest show no progress", ranks.named()),
    );
    if hosts.is_empty() {
        draft.next(
            "if the launcher drops the environment on other nodes, use: LAUNCHER ... rankle run -- PROGRAM",
        );
    } else if are_cut_off {
        draft.next("see whether the record's file system answers on the other nodes; the job may be waiting for it too");
        return draft.finish();
    } else {
        (draft.finding.kind, draft.finding.next_steps) = (Kind::NodeFailure, silence::advice(&hosts));
    }
    Finding { ranks, hosts, ..draft.finish() }
}
