//! What people write in the headings and the outcomes of a table of experiments.

use crate::Outcome;
use rankle_model::Kind;
use rankle_sheet::cells;

/// `yes`, `x` and `1` are not here, nor is `timeout`: they mean one thing in this table and another in the next.
const OUTCOMES: [(&str, &str); 10] = [
    (
        "passed",
        "ok,okay,good,pass,passed,passes,work,works,worked,working,fine,success,successful,succeeded,complete,\
         completed,finished,done,ran,ran fine,ran ok,no hang,no freeze,no crash,no error,no errors,no failure,✓,✔,✅",
    ),
    (
        "failed",
        "bad,fail,fails,failed,failure,error,errors,errored,broken,not ok,nok,not working,does not work,doesn't work,\
         did not work,didn't work,✗,✘,❌",
    ),
    ("crash", "crash,crashed,crashes,died,abort,aborted"),
    (
        "hang",
        "hang,hangs,hung,hanged,hanging,froze,frozen,freeze,freezes,stuck,stall,stalled,deadlock,deadlocked",
    ),
    ("invalid-memory-access", "segfault,segfaults,segfaulted,seg fault,segv,sigsegv,segmentation fault"),
    ("out of memory", "oom,out of memory"),
    ("assertion", "assert,assertion"),
    ("node-failure", "node fail,node failure"),
    ("stopped", "stopped,cancelled,canceled,preempted,requeued"),
    (
        "unknown",
        "unknown,untested,not tested,not run,skip,skipped,pending,queued,running,planned,todo,tbd,na,n/a,#n/a,?,-,–,—",
    ),
];

const ANSWERS: [(bool, &str); 2] = [(true, "yes,y,true,1,1.0,x,✓,✔,✅"), (false, "no,n,false,0,0.0,✗,✘,❌")];

/// What stands between the words of a cell.
const APART: [char; 6] = [' ', ',', ';', ':', '(', ')'];
/// Outcomes by themselves, which also open sentences such as `no idea`, and the words that bear them out.
const OPENERS: &str = "ran,no,n";
const WELL: &str = "well,successfully,problem,problems,issues";
/// Words that may undo any outcome, a pass, and the word right before them.
const TURNS: &str = "out,until,but,then,reproduce,reproduced";
const FLAWS: &str = "wrong,incorrect,nan,nans,diverged,garbage,timeout,not,only,except,once,sometimes";
const DENIALS: &str = "not,none,free,fixed,gone,resolved";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Status,
    ExitCode,
    /// Its yes means this outcome, as under `Hung?`.
    Question(&'static str),
    Name,
    Date,
    /// A time of day, a date or a length.
    Time,
    Length,
    Job,
    Note,
    Signature,
    Nodes,
    Ranks,
    /// Only in a table that rankle wrote.
    Own,
    Factor,
}

const ROLES: [(Role, &str); 17] = [
    (Role::Status, "status state result outcome verdict passfail"),
    (Role::ExitCode, "exitcode exitstatus exit returncode rc"),
    (
        Role::Question("hang"),
        "hung hang hanged froze frozen freeze stuck deadlock deadlocked stalled didithang",
    ),
    (Role::Question("crash"), "crash crashe crashed segfault died"),
    (Role::Question("out of memory"), "oom"),
    (Role::Question("failed"), "fail failed failure error reproduced"),
    (
        Role::Question("passed"),
        "pass passe passed ok work worked success successful succeeded completed finished",
    ),
    (Role::Name, "name run row id no nr experiment exp trial test attempt"),
    (
        Role::Date,
        "date day when start started submit submitted timestamp datetime startdate starttime rundate",
    ),
    (Role::Time, "time"),
    (
        Role::Length,
        "runtime duration elapsed elapsedtime walltime timetofailure timetofail timetohang timetocrash ttf \
         failedafter hungafter second minute hour",
    ),
    (Role::Job, "job slurmjob slurm pbsjob"),
    (
        Role::Note,
        "note comment remark description observation detail symptom message errormessage log logfile",
    ),
    (Role::Nodes, "node nnode numnode nodecount numberofnode noofnode"),
    (Role::Ranks, "rank mpirank nrank numrank numberofrank np ntask task mpitask proc nproc processe"),
    (Role::Own, "restart source signatureid"),
    (Role::Signature, "signature"),
];

/// `Time to freeze`, `Crashed after (min)` or `TTF`.
pub fn is_time_to_failure(heading: &str) -> bool {
    let heading = heading.to_lowercase();
    let words = Vec::from_iter(heading.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()));
    match words[..] {
        ["ttf", ..] => true,
        ["time", "to" | "until" | "till" | "before", end, ..] | [end, "after", ..] => {
            named(end).is_some_and(|outcome| outcome.signature().is_some())
        }
        _ => false,
    }
}

