//! Finds the first failure of each launch, and tells its consequences from it.
//!
//! `casualty` picks the one failure that counts for each process, `verdict` says what kind it is,
//! and `account` words the finding.

mod account;
mod casualty;
mod clocks;
mod exit;
mod handler;
mod phase;
mod picture;
mod shortage;
mod signal;
mod summons;
#[cfg(test)]
mod tests;
mod traceback;
mod vanishing;
mod verdict;

pub use account::handler_calls;
pub use handler::{SIGABRT, calls, crash_in, scene_in};
pub use picture::{draw_scenes, shown};
pub use signal::fault;
pub use summons::planned_exit;
pub use traceback::{ends_in_traceback, is_users};
pub use verdict::{Verdict, of_stack, own_frame};

use crate::Detail;
use crate::resources::{self, Shortage, Stores};
use casualty::Casualty;
use clocks::Clocks;
use rankle_model::{Cause, Certainty, Finding, Kind, Phase, RankSet, Report, Scene, Seconds, Shared, Usage};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, HashSet};
use summons::{Sent, Summons};
use verdict::Standing;

/// A kill this shortly before another failure may only seem to come first, by another node's clock.
const SKEW: Seconds = 2.0;
/// A child's failure explains its rank's exit for this long.
const PASSED_ON: Seconds = 60.0;
const AT_ONCE: Seconds = 0.9;
/// The step of a command that has no launcher.
const ALONE: u32 = 0;

struct Judged<'a> {
    casualty: Casualty<'a>,
    verdict: Verdict,
    /// What it had run out of.
    shortage: Option<Shortage>,
    /// Its node's gauges at the time.
    usage: Option<&'a Usage>,
}

impl Judged<'_> {
    fn is_like(&self, other: &Judged) -> bool {
        // One shortage ends processes in many ways.
        if self.shortage.is_some() || other.shortage.is_some() {
            return self.shortage.as_ref().map(shortage::likeness)
                == other.shortage.as_ref().map(shortage::likeness);
        }
        // One that died before its stack was taken is most likely the same.
        let unseen = self.verdict.frames.is_empty() && !other.casualty.failure.child;
        let (one, two) = (&self.verdict, &other.verdict);
        one.likeness() == two.likeness() || unseen && (one.kind, &one.deed) == (two.kind, &two.deed)
    }
}

/// One launch's failures, the first failure first.
struct Wreck<'a> {
    scenes: Vec<&'a Scene>,
    judged: Vec<Judged<'a>>,
    /// The job went on, or ended well, all the same.
    survived: bool,
}

