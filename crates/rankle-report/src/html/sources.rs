//! A few lines of source around a frame.

use super::markup::{Html, html};
use rankle_model::Frame;
use std::collections::HashMap;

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

pub fn quote(frame: &Frame, excerpts: &Excerpts) -> Option<Html> {
    let excerpt = excerpts.get(frame.file.as_ref()?)?.get(&frame.line?)?;
    let lines = (excerpt.first..).zip(&excerpt.lines).map(|(number, text)| {
        let tag = if Some(number) == frame.line { "mark" } else { "span" };
        html!(r#"<{0} class="line"><i>{1}</i>{2}</{0}>"#, tag, number, text)
    });
    let doubt =
        excerpt.has_changed.then(|| html!(" <strong>This file has changed since the run began.</strong>"));
    Some(html!(
        r#"<figure class="source"><figcaption>{}{}</figcaption><pre tabindex="0">{}</pre></figure>"#,
        frame.place()?,
        Html::from_iter(doubt),
        Html::from_iter(lines),
    ))
}
