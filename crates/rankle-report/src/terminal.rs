//! Fits any report's text to a terminal, and colours it. Files and pipes get the text as it is.

use anstyle::{AnsiColor, Style};
use rankle_model::Kind;
use unicode_width::UnicodeWidthStr;

/// A terminal that claims to be narrower is not believed, and no column of text is made narrower.
const NARROWEST: usize = 24;

/// The commands that advice ends in.
const PROGRAMS: [&str; 8] = ["rankle", "gdb", "srun", "sbatch", "ssh", "mpirun", "ulimit", "kill"];

const BAD: Style = AnsiColor::Red.on_default().bold();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
const GOOD: Style = AnsiColor::Green.on_default().bold();
const POINTER: Style = AnsiColor::Cyan.on_default().bold();
const STRONG: Style = Style::new().bold();

#[derive(Clone, Copy, Default)]
pub struct Terminal {
    pub width: Option<usize>,
    pub colour: bool,
}

impl Terminal {
    /// The text must be [printable](crate::printable).
    pub fn dress(self, text: &str) -> String {
        // What is promised to be one line stays one.
        let width = self.width.filter(|&width| width >= NARROWEST && text.trim().contains('\n'));
        let mut dressed = String::new();
        for line in text.lines() {
            let (label, body) = styles(line).filter(|_| self.colour).unwrap_or_default();
            for (number, part) in
                width.map_or(vec![line.to_owned()], |width| wrap(line, width)).iter().enumerate()
            {
                let indent = part.len() - part.trim_start().len();
                let end = if number == 0 {
                    part[indent..].find(' ').map_or(part.len(), |at| indent + at)
                } else {
                    indent
                };
                let (word, rest) = (paint(label, &part[indent..end]), paint(body, &part[end..]));
                dressed += &format!("{}{word}{rest}\n", &part[..indent]);
            }
        }
        dressed
    }
}

