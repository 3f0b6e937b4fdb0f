//! Reads a hand-kept table of experiments, as spreadsheets save it, and writes the table of runs as one.
//!
//! `layout` finds the header and the columns' roles, `words` knows what people write for an outcome,
//! and `numbers` how they write those.

mod layout;
mod numbers;
#[cfg(test)]
mod tests;
mod words;

pub use rankle_sheet::dates::Order;
pub use words::named as meaning;

use crate::imported::is_variable;
use crate::{Imported, Outcome, Row, Source, Table, label};
use anyhow::{Result, bail, ensure};
use layout::{filled, is_empty, tells_outcome};
use numbers::Style;
use rankle_model::counted;
use rankle_model::fingerprint::UNSET;
use rankle_sheet::{cells, dates};
use std::collections::HashSet;
use words::Role;

/// The first columns of a table that rankle writes.
const OWN: [&str; 10] =
    ["name", "when", "job", "restart", "outcome", "signature_id", "signature", "seconds", "note", "source"];
const NOT_SET: [((), &str); 1] = [((), "unset,(unset),not set,default,(default),-,–,—")];
const NO_DATE: [((), &str); 1] = [((), "-,unknown,none")];
/// The headings of a table whose rows stand for several runs each.
const TALLIES: [((), &str); 1] = [((), "runs,trials,tries,attempts,repeats,repetitions")];
/// The cells of a table, whether or not they are filled.
const MOST: usize = 20_000_000;

/// What the user has said of a table that is ambiguous.
#[derive(Default)]
pub struct Hints {
    pub statuses: Vec<(String, Outcome)>,
    pub dates: Option<Order>,
    /// What an empty cell of a factor stands for, if not for unknown.
    pub empty: Option<String>,
}

#[derive(Debug, Default)]
pub struct Sheet {
    pub runs: Vec<Imported>,
    /// What was left out, or may be meant otherwise.
    pub notes: Vec<String>,
}

/// Whether a column with this heading would be read as a factor of that name.
pub(crate) fn is_factor(heading: &str) -> bool {
    words::role(heading) == Role::Factor || ["nodes", "ranks"].contains(&heading)
}

pub fn is_date(text: &str) -> bool {
    dates::read([(0, text)].into_iter(), None).is_ok_and(|dates| !dates.is_empty())
}

pub fn write(table: &Table) -> Result<String> {
    let header =
        OWN.map(str::to_owned).into_iter().chain(table.columns.iter().map(|column| label(&column.key)));
    let cells = |(at, row): (usize, &Row)| {
        let signature = row.outcome.signature();
        let own = [
            Some(row.name.clone()),
            row.at.map(dates::date),
            row.job.clone(),
            row.job.as_ref().map(|_| row.restart.to_string()),
            Some(row.outcome.word().to_owned()),
            signature.map(|signature| signature.id()),
            signature.map(|signature| signature.text.clone()),
            row.seconds.map(|seconds| format!("{seconds:.1}")),
            Some(row.note.clone()),
            Some(row.source.word().to_owned()),
        ];
        let factors = table.columns.iter().map(|column| column.value(at).map(str::to_owned));
        own.into_iter().chain(factors).map(Option::unwrap_or_default).collect()
    };
    rankle_sheet::csv([header.collect()].into_iter().chain(table.rows.iter().enumerate().map(cells)))
}