/// Puts the failures in `scenes` before the verdict on a stall, or in its place where they explain it.
pub fn with_failures(
    stall: Report,
    scenes: &[Scene],
    usage: &[Usage],
    exit_code: Option<i32>,
    detail: Detail,
) -> Report {
    let stores = Stores::new(usage);
    let hang = stall.findings.iter().find(|finding| finding.kind == Kind::Hang);
    // Rank 0 of one launch has nothing to do with rank 0 of another, or with a command of the script. But a
    // script may hang for any of its launches.
    let has_stalled = |step: u32| stall.step.is_none_or(|stalled| stalled == step || stalled == ALONE);
    let mut steps: BTreeMap<u32, Vec<&Scene>> = BTreeMap::new();
    scenes
        .iter()
        .filter(|scene| scene.signal.is_none())
        .for_each(|s| steps.entry(s.step).or_default().push(s));
    let clocks = Clocks::new(scenes);
    let signals = summons::sent(scenes, &clocks);
    // Nodes hear of a kill one after another, and the ranks of the later ones may fail of the loss.
    let mut kills: BTreeMap<u32, Seconds> = BTreeMap::new();
    for scene in scenes.iter().filter(|scene| scene.ends_hang) {
        let first = kills.entry(scene.step).or_insert(Seconds::MAX);
        *first = first.min(scene.at - clocks.of(scene));
    }
    for (step, at) in kills {
        steps.entry(step).and_modify(|scenes| scenes.retain(|scene| scene.at - clocks.of(scene) < at));
    }
    let mut wrecks: Vec<Wreck> = steps
        .into_iter()
        .flat_map(|(step, scenes)| {
            wrecks(scenes, &stores, &clocks, hang.filter(|_| has_stalled(step)), &signals, exit_code)
        })
        .collect();
    wrecks.sort_by(|a, b| a.judged[0].casualty.when().total_cmp(&b.judged[0].casualty.when()));
    // A script that fails after its job has, only passes that on.
    let launched = |wreck: &Wreck| wreck.scenes[0].step != ALONE;
    if let Some(first) = wrecks.iter().position(|wreck| launched(wreck) && !wreck.survived) {
        let later = wrecks.split_off(first);
        wrecks.extend(later.into_iter().filter(launched));
    }

    let (survived, fatal): (Vec<&Wreck>, Vec<&Wreck>) = wrecks.iter().partition(|wreck| wreck.survived);
    let follows_stall = |wreck: &Wreck| {
        let skew = clocks.skew(&stall.clock.0, stall.clock.1);
        stall.at.is_some_and(|at| wreck.judged[0].casualty.when() > at - skew)
    };
    // A watchdog or a user ends a job that has hung, and a script goes on without its results. Only the
    // blamed rank's own crash says more.
    let follows_hang = |wreck: &&Wreck| {
        let Judged { casualty, verdict, .. } = &wreck.judged[0];
        let is_elsewhere = stall.step.is_some_and(|stalled| stalled != casualty.scene.step);
        hang.filter(|_| follows_stall(wreck)).is_some_and(|hang| {
            is_elsewhere || verdict.kind == Kind::Killed || !hang.ranks.contains(casualty.failure.rank)
        })
    };
    let (sequels, fatal): (Vec<&Wreck>, Vec<&Wreck>) = fatal.into_iter().partition(follows_hang);
    let mut findings: Vec<Finding> = fatal.iter().map(|wreck| account::finding(wreck)).collect();
    let mut report = match fatal.first() {
        _ if detail == Detail::Findings => Report::default(),
        Some(wreck) => picture::draw(wreck, detail),
        // Dumps of processes that had not failed.
        None if stall.paths.is_empty() && scenes.iter().any(is_dump) => picture::draw_all(scenes, detail),
        None => Report { findings: Vec::new(), warnings: Vec::new(), notes: Vec::new(), ..stall.clone() },
    };
    for other in stall.findings {
        let explains = |finding: &Finding, wreck: &Wreck| {
            has_stalled(wreck.scenes[0].step)
                && finding.kind.is_failure()
                && other.kind != Kind::Slowdown
                && (other.ranks.is_empty() || other.ranks.overlaps(&finding.ranks))
        };
        match findings.iter_mut().zip(&fatal).find(|(finding, wreck)| explains(finding, wreck)) {
            Some((finding, wreck)) => account::add_hang(finding, &other, follows_stall(wreck)),
            None => findings.push(other),
        }
    }
    findings.extend(
        sequels
            .into_iter()
            .map(account::finding)
            .map(|finding| Finding { summary: format!("after the hang, {}", finding.summary), ..finding }),
    );
    report.findings = findings;
    report.warnings = survived.iter().map(|wreck| account::finding(wreck)).chain(stall.warnings).collect();
    let is_told = |finding: &Finding| finding.kind == Kind::AbsurdAllocation;
    if !report.findings.iter().chain(&report.warnings).any(is_told) {
        report.warnings.extend(resources::warnings(usage));
    }
    report.notes.extend(stall.notes);
    report.notes.dedup();
    report
}

/// Whether it comes from files such as cores, which do not say when they were made.
pub fn is_dump(scene: &Scene) -> bool {
    scene.at == 0.0
}

/// The failures that a launch has lived through, and those that it has not.
fn wrecks<'a>(
    scenes: Vec<&'a Scene>,
    stores: &Stores<'a>,
    clocks: &Clocks,
    hang: Option<&Finding>,
    signals: &[Sent],
    exit_code: Option<i32>,
) -> Vec<Wreck<'a>> {
    let hung = hang.map(|hang| hang.ranks.clone()).unwrap_or_default();
    let casualties = casualty::gather(&scenes, clocks, hang);
    let mut last = Shared::default();
    let judge = |casualty| {
        let verdict = verdict::of(&casualty);
        // Ranks that fail alike have one copy of their frames.
        if verdict.frames != last {
            last = verdict.frames.clone();
        }
        Judged { verdict: Verdict { frames: last.clone(), ..verdict }, casualty, shortage: None, usage: None }
    };
    let mut all: Vec<Judged> = casualties.into_iter().map(judge).collect();
    // Cores have no times. Of those, one that shows a frame comes first.
    all.sort_by_cached_key(|judged| {
        ((judged.casualty.when() * 1e9) as i64, judged.verdict.frame().is_none())
    });
    // Ranks that leave as they were asked to are missed by those that are slower.
    let (summons, mut has_left) = (Summons::new(&scenes, &all, clocks, signals), false);
    for judged in &mut all {
        if summons::was_asked_for(judged, &summons) || has_left && judged.verdict.standing == Standing::Victim
        {
            (judged.verdict.standing, has_left) = (Standing::Teardown, true);
        }
    }
    // A wrapper such as `timeout` exits with an error after it has ended its rank.
    let mut ended = HashSet::new();
    for Judged { casualty, verdict, .. } in &mut all {
        if verdict.standing == Standing::Teardown && !casualty.failure.child {
            ended.insert((casualty.failure.rank, casualty.failure.retried));
        } else if verdict.is_deliberate && ended.contains(&(casualty.failure.rank, casualty.failure.retried))
        {
            verdict.standing = Standing::Teardown;
        }
    }

    all.iter_mut().for_each(|judged| shortage::look_behind(judged, stores));

    // From the last to the first, so that each knows its rank's next failure and the next victim.
    let (mut next, mut victim, mut lived) = (FxHashMap::default(), None, Vec::new());
    for judged in all.iter().rev() {
        let next = next.insert(judged.casualty.failure.rank, judged);
        lived.push(is_lived_with(judged, next, victim, &hung, exit_code));
        victim = Some(judged).filter(|judged| judged.verdict.standing == Standing::Victim).or(victim);
    }
    let mut survived = Vec::from_iter(all.extract_if(.., |_| lived.pop() == Some(true)));
    // A tool that a rank runs may fail in any way that its rank expects, but hardly by crashing.
    survived.retain(|judged| {
        judged.casualty.failure.retried || matches!(judged.casualty.failure.cause, Cause::Signal(_))
    });
    [(survived, true), (all, false)]
        .into_iter()
        .filter_map(|(judged, survived)| {
            let judged = put_first_first(judged, &hung, exit_code)?;
            // A script that has ended well may have stopped this launch itself, and srun then kills every task.
            let first = &judged[0].verdict;
            let all_at_once = first.certainty == Certainty::Possible || scenes[0].size <= 1;
            let was_stopped =
                exit_code == Some(0) && first.standing == Standing::Killed && all_at_once && hang.is_none();
            Some(Wreck { scenes: scenes.clone(), judged, survived: survived || was_stopped })
        })
        .collect()
}