/// What a heading says by itself. The cells below it may yet say otherwise.
pub fn role(heading: &str) -> Role {
    match heading {
        "#" => Role::Name,
        _ if heading.trim_end_matches(':').contains(':') && !heading.contains('(') => Role::Factor,
        _ if is_time_to_failure(heading) => Role::Length,
        _ => match cells::headed(heading, &ROLES) {
            Some(Role::Nodes | Role::Ranks) if heading.to_lowercase().contains("per ") => Role::Factor,
            role => role.unwrap_or(Role::Factor),
        },
    }
}

/// The outcome that `--status`, or a list above, calls so.
pub fn named(name: &str) -> Option<Outcome> {
    let kind = || Some(Kind::named(name)?.name());
    Some(match cells::listed(name, &OUTCOMES).or_else(kind)? {
        "passed" => Outcome::Passed,
        "stopped" | "time-limit" => Outcome::Stopped,
        "unknown" => Outcome::Unfinished,
        failure => Outcome::Failed(failure.to_owned().into()),
    })
}

pub fn answer(cell: &str) -> Option<bool> {
    cells::listed(cell, &ANSWERS)
}

/// The outcome that a cell gives in a column of this role, and whether the cell says more than that.
pub fn outcome(role: Role, cell: &str) -> Option<(Outcome, bool)> {
    let whole = |cell: &str| match (role, answer(cell)) {
        (Role::Question(yes), Some(true)) => named(yes),
        (Role::Question("passed"), Some(false)) => named("failed"),
        (Role::Question(_), Some(false)) => Some(Outcome::Passed),
        (Role::ExitCode, _) if named(cell).is_none() => exit_code(cell),
        _ => named(cell),
    };
    if let Some(outcome) = whole(cell) {
        return Some((outcome, false));
    }
    let words = Vec::from_iter(cell.split(APART).filter(|word| !word.is_empty()));
    let (length, outcome) =
        (1..words.len().min(4)).rev().find_map(|n| Some((n, whole(&words[..n].join(" "))?)))?;
    let is_sure = role != Role::ExitCode && !words[0].starts_with(|c: char| c.is_ascii_digit());
    (is_sure && !is_taken_back(&outcome, cell, &words[length..])).then_some((outcome, true))
}

/// Whether the `rest` of a cell may undo the outcome that it starts with. It does not in `froze at step 300`
/// and `ok (slow)`, and does in `ok, then hung`, `ran 10 min` and `failed to reproduce`.
fn is_taken_back(outcome: &Outcome, cell: &str, rest: &[&str]) -> bool {
    let is = |word: &str, words: &str| cells::listed(word, &[((), words)]).is_some();
    let (first, after) = cell.split_once(' ').unwrap_or_default();
    let is_next = after.starts_with(rest[0]) && rest[0] != "-";
    let only_opens = is(first, OPENERS) && is_next && !is(rest[0], WELL);
    let doubts = |word: &&str| {
        let contradicts = named(word).is_some_and(|other| match outcome {
            Outcome::Passed => !matches!(other, Outcome::Passed | Outcome::Unfinished),
            _ => other.signature().is_some() != outcome.signature().is_some() && other != Outcome::Unfinished,
        });
        contradicts || word.contains('?') || is(word, TURNS) || *outcome == Outcome::Passed && is(word, FLAWS)
    };
    let counts_none = rest == ["0"] || rest[0].starts_with("0/") || rest.starts_with(&["0", "of"]);
    let is_a_part = *outcome == Outcome::Passed
        && rest.join(" ").replace(" of ", "/").split(' ').filter_map(|word| word.split_once('/')).any(
            |(done, all)| matches!((done.parse::<u64>(), all.parse::<u64>()), (Ok(done), Ok(all)) if done < all),
        );
    only_opens || is_a_part || counts_none || is(rest[0], DENIALS) || rest.iter().any(doubts)
}

/// `0`, or `0:0` with a signal after the colon, as `sacct` has it.
fn exit_code(cell: &str) -> Option<Outcome> {
    let numbers: Option<Vec<i32>> = cell.split(':').map(|number| cells::label(number).parse().ok()).collect();
    Some(match numbers?[..] {
        [code] | [code, 0] => Outcome::of_exit(code),
        [_, signal] => Outcome::of_exit(signal.saturating_add(128)),
        _ => return None,
    })
}
