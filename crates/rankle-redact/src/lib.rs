//! Replaces the names of users, hosts, accounts and folders with stand-ins, without I/O.
//!
//! A [`Survey`] is shown everything first, and gathers the names. It becomes [`Names`], which rewrites
//! the same texts: `paths` their folders, `network` their hosts and addresses, and `names` the rest.
//!
//! This crate is internal to rankle and has no stable interface.

mod json;
mod names;
mod network;
mod paths;
mod survey;
#[cfg(test)]
mod tests;
mod words;

pub use names::Names;
pub use survey::Survey;

/// Further names of one sort are not told apart, so that no log can fill the memory with them.
const MOST: usize = rankle_model::hosts::MOST;

fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("the pattern is valid")
}
