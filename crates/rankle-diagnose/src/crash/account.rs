//! Words the finding for one launch's failures.

use super::casualty::Casualty;
use super::verdict::{Standing, own_frame, spoken};
use super::{Judged, Wreck, phase, shortage};
use crate::draft::{how_to_get_lines, shell_word};
use crate::layers::{Layer, layer};
use rankle_model::{
    Cause, Certainty, Evidence, Finding, Frame, PastCall, RankSet, Signal, bytes, signal_name, span,
};
use std::collections::{BTreeMap, BTreeSet};

/// What a screen has room for: lines of stderr, MPI calls, and kinds of later failure.
const LINES: usize = 3;
const CALLS: usize = 5;
const KINDS: usize = 3;

pub fn ranks<'a>(judged: impl IntoIterator<Item = &'a Judged<'a>>) -> RankSet {
    judged.into_iter().map(|judged| judged.casualty.failure.rank).collect()
}

pub fn in_function(frame: Option<&Frame>) -> String {
    frame.map_or(String::new(), |frame| format!(" in {}", frame.name()))
}

fn place(frame: &Frame) -> String {
    frame.place().map_or(frame.name(), |place| format!("{} at {place}", frame.name()))
}

pub fn finding(wreck: &Wreck) -> Finding {
    let first = &wreck.judged[0];
    let (casualty, verdict) = (&first.casualty, &first.verdict);
    let failure = casualty.failure;
    // Nothing tells the launcher's kills from the first but their order.
    let alone = verdict.standing == Standing::Killed;
    let (alike, rest): (Vec<&Judged>, Vec<&Judged>) = wreck
        .judged
        .iter()
        .partition(|judged| if alone { std::ptr::eq(*judged, first) } else { judged.is_like(first) });
    let failed = ranks(alike.iter().copied());
    let hosts: BTreeSet<&String> = alike.iter().map(|judged| &judged.casualty.scene.snapshot.host).collect();
    let (host, pid) = (&casualty.scene.snapshot.host, failure.pid);

    let who = match failure.child {
        true if casualty.scene.step == super::ALONE => "a child process".to_owned(),
        true => format!("a child process of {}", failed.named()),
        false => failed.named(),
    };
    let when = phase::of(casualty).map_or(String::new(), |phase| format!(", {phase}"));
    let sequel = match (wreck.survived, failure.retried, &casualty.stuck) {
        (true, true, _) => "; the launcher then restarted the job",
        (true, false, _) => "; the job went on",
        (false, _, Some(_)) => ", and then stuck in a signal handler",
        _ => "",
    };
    let blamed = verdict.standing != Standing::Victim;
    let on_host = if host.is_empty() { String::new() } else { format!(", host {host}") };
    let thread =
        if [0, pid].contains(&failure.tid) { String::new() } else { format!(", thread {}", failure.tid) };
    let mut finding = Finding {
        kind: verdict.kind,
        certainty: verdict.certainty,
        summary: format!("{who} {}{}{when}{sequel}", verdict.deed, in_function(verdict.frame())),
        ranks: if blamed { failed.clone() } else { RankSet::default() },
        hosts: hosts.into_iter().filter(|host| blamed && !host.is_empty()).cloned().collect(),
        frame: verdict.frame().cloned(),
        process: Some(format!("rank {}{on_host}, pid {pid}{thread}", failure.rank)),
        evidence: Vec::new(),
        next_steps: verdict.advice.clone(),
        spare: None,
    };
    let mut add = |source, text| finding.evidence.push(Evidence::new(source, text));
    add(verdict.detail.0, verdict.detail.1.clone());
    for (what, stack) in
        failure.heap.iter().flat_map(|heap| [("allocated", &heap.allocated), ("freed", &heap.freed)])
    {
        let stack = Vec::from_iter(stack);
        if let Some(own) = own_frame(&stack) {
            let caller = own_frame(&stack[..own])
                .map_or(String::new(), |at| format!(", called from {}", place(stack[at])));
            add("probe", format!("{what} in {}{caller}", place(stack[own])));
        }
    }
    if let (Cause::Signal(signal), true) = (&failure.cause, casualty.raised) {
        let within = in_function(own_frame(&casualty.stack).map(|own| casualty.stack[own]));
        add("probe", format!("as it shut down, it died of {}{within}", signal_name(signal.number)));
    } else if let Some(text) = within_mpi(casualty) {
        add("stacks", text);
    }
    if let Some(stack) = &casualty.stuck {
        add("stacks", format!("its handler has not returned: {}", handler_calls(stack)));
    }

    let lines: Vec<&str> =
        spoken(&failure.stderr).take(if casualty.raised { 0 } else { LINES }).map(str::trim).collect();
    for line in lines.into_iter().rev().filter(|&line| line != verdict.detail.1) {
        add("stderr", format!("its stderr: {line}"));
    }
    if !failure.calls.is_empty() {
        add("probe", format!("its last MPI calls: {}", last_calls(&failure.calls)));
    }
    if let (Cause::Vanished { .. }, Some(resident)) = (&failure.cause, failure.resident) {
        add("kernel", format!("it had {} resident at the last look", bytes(resident)));
    }
    if alone && verdict.certainty == Certainty::Possible {
        add(
            "kernel",
            "it was only the first of several to die, so the launcher may have killed them all".to_owned(),
        );
    }
    if let Some(core) = &failure.core {
        add("core", format!("from {core}"));
    }
    consequences(first, &rest, &failed).into_iter().for_each(|text| add("probe", text));

    shortage::add_to(&mut finding, &alike, &who, &format!("{when}{sequel}"));

    // A core's frame may be nameless because its binary is missing, which a note says.
    if let Some(frame) = finding
        .frame
        .clone()
        .filter(|frame| frame.line.is_none() && (failure.core.is_none() || frame.function.is_some()))
    {
        finding.next_steps.push(how_to_get_lines(&frame));
    }
    if casualty.stuck.is_some() {
        finding.next_steps.push(format!(
            "the job will not end by itself: cancel it, or first, on {}: gdb -p {pid}",
            shell_word(host)
        ));
    }
    finding
}

