//! Writes Markdown in which a job's text stays text, and which fits an issue.
//!
//! A backslash does not keep a tracker from linking `@name` or `#12`. Only code is left alone.

use crate::text::printable;
use rankle_model::counted;

/// In bytes, which are never fewer than the characters, with room for headings, fences and notices.
const ROOM: usize = 55_000;
/// What each section gets before the more important ones take the rest.
const SHARE: usize = 3_000;
/// The characters of one text.
const WIDTH: usize = 700;

/// Parsers give up on code whose delimiters are very long, so long runs of backticks are broken.
fn clipped(text: &str) -> String {
    let mut text = Vec::from_iter(printable(&text.replace('\t', "    ")).chars());
    if text.len() > WIDTH {
        let notice = format!(" … ({} cut) … ", counted(text.len() - WIDTH, "character"));
        text.splice(WIDTH / 2..text.len() - WIDTH / 2, notice.chars());
    }
    String::from_iter(text).replace("````````", "```````` ")
}

fn ticks(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn span(text: &str) -> String {
    let (ticks, pad) = (ticks(text, 1), if text.contains('`') { " " } else { "" });
    format!("{ticks}{pad}{}{pad}{ticks}", if text.is_empty() { " " } else { text })
}

pub fn code(text: &str) -> String {
    span(&clipped(text))
}

fn is_plain(word: &str) -> bool {
    let word = word.trim_start_matches('(').trim_end_matches([',', '.', ';', ':', ')']);
    let is_commit = word.len() >= 7 && word.chars().all(|c| c.is_ascii_hexdigit());
    let is_number =
        word.starts_with(char::is_numeric) && word.chars().all(|c| c.is_numeric() || ".,-%s…".contains(c));
    let is_word = word.starts_with(char::is_alphanumeric)
        && word.chars().all(|c| c.is_alphanumeric() || "'-".contains(c));
    (is_number || is_word) && !is_commit && !word.to_lowercase().contains("gh-")
}

/// A sentence, with every word that Markdown or a tracker might act on set as code.
pub fn prose(text: &str) -> String {
    let text = clipped(text);
    let words = Vec::from_iter(text.split_whitespace().enumerate());
    // `1.` would begin a list.
    let stays = |&(at, word): &(usize, &str)| is_plain(word) && (at > 0 || !word.ends_with(['.', ')']));
    let runs = words.chunk_by(|a, b| stays(a) == stays(b)).map(|run| {
        let text = Vec::from_iter(run.iter().map(|word| word.1)).join(" ");
        match text.trim_end_matches([',', ';', ':']) {
            _ if stays(&run[0]) => text,
            "" => span(&text),
            bare => {
                // Advice has its commands between backticks already.
                let inner = bare.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
                span(inner.filter(|inner| !inner.is_empty() && !inner.contains('`')).unwrap_or(bare))
                    + &text[bare.len()..]
            }
        }
    });
    Vec::from_iter(runs).join(" ")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Its lines are Markdown already.
    Marked,
    /// Its lines are anyone's text.
    Fenced,
    /// The same, and closed until it is clicked.
    Collapsed,
}

pub struct Section {
    pub title: &'static str,
    pub form: Form,
    /// The lowest is the last to be cut.
    pub priority: u8,
    /// The most important first.
    pub lines: Vec<String>,
}

impl Section {
    fn write(&self, shown: usize) -> String {
        let mut body = String::from_iter(self.lines[..shown].iter().map(|line| format!("{line}\n")));
        if self.form != Form::Marked {
            body = format!("{0}text\n{body}{0}\n", ticks(&body, 3));
        }
        if shown < self.lines.len() {
            let cut = counted(self.lines.len() - shown, "more line");
            body += &format!("\n*Cut to fit an issue: {cut}. `rankle bundle` packs everything.*\n");
        }
        match self.form {
            Form::Collapsed => {
                format!("<details><summary>{}</summary>\n\n{body}\n</details>\n\n", self.title)
            }
            _ => format!("### {}\n\n{body}\n", self.title),
        }
    }
}

/// Sections are cut between lines and before they are wrapped, so that nothing is left open.
pub fn page(mut sections: Vec<Section>) -> String {
    sections.retain(|section| !section.lines.is_empty());
    for section in sections.iter_mut().filter(|section| section.form != Form::Marked) {
        section.lines.iter_mut().for_each(|line| *line = clipped(line.trim_end()));
    }
    let mut order = Vec::from_iter(0..sections.len());
    order.sort_by_key(|&at| sections[at].priority);
    let (mut shown, mut room) = (vec![0; sections.len()], ROOM);
    for (at, share) in [SHARE, ROOM].into_iter().flat_map(|share| order.iter().map(move |&at| (at, share))) {
        let floor = room.saturating_sub(share);
        while let Some(line) = sections[at].lines.get(shown[at]).filter(|line| line.len() < room - floor) {
            (shown[at], room) = (shown[at] + 1, room - line.len() - 1);
        }
    }
    sections.iter().zip(shown).map(|(section, shown)| section.write(shown)).collect()
}
