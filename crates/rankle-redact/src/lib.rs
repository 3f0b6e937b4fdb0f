//! Replaces the names of users, hosts, accounts and folders with stand-ins, without I/O.
//!
//! A [`Survey`] is shown everything first, and gathers the names. It becomes [`Names`], which rewrites
//! the same texts: `paths` their folders, `network` their hosts and addresses, `web` their URLs, and `names`
//! the rest.
//!
//! This crate is internal to rankle and has no stable interface.

mod json;
mod names;
mod network;
mod paths;
mod survey;
#[cfg(test)]
mod tests;
mod web;
mod words;

pub use names::Names;
pub use survey::Survey;

/// Further names of one sort are not told apart, so that no log can fill the memory with them.
const MOST: usize = rankle_model::hosts::MOST;

/// What is remembered of texts that recur, such as each node's variables, is dropped at this many bytes.
const REMEMBERED: usize = 4 << 20;

/// The results of work that a large job would otherwise repeat for each of its nodes.
#[derive(Default)]
struct Memo<T> {
    results: rustc_hash::FxHashMap<String, T>,
    bytes: usize,
}

impl<T: Clone> Memo<T> {
    fn get(&self, text: &str) -> Option<T> {
        self.results.get(text).cloned()
    }

    fn keep(&mut self, text: &str, result: T) -> T {
        self.bytes += text.len() + 64;
        if self.bytes > REMEMBERED {
            self.results.clear();
            self.bytes = 0;
        }
        self.results.insert(text.to_owned(), result.clone());
        result
    }
}

fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("the pattern is valid")
}
