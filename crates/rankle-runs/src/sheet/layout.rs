//! Finds the header of a table of experiments, and what each of its columns holds.

use super::numbers;
use super::words::{self, Role};
use rankle_sheet::{PREAMBLE, Row, cells};
use std::collections::HashSet;

/// How many rows below it tell whether a row is the header.
const SAMPLE: usize = 50;

pub fn tells_outcome(role: Role) -> bool {
    matches!(role, Role::Status | Role::ExitCode | Role::Question(_))
}

/// Whether it has nothing to say, or a formula has lost what it said.
pub fn is_empty(cell: &str) -> bool {
    cell.is_empty() || cell == "?" || cells::is_lost(cell)
}

/// The header's row, and whether most of the rows below it have an outcome that is known.
pub fn header(rows: &[Row]) -> Option<(usize, bool)> {
    let judge = |at: usize| {
        let below = Vec::from_iter(rows[at + 1..].iter().filter(|row| row.filled() > 1).take(SAMPLE));
        // `Failed,3` is a summary above the table, and `1,ok` one of its rows.
        let is_value = |cell: &String| cell.parse::<f64>().is_ok();
        let is_heading = !rows[at].cells.iter().any(is_value) || rows[at].filled() > 2;
        let score = |(column, heading): (usize, &String)| {
            let is_headed = tells_outcome(words::role(heading));
            let role = if is_headed { words::role(heading) } else { Role::Status };
            let is_known = |row: &&Row| words::outcome(role, row.cell(column)).is_some();
            let is_sure = 2 * below.iter().filter(|row| is_known(row)).count() > below.len();
            // Under a heading in another language, the words themselves must show what they are.
            let opens = is_sure && below.first().is_some_and(is_known) && !heading.is_empty();
            let is_word =
                words::outcome(Role::Status, heading.split(" (").next().unwrap_or_default()).is_some();
            // `OK` is a heading above yes and no, and an outcome above others.
            let is_asked = below.first().is_some_and(|row| words::answer(row.cell(column)).is_some());
            (is_heading && (is_headed || opens) && (!is_word || is_asked || at == 0)).then_some((
                is_headed && (is_sure || !is_word),
                is_sure,
                rows[at].filled(),
                std::cmp::Reverse(at),
            ))
        };
        rows[at].cells.iter().enumerate().filter_map(score).max()
    };
    let best = (0..rows.len().min(PREAMBLE)).filter(|&at| rows[at].filled() >= 2).filter_map(judge);
    // `Status,draft` may be a title's.
    let best = best.max_by_key(|&(is_headed, is_sure, filled, at)| {
        (u8::from(is_headed) + u8::from(is_sure), filled, is_headed, at)
    })?;
    Some((best.3.0, best.1))
}

/// The cells of a column that say something.
pub fn filled<'a>(body: &[&'a Row], column: usize) -> Vec<&'a str> {
    body.iter().map(|row| row.cell(column)).filter(|cell| !is_empty(cell)).collect()
}

/// Each column's role: its heading's, if its cells bear that out.
pub fn roles(header: &Row, body: &[&Row], is_export: bool) -> Vec<Role> {
    let most = |column: usize, is: &dyn Fn(&str) -> bool| {
        let cells = filled(body, column);
        2 * cells.iter().filter(|cell| is(cell)).count() >= cells.len()
    };
    // Beside another length, a `walltime` is the one that was asked for.
    let lengths = (0..header.cells.len()).filter(|&column| words::role(header.cell(column)) == Role::Length);
    let length = lengths.min_by_key(|&column| {
        let heading = header.cell(column);
        (!words::is_time_to_failure(heading), heading.to_lowercase().starts_with("wall"))
    });
    let mut roles: Vec<Role> = Vec::new();
    for (column, heading) in header.cells.iter().enumerate() {
        let (role, cells) = (words::role(heading), filled(body, column));
        let is_answer = |cell: &str| {
            let opens = cell.split([' ', ',']).next().and_then(words::answer).is_some();
            words::named(cell).is_some() || opens && words::outcome(role, cell).is_some()
        };
        roles.push(match role {
            // An `error` may be its message.
            Role::Question(_) if !heading.ends_with('?') && !most(column, &is_answer) => Role::Note,
            Role::Name if !is_export && HashSet::<&&str>::from_iter(&cells).len() < cells.len() => {
                Role::Factor
            }
            Role::Job if !is_export && !most(column, &|cell| cells::job(cell).is_some()) => Role::Factor,
            Role::Nodes | Role::Ranks if !most(column, &|cell| numbers::count(cell).is_some()) => {
                Role::Factor
            }
            Role::Own if !is_export => Role::Factor,
            Role::Name | Role::Job | Role::Nodes | Role::Ranks if roles.contains(&role) => Role::Factor,
            Role::Date if roles.contains(&role) => Role::Note,
            Role::Length if length != Some(column) => Role::Note,
            role => role,
        });
    }
    if !roles.iter().copied().any(tells_outcome) {
        let known = |&column: &usize| {
            filled(body, column).iter().filter(|cell| words::outcome(Role::Status, cell).is_some()).count()
        };
        (0..roles.len()).max_by_key(known).iter().for_each(|&column| roles[column] = Role::Status);
    }
    // Beside `Hung?`, a `result` may be what the program computed.
    let has_question = roles.iter().any(|role| matches!(role, Role::Question(_)));
    for (column, role) in
        roles.iter_mut().enumerate().filter(|(_, role)| has_question && **role == Role::Status)
    {
        if filled(body, column).iter().all(|cell| words::outcome(Role::Status, cell).is_none()) {
            *role = Role::Note;
        }
    }
    // An exit code says nothing of a job that hung, so words come first. But one that did not hang may have failed.
    let is_judged =
        roles.iter().any(|role| matches!(role, Role::Status | Role::Question("passed" | "failed")));
    for (column, role) in roles.iter_mut().enumerate().filter(|(_, role)| **role == Role::ExitCode) {
        let has_codes = most(column, &|cell| words::outcome(Role::ExitCode, cell).is_some());
        *role = match (has_codes, is_judged) {
            (false, _) if is_judged || has_question => Role::Factor,
            (_, true) => Role::Note,
            _ => Role::ExitCode,
        };
    }
    if let Some(time) = roles.iter().position(|role| *role == Role::Time) {
        let is_dated = |cell: &str| cell.matches(['-', '/', '.']).count() >= 2;
        let is_clock =
            header.cell(time).eq_ignore_ascii_case("time") && most(time, &|cell| cell.contains(':'));
        let follows_date = time > 0 && roles[time - 1] == Role::Date;
        roles[time] = match () {
            () if is_clock && follows_date => Role::Time,
            () if !roles.contains(&Role::Date) && most(time, &is_dated) => Role::Date,
            () if roles.contains(&Role::Length) => Role::Note,
            () => Role::Length,
        };
    }
    roles
}
