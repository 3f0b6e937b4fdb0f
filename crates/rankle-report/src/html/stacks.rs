//! The frame and the data of the stack tree, which `web/tree.js` draws.

use super::legend::{Legend, REST, SIGNS, many};
use super::markup::{self, Html, data, html, visible};
use super::sources::{Excerpts, quote};
use crate::names::short;
use rankle_model::{Frame, Path, RankSet, Report};
use serde::Serialize;
use std::collections::HashMap;

/// A frame's name, its place, its file or module, the number of its excerpt's template, and its short
/// name if it has one.
type Call = (String, String, String, Option<usize>, Option<String>);

/// The types of `web/branch.js`.
#[derive(Serialize)]
struct Data<'a> {
    frames: Vec<Call>,
    stacks: Vec<Stack<'a>>,
    /// How many processes have no known rank.
    unranked: usize,
    signs: [char; SIGNS.len()],
}

#[derive(Serialize)]
struct Stack<'a> {
    ranks: &'a RankSet,
    unranked: usize,
    frames: Vec<usize>,
    note: String,
    sign: Option<usize>,
    blamed: bool,
}

pub fn section<'a>(report: &'a Report, legend: &Legend<'a>, excerpts: &Excerpts) -> Html {
    if report.paths.is_empty() {
        return Html::default();
    }
    let (mut numbers, mut frames, mut templates) = (HashMap::new(), Vec::new(), Vec::new());
    let mut number = |frame: &'a Frame| {
        let name = frame.function.as_deref().ok_or((&frame.module, frame.start));
        *numbers.entry((name, &frame.file, frame.line)).or_insert_with(|| {
            let template = quote(frame, excerpts).map(|excerpt| {
                templates.push(html!("<template>{}</template>", excerpt));
                templates.len() - 1
            });
            let (place, file) =
                (frame.place().unwrap_or_default(), frame.file.as_ref().unwrap_or(&frame.module));
            let name = visible(&frame.name());
            let brief = Some(short(&name)).filter(|brief| *brief != name);
            frames.push((name, visible(&place), visible(file), template, brief));
            frames.len() - 1
        })
    };
    let culprit = report.findings.first().and_then(|finding| finding.frame.as_ref());
    let stack = |path: &'a Path| Stack {
        ranks: &path.ranks,
        unranked: path.unranked,
        frames: path.frames.iter().map(&mut number).collect(),
        note: visible(&path.note),
        sign: legend.group_of(&path.ranks).map(|group| group.min(REST)),
        // A process without a rank is known by the finding's frame.
        blamed: legend.blames_any(&path.ranks)
            || path.unranked > 0 && culprit.is_some_and(|frame| path.frames.contains(frame)),
    };
    let paths = legend.order(report.paths.iter(), |path| (&path.ranks, path.unranked));
    let mut stacks = Vec::from_iter(paths.into_iter().map(stack));
    stacks.sort_by_key(|stack| !(stack.blamed && stack.ranks.is_empty()));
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
        data(&Data { frames, stacks, unranked, signs: SIGNS }),
    );
    markup::section("stacks", "Stacks", content)
}
