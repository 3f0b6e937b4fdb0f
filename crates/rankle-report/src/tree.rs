//! Draws the threads of all ranks as one tree of calls.

use crate::text::Length;
use rankle_model::{Frame, Path, RankSet, Report, counted};

/// The branches that a screen has room for.
const BRANCHES: usize = 10;
/// A longer run of calls without a fork is cut in the middle.
const RUN: usize = 4;
/// The widest that the column of calls grows.
const COLUMN: usize = 60;

/// One function, as called from one line of its parent.
struct Node<'a> {
    frame: Option<&'a Frame>,
    called_at: Option<u32>,
    children: Vec<Node<'a>>,
    /// The paths that end here.
    ends: Vec<&'a Path>,
}

impl<'a> Node<'a> {
    fn insert(&mut self, path: &'a Path) {
        let (mut node, mut called_at) = (self, None);
        for frame in &path.frames {
            let same = |child: &Node| {
                child.called_at == called_at && child.frame.is_some_and(|f| f.name() == frame.name())
            };
            let at = node.children.iter().position(same).unwrap_or_else(|| {
                node.children.push(Node {
                    frame: Some(frame),
                    called_at,
                    children: Vec::new(),
                    ends: Vec::new(),
                });
                node.children.len() - 1
            });
            (node, called_at) = (&mut node.children[at], frame.line);
        }
        node.ends.push(path);
    }

    /// Whether all threads are at the same line of it. Otherwise each branch shows its own.
    fn has_one_line(&self) -> bool {
        let ends = self.ends.iter().map(|path| path.frames.last().and_then(|frame| frame.line));
        self.children
            .iter()
            .map(|child| child.called_at)
            .chain(ends)
            .all(|line| line == self.frame.and_then(|frame| frame.line))
    }

    /// How many processes pass through it. Those without a rank may count once for each thread.
    fn count(&self, unranked_in_all: usize) -> usize {
        let (mut ranks, mut unranked, mut nodes) = (Vec::new(), 0, vec![self]);
        while let Some(node) = nodes.pop() {
            ranks.extend(node.ends.iter().flat_map(|path| path.ranks.iter()));
            unranked += node.ends.iter().map(|path| path.unranked).sum::<usize>();
            nodes.extend(&node.children);
        }
        RankSet::from_iter(ranks).len() + unranked.min(unranked_in_all)
    }

    fn only_child(&self) -> Option<&Node<'a>> {
        self.children.first().filter(|_| self.children.len() == 1 && self.ends.is_empty())
    }
}

fn size(path: &Path) -> usize {
    path.ranks.len() + path.unranked
}

struct Drawing<'a> {
    length: Length,
    blamed: Option<&'a Frame>,
    /// How many processes have no known rank.
    unranked: usize,
    /// The width of the column of counts.
    digits: usize,
    /// The calls, and what stands to their right.
    rows: Vec<(String, String)>,
}