fn is_lived_with(
    judged: &Judged,
    next: Option<&Judged>,
    victim: Option<&Judged>,
    hung: &RankSet,
    exit_code: Option<i32>,
) -> bool {
    let casualty = &judged.casualty;
    let failure = casualty.failure;
    let is_tool = matches!(casualty.phase(), Phase::Unknown | Phase::Script) && casualty.scene.size <= 1;
    let merely_left = judged.verdict.standing == Standing::Left && casualty.phase() == Phase::Unknown;
    if failure.retried || (is_tool || merely_left) && exit_code == Some(0) {
        return true;
    }
    if !failure.child {
        return false;
    }
    match next {
        Some(next) if next.casualty.failure.child => {
            !next.is_like(judged) || next.casualty.when() - casualty.when() > SKEW
        }
        Some(next) => {
            let status = |judged: &Judged| match &judged.casualty.failure.cause {
                Cause::Signal(signal) => Some(128 + signal.number),
                Cause::Exit { code } => Some(*code),
                _ => None,
            };
            // A shell exits at once, or with the same status; a data loader takes some seconds to notice.
            let gap = next.casualty.when() - casualty.at();
            let slow = next.casualty.raised || status(next) == status(judged) && status(next) > Some(128);
            !((next.verdict.is_deliberate || next.casualty.raised)
                && gap < if slow { PASSED_ON } else { AT_ONCE })
        }
        None => {
            !(hung.contains(failure.rank)
                || victim.is_some_and(|later| later.casualty.when() - casualty.at() < 10.0))
        }
    }
}

/// Moves the first failure to the front. `None` if there are only consequences of something unseen.
fn put_first_first<'a>(
    mut judged: Vec<Judged<'a>>,
    hung: &RankSet,
    exit_code: Option<i32>,
) -> Option<Vec<Judged<'a>>> {
    let with = |standing: Standing| judged.iter().position(|judged| judged.verdict.standing == standing);
    let left = with(Standing::Left).filter(|&at| {
        let suffered = judged[at..].iter().any(|later| later.verdict.standing > Standing::Left);
        let is_first = judged[..at].iter().all(|earlier| earlier.verdict.standing == Standing::Victim);
        is_first && suffered || hung.contains(judged[at].casualty.failure.rank)
    });
    let own = with(Standing::Own);
    let lead =
        |at: usize| own.map_or(f64::MAX, |own| judged[own].casualty.when() - judged[at].casualty.when());
    // A launcher kills in answer to anything, so a kill counts only if nothing came before it.
    let killed = with(Standing::Killed).filter(|&at| {
        let noticed_sooner = |earlier: &Judged| {
            earlier.verdict.standing == Standing::Victim
                && judged[at].casualty.when() - earlier.casualty.when() < 0.12
        };
        judged[..at].iter().all(noticed_sooner) && lead(at) > SKEW
    });
    let left = left.filter(|&at| lead(at) > SKEW);
    let first = left.or(killed).or(own).or(with(Standing::Victim))?;
    judged[..=first].rotate_right(1);
    let (first, rest) = judged.split_first_mut()?;
    let rival = |other: &Judged| other.verdict.standing == Standing::Own && !other.is_like(first);
    if first.casualty.failure.at == 0.0 && rest.iter().any(rival) {
        first.verdict.certainty = Certainty::Possible;
    }
    // Some launchers kill the rest within a millisecond, and then the order is all that tells.
    let crowded = |other: &Judged| {
        other.verdict.standing == Standing::Killed && other.casualty.when() - first.casualty.when() < 0.2
    };
    if first.verdict.standing == Standing::Killed && rest.iter().any(crowded) {
        // `timeout` has ended the launcher, or it has had SIGINT or SIGTERM.
        if matches!(exit_code, Some(124 | 130 | 143)) {
            return None;
        }
        first.verdict.certainty = Certainty::Possible;
    }
    Some(judged)
}