/// `None` if it has no table of runs. Text that `may_be_other` than a table must be one beyond doubt.
pub fn read(text: &str, file: &str, hints: &Hints, may_be_other: bool) -> Result<Option<Sheet>> {
    let mut best: Option<(_, u8, Vec<rankle_sheet::Row>, usize)> = None;
    for (separator, rows) in rankle_sheet::splits(text)? {
        let Some((at, is_sure)) = layout::header(&rows) else { continue };
        let is_plain = is_sure
            && separator != b' '
            && rows[at].cells.iter().any(|cell| tells_outcome(words::role(cell)));
        if may_be_other && !is_plain {
            continue;
        }
        // Split at spaces, a title or a note may pass for a header.
        let rank = (separator != b' ', is_sure, rows[at].filled());
        if best.as_ref().is_none_or(|(known, ..)| rank > *known) {
            best = Some((rank, separator, rows, at));
        }
        if is_plain {
            break;
        }
    }
    let Some((_, separator, rows, at)) = best else { return Ok(None) };
    rankle_sheet::refuse_open_quote(&rows)?;
    let (header, body) = (&rows[at], rankle_sheet::body(&rows, at));
    ensure!(header.cells.len().saturating_mul(body.len()) <= MOST, "it has more than {MOST} cells; split it");
    let is_export = ["signature_id", "source"]
        .iter()
        .all(|own| header.cells.iter().any(|cell| cell.eq_ignore_ascii_case(own)));
    // A footer has no outcome, and must not count towards what a column holds.
    let (body, stray): (Vec<_>, Vec<_>) = body.into_iter().partition(|row| row.filled() > 1);
    let roles = layout::roles(header, &body, is_export);
    let mut reader = Reader { header, body, roles, separator, is_export, hints, sheet: Sheet::default() };
    reader.outcomes(file, &stray, &rows[at + 1..])?;
    reader.dates()?;
    reader.columns()?;
    Ok(Some(reader.sheet))
}

struct Reader<'a> {
    header: &'a rankle_sheet::Row,
    /// Once the outcomes are read, one for each run.
    body: Vec<&'a rankle_sheet::Row>,
    roles: Vec<Role>,
    separator: u8,
    is_export: bool,
    hints: &'a Hints,
    sheet: Sheet,
}

fn add_note(row: &mut Row, text: &str) {
    row.note.extend([if row.note.is_empty() || text.is_empty() { "" } else { "; " }, text]);
}

impl<'a> Reader<'a> {
    fn column(&self, role: Role) -> Option<usize> {
        self.roles.iter().position(|known| *known == role)
    }

