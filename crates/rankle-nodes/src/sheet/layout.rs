//! Finds a table's header, and whether it has a row for each result, each node or each sweep.

use super::words::{self, Column};
use anyhow::{Result, ensure};
use rankle_model::counted;
use rankle_sheet::{PREAMBLE, Row, body, cells};

fn column(row: &Row, wanted: Column) -> Option<usize> {
    row.cells.iter().position(|cell| words::column(cell) == Some(wanted))
}

/// One result, as it is written.
#[derive(Default)]
pub struct Mark {
    pub line: usize,
    /// In a grid, two columns with one heading are two sweeps.
    pub column: usize,
    pub sweep: String,
    pub date: String,
    pub node: String,
    pub job: String,
    pub status: String,
}

#[derive(Default)]
pub struct Table {
    pub marks: Vec<Mark>,
    pub notes: Vec<String>,
}

type IsStatus<'a> = &'a dyn Fn(&str) -> bool;

/// `None` if the rows have no header, as when they were split at the wrong character.
pub fn find(rows: &[Row], is_status: IsStatus) -> Option<Result<Table>> {
    let has_status = |row: &Row| row.cells.iter().skip(1).any(|cell| is_status(cell));
    let heads = || rows.iter().take(PREAMBLE).enumerate().filter(|(_, row)| row.filled() >= 2);
    let is_long = |row: &Row| {
        let statuses = row.cells.iter().filter(|cell| words::column(cell) == Some(Column::Status));
        column(row, Column::Node).is_some() && statuses.count() == 1
    };
    if let Some((at, header)) = heads().find(|(_, row)| is_long(row)) {
        return Some(long(header, &body(rows, at)));
    }
    // The last of them, since a summary such as `Nodes,32` may stand above.
    let first_result = rows.iter().position(|row| has_status(row) && column(row, Column::Node).is_none());
    let above = || heads().take_while(|(at, _)| first_result.is_none_or(|first| *at < first));
    let named = above().filter_map(|(at, row)| Some((at, column(row, Column::Node)?))).last();
    if let Some((at, nodes)) = named.filter(|&(at, _)| rows.get(at + 1).is_some_and(|row| row.filled() >= 2))
    {
        return Some(grid(&rows[at], &body(rows, at), nodes, false, is_status));
    }
    // The corner says that the sweeps run down the side, or nothing that is known.
    let at = first_result?.checked_sub(1)?;
    let (header, first) = (&rows[at], &rows[at + 1]);
    let side = first.cells.iter().position(|cell| !cell.is_empty())?;
    let is_turned = matches!(words::column(header.cell(side)), Some(Column::Sweep | Column::Date));
    let is_all_results = first.cells[side + 1..].iter().all(|cell| cell.is_empty() || is_status(cell));
    let is_grid = is_turned || header.cell(side).is_empty() || is_all_results && header.filled() >= 2;
    (is_grid && column(header, Column::Status).is_none())
        .then(|| grid(header, &body(rows, at), side, is_turned, is_status))
}

fn long(header: &Row, rows: &[&Row]) -> Result<Table> {
    let [node, status, sweep, date, job] =
        [Column::Node, Column::Status, Column::Sweep, Column::Date, Column::Job]
            .map(|kind| column(header, kind));
    let (mut table, mut blank) = (Table::default(), Vec::new());
    let (mut last_sweep, mut last_date) = ("", "");
    for row in rows {
        // A merged cell is saved in its first row alone.
        if !row.cell(sweep).is_empty() && row.cell(sweep) != last_sweep {
            (last_sweep, last_date) = (row.cell(sweep), "");
        }
        if !row.cell(date).is_empty() {
            last_date = row.cell(date);
        }
        if row.cell(status).is_empty() {
            blank.extend((!row.cell(node).is_empty()).then_some(row.line));
            continue;
        }
        ensure!(!row.cell(node).is_empty(), "line {} has a status but no node; fill it in", row.line);
        ensure!(
            sweep.is_none() || !(last_sweep.is_empty() && last_date.is_empty() || cells::is_lost(last_sweep)),
            "line {} does not say which sweep it is of; fill that in",
            row.line
        );
        table.marks.push(Mark {
            line: row.line,
            column: 0,
            sweep: last_sweep.to_owned(),
            date: last_date.to_owned(),
            node: row.cell(node).to_owned(),
            job: row.cell(job).to_owned(),
            status: row.cell(status).to_owned(),
        });
    }
    if let Some(first) = blank.first() {
        let rows = counted(blank.len(), "row");
        table.notes.push(format!("left out {rows} without a status, the first on line {first}"));
    }
    if sweep.is_none() && date.is_none() {
        table.notes.push("no column is headed `sweep` or `date`, so all of it is one sweep".to_owned());
    }
    Ok(table)
}

/// `side` is the column that names each row's node, or its sweep if the grid `is_turned`.
fn grid(header: &Row, rows: &[&Row], side: usize, is_turned: bool, is_status: IsStatus) -> Result<Table> {
    let mut table = Table::default();
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    ensure!(width.saturating_mul(rows.len()) <= 10 * super::MOST, "its grid is too large; split it");
    let dates = column(header, Column::Date).filter(|_| is_turned);
    for column in (0..width).filter(|&column| column != side && Some(column) != dates) {
        let heading = header.cell(column);
        let cells = Vec::from_iter(rows.iter().enumerate().filter(|(_, row)| !row.cell(column).is_empty()));
        let kind = words::column(heading);
        let has_results = cells.iter().any(|(_, row)| is_status(row.cell(column)))
            || heading.contains(|c: char| c.is_ascii_digit());
        if !has_results || matches!(kind, Some(Column::Job | Column::Other)) {
            table.notes.extend((!cells.is_empty()).then(|| format!("left out the column {heading:?}")));
            continue;
        }
        for (index, row) in cells {
            let (line, status) = (row.line, row.cell(column).to_owned());
            let (sweep, node) = if is_turned { (row.cell(side), heading) } else { (heading, row.cell(side)) };
            ensure!(!node.is_empty(), "line {line} has a status but no node; fill it in");
            ensure!(!sweep.is_empty(), "line {line} has a status in a sweep without a name; give it one");
            let date = if dates.is_some() { row.cell(dates) } else { sweep }.to_owned();
            let (column, sweep, node) = (if is_turned { index } else { column }, sweep.into(), node.into());
            table.marks.push(Mark { line, column, sweep, date, node, status, job: String::new() });
        }
    }
    Ok(table)
}
