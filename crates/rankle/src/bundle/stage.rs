//! Writes the copies that are handed over: without secrets, and with stand-ins if asked.

use super::archive::{Kind, LOGS, Member, Unpacked};
use super::hiding::Hiding;
use crate::explain::Loaded;
use anyhow::{Context, Result};
use rankle_logs::naming::speakers;
use rankle_record::{Entry, Opened, Writer};
use rankle_redact::Names;
use serde_json::Value;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Component, Path, PathBuf};

/// The entries that are written at once.
const BATCH: usize = 64;

fn lines(block: &str) -> impl Iterator<Item = (&str, &str)> {
    block.split_inclusive(['\n', '\r']).map(|line| line.split_at(line.trim_end_matches(['\n', '\r']).len()))
}

fn copy_log(from: impl Read, to: &Path, mut rewrite: impl FnMut(&str) -> String) -> io::Result<()> {
    let mut copy = BufWriter::new(File::create_new(to)?);
    let read = rankle_logs::copy::blocks(from, |block| {
        lines(block).try_for_each(|(line, ending)| write!(copy, "{}{ending}", rewrite(line)))
    });
    copy.flush().and(read)
}

fn copy_record(opened: &Opened, to: &Path, mut names: Option<&mut Names>) -> Result<()> {
    let (mut writer, mut desk) = (Writer::create(to.to_owned())?, rankle_watch::Desk::default());
    let is_damaged = opened.losses.len() > usize::from(!opened.run.ended);
    let damage =
        is_damaged.then(|| Entry::Note("some of the record was lost before it was packed".to_owned()));
    let mut batch = Vec::new();
    for mut entry in opened.entries().chain(damage) {
        // Whoever gets it has no binaries in which to look lines up.
        desk.complete_entry(&mut entry);
        if let Some(names) = names.as_mut().filter(|_| !matches!(entry, Entry::Blind | Entry::Goodbye)) {
            let mut value = serde_json::to_value(entry)?;
            names.json(&mut value);
            entry = serde_json::from_value(value).context("a name is also a word of the record's format")?;
        }
        batch.push(entry);
        if batch.len() == BATCH {
            writer.append(&std::mem::take(&mut batch))?;
        }
    }
    Ok(writer.append(&batch)?)
}

pub fn flight_dump(file: &Path) -> Option<Value> {
    let bytes = fs::read(file).ok()?;
    rankle_flight::unpickle(&bytes).or_else(|| serde_json::from_slice(&bytes).ok())
}

/// As short as they can be while they say the same of ranks and hosts, which a folder's name may do.
fn short_names(files: &[PathBuf]) -> Vec<String> {
    let parts = |file: &PathBuf| {
        let mut parts = Vec::new();
        for part in std::path::absolute(file).unwrap_or_default().components() {
            match part {
                Component::Normal(name) => parts.push(name.to_string_lossy().into_owned()),
                Component::ParentDir => drop(parts.pop()),
                _ => {}
            }
        }
        parts
    };
    let all = Vec::from_iter(files.iter().map(parts));
    let shared = |parts: &Vec<String>| {
        parts.iter().rev().skip(1).rev().zip(&all[0]).take_while(|(a, b)| a == b).count()
    };
    let without = |count: usize| Vec::from_iter(all.iter().map(|parts| parts[count..].join("/")));
    let wanted = speakers(&Vec::from_iter(files.iter().map(PathBuf::as_path)));
    let tells_all = |names: &Vec<String>| speakers(&Vec::from_iter(names.iter().map(Path::new))) == wanted;
    let most = all.iter().map(shared).min().unwrap_or(0);
    (0..=most).rev().map(without).find(tells_all).unwrap_or_else(|| without(most))
}

impl Unpacked {
    fn add(&mut self, kind: Kind, path: String, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let file = self.place(&path)?;
        write(&file).with_context(|| format!("cannot copy {path}"))?;
        self.manifest.files.push(Member { path, kind, bytes: file.metadata()?.len() });
        Ok(())
    }
}

/// Keeps what comes from a pipe, so that it can be read more than once. Its secrets do not reach the disk.
pub fn spool(pipe: &Path) -> Result<Unpacked> {
    let mut spooled = Unpacked::new(&std::path::absolute(std::env::temp_dir())?)?;
    let (name, input): (_, Box<dyn Read>) = match pipe.file_name().filter(|_| pipe != Path::new("-")) {
        Some(name) => (name.to_string_lossy(), Box::new(File::open(pipe)?)),
        None => ("stdin".into(), Box::new(io::stdin())),
    };
    let mut hiding = Hiding::default();
    let rewrite = |line: &str| {
        hiding.learn(line);
        hiding.line(line)
    };
    spooled.add(Kind::Log, format!("{LOGS}{name}"), |file| Ok(copy_log(input, file, rewrite)?))?;
    spooled.hidden = hiding.count;
    Ok(spooled)
}

pub fn stage(loaded: &Loaded, mut names: Option<&mut Names>, within: &Path) -> Result<Unpacked> {
    let (files, mut staged) = (&loaded.files, Unpacked::new(within)?);
    staged.manifest.redacted = names.is_some();
    let renamed = |name: &str, names: &mut Option<&mut Names>| match names {
        Some(names) => names.file_name(name),
        None => name.to_owned(),
    };
    for (at, (_, opened)) in loaded.records.iter().enumerate() {
        let name = opened.file.file_name().unwrap_or_default().to_string_lossy();
        let run = name.split('.').find(|part| !part.is_empty()).unwrap_or("run");
        let folder = if at == 0 { "record".to_owned() } else { format!("record-{}", at + 1) };
        let path = format!("{folder}/{}.rankle", renamed(run, &mut names));
        staged.add(Kind::Record, path, |file| copy_record(opened, file, names.as_deref_mut()))?;
    }

    let mut hiding = Hiding::default();
    hiding.spare(&loaded.logs);
    hiding.learn_files(&files.logs);
    let all = Vec::from_iter(files.logs.iter().chain(&files.flight));
    let shown = Vec::from_iter(all.iter().map(|file| PathBuf::from(files.plain(&file.to_string_lossy()))));
    let mut taken = HashSet::new();
    for (at, (from, name)) in all.into_iter().zip(short_names(&shown)).enumerate() {
        let name = [".gz", ".zst"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name);
        let name = renamed(name, &mut names);
        let path =
            if taken.insert(name.clone()) { format!("{LOGS}{name}") } else { format!("{LOGS}{at}/{name}") };
        if at < files.logs.len() {
            let rewrite = |line: &str| match (hiding.line(line), &mut names) {
                (line, Some(names)) => names.text(&line),
                (line, None) => line,
            };
            staged.add(Kind::Log, path, |file| match copy_log(File::open(from)?, file, rewrite) {
                Err(error) if !loaded.has_failed || error.raw_os_error().is_some() => Err(error.into()),
                _ => Ok(()),
            })?;
        } else if let Some(mut dump) = flight_dump(from) {
            names.iter_mut().for_each(|names| names.json(&mut dump));
            staged.add(Kind::Flight, path, |file| Ok(fs::write(file, dump.to_string())?))?;
        }
    }
    staged.hidden = hiding.count + files.unpacked.iter().map(|spooled| spooled.hidden).sum::<usize>();
    Ok(staged)
}