impl Drawing<'_> {
    fn label(&self, node: &Node) -> String {
        let Some(frame) = node.frame else { return String::new() };
        let name =
            if self.length == Length::Screen { crate::names::short(&frame.name()) } else { frame.name() };
        match frame.place() {
            Some(place) if node.has_one_line() => format!("{name}  {place}"),
            Some(place) => format!("{name}  {}", place.rsplit_once(':').map_or("", |(file, _)| file)),
            None => name,
        }
    }

    fn end(&mut self, calls: String, path: &Path) {
        let ranks = if self.length == Length::Whole { path.ranks.to_string() } else { path.ranks.brief() };
        let ranks = match (path.ranks.is_empty(), path.unranked) {
            (_, 0) => format!("[{ranks}]"),
            (true, _) => "[?]".to_owned(),
            (false, _) => format!("[{ranks},?]"),
        };
        self.rows
            .push((calls, format!("{:>1$}  {ranks:<9} {note}", size(path), self.digits, note = path.note)));
    }

    /// Draws a node, the run of only children below it, and then their branches.
    fn node(&mut self, node: &Node, first: &str, rest: &str) {
        let mut run: Vec<&Node> = std::iter::successors(Some(node), |node| node.only_child()).collect();
        let last = run[run.len() - 1];
        // What the program called at the end of a branch goes on the caller's line.
        let is_callee = run.len() > 1
            && last.children.is_empty()
            && last.frame.is_some_and(|frame| frame.module.is_empty() && frame.file.is_none());
        let callee = if is_callee { run.pop() } else { None };
        let mut labels: Vec<String> = run.iter().map(|node| self.label(node)).collect();
        if self.length == Length::Screen && labels.len() > RUN {
            let end = labels.len() - RUN + 2;
            // The blamed line may be far above the innermost, as a Python line is.
            let blamed = (1..end).rfind(|&at| run[at].frame == self.blamed);
            for cut in blamed.map_or([1..end, 0..0], |at| [at + 1..end, 1..at]) {
                if cut.len() > 1 {
                    labels.splice(cut.clone(), [format!("… {} frames", cut.len())]);
                }
            }
        }
        if let (Some(caller), Some(callee)) = (labels.last_mut(), callee) {
            *caller += &format!(" → {}", self.label(callee));
        }
        let indent = " ".repeat(first.chars().count().saturating_sub(rest.chars().count()));
        let mut rows = labels.iter().enumerate().map(|(i, label)| {
            if i == 0 { format!("{first}{label}") } else { format!("{rest}{indent}{label}") }
        });
        let calls = rows.next_back().unwrap_or_default();
        self.rows.extend(rows.map(|row| (row, String::new())));
        if let ([path], []) = (&last.ends[..], &last.children[..]) {
            return self.end(calls, path);
        }

        self.rows.push((calls, format!("{:>1$}", last.count(self.unranked), self.digits)));
        let rest = format!("{rest}{indent}");
        let count = last.ends.len() + last.children.len();
        let fork = |i: usize, line: Option<u32>| {
            let line =
                line.filter(|_| !last.has_one_line()).map_or(String::new(), |line| format!(":{line} "));
            let (fork, trunk) = if i + 1 == count { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            (format!("{rest}{fork}{line}"), format!("{rest}{trunk}"))
        };
        for (i, path) in last.ends.iter().enumerate() {
            self.end(fork(i, path.frames.last().and_then(|frame| frame.line)).0, path);
        }
        for (i, child) in last.children.iter().enumerate() {
            let (first, rest) = fork(last.ends.len() + i, child.called_at);
            self.node(child, &first, &rest);
        }
    }
}

