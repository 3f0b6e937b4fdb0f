//! Makes one diagnosis of what was seen of a job's processes and what its log says.

use rankle_model::{Certainty, Evidence, Finding, Kind, Report};
use std::mem::take;

/// When the processes were looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Seen {
    /// Under `rankle run`, which would have seen any crash that came before a hang.
    Throughout,
    /// In dumps or cores, which miss the ranks that had died.
    Afterwards,
}

/// Whether a kind says how a process ended, and little of why.
fn is_vague(kind: Kind) -> bool {
    matches!(kind, Kind::Killed | Kind::ApplicationAbort)
}

/// Whether a kind is the reason for whatever a process then does.
fn lies_beneath(kind: Kind) -> bool {
    use Kind::*;
    let is_memory = matches!(kind, GpuOutOfMemory | HostOutOfMemory | AbsurdAllocation | HeapCorruption);
    is_memory || matches!(kind, RegistrationExhaustion | ResourceLimit | GpuError | NodeFailure)
}

fn log_knows_better(known: &Finding, seen: Seen, logged: &Finding) -> bool {
    // A peer that was lost is named by no rank.
    let is_a_death = !is_vague(logged.kind)
        && logged.kind.is_failure()
        && (logged.kind != Kind::NetworkError || !logged.ranks.is_empty());
    let is_python = |finding: &Finding| {
        let frame = finding.frame.as_ref()?;
        Some(frame.python || frame.file.as_ref()?.ends_with(".py"))
    };
    let explains = match known.kind {
        kind if lies_beneath(kind) => {
            logged.kind == Kind::AbsurdAllocation || logged.kind == Kind::GpuOutOfMemory
        }
        // An exception that had ended this process would be its failure in the record, too.
        _ if seen == Seen::Throughout
            && (is_python(logged), is_python(known)) == (Some(true), Some(false)) =>
        {
            false
        }
        _ if lies_beneath(logged.kind) => true,
        Kind::Hang | Kind::Slowdown => {
            seen == Seen::Afterwards && is_a_death && logged.kind != Kind::TimeLimit
        }
        kind => is_vague(kind) && is_a_death,
    };
    explains && known.kind != logged.kind
}

fn is_the_same(known: &Finding, seen: Seen, logged: &Finding) -> bool {
    let overlap = known.ranks.is_empty() || logged.ranks.is_empty() || known.ranks.overlaps(&logged.ranks);
    let are_deaths = known.kind.is_failure() && logged.kind.is_failure() && logged.kind != Kind::TimeLimit;
    known.kind == logged.kind || overlap && (are_deaths || log_knows_better(known, seen, logged))
}

fn join(known: Finding, seen: Seen, logged: Finding) -> Finding {
    let log_leads = log_knows_better(&known, seen, &logged);
    let (mut lead, other) = if log_leads { (logged, known) } else { (known, logged) };
    if log_leads {
        lead.evidence.push(Evidence::new("stacks", other.summary.clone()));
    }
    // Those that wait in a hang did not fail, and ranks that tell of a timeout did not cause it.
    let are_alike = lead.kind.is_failure() == other.kind.is_failure();
    if lead.ranks.is_empty() && !other.ranks.is_empty() && (are_alike || other.ranks.len() == 1) {
        lead.summary += &format!("; the evidence points to {}", other.ranks.named());
        (lead.ranks, lead.hosts, lead.process) = (other.ranks.clone(), other.hosts, other.process);
    }
    let has_line = |frame: &Option<rankle_model::Frame>| frame.as_ref().map(|frame| frame.line.is_some());
    let is_theirs = other.ranks.overlaps(&lead.ranks) || are_alike && other.ranks.is_empty();
    if is_theirs && has_line(&other.frame) > has_line(&lead.frame) {
        lead.frame = other.frame;
    }
    // A record has the same lines, without their numbers.
    for evidence in other.evidence.into_iter().take(4) {
        let is_same = |known: &Evidence| {
            evidence.text.contains(known.text.trim()) || known.text.contains(evidence.text.trim())
        };
        match lead.evidence.iter().position(is_same) {
            Some(at) if evidence.line.is_some() => lead.evidence[at] = evidence,
            Some(_) => {}
            None => lead.evidence.push(evidence),
        }
    }
    // Advice to get stacks is spent.
    lead.next_steps.retain(|step| seen == Seen::Afterwards || !step.starts_with("rerun under `rankle run`"));
    if lead.next_steps.is_empty() {
        lead.next_steps = other.next_steps;
    }
    lead
}

/// `known` is from a record, cores or dumps, which know more of ranks and frames; `logged` is from
/// messages, which may know more of the reason.
pub fn merge(mut known: Report, seen: Seen, mut logged: Report) -> Report {
    let mut findings = take(&mut known.findings);
    // The log's backtraces are those of its own first finding.
    let mut is_of_another = false;
    let was_survived = |logged: &Finding| {
        known
            .warnings
            .iter()
            .any(|warning| warning.kind == logged.kind && warning.certainty == Certainty::Proven)
    };
    logged.warnings.retain(|warning| !(warning.kind.is_failure() && was_survived(warning)));
    for (at, finding) in take(&mut logged.findings).into_iter().enumerate() {
        let same = findings
            .iter()
            .position(|known| is_the_same(known, seen, &finding) && (at == 0 || known.kind == finding.kind));
        match (same, findings.first()) {
            (Some(same), _) => {
                is_of_another |= at == 0 && same > 0;
                findings[same] = join(findings[same].clone(), seen, finding)
            }
            (None, Some(first)) if at == 0 && log_knows_better(first, seen, &finding) => {
                findings.insert(0, finding)
            }
            // Whoever ends a job that has hung or crashed makes its ranks exit and lose their peers.
            (None, Some(_))
                if seen == Seen::Throughout
                    && (is_vague(finding.kind)
                        || finding.ranks.is_empty() && finding.kind == Kind::NetworkError) => {}
            (None, _) if was_survived(&finding) => is_of_another |= at == 0,
            (None, first) => {
                is_of_another |= at == 0 && first.is_some();
                findings.push(finding)
            }
        }
    }
    let outcome = if known.outcome.is_empty() { take(&mut logged.outcome) } else { take(&mut known.outcome) };
    let warnings = [take(&mut known.warnings), take(&mut logged.warnings)].concat();
    let notes = [take(&mut known.notes), take(&mut logged.notes)].concat();
    let (batch, related, peaks) = (known.batch.take(), take(&mut known.related), take(&mut known.peaks));
    let (progress, fingerprint) = (take(&mut known.progress), take(&mut known.fingerprint));
    let hosts = take(if known.hosts.is_empty() { &mut logged.hosts } else { &mut known.hosts });
    let stacks = if known.paths.is_empty() && !is_of_another { logged } else { known };
    Report {
        findings,
        warnings,
        notes,
        outcome,
        batch,
        related,
        peaks,
        progress,
        fingerprint,
        hosts,
        ..stacks
    }
}