/// Where a signal struck beneath an MPI call. The tree folds that away, and it is what the library's maintainers ask.
fn within_mpi(casualty: &Casualty) -> Option<String> {
    let Cause::Signal(Signal { sender: None, .. }) = casualty.failure.cause else { return None };
    let beneath = &casualty.stack[own_frame(&casualty.stack)? + 1..];
    let call = beneath.iter().find_map(|frame| frame.mpi_call())?;
    let is_telling =
        |frame: &&&Frame| !matches!(layer(frame), Layer::System | Layer::Probe) && frame.line.is_some();
    let places = Vec::from_iter(beneath.iter().rev().filter(is_telling).take(2).map(|frame| place(frame)));
    (!places.is_empty()).then(|| format!("within {call} it was in {}", places.join(", called from ")))
}

/// Adds that the job hung, before the failure or instead of ending after it.
pub fn add_hang(finding: &mut Finding, hang: &Finding, came_first: bool) {
    if hang.kind.is_failure() {
        return;
    }
    let order = if came_first { "before that, the job had hung" } else { "then the job hung" };
    finding.evidence.push(Evidence::new("progress", format!("{order}: {}", hang.summary)));
    finding.spare = hang.spare;
}

/// `backtrace → __libc_dlopen_mode → malloc`.
pub fn handler_calls(stack: &[&Frame]) -> String {
    let handler =
        stack.iter().skip_while(|frame| !frame.signal).skip(1).filter(|frame| layer(frame) != Layer::Probe);
    let names = handler.filter_map(|frame| frame.function.as_deref());
    // The C library's inner names say little.
    let mut names: Vec<&str> =
        names.map(|name| name.trim_start_matches("__GI_").trim_start_matches('_')).collect();
    if names.len() > 5 {
        names.splice(2..names.len() - 3, ["…"]);
    }
    names.join(" → ")
}

fn last_calls(calls: &[PastCall]) -> String {
    let runs: Vec<&[PastCall]> = calls.chunk_by(|a, b| (&a.name, a.peer) == (&b.name, b.peer)).collect();
    let words = runs[runs.len().saturating_sub(CALLS)..].iter().map(|run| {
        let peer = run[0].peer.map_or(String::new(), |peer| format!(" (peer {peer})"));
        let times = if run.len() > 1 { format!(" ×{}", run.len()) } else { String::new() };
        format!("{}{peer}{times}", run[0].name)
    });
    Vec::from_iter(words).join(", ")
}

/// One line for each way in which other ranks ended.
fn consequences(first: &Judged, rest: &[&Judged], failed: &RankSet) -> Vec<String> {
    let mut ways: BTreeMap<(Standing, String), Vec<&Judged>> = BTreeMap::new();
    for judged in rest.iter().filter(|judged| !failed.contains(judged.casualty.failure.rank)) {
        let verdict = &judged.verdict;
        let way = match verdict.standing {
            Standing::Killed | Standing::Teardown => {
                (Standing::Teardown, "ended in the launcher's teardown".to_owned())
            }
            Standing::Own => (Standing::Own, format!("{}{}", verdict.deed, in_function(verdict.frame()))),
            standing => (standing, verdict.deed.clone()),
        };
        ways.entry(way).or_default().push(judged);
    }
    let mut lines: Vec<String> = (ways.iter().take(KINDS))
        .map(|((standing, way), judged)| {
            let who = ranks(judged.iter().copied()).named();
            let delay = judged[0].casualty.when() - first.casualty.when();
            match standing {
                // Cores do not say which came first.
                Standing::Own if first.casualty.failure.at == 0.0 => format!("also: {who} {way}"),
                Standing::Own => format!("{} later: {who} {way}", span(delay)),
                _ => format!("as a consequence: {who} {way}"),
            }
        })
        .collect();
    let others = ranks(ways.values().skip(KINDS).flatten().copied());
    lines.extend((!others.is_empty()).then(|| format!("{} ended in other ways", others.named())));
    lines
}
