//! `rankle runs import`: reads tables and logs, and keeps one file of rows for each.

use super::arguments::Import;
use super::logs;
use crate::store::Store;
use crate::{complain, print};
use anyhow::{Context, Result, bail, ensure};
use rankle_model::counted;
use rankle_runs::sheet::{self, Hints};
use rankle_runs::{Imported, Outcome, Source, distinct};
use rankle_watch::{Secrets, own_environment};
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

/// The bytes of a spreadsheet.
const LARGEST: u64 = 32 << 20;
const TABLES: [&str; 3] = ["csv", "tsv", "tab"];
const WORKBOOKS: [&str; 4] = ["xlsx", "xls", "ods", "numbers"];

/// A spreadsheet's text. `-` is standard input.
pub fn read_text(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let path = if file == Path::new("-") { Path::new("/dev/stdin") } else { file };
    std::fs::File::open(path)?.take(LARGEST + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST, "it is larger than {}; split it", rankle_model::bytes(LARGEST));
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|own| endings.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
}

struct Importer {
    hints: Hints,
    secrets: Secrets,
    /// By their names in the store.
    files: BTreeMap<String, Vec<Imported>>,
    logs: Vec<PathBuf>,
}

impl Importer {
    /// What comes through a pipe has no name by which to know it again.
    fn add(&mut self, source: &Path, mut runs: Vec<Imported>) -> Result<()> {
        for Imported { row, factors, .. } in &mut runs {
            let secrets = self.secrets.clone().with_those_of(factors.clone().into_iter());
            row.name =
                if row.source == Source::Log { secrets.path(&row.name) } else { secrets.text(&row.name) };
            (row.path, row.note) =
                (row.path.as_ref().map(|path| secrets.path(path)), secrets.text(&row.note));
            if let (Outcome::Failed(signature), Source::Sheet | Source::Export) =
                (&mut row.outcome, row.source)
            {
                signature.text = secrets.text(&signature.text);
            }
            let hidden =
                |(name, value): (&String, &String)| (secrets.text(name), secrets.variable(name, value));
            *factors = factors.iter().map(hidden).collect();
        }
        let path = source.canonicalize().ok().filter(|path| path.is_file() || path.is_dir());
        let identity =
            path.map_or_else(|| serde_json::to_string(&runs), |path| Ok(path.display().to_string()))?;
        // One checksum would make one file of two among ten thousand logs.
        let sums =
            [identity.clone(), identity.chars().rev().collect()].map(|text| crc32fast::hash(text.as_bytes()));
        self.files.insert(format!("{:08x}{:08x}", sums[0], sums[1]), runs);
        Ok(())
    }

    /// Returns whether it has a table of runs.
    fn table(&mut self, file: &Path, may_be_other: bool) -> Result<bool> {
        let text = read_text(file)?;
        let name = file
            .file_name()
            .filter(|name| *name != "-")
            .map_or("stdin".into(), |name| name.to_string_lossy());
        let is_binary = may_be_other && text.contains('\0');
        let Some(sheet) =
            (if is_binary { None } else { sheet::read(&text, &name, &self.hints, may_be_other)? })
        else {
            return Ok(false);
        };
        sheet.notes.iter().for_each(|note| complain(&format!("{}: {note}", file.display())));
        self.add(file, sheet.runs).map(|()| true)
    }

    fn path(&mut self, path: &Path) -> Result<()> {
        let status = (path != Path::new("-")).then(|| path.metadata()).transpose()?;
        match status {
            Some(status) if status.is_dir() => return self.folder(path),
            _ if has_ending(path, &WORKBOOKS) => bail!("it is not text; save it from the spreadsheet as CSV"),
            _ if rankle_record::is_record(path) => {
                bail!("it is a record; list its folder with `rankle runs FOLDER`")
            }
            Some(status) if status.is_file() && !has_ending(path, &TABLES) => {
                let may_be_table = status.len() <= LARGEST && !logs::is_named_as_log(path);
                if !(may_be_table && self.table(path, true)?) {
                    self.logs.push(path.to_owned());
                }
            }
            _ => ensure!(
                self.table(path, false)?,
                "found no table of runs; it needs a header, and a column of outcomes headed like `result` or `Hung?`"
            ),
        }
        Ok(())
    }

    /// A job's folder has data too, so only what is surely a log or a table of runs is taken.
    fn folder(&mut self, folder: &Path) -> Result<()> {
        let before = self.files.len() + self.logs.len();
        for found in rankle_logs::logs_under(folder) {
            let file =
                found.map_err(|(path, why)| anyhow::anyhow!("cannot read {}: {why}", path.display()))?;
            self.logs.extend((!rankle_record::is_record(&file)).then_some(file));
        }
        let files = std::fs::read_dir(folder)?.flatten().map(|entry| entry.path());
        let is_small =
            |file: &PathBuf| file.metadata().is_ok_and(|status| status.is_file() && status.len() <= LARGEST);
        for file in files.filter(|file| has_ending(file, &TABLES) && is_small(file)) {
            if !self.table(&file, true).with_context(|| file.display().to_string())? {
                complain(&format!("left out {}, which does not look like a table of runs", file.display()));
            }
        }
        ensure!(
            self.files.len() + self.logs.len() > before || before > 0,
            "it has no log and no table of runs"
        );
        Ok(())
    }
}

pub fn import(Import { paths, statuses, dates, empty, assume_passed }: Import) -> Result<()> {
    let (hints, secrets) = (Hints { statuses, dates, empty }, Secrets::new(own_environment()));
    let mut importer = Importer { hints, secrets, files: BTreeMap::new(), logs: Vec::new() };
    // Nothing is added unless all can be.
    for path in &paths {
        importer.path(path).with_context(|| format!("cannot import {}", path.display()))?;
    }
    let mut silent = 0;
    for (source, mut run) in logs::read(&importer.logs, &paths, &importer.secrets)? {
        match run.row.outcome {
            Outcome::Unfinished if assume_passed => run.row.outcome = Outcome::Passed,
            Outcome::Unfinished => silent += 1,
            _ => {}
        }
        importer.add(&source, vec![run])?;
    }
    ensure!(!importer.files.is_empty(), "found no log and no table of runs");

    let store = Store::of_runs(&rankle_watch::records_folder());
    let mut stored = BTreeMap::from_iter(store.readable::<Imported>()?);
    let count = |files: &BTreeMap<String, Vec<Imported>>| distinct(files.values().cloned().collect()).len();
    let (before, read) = (count(&stored), count(&importer.files));
    importer.files.retain(|name, runs| stored.get(name) != Some(runs));
    let edited = importer.files.keys().filter(|name| stored.contains_key(*name)).count();
    store.add_all(&Vec::from_iter(importer.files.iter().map(|(name, runs)| (&**name, &runs[..]))))?;
    stored.append(&mut importer.files);

    if silent > 0 {
        let logs = counted(silent, "log");
        complain(&format!(
            "no failure and no normal end shows in {logs}; --assume-passed counts such logs as passes"
        ));
    }
    let new = count(&stored).saturating_sub(before);
    let edited = if edited > 0 {
        format!(", and replaced the rows of {}", counted(edited, "changed file"))
    } else {
        String::new()
    };
    print(&format!("read {}, {new} of them new{edited}; see `rankle runs`\n", counted(read, "run")))
}
