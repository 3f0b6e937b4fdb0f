//! The lines that this process has reported. They often share a file with the job's output, in which they are
//! neither progress nor the job's last words.

use rankle_model::fingerprint::HIDDEN;
use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How often each line is yet to be read back.
#[derive(Default)]
pub struct Said(Mutex<BTreeMap<Vec<u8>, usize>>);

pub static SAID: Said = Said(Mutex::new(BTreeMap::new()));

impl Said {
    fn lines(&self) -> MutexGuard<'_, BTreeMap<Vec<u8>, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// To be called before the text is written.
    pub fn add(&self, text: &str) {
        let mut lines = self.lines();
        text.lines().for_each(|line| *lines.entry(line.into()).or_default() += 1);
    }

    /// Whether a line that has not ended yet may become one of them.
    pub fn has_start(&self, start: &[u8]) -> bool {
        let lines = self.lines();
        let next = lines.range::<[u8], _>((Included(start), Unbounded)).next();
        next.is_some_and(|(line, _)| line.starts_with(start))
    }

    /// Whether a whole line is one of them. Each counts once, since the job may print the same.
    pub fn strike(&self, line: &[u8]) -> bool {
        let mut lines = self.lines();
        let count = lines.remove(line).unwrap_or(0);
        lines.extend((count > 1).then(|| (line.to_vec(), count - 1)));
        count > 0
    }

    /// Whether another process's quotation, which may be trimmed and cut short, is of one of them.
    pub fn has_quoted(&self, quotation: &str) -> bool {
        let cut = [quotation.find('…'), quotation.find(HIDDEN)].into_iter().flatten().min();
        let start = quotation[..cut.unwrap_or(quotation.len())].trim().as_bytes();
        let is_quoted = |line: &[u8]| if cut.is_some() { line.starts_with(start) } else { line == start };
        !start.is_empty() && self.lines().keys().any(|line| is_quoted(line.trim_ascii()))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_quotation_is_a_whole_line_unless_it_was_cut() {
        let said = super::Said::default();
        said.add("  train  train.py:12\n");
        let quotations = ["train  train.py:12", "train  tr…", "train [5/100]", "train"];
        assert_eq!(quotations.map(|text| said.has_quoted(text)), [true, true, false, false]);
    }
}
