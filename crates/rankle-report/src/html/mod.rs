//! The report as one web page that needs nothing else.

use rankle_model::Report;
use std::collections::HashMap;

pub const DOCTYPE: &str = "<!doctype html";

/// The lines of a source file around one of them.
pub struct Excerpt {
    /// The number of the first, from one.
    pub first: u32,
    pub lines: Vec<String>,
    /// The file is newer than the run.
    pub has_changed: bool,
}

/// By file and line, as frames spell them.
pub type Excerpts = HashMap<String, HashMap<u32, Excerpt>>;

pub fn page(reports: &[Report], _: &Excerpts) -> String {
    let text = String::from_iter(reports.iter().map(|report| crate::text(report, crate::Length::Screen)));
    format!("{DOCTYPE}><meta charset=utf-8><pre>{}</pre>\n", text.replace('&', "&amp;").replace('<', "&lt;"))
}
