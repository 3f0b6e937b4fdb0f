//! What a trial is likely to cost, what is left of the budget, and how long a trial may take.

use super::arguments::Budget;
use super::fill::Filling;
use super::history::History;
use super::plan::{Plan, Point, Space};
use super::store;
use super::verdict::Verdict;
use rankle_model::Seconds;
use rankle_model::fingerprint::Section;
use rankle_report::hunt::Basis;
use std::time::Duration;

/// A dry run reads this many of the newest records.
const RECORDS: usize = 200;

pub fn filling(plan: &Plan, point: &Point) -> Filling {
    Filling { value: plan.space.value(point), folder: "{trial}".to_owned() }
}

pub fn options(plan: &Plan, point: &Point) -> Vec<String> {
    filling(plan, point).command(plan.sbatch.as_deref().unwrap_or_default())
}

pub fn command(plan: &Plan, point: &Point) -> Vec<String> {
    filling(plan, point).command(&plan.command)
}

/// `None` when nothing tells.
pub fn nodes(plan: &Plan, history: &History, point: &Point) -> Option<u32> {
    let size =
        |point: &Point| if let Space::Sizes(sizes) = &plan.space { sizes[point[0]] as f64 } else { 1.0 };
    let ran = history.ended().filter(|(.., ending)| ending.counts());
    let distance = |other: &Point| (size(other) / size(point)).ln().abs();
    let nearest = ran.min_by(|a, b| distance(a.1).total_cmp(&distance(b.1)));
    // A job on one node does not tell at which size it would need two.
    let scaled = nearest.map(|(_, other, ending)| match ending.nodes {
        0 | 1 => 1,
        nodes => (nodes as f64 * size(point) / size(other)).ceil() as u32,
    });
    // To mpirun, -N is the ranks of a node.
    let of_srun =
        || rankle_cluster::nodes_asked(&command(plan, point)).filter(|_| plan.command[0].ends_with("srun"));
    let here = || rankle_cluster::own_batch().map_or(1, |batch| batch.nodes.max(1));
    rankle_cluster::nodes_asked(&options(plan, point))
        .or_else(of_srun)
        .or(scaled)
        .or_else(|| plan.sbatch.is_none().then(here))
}

fn mean(values: impl Iterator<Item = Seconds>) -> Option<Seconds> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / count as f64)
}

/// By the trials of the same thing, or else by all.
fn seconds(history: &History, point: &Point) -> Option<Seconds> {
    let ran = history.ended().filter(|(.., ending)| ending.counts());
    let same = ran.clone().filter(|trial| trial.1 == point);
    mean(same.map(|trial| trial.2.seconds)).or_else(|| mean(ran.map(|trial| trial.2.seconds)))
}

/// For a dry run, which can afford to look further.
pub fn estimate(plan: &Plan, history: &History, point: &Point) -> Option<(Seconds, Basis)> {
    let recorded = || {
        let places = if let Space::Sizes(sizes) = &plan.space { 0..sizes.len() } else { 0..0 };
        let lines = Vec::from_iter(
            places.map(|at| vec![at]).chain([point.clone()]).map(|point| command(plan, &point)),
        );
        let runs = rankle_record::stored(&store::records()).ok()?.into_iter().rev().take(RECORDS);
        mean(runs.filter_map(|stored| {
            let run = rankle_record::open(&stored.folder.whole()).ok()?.run;
            let words = shlex::split(run.fingerprint.get(Section::Launch, "command")?)?;
            lines.contains(&words).then_some(run.finished? - run.began?)
        }))
    };
    let limits = [
        plan.timeout.map(|timeout| timeout.as_secs_f64()),
        rankle_cluster::time_asked(&options(plan, point)),
    ];
    seconds(history, point)
        .map(|seconds| (seconds, Basis::Trials))
        .or_else(|| Some((recorded()?, Basis::Records)))
        .or_else(|| Some((limits.into_iter().flatten().reduce(f64::min)?, Basis::Limit)))
}

/// How long the budget lets a trial run, beside those that are open. `Err` if it is not likely to fit.
pub fn allowance(plan: &Plan, history: &History, point: &Point) -> Result<Option<Seconds>, ()> {
    let (budget, by_nodes) = match history.limits.budget {
        None => return Ok(None),
        Some(Budget::NodeSeconds(budget)) => (budget, true),
        Some(Budget::Seconds(budget)) => (budget, false),
    };
    let weight = |nodes: u32| if by_nodes { nodes as f64 } else { 1.0 };
    let weight_of = |point: &Point| weight(nodes(plan, history, point).unwrap_or(1).max(1));
    let spent: f64 = history.ended().map(|(.., ending)| ending.seconds * weight(ending.nodes)).sum();
    let expected = seconds(history, point);
    // Until a trial has shown what it takes, it may need all, and several at once might all be cut short.
    let promised = |point: &Point| seconds(history, point).unwrap_or(budget) * weight_of(point);
    let left = (budget - spent - history.running().iter().map(promised).sum::<f64>()) / weight_of(point);
    if left > expected.unwrap_or(0.0) { Ok(Some(left)) } else { Err(()) }
}

/// The stall threshold and the timeout: the user's, or else what the trials that have passed suggest.
pub fn patience(plan: &Plan, history: &History, point: &Point) -> (Option<Duration>, Option<Duration>) {
    let passed = history.ended().filter(|(.., ending)| ending.verdict == Verdict::Passed);
    // A larger size may rightly take any time.
    let is_known = !matches!(plan.space, Space::Sizes(_)) || passed.clone().any(|trial| trial.1 >= point);
    let longest = passed.map(|trial| trial.2.seconds).reduce(f64::max).filter(|_| is_known);
    let times =
        |factor: f64, least: Seconds| Duration::try_from_secs_f64((factor * longest?).max(least)).ok();
    // For a longer job, the threshold that `run` learns from its rhythm is the better one.
    let stall = times(3.0, 30.0).filter(|stall| stall.as_secs() <= 180);
    let stall = plan.watch.stall_after.or(stall);
    let timeout = times(20.0, 300.0).map(|timeout| timeout.max(4 * stall.unwrap_or_default()));
    (stall, plan.timeout.or(timeout))
}