pub fn lines(report: &Report, length: Length) -> Vec<String> {
    let first = report.findings.iter().chain(&report.warnings).next();
    let is_blamed = |path: &Path| {
        // A process without a rank is known by the finding's frame.
        first.is_some_and(|first| {
            path.ranks.overlaps(&first.ranks)
                || path.unranked > 0 && first.frame.as_ref().is_some_and(|frame| path.frames.contains(frame))
        })
    };
    let mut paths: Vec<&Path> = report.paths.iter().collect();
    let mut left_out = 0;
    if length == Length::Screen && paths.len() > BRANCHES {
        // The largest crowd always shows, and so do the blamed.
        let largest = paths.iter().map(|path| size(path)).max();
        let mut places = BRANCHES / 2;
        paths.sort_by_cached_key(|path| {
            let shown = places > 0 && is_blamed(path);
            places -= shown as usize;
            (!shown, Some(size(path)) != largest, std::cmp::Reverse(size(path)))
        });
        left_out = paths.split_off(BRANCHES).len();
    }
    paths.sort_by_cached_key(|path| (!is_blamed(path), size(path), path.ranks.first()));

    let mut root = Node { frame: None, called_at: None, children: Vec::new(), ends: Vec::new() };
    paths.iter().for_each(|path| root.insert(path));
    let unranked = report.groups.iter().map(|group| group.unranked).sum::<usize>();
    let unranked = report.paths.iter().map(|path| path.unranked).fold(unranked, usize::max);
    let digits = root.count(unranked).to_string().len().max(3);
    let blamed = first.and_then(|first| first.frame.as_ref());
    let mut drawing = Drawing { length, blamed, unranked, digits, rows: Vec::new() };
    root.children.iter().for_each(|tree| drawing.node(tree, "", ""));
    root.ends.iter().for_each(|path| drawing.end("(no stack)".to_owned(), path));

    let widths = drawing.rows.iter().filter(|row| !row.1.is_empty()).map(|row| row.0.chars().count());
    let width = widths.max().unwrap_or(0).min(COLUMN);
    let mut lines: Vec<String> =
        drawing.rows.iter().map(|(calls, right)| format!("{calls:<width$} {right}")).collect();
    let hidden = [(left_out, "smaller group"), (report.folded_threads, "idle thread")];
    let hidden: Vec<String> =
        hidden.iter().filter(|kind| kind.0 > 0).map(|&(count, noun)| counted(count, noun)).collect();
    if !hidden.is_empty() {
        lines.push(format!("({} not shown)", hidden.join(" and ")));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(ranks: impl IntoIterator<Item = u32>, calls: &[(&str, u32)], note: &str) -> Path {
        let frame = |&(function, line): &(&str, u32)| match line {
            0 => Frame { function: Some(function.into()), ..Frame::default() },
            _ => Frame {
                function: Some(function.into()),
                file: Some("/src/a.c".into()),
                line: Some(line),
                module: "a".into(),
                ..Frame::default()
            },
        };
        Path {
            ranks: ranks.into_iter().collect(),
            unranked: 0,
            frames: calls.iter().map(frame).collect(),
            note: note.into(),
        }
    }

    #[test]
    fn common_callers_are_drawn_once() {
        let paths = vec![
            path([0, 2, 3], &[("main", 4), ("reduce", 9), ("MPI_Allreduce", 0)], "waits for 1"),
            path([1], &[("main", 4), ("advance", 20), ("limit", 31)], "running"),
        ];
        let drawn = lines(&Report { paths, ..Report::default() }, Length::Screen);
        let expected = [
            "main  a.c:4                        4",
            "├─ advance  a.c:20",
            "│  limit  a.c:31                   1  [1]       running",
            "└─ reduce  a.c:9 → MPI_Allreduce   3  [0,2-3]   waits for 1",
        ];
        assert_eq!(Vec::from_iter(drawn.iter().map(|line| line.trim_end())), expected);
    }

    #[test]
    fn branches_show_the_line_where_their_parent_has_several() {
        let paths = vec![
            path([0, 2], &[("main", 5), ("reduce", 9), ("MPI_Barrier", 0)], "waits for 1"),
            path([1], &[("main", 4)], "running"),
        ];
        let drawn = lines(&Report { paths, ..Report::default() }, Length::Screen);
        let expected = [
            "main  a.c                           3",
            "├─ :4                               1  [1]       running",
            "└─ :5 reduce  a.c:9 → MPI_Barrier   2  [0,2]     waits for 1",
        ];
        assert_eq!(Vec::from_iter(drawn.iter().map(|line| line.trim_end())), expected);
    }

    #[test]
    fn processes_without_a_rank_are_counted() {
        let paths = vec![
            Path { unranked: 6, ..path([3], &[("main", 4), ("MPI_Barrier", 0)], "") },
            Path { unranked: 1, ..path([], &[("main", 4), ("limit", 31)], "running") },
        ];
        let groups = vec![rankle_model::Group { ranks: 3.into(), unranked: 7, frames: Vec::new() }];
        let drawn = lines(&Report { paths, groups, ..Report::default() }, Length::Screen);
        let expected = [
            "main  a.c:4        8",
            "├─ limit  a.c:31   1  [?]       running",
            "└─ MPI_Barrier     7  [3,?]",
        ];
        assert_eq!(Vec::from_iter(drawn.iter().map(|line| line.trim_end())), expected);
    }

    #[test]
    fn a_long_run_is_cut_around_the_blamed_frame() {
        let calls = ["main", "a", "b", "step", "c", "d", "e", "f"].map(|name| (name, 1));
        let paths = vec![path([0], &calls, "")];
        let names = |blamed: usize| {
            let finding = rankle_model::Finding {
                kind: rankle_model::Kind::Hang,
                certainty: rankle_model::Certainty::Likely,
                summary: String::new(),
                ranks: 0.into(),
                hosts: Vec::new(),
                frame: Some(paths[0].frames[blamed].clone()),
                process: None,
                evidence: Vec::new(),
                next_steps: Vec::new(),
                spare: None,
            };
            let report = Report { paths: paths.clone(), findings: vec![finding], ..Report::default() };
            let drawn = lines(&report, Length::Screen);
            Vec::from_iter(drawn.iter().map(|line| line.split("  ").next().unwrap().trim())).join(",")
        };
        assert_eq!(names(3), "main,… 2 frames,step,… 2 frames,e,f");
        assert_eq!(names(7), "main,… 5 frames,e,f");
    }

    #[test]
    fn many_groups_still_fit_a_screen() {
        let paths =
            (0..5000).map(|rank| path([rank], &[("main", rank + 1), ("step", 4)], "running")).collect();
        let drawn = lines(&Report { paths, ..Report::default() }, Length::Screen);
        assert_eq!(drawn.len(), BRANCHES + 2);
        assert_eq!(drawn.last().unwrap(), "(4990 smaller groups not shown)");
    }
}