fn paint(style: Style, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{style}{text}{style:#}") }
}

/// Those of a line's first word and of the rest.
fn styles(line: &str) -> Option<(Style, Style)> {
    let is_heading = !line.starts_with(' ');
    let (label, body) = match line.split_whitespace().next()? {
        "warning:" => (DOUBTFUL, STRONG),
        "rankle:" => (STRONG, Style::new()),
        "next:" | "or:" | "-->" => return Some((POINTER, Style::new())),
        "FAIL" => (BAD, Style::new()),
        "ok" => (GOOD, Style::new()),
        word => word.strip_suffix(':').and_then(Kind::named).map(|_| (BAD, STRONG))?,
    };
    (is_heading || label == DOUBTFUL).then_some((label, body))
}

/// Breaks a line between words. The rest goes under the last column that has room, and a tree's trunks go on
/// beside it. A word is never broken, since it may be a path or a list to copy.
fn wrap(line: &str, width: usize) -> Vec<String> {
    if line.width() <= width {
        return vec![line.to_owned()];
    }
    let margin = margin(line, width);
    let trunk = |c: char| if "│├".contains(c) { '│' } else { ' ' };
    let tree = String::from_iter(line.chars().take_while(|&c| " │├└─".contains(c)).map(trunk));
    let (indent, command) = (format!("{tree:margin$}"), command(line));
    let (mut lines, mut start, mut offset) = (vec![String::new()], line.len() - line.trim_start().len(), 0);
    for word in line.split_inclusive(' ') {
        let is_within =
            command.as_ref().is_some_and(|command| command.contains(&offset) && command.start < offset);
        // A command starts a line of its own rather than be broken, and is broken as a shell would read it.
        let needed = match &command {
            Some(command) if command.start == offset => line[command.clone()].width().min(width - margin),
            Some(command) if is_within && offset + word.len() < command.end => word.width() + 1,
            _ => word.trim_end().width(),
        };
        let current = lines.last_mut().expect("there is always a line");
        let is_quoted = is_within
            && line[command.clone().unwrap_or_default().start..offset].matches('\'').count() % 2 == 1;
        if current.width() + needed > width
            && offset > start
            && current.width() > margin
            && word != " "
            && !is_quoted
        {
            *current = current.trim_end().to_owned() + if is_within { " \\" } else { "" };
            lines.push(indent.clone());
            start = offset;
        }
        *lines.last_mut().expect("there is always a line") += word;
        offset += word.len();
    }
    lines
}

/// Where the last column starts that leaves room for text.
fn margin(line: &str, width: usize) -> usize {
    let indent = line.len() - line.trim_start().len();
    let gaps = line.match_indices("  ").map(|(at, _)| at + 2);
    let columns = gaps.filter(|&at| at > indent && !line[at..].starts_with([' ', '│', '├', '└']));
    let labels = ["next: ", "or: ", "--> "].into_iter().filter(|label| line[indent..].starts_with(label));
    let gutter =
        line.find(" | ").filter(|&at| line[indent..at.max(indent)].parse::<u64>().is_ok()).map(|at| at + 3);
    let starts = match labels.map(|label| indent + label.len()).chain(gutter).next() {
        Some(start) => vec![start],
        None => columns.collect(),
    };
    let roomy = starts.into_iter().map(|at| line[..at].width()).filter(|at| at + NARROWEST <= width);
    roomy.max().unwrap_or((indent + 2).min(width - NARROWEST))
}

/// The part of a line of advice that is meant to be pasted.
fn command(line: &str) -> Option<std::ops::Range<usize>> {
    let is_advice =
        ["next: ", "or: ", "rankle: ", "command "].iter().any(|label| line.trim_start().starts_with(label));
    let runs = |at: usize| {
        line[at..].trim_start_matches('`').split_once(' ').is_some_and(|(word, _)| PROGRAMS.contains(&word))
    };
    let follows = |at: usize| line[..at].ends_with(": ") || line[at..].starts_with('`');
    let start =
        line.match_indices(' ').map(|(at, _)| at + 1).find(|&at| is_advice && follows(at) && runs(at))?;
    let quoted = line[start..].strip_prefix('`').and_then(|rest| rest.find('`'));
    Some(start..quoted.map_or(line.len(), |length| start + length + 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPORT: &str = "\
hang: 15 ranks have waited 1m02s for rank 2, which loops in limit_slopes (likely)
  ├─ limit_slopes  a.c:12    1  [2]    running, here in 12 of 12 samples
  880 | the log's line has many words and does not fit the width
  next: while it runs, on n2: gdb -p 20487 --batch -ex 'bt full' ./solver
  next: look: srun --jobid 41 --overlap -w node-with-a-long-name --pty gdb -p 40211
";

    #[test]
    fn lines_fit_and_commands_can_still_be_pasted() {
        let expected = "\
hang: 15 ranks have waited 1m02s for rank 2, which loops
  in limit_slopes (likely)
  ├─ limit_slopes  a.c:12    1  [2]    running, here in
  │                             12 of 12 samples
  880 | the log's line has many words and does not fit
        the width
  next: while it runs, on n2:
        gdb -p 20487 --batch -ex 'bt full' ./solver
  next: look:
        srun --jobid 41 --overlap -w \\
        node-with-a-long-name --pty gdb -p 40211
";
        assert_eq!(Terminal { width: Some(56), colour: false }.dress(REPORT), expected);
    }

    #[test]
    fn no_width_loses_or_breaks_a_word() {
        let text =
            format!("{REPORT}  日本語 の ファイル 名 が とても 長い 場合 でも 幅 を 守る\n{:60}x y\n", "");
        let words = |text: &str| {
            String::from_iter(
                text.split_whitespace().filter(|word| !["\\", "│"].contains(word)).map(|w| format!("{w} ")),
            )
        };
        for width in 0..100 {
            let dressed = Terminal { width: Some(width), colour: false }.dress(&text);
            assert_eq!(words(&dressed), words(&text));
            assert!(width < 62 || dressed.lines().all(|line| line.width() <= width), "{dressed}");
        }
    }

    #[test]
    fn colour_marks_labels_and_changes_no_text() {
        let coloured = Terminal { width: None, colour: true }.dress(REPORT);
        assert!(coloured.starts_with("\x1b[1m\x1b[31mhang:\x1b[0m\x1b[1m 15 ranks"), "{coloured:?}");
        let plain = coloured.split('\x1b').skip(1).map(|part| part.split_once('m').unwrap().1);
        assert_eq!(String::from_iter(plain), REPORT);
        assert_eq!(Terminal::default().dress(REPORT), REPORT);
    }

    #[test]
    fn one_line_stays_one() {
        let line = "rankle: no failure, hang or slowdown seen; the record is rankle-runs/1\n";
        assert_eq!(Terminal { width: Some(40), colour: false }.dress(line), line);
    }
}
