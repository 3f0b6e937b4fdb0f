//! The rows of a folder's records, read or remembered.
//!
//! The cache is a hidden file that anyone may delete, and the last to write it wins. A row in it counts
//! only for the very files, and the very rankle, that it was made from.

use super::records::{self, Found};
use crate::store;
use rankle_diagnose::Detail;
use rankle_runs::{Facts, Pool, Row};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

const FILE: &str = ".runs-cache";
/// Fewer bytes of records than this are read faster than a cache is written.
const WORTHWHILE: u64 = 128 << 10;

#[derive(Default, Serialize, Deserialize)]
struct Cache {
    pool: Pool,
    /// By the stamp of their files. They have no names, which depend on how the folder is reached.
    runs: HashMap<u64, (Row, Facts)>,
}

/// The cache's first line: what made it, and a checksum of that and of the rest.
fn seal(body: &[u8]) -> Option<String> {
    let program = std::env::current_exe().ok()?.metadata().ok()?;
    let frames = crc32fast::hash(rankle_diagnose::frames::users_rows().as_bytes());
    let (length, built, sum) =
        (program.len(), (program.mtime(), program.mtime_nsec()), crc32fast::hash(body));
    Some(format!("rankle {} {length} {built:?} {frames} {sum}\n", env!("CARGO_PKG_VERSION")))
}

impl Cache {
    fn read(path: &Path) -> Option<Cache> {
        let bytes = fs::read(path).ok()?;
        let (first, body) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n')? + 1);
        (seal(body)?.as_bytes() == first).then(|| serde_json::from_slice(body).ok())?
    }

    fn write(&self, path: &Path) -> Option<()> {
        let body = serde_json::to_vec(self).ok()?;
        let draft = store::draft(path, &[seal(&body)?.as_bytes(), &body].concat(), 0o600).ok()?;
        draft.persist(std::path::absolute(path).ok()?).ok().map(drop)
    }
}

struct Read {
    found: Found,
    /// `None` if the cache has it.
    fresh: Option<(Row, Facts)>,
    /// Nothing of it is lost, or yet to come.
    is_settled: bool,
}

pub fn read(root: &Path) -> io::Result<(Pool, Vec<(Row, Facts)>)> {
    let path = root.join(FILE);
    let Cache { pool, runs: known } = Cache::read(&path).unwrap_or_default();
    let pool = Mutex::new(pool);
    let mut all = records::visit(root, |found| {
        if known.contains_key(&found.stored.stamp) {
            return Some(Read { found, fresh: None, is_settled: true });
        }
        let opened = found.open()?;
        let row = Row::of_run(&opened.run, &rankle_diagnose::explain(&opened.run, Detail::Findings));
        let facts = pool.lock().unwrap_or_else(PoisonError::into_inner).add(&opened.run);
        Some(Read { found, fresh: Some((row, facts)), is_settled: opened.losses.is_empty() })
    })?;

    let new = all.iter().filter(|read| read.is_settled && read.fresh.is_some());
    let has_grown = new.map(|read| read.found.stored.bytes).sum::<u64>() >= WORTHWHILE;
    let has_shrunk = all.iter().filter(|read| read.fresh.is_none()).count() < known.len();
    let row = |read: &mut Read| read.fresh.take().unwrap_or_else(|| known[&read.found.stored.stamp].clone());
    let mut runs = Vec::from_iter(all.iter_mut().map(row));
    let mut cache =
        Cache { pool: pool.into_inner().unwrap_or_else(PoisonError::into_inner), ..Cache::default() };
    if has_shrunk {
        // The settings of records that are gone must go too.
        cache.pool.retain(runs.iter_mut().map(|run| &mut run.1));
    }
    if has_grown || has_shrunk {
        let settled = all.iter().zip(&runs).filter(|(read, _)| read.is_settled);
        cache.runs.extend(settled.map(|(read, run)| (read.found.stored.stamp, run.clone())));
        cache.write(&path);
    }
    for ((row, _), Read { found, .. }) in runs.iter_mut().zip(&all) {
        (row.name, row.path) = (found.name(), Some(found.path().display().to_string()));
    }
    Ok((cache.pool, runs))
}
