//! The table of runs on a screen, and below it each failure with how often it came.

use super::{columns, cut, names, some, when};
use crate::text::joined;
use crate::{Length, printable};
use rankle_model::{counted, grouped, span};
use rankle_runs::{Recurrence, Row, Signature, Table};

/// What a screen has room for: runs, failures, and characters in a line, a signature and a note.
const ROWS: usize = 20;
const FAILURES: usize = 6;
const WIDTH: usize = 132;
const SIGNATURE: usize = 26;
const NOTE: usize = 24;

fn tally(table: &Table) -> String {
    let count = |word: &str| table.rows.iter().filter(|row| row.outcome.word() == word).count();
    let counts = ["failed", "passed", "stopped", "unknown"].map(|word| (count(word), word));
    let counts = counts
        .iter()
        .filter(|count| count.0 > 0)
        .map(|(count, word)| format!("{} {word}", grouped(*count as u64)));
    let noun = if table.rows.len() == 1 { "run" } else { "runs" };
    format!("{} {noun}: {}", grouped(table.rows.len() as u64), Vec::from_iter(counts).join(", "))
}

fn width(column: &[String]) -> usize {
    column.iter().map(|cell| cell.chars().count()).max().unwrap_or(0)
}

/// Where there is no room for both, the function says more than the kind.
fn brief(signature: &Signature, length: Length) -> String {
    let text = &signature.text;
    let kind = signature.kind.map_or("", |kind| kind.name());
    let head = text.split(": ").next().unwrap_or(text);
    let is_cut = length == Length::Screen && head.len() + usize::from(head != text) > SIGNATURE;
    let text = match text.strip_prefix(kind) {
        Some(rest) if is_cut && rest.starts_with(" in ") => &format!("…{}", rest.trim_start()),
        _ => text,
    };
    format!("{} {}", signature.id(), cut(text, SIGNATURE, length))
}

pub fn table_text(table: &Table, is_usual: bool, length: Length, room: Option<usize>) -> String {
    let room = room.unwrap_or(WIDTH);
    if table.rows.is_empty() {
        return "no runs yet; record one with `rankle run -- COMMAND`, add old ones with `rankle runs import`, or set RANKLE_DIR\n".into();
    }
    let first = if length == Length::Whole { 0 } else { table.rows.len().saturating_sub(ROWS) };
    let (rows, names) = (&table.rows[first..], names(table, is_usual));
    // A column that nothing is known of is left out.
    let column = |heading: &str, cell: &dyn Fn(&Row) -> Option<String>| {
        let cells = Vec::from_iter(rows.iter().map(cell));
        let is_used = cells.iter().any(Option::is_some);
        is_used.then(|| {
            Vec::from_iter(
                [heading.to_owned()].into_iter().chain(cells.into_iter().map(Option::unwrap_or_default)),
            )
        })
    };
    let restart = |row: &Row| if row.restart > 0 { format!(" r{}", row.restart) } else { String::new() };
    let failure = |row: &Row| row.outcome.signature().map(|signature| brief(signature, length));
    let own = [
        Some(["name"].iter().chain(&names[first..]).map(|name| name.to_string()).collect()),
        column("when (UTC)", &|row| row.at.map(when)),
        column("job", &|row| row.job.as_ref().map(|job| job.clone() + &restart(row))),
        column("outcome", &|row| Some(row.outcome.word().replace("failed", "FAILED"))),
        column("time", &|row| row.seconds.map(span)),
        column("failure", &failure),
    ];
    let note = column("note", &|row| (!row.note.is_empty()).then(|| cut(&row.note, NOTE, length)));
    let used: usize = own.iter().chain([&note]).flatten().map(|column| width(column) + 2).sum();
    let chosen =
        columns::choose(table, first..table.rows.len(), room.saturating_sub(used).max(room / 4), length);
    let has_unknown = chosen.columns.iter().flatten().any(|cell| cell == "?");
    let mut grid = Vec::from_iter(own.into_iter().flatten().chain(chosen.columns).chain(note));
    grid.iter_mut().flatten().for_each(|cell| *cell = printable(cell));
    let widths = Vec::from_iter(grid.iter().map(|column| width(column)));
    let line = |at: usize| {
        grid.iter().zip(&widths).map(|(column, &width)| format!("  {:<width$}", column[at])).collect()
    };

    let mut lines = vec![tally(table), String::new(), line(0)];
    lines.extend(
        (first > 0).then(|| format!("  … {} earlier; see --verbose or --csv", grouped(first as u64))),
    );
    lines.extend((1..=rows.len()).map(line));
    let remarks = chosen.remarks.into_iter().chain(has_unknown.then(|| "? is not known".to_owned()));
    let remarks = Vec::from_iter(remarks.map(|remark| format!("  {remark}")));
    lines.extend((!remarks.is_empty()).then(String::new).into_iter().chain(remarks));

    let failures = table.recurrences();
    let shown = if length == Length::Whole { failures.len() } else { failures.len().min(FAILURES) };
    lines.extend((shown > 0).then(String::new));
    lines.extend(failures[..shown].iter().map(|failure| recurrence(table, failure, length)));
    lines.extend(
        (failures.len() > shown)
            .then(|| format!("and {}; see --verbose", counted(failures.len() - shown, "other failure"))),
    );
    let explicable =
        table.rows.iter().rposition(|row| row.outcome.signature().is_some() && row.path.is_some());
    let compares = shown > 0 && table.rows.iter().any(|row| row.outcome.word() == "passed");
    let steps = explicable.map(|at| format!("`rankle explain {}`", rankle_diagnose::shell_word(names[at])));
    let steps = Vec::from_iter(steps.into_iter().chain(compares.then(|| "`rankle runs why`".to_owned())));
    lines.extend((!steps.is_empty()).then(|| format!("next: {}", steps.join(", or "))));
    joined(lines)
}

fn recurrence(
    table: &Table,
    Recurrence { signature, rows, restarted }: &Recurrence,
    length: Length,
) -> String {
    let mut line = format!("{} {}", signature.id(), cut(&signature.text, 80, length));
    if rows.len() > 1 {
        line += &format!("; the same failure in {} runs", grouped(rows.len() as u64));
        let times = || rows.iter().filter_map(|&at| table.rows[at].seconds);
        line += &match [times().reduce(f64::min), times().reduce(f64::max)].map(|time| time.map(span)) {
            [Some(least), Some(most)] if least != most => format!(", after {least} to {most}"),
            [Some(time), _] => format!(", after {time}"),
            _ => String::new(),
        };
    }
    if !restarted.is_empty() {
        line += &format!(
            ", also on restart of job {}",
            some(restarted.iter().map(|job| job.to_string()), 2, length)
        );
    }
    line
}
