//! What `rankle nodes` prints and writes.

mod check;
mod history;
mod json;
mod reproducer;

pub use check::check_text;
pub use history::history_text;
pub use json::{check_json, history_json};
pub use reproducer::{Circumstances, reproducer};

use crate::Length;
use std::collections::HashMap;
use std::path::PathBuf;

/// The files that a check has left.
#[derive(Default)]
pub struct Kept {
    pub sweep: Option<PathBuf>,
    /// By host.
    pub reproducers: HashMap<String, PathBuf>,
}

/// A list of hosts, which on a screen is cut after about `width` characters.
fn hosts<S: AsRef<str>>(hosts: &[S], width: usize, length: Length) -> String {
    let list = rankle_model::host_list(hosts);
    let cut = list.char_indices().take(width).filter(|&(_, c)| c == ',').last().map(|(at, _)| at);
    match cut.filter(|_| length == Length::Screen && list.len() > width) {
        Some(cut) => format!("{},… ({} nodes)", &list[..cut], hosts.len()),
        None => list,
    }
}