    /// `below` is all that follows the header.
    fn outcomes(
        &mut self,
        file: &str,
        stray: &[&'a rankle_sheet::Row],
        below: &[rankle_sheet::Row],
    ) -> Result<()> {
        let telling = Vec::from_iter(self.roles.iter().enumerate().filter(|(_, role)| tells_outcome(**role)));
        let (mut unknown, mut blank, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        let mut glossed = Vec::new();
        let is_run = |row: &rankle_sheet::Row| {
            telling.iter().any(|(at, role)| words::outcome(**role, row.cell(*at)).is_some())
        };
        self.body.extend(stray.iter().filter(|row| is_run(row)));
        self.body.sort_by_key(|row| row.line);
        let is_remark = |row: &&rankle_sheet::Row| {
            row.cells.iter().find(|cell| !cell.is_empty()).is_some_and(|cell| cells::is_remark(cell))
        };
        let remarks = Vec::from_iter(below.iter().filter(is_remark).filter(|row| is_run(row)));
        self.sheet.notes.extend(remarks.first().map(|first| {
            let rows = counted(remarks.len(), "row");
            format!("left out {rows} as a total or a comment, the first on line {}; start a run's row with another word", first.line)
        }));
        for &row in &self.body {
            let source = if self.is_export { Source::Export } else { Source::Sheet };
            let (mut run, mut said) =
                (Row { name: format!("{file}:{}", row.line), source, ..Row::default() }, Vec::new());
            for &(column, &role) in &telling {
                let cell = row.cell(column);
                let own = cells::meaning(cell, &self.hints.statuses).map(|outcome| (outcome, false));
                match own.or_else(|| words::outcome(role, cell)) {
                    Some((outcome, says_more)) => {
                        add_note(&mut run, if says_more { cell } else { "" });
                        // `Hung? no` beside `cancelled` is no pass.
                        let rank = [
                            outcome != Outcome::Unfinished,
                            outcome != Outcome::Passed,
                            outcome.signature().is_some(),
                        ];
                        let is_vague = role == Role::ExitCode
                            || outcome.signature().is_some_and(|signature| signature.text == "failed");
                        glossed.extend((says_more && outcome == Outcome::Passed).then_some((row.line, cell)));
                        said.push(((rank, !is_vague), outcome));
                    }
                    None => unknown.extend((!is_empty(cell)).then_some((row.line, cell))),
                }
            }
            let Some((_, outcome)) = said.into_iter().max_by_key(|said| said.0) else {
                blank.push(row.line);
                continue;
            };
            self.sheet.runs.push(Imported { row: Row { outcome, ..run }, ..Imported::default() });
            kept.push(row);
        }
        rankle_sheet::refuse_unknown(unknown.into_iter(), "failed")?;
        ensure!(!kept.is_empty(), "its table has a header, but no run with an outcome");
        self.sheet.notes.extend(blank.first().map(|first| {
            let rows = counted(blank.len(), "row");
            format!("left out {rows} without an outcome, the first on line {first}; --status =passed takes them as passes")
        }));
        self.sheet.notes.extend(glossed.first().map(|(line, cell)| {
            let others =
                if glossed.len() > 1 { format!(" and {} more", glossed.len() - 1) } else { String::new() };
            format!(
                "took {cell:?} (line {line}){others} for a pass by the first word; --status says otherwise"
            )
        }));
        self.body = kept;
        Ok(())
    }

    fn dates(&mut self) -> Result<()> {
        let (Some(date), time) = (self.column(Role::Date), self.column(Role::Time)) else { return Ok(()) };
        let text = |row: &&rankle_sheet::Row| match (row.cell(date), row.cell(time)) {
            (date, _) if is_empty(date) || cells::listed(date, &NO_DATE).is_some() => {
                [String::new(), String::new()]
            }
            (date, time) => [format!("{date} {time}"), date.to_owned()],
        };
        let texts = Vec::from_iter(self.body.iter().map(text));
        let lined = self
            .body
            .iter()
            .zip(&texts)
            .flat_map(|(row, texts)| texts.iter().rev().map(|text| (row.line, &**text)));
        let times = dates::read(lined, self.hints.dates)?;
        for ((run, row), texts) in self.sheet.runs.iter_mut().zip(&self.body).zip(&texts) {
            run.row.at = texts.iter().find_map(|text| times.get(&**text)).copied();
            if run.row.at.is_none() && !texts[1].is_empty() {
                bail!("line {}: {:?} is no date; write it like 2026-03-01", row.line, texts[1]);
            }
        }
        Ok(())
    }

    fn columns(&mut self) -> Result<()> {
        let width = self.header.cells.len();
        for row in &self.body {
            let is_long = row.cells.iter().skip(width).any(|cell| !cell.is_empty());
            ensure!(
                !is_long || self.roles.last() == Some(&Role::Note),
                "line {} has more cells than the header; quote a cell that has the separator in it",
                row.line
            );
        }
        let job = self.column(Role::Job);
        if let Some(step) = self.body.iter().find(|row| row.cell(job).ends_with(".batch")) {
            bail!(
                "line {} is a step of a job, and no run of its own; list only jobs, as `sacct -X` does",
                step.line
            );
        }
        let mut headings = HashSet::new();
        for column in 0..width {
            let (heading, role) = (self.header.cell(column), self.roles[column]);
            match role {
                Role::Length => self.lengths(column),
                Role::Nodes => self.factor(column, "nodes"),
                Role::Ranks => self.factor(column, "ranks"),
                Role::Factor if heading.is_empty() => {
                    let has_cells = !filled(&self.body, column).is_empty();
                    self.sheet.notes.extend(
                        has_cells.then(|| format!("left out column {}, which has no heading", column + 1)),
                    );
                }
                Role::Factor => {
                    ensure!(
                        self.is_export || headings.insert(heading.to_lowercase()),
                        "two columns are headed {heading:?}; rename one"
                    );
                    self.factor(column, if words::role(heading) == Role::Nodes { "hosts" } else { heading });
                }
                _ => {}
            }
            for (Imported { row: run, .. }, row) in self.sheet.runs.iter_mut().zip(&self.body) {
                match (role, row.cell(column), &mut run.outcome) {
                    (_, "", _) => {}
                    // Flux's ids may have no digit.
                    (Role::Job, job, _) => {
                        run.job = cells::job(job).or(self.is_export.then(|| job.to_owned()))
                    }
                    (Role::Name, name, _) if self.is_export || numbers::count(name).is_none() => {
                        run.name = name.to_owned()
                    }
                    (Role::Signature, text, Outcome::Failed(signature)) => {
                        *signature = text.to_owned().into()
                    }
                    (Role::Own, count, _) if heading.eq_ignore_ascii_case("restart") => {
                        run.restart = count.parse().unwrap_or(0)
                    }
                    (Role::Note, _, _) if column + 1 == width => {
                        add_note(run, row.cells[column..].join(", ").trim_end_matches([',', ' ']))
                    }
                    (Role::Note, note, _) => add_note(run, note),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn lengths(&mut self, column: usize) {
        let (heading, mut cells) = (self.header.cell(column), filled(&self.body, column));
        cells.retain(|cell| *cell != "-" && !cell.contains(|c: char| c == ':' || c.is_alphabetic()));
        let (style, mut unread) = (Style::of(&cells, self.separator), None);
        for (Imported { row: run, .. }, row) in self.sheet.runs.iter_mut().zip(&self.body) {
            let cell = row.cell(column);
            run.seconds = numbers::length(cell, heading, style.as_ref(), self.separator);
            if run.seconds.is_none() && cell.contains(|c: char| c.is_ascii_digit()) {
                add_note(run, &format!("{heading}: {cell}"));
                unread.get_or_insert((row.line, cell));
            }
        }
        self.sheet.notes.extend(unread.map(|(line, cell)| {
            format!("line {line}: {cell:?} is kept as a note; write a time like 12m or 0:12:00, or give its heading a unit: (min)")
        }));
    }

    fn factor(&mut self, column: usize, heading: &str) {
        let is_unset =
            |cell: &str| is_variable(heading) && cells::listed(cell, &NOT_SET).is_some() || cell == UNSET;
        let mut cells = filled(&self.body, column);
        let has_gaps = self.body.iter().any(|row| row.cell(column).is_empty()) && !cells.is_empty();
        if has_gaps && is_variable(heading) && !self.is_export && self.hints.empty.is_none() {
            let note = format!(
                "the empty cells of {heading} are taken as unknown; add --empty unset if it was not set"
            );
            self.sheet.notes.push(note);
        }
        cells.retain(|cell| !is_unset(cell));
        // `0,1` is a list of devices, and `8,2` one of numbers of threads.
        let is_list = is_variable(heading)
            && ["DEVICES", "THREADS", "LIST", "MASK"].iter().any(|end| heading.ends_with(end));
        let may_be_numbers = !self.is_export && !is_list;
        let style = Style::of(&cells, self.separator).filter(|_| may_be_numbers);
        let thousands = if self.separator == b';' { '.' } else { ',' };
        if cells::listed(heading, &TALLIES).is_some() && cells.iter().any(|cell| *cell != "1") {
            self.sheet.notes.push(format!("each row counts as one run, whatever it has under {heading:?}"));
        }
        let is_count = matches!(self.roles[column], Role::Nodes | Role::Ranks);
        for (run, row) in self.sheet.runs.iter_mut().zip(&self.body) {
            let value = match row.cell(column) {
                "" if !is_count => self
                    .hints
                    .empty
                    .as_deref()
                    .map(|empty| if empty == "unset" { UNSET } else { empty }.to_owned()),
                cell if is_empty(cell) => None,
                cell if is_unset(cell) => Some(UNSET.to_owned()),
                cell if is_count => numbers::count(cell).or((cell != "-").then(|| cell.to_owned())),
                cell => match &style {
                    Some(style) => style.plain(cell),
                    None => numbers::ungrouped(cell, &[thousands]).filter(|_| may_be_numbers),
                }
                .or(Some(cell.to_owned())),
            };
            run.factors.extend(value.map(|value| (heading.to_owned(), value)));
        }
    }
}
