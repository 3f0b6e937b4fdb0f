//! A log that ends in words that read as fatal, though no signature knows them and no launcher tells of an exit.

use super::blame::{Blame, Roster};
use super::sign::{Signs, Standing};
use super::{last_words, sentence};
use rankle_model::log::{Place, Remark, Source};
use rankle_model::{Certainty, Evidence, Finding, Kind};

/// How many of a file's last lines may be its last words.
const LINES: u64 = 4;

/// Each is enough by itself.
const FATAL: &str = "fatal aborted crashed diverged panicked";
const STOPS: &str = "exiting stopping stopped quitting terminating terminated halting halted bailing";
const FAULTS: &str =
    "error errors failed failure cannot unable invalid illegal nan unstable unphysical missing";
const WORK: &str = "run job simulation calculation computation program execution model training solver";
/// With one of these, the line is a warning, a condition or a tally.
const MILD: &str =
    "warning warn info debug note if may no without normally successfully passed ignored ignoring";

fn reads_as_fatal(remark: &Remark) -> bool {
    let text = remark.body.to_ascii_lowercase();
    let words = Vec::from_iter(text.split([' ', '\t', ':', ',', '(', ')', '[', ']']).filter_map(|word| {
        // A path or an option stays whole, and so is no word of these.
        Some(word.trim_matches(['.', '!', '*', '#', ';'])).filter(|word| !word.is_empty())
    }));
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let has = |list: &str| words.iter().any(|word| is_in(list, word));
    let is_tally = |pair: &[&str]| {
        pair.contains(&"0") && pair.iter().any(|word| is_in(FATAL, word) || is_in(FAULTS, word))
    };
    let has_bad_exit = words.windows(3).any(|three| {
        matches!(three, ["exit" | "return", "code" | "status", code] if code.parse::<i32>().is_ok_and(|code| code != 0))
    });
    let is_a_result = remark.routine && last_words::has_a_measure(remark);
    // Scripts ask git for a version, wherever they run.
    !has(MILD)
        && !has("git")
        && ![": 0", "= 0"].iter().any(|end| text.ends_with(end))
        && !is_a_result
        && !words.windows(2).any(is_tally)
        && (has(FATAL)
            || has(STOPS) && has(FAULTS) && !last_words::has_a_measure(remark)
            || words.windows(2).any(|pair| is_in(WORK, pair[0]) && pair[1] == "failed")
            || ["cannot continue", "can't continue", "unable to continue", "blew up"]
                .iter()
                .any(|end| text.contains(end))
            || has_bad_exit)
}

/// Its last lines, and which of them is the first that reads as fatal.
fn last_lines(source: &Source) -> Option<(&[Remark], usize)> {
    let last =
        &source.tail[source.tail.partition_point(|remark| remark.quote.place.line + LINES <= source.lines)..];
    let at = last.iter().position(reads_as_fatal)?;
    let went_on =
        |remark: &Remark| last_words::is_content(remark) || remark.routine && !last_words::complains(remark);
    (!last[at + 1..].iter().any(went_on)).then_some((last, at))
}

pub fn finding(signs: &Signs, roster: &Roster, is_outlived: impl Fn(Place) -> bool) -> Option<Finding> {
    if signs.with(Standing::Finished).next().is_some() || signs.log.dumps.is_some() {
        return None;
    }
    let (last, at) = signs
        .log
        .sources
        .iter()
        .filter_map(last_lines)
        .find(|(last, at)| !is_outlived(last[*at].quote.place))?;
    let Blame { ranks, hosts, .. } = Blame::of_speakers(&[&last[at].speaker], roster);
    let others = last.iter().filter(|remark| **remark != last[at] && !remark.routine);
    let mut evidence =
        Vec::from_iter([&last[at]].into_iter().chain(others).map(|remark| signs.cite(&remark.quote)));
    evidence.push(Evidence::new("log", "no launcher or scheduler tells how the job ended".to_owned()));
    Some(Finding {
        kind: Kind::ApplicationAbort,
        certainty: Certainty::Possible,
        summary: format!("the log ends with what reads as a failure: {}", sentence::brief(&last[at].body)),
        ranks,
        hosts,
        frame: None,
        process: None,
        evidence,
        next_steps: vec![
            "check the job's exit code (Slurm: `sacct -j JOB -o State,ExitCode`), and search the program's source or \
             manual for that message"
                .to_owned(),
        ],
        spare: None,
    })
}
