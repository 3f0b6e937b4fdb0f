//! The trial that says most about the rule for the time that it takes.

use super::belief::Belief;
use super::likelihood::STRAY;
use super::rule::{Rule, Set, members};

/// How many rules speak for all but the leader.
const PANEL: f64 = 400.0;
/// Less than this, in bits, and no number of trials would help.
const WORTHLESS: f64 = 1e-5;

struct Voice<'a> {
    rule: &'a Rule,
    share: f64,
    rate: f64,
    doubt: f64,
}

fn entropy(chance: f64) -> f64 {
    crate::rate::entropy([chance, 1.0 - chance])
}

/// Every weighty rule, and an even sample of the light ones.
fn panel<'a>(belief: &'a Belief, running: &[Set]) -> Vec<Voice<'a>> {
    let least = ((1.0 - belief.leader().share) / PANEL).max(1e-12);
    let (mut voices, mut owed) = (Vec::new(), least / 2.0);
    for candidate in &belief.candidates {
        let mut share = candidate.share;
        if share < least {
            owed += share;
            if owed < least {
                continue;
            }
            (share, owed) = (least, owed - least);
        }
        let rate = candidate.rate.clamp(STRAY, 1.0 - STRAY);
        voices.push(Voice { rule: &candidate.rule, share, rate, doubt: entropy(rate) });
    }
    // A trial that runs will probably catch out the rules that it can, so the next should ask something else.
    for voice in &mut voices {
        let exposed = running.iter().filter(|&&point| !voice.rule.is_safe(point)).count();
        voice.share *= (1.0 - voice.rate.min(0.5)).powi(exposed as i32);
    }
    let total: f64 = voices.iter().map(|voice| voice.share).sum();
    voices.iter_mut().for_each(|voice| voice.share /= total);
    voices
}

/// What the outcome would tell of the rule, and the chance of a failure.
fn information(voices: &[Voice], point: Set) -> (f64, f64) {
    let (mut exposed, mut fails, mut doubt) = (0.0, 0.0, 0.0);
    for voice in voices.iter().filter(|voice| !voice.rule.is_safe(point)) {
        exposed += voice.share;
        fails += voice.share * voice.rate;
        doubt += voice.share * voice.doubt;
    }
    let safe = 1.0 - exposed;
    let fails = fails + safe * STRAY;
    (entropy(fails) - doubt - safe * entropy(STRAY), fails)
}

/// `price` is what a trial costs, given its chance of failing; it is infinite for one that cannot run.
pub fn choose(belief: &Belief, running: &[Set], price: impl Fn(Set, f64) -> f64) -> Option<Set> {
    let (space, voices) = (&belief.space, panel(belief, running));
    let usable = space.all() & !belief.unusable;
    let worth = |point: Set| {
        let (information, fails) = information(&voices, point);
        information / price(point, fails)
    };
    let climb = |start: Set| {
        let (mut best, mut before) = ((worth(start), start), None);
        while before.replace(best.1) != Some(best.1) {
            for setting in members(usable) {
                let point = space.toggle(best.1, setting);
                best = Some((worth(point), point)).filter(|new| new.0 > best.0 * 1.001).unwrap_or(best);
            }
        }
        best
    };
    let leader = &belief.leader().rule;
    let mut starts = vec![0, belief.fullest(), space.fill(0, usable & !leader.support())];
    for set in leader.sufficient().into_iter().take(4) {
        starts.extend([set, space.fill(set, usable & !leader.harmful)]);
    }
    starts.extend(belief.tallies.iter().rev().take(2).map(|tally| tally.point & usable));
    starts.sort_unstable();
    starts.dedup();
    let best = starts.into_iter().map(climb).max_by(|a, b| a.0.total_cmp(&b.0))?;
    (best.0 > WORTHLESS).then_some(best.1)
}
