//! `explain --html`: reads the source lines that the page quotes, and writes the page.

use crate::{complain, print};
use anyhow::{Context, Result, bail};
use rankle_model::{Report, Seconds};
use rankle_record::Opened;
use rankle_report::html::{self, Excerpt, Excerpts};
use rankle_watch::{Secrets, own_environment};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Frames come from whoever wrote the record or log, and may name any file of this user's. Shell
/// scripts are left out, since that is where passwords are exported.
const EXTENSIONS: &[&str] = &[
    "c", "h", "cc", "cpp", "cxx", "c++", "hh", "hpp", "hxx", "h++", "inl", "ipp", "tcc", "tpp", "ci", "cu",
    "cuh", "hip", "cl", "f", "for", "ftn", "f77", "f90", "f95", "f03", "f08", "cuf", "py", "pyx", "pxi",
    "jl", "rs", "go", "java", "chpl", "rg",
];
const LARGEST_FILE: u64 = 4 << 20;
/// The most files that are looked for, and the most excerpts that are taken.
const FILES: usize = 300;
const EXCERPTS: usize = 2000;
/// The lines before and after a frame's own, and the characters of each.
const AROUND: usize = 5;
const WIDTH: usize = 200;

pub enum Sources<'a> {
    /// The records say when their jobs began, and so whether a file has changed since.
    Quote { records: &'a [(PathBuf, Opened)] },
    /// For a redacted report.
    Omit,
}

pub fn write(file: &Path, reports: &[Report], inputs: &[PathBuf], sources: Sources) -> Result<()> {
    let excerpts = match sources {
        Sources::Quote { records } => {
            excerpts(reports, records.iter().filter_map(|(_, opened)| opened.run.began).reduce(f64::min))
        }
        Sources::Omit => Excerpts::new(),
    };
    let page = html::page(reports, &excerpts);
    if file == Path::new("-") {
        return print(&page);
    }
    spare(file, inputs)?;
    fs::write(file, page).with_context(|| format!("cannot write the page to {}", file.display()))?;
    let quoted =
        if excerpts.is_empty() { "" } else { ", which quotes source code; --redact leaves that out" };
    complain(&format!("wrote {}{quoted}", file.display()));
    Ok(())
}

/// Only a page of rankle's is replaced. That covers the files in an input folder, standard input, and
/// `--html *.out`, where the shell makes FILE of the first log.
fn spare(file: &Path, inputs: &[PathBuf]) -> Result<()> {
    let Some(old) = file.metadata().ok().filter(|old| old.is_file() && old.len() > 0) else { return Ok(()) };
    let is_same = |other: fs::Metadata| (other.dev(), other.ino()) == (old.dev(), old.ino());
    if inputs.iter().any(|input| input.metadata().is_ok_and(is_same)) {
        bail!("{} is an input, so it is left as it is; give --html another name", file.display());
    }
    let mut start = [0; html::DOCTYPE.len()];
    let read = File::open(file).and_then(|mut old| old.read_exact(&mut start));
    let is_signed = || fs::read_to_string(file).is_ok_and(|page| page.contains(html::FOOTER));
    if read.is_err() || start != html::DOCTYPE.as_bytes() || !is_signed() {
        bail!(
            "{} is not a page of rankle's, so it is left as it is; give --html another name",
            file.display()
        );
    }
    Ok(())
}

/// The findings' frames come first, in case there are too many.
fn excerpts(reports: &[Report], began: Option<Seconds>) -> Excerpts {
    let findings = reports.iter().flat_map(|report| report.findings.iter().chain(&report.warnings));
    let stacks = reports.iter().flat_map(|report| &report.paths).flat_map(|path| path.frames.iter().rev());
    let mut wanted: HashMap<&str, Vec<u32>> = HashMap::new();
    let mut count = 0;
    for frame in findings.filter_map(|finding| finding.frame.as_ref()).chain(stacks) {
        let Some((file, line)) = frame.file.as_deref().zip(frame.line) else { continue };
        if count < EXCERPTS && (wanted.len() < FILES || wanted.contains_key(file)) {
            let lines = wanted.entry(file).or_default();
            if !lines.contains(&line) {
                lines.push(line);
                count += 1;
            }
        }
    }

    let (secrets, mut excerpts) = (Secrets::new(own_environment()), Excerpts::new());
    for (file, numbers) in wanted {
        let Some((text, modified)) = source(Path::new(file)) else { continue };
        let all = Vec::from_iter(text.lines());
        for number in numbers.into_iter().filter(|&number| (1..=all.len()).contains(&(number as usize))) {
            let skipped = (number as usize).saturating_sub(AROUND + 1);
            let lines = &all[skipped..all.len().min(number as usize + AROUND)];
            let excerpt = Excerpt {
                first: skipped as u32 + 1,
                lines: lines.iter().map(|line| secrets.hide(line, WIDTH)).collect(),
                has_changed: began.is_some_and(|began| modified > began),
            };
            excerpts.entry(file.to_owned()).or_default().insert(number, excerpt);
        }
    }
    excerpts
}

/// A source file's text, and when it was last changed. A link counts as what it leads to.
fn source(path: &Path) -> Option<(String, Seconds)> {
    let path = path.canonicalize().ok()?;
    let extension = path.extension()?.to_str()?.to_ascii_lowercase();
    let metadata = path.metadata().ok()?;
    (EXTENSIONS.contains(&&*extension) && metadata.is_file() && metadata.len() <= LARGEST_FILE)
        .then_some(())?;
    let bytes = fs::read(path).ok().filter(|bytes| !bytes.contains(&0))?;
    Some((encoding_rs::UTF_8.decode(&bytes).0.into_owned(), metadata.mtime() as Seconds))
}
