//! The frame and the data of the stack tree, which `web/tree.js` draws.

use super::legend::{Legend, REST, SIGNS, many};
use super::markup::{self, Html, data, html, visible};
use super::sources::{Excerpts, quote};
use crate::names::short;
use rankle_model::{Frame, Path, RankSet, Report};
use serde::Serialize;
use std::collections::HashMap;

/// A frame's name, its place, its file or module among the texts, the number of its excerpt's template,
/// and its short name if it has one.
type Call = (String, String, usize, Option<usize>, Option<String>);

/// Its part in the verdict, its ranks, its other processes, its frames, its note among the texts, and its
/// group's sign. Names of fields would be a fifth of a large page.
type Stack<'a> = (Option<&'static str>, &'a RankSet, usize, Vec<usize>, usize, Option<usize>);

/// `Packed` in `web/branch.js`.
#[derive(Serialize)]
struct Data<'a> {
    texts: Vec<String>,
    frames: Vec<Call>,
    stacks: Vec<Stack<'a>>,
    /// How many processes have no known rank.
    unranked: usize,
    signs: [char; SIGNS.len()],
}

/// Each frame and text of the stacks, once.
#[derive(Default)]
struct Tables<'a> {
    texts: Vec<String>,
    frames: Vec<Call>,
    templates: Vec<Html>,
    text_numbers: HashMap<&'a str, usize>,
    frame_numbers: HashMap<(String, usize, Option<u32>), usize>,
}

impl<'a> Tables<'a> {
    fn text(&mut self, text: &'a str) -> usize {
        *self.text_numbers.entry(text).or_insert_with(|| {
            self.texts.push(visible(text));
            self.texts.len() - 1
        })
    }

    fn frame(&mut self, frame: &'a Frame, excerpts: &Excerpts) -> usize {
        let file = self.text(frame.file.as_ref().unwrap_or(&frame.module));
        *self.frame_numbers.entry((frame.name(), file, frame.line)).or_insert_with(|| {
            let template = quote(frame, excerpts).map(|excerpt| {
                self.templates.push(html!("<template>{}</template>", excerpt));
                self.templates.len() - 1
            });
            let name = visible(&frame.name());
            let brief = Some(short(&name)).filter(|brief| *brief != name);
            self.frames.push((name, visible(&frame.place().unwrap_or_default()), file, template, brief));
            self.frames.len() - 1
        })
    }
}

pub fn section<'a>(report: &'a Report, legend: &Legend<'a>, excerpts: &Excerpts) -> Html {
    if report.paths.is_empty() {
        return Html::default();
    }
    let mut tables = Tables::default();
    let culprit = report.findings.first().and_then(|finding| finding.frame.as_ref());
    let stack = |Path { ranks, unranked, frames, note }: &'a Path| {
        // Of processes without a rank, a finding says only where they are.
        let remark = match legend.blames_any(ranks) {
            true if *unranked == 0 && legend.blames_all(ranks) => Some("to blame"),
            true => Some("some are to blame"),
            false if ranks.is_empty() => {
                culprit.filter(|frame| frames.contains(frame)).map(|_| "see the verdict")
            }
            false => None,
        };
        let frames = frames.iter().map(|frame| tables.frame(frame, excerpts)).collect();
        let sign = legend.group_of(ranks).map(|group| group.min(REST));
        (remark, ranks, *unranked, frames, tables.text(note), sign)
    };
    let paths = legend.order(report.paths.iter(), |path| (&path.ranks, path.unranked));
    let mut stacks = Vec::from_iter(paths.into_iter().map(stack));
    stacks.sort_by_key(|(remark, ranks, ..)| !(remark.is_some() && ranks.is_empty()));
    let Tables { texts, frames, templates, .. } = tables;
    let unranked = report.groups.iter().map(|group| group.unranked).sum();
    let unranked = report.paths.iter().map(|path| path.unranked).fold(unranked, usize::max);

    let folded = (report.folded_threads > 0)
        .then(|| html!(" Left out: {}, which --verbose shows.", many(report.folded_threads, "idle thread")));
    let content = html!(
        r#"<noscript><p>The stack tree needs JavaScript.</p></noscript><div class="scripted" hidden>
<div class="tools"><input type="search" aria-label="Search the stacks" placeholder="Function, file or rank">
<button type="button" class="expand">Expand all</button> <button type="button" class="collapse">Collapse all</button>
<output></output></div>
<div class="panes"><div class="tree" role="tree" aria-label="Stacks"></div><div class="detail"></div></div>
<p class="hint"><span class="keys">↑ ↓ move, ← → fold and unfold.</span>{}</p></div>{}{}"#,
        Html::from_iter(folded),
        Html::from_iter(templates),
        data(&Data { texts, frames, stacks, unranked, signs: SIGNS }),
    );
    markup::section("stacks", "Stacks", content)
}
