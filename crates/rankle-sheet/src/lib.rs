//! Rows, cells and dates of tables, as spreadsheets save them, without I/O.
//!
//! This crate is internal to rankle and has no stable interface.

pub mod cells;
pub mod dates;

use anyhow::{Result, bail, ensure};
use rankle_model::counted;
use std::collections::BTreeMap;

/// How many rows of titles and remarks may stand above the header.
pub const PREAMBLE: usize = 100;

pub struct Row {
    pub line: usize,
    pub cells: Vec<String>,
    /// A quote in it is never closed, so it has taken in all the lines below.
    is_unclosed: bool,
}

impl Row {
    pub fn cell(&self, column: impl Into<Option<usize>>) -> &str {
        column.into().and_then(|column| self.cells.get(column)).map_or("", String::as_str)
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// The text split at each character that may separate its cells, the likeliest first.
pub fn splits(text: &str) -> Result<impl Iterator<Item = (u8, Vec<Row>)>> {
    ensure!(!text.contains('\0'), "it is not text; save it from the spreadsheet as CSV");
    Ok([b',', b';', b'\t', b'|', b' '].into_iter().map(|separator| (separator, rows(text, separator))))
}

/// For the split that is taken.
pub fn refuse_open_quote(rows: &[Row]) -> Result<()> {
    let open = rows.last().filter(|row| row.is_unclosed);
    open.map_or(Ok(()), |row| {
        anyhow::bail!("line {} opens a quote that is never closed; close or remove it", row.line)
    })
}

/// The rows that are not empty.
fn rows(text: &str, separator: u8) -> Vec<Row> {
    let mut builder = csv::ReaderBuilder::new();
    let reader = builder.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes());
    let (mut line, mut counted_to) = (1, 0);
    let row = |record: csv::StringRecord| {
        // The reader's own count starts a record at the empty lines before it, and knows no lone CR.
        let start = record.position().map_or(0, |position| position.byte() as usize);
        let start = text.len() - text.get(start..).unwrap_or("").trim_start_matches(['\r', '\n']).len();
        line += text[counted_to..start].replace("\r\n", "\n").matches(['\r', '\n']).count();
        counted_to = start;
        let cells = record.iter().filter(|cell| separator != b' ' || !cell.is_empty()).map(cells::tidy);
        Row { line, cells: cells.collect(), is_unclosed: false }
    };
    let mut rows = Vec::from_iter(reader.into_records().flatten().map(row));
    if let Some(last) = rows.last_mut() {
        let raw = text[counted_to..].trim_end();
        last.is_unclosed = raw.contains(['\r', '\n']) && raw.matches('"').count() % 2 == 1;
    }
    rows.retain(|row| row.filled() > 0);
    rows
}

/// The rows below the header, without its repetitions, rules, comments and sums.
pub fn body(rows: &[Row], header: usize) -> Vec<&Row> {
    let is_header =
        |row: &Row| row.cells.iter().zip(&rows[header].cells).all(|(a, b)| a.eq_ignore_ascii_case(b));
    let is_remark =
        |row: &Row| row.cells.iter().find(|cell| !cell.is_empty()).is_some_and(|c| cells::is_remark(c));
    let is_rule = |row: &Row| {
        row.cells
            .iter()
            .all(|cell| cell.is_empty() || cell.len() > 2 && cell.trim_matches(['-', ':']).is_empty())
    };
    rows[header + 1..].iter().filter(|row| !is_header(row) && !is_remark(row) && !is_rule(row)).collect()
}

/// Fails if there are any words, which come with their lines. `meaning` is an example of one.
pub fn refuse_unknown<'a>(words: impl Iterator<Item = (usize, &'a str)>, meaning: &str) -> Result<()> {
    let mut unknown: BTreeMap<String, usize> = BTreeMap::new();
    for (line, word) in words {
        unknown.entry(word.to_lowercase().chars().take(60).collect()).or_insert(line);
    }
    let Some(first) = unknown.keys().next() else { return Ok(()) };
    let named = Vec::from_iter(unknown.iter().take(8).map(|(word, line)| format!("{word:?} (line {line})")));
    bail!(
        "it has {} that rankle does not know: {}; say what each means, as in --status {:?}",
        counted(unknown.len(), "status word"),
        named.join(", "),
        format!("{first}={meaning}")
    )
}

/// A cell that no spreadsheet takes for a formula. [`cells::tidy`] takes the mark away again.
fn as_text(cell: String) -> String {
    let is_formula = cell.starts_with(['\t', '\r', '\n'])
        || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{cell}") } else { cell }
}

/// CSV in which every cell is text.
pub fn csv(rows: impl Iterator<Item = Vec<String>>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.into_iter().map(as_text))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
