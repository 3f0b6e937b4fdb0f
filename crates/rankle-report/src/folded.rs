//! Stacks as flame-graph viewers read them: `frame;frame;frame count`.

use crate::text::{Length, printable};
use rankle_model::{Frame, Path, Report};
use std::collections::BTreeMap;

fn label(frame: &Frame) -> String {
    let name =
        printable(&frame.name().replace(';', ",")).trim_start_matches(['#', ' ']).trim_end().to_owned();
    match name.rsplit_once(' ') {
        _ if name.is_empty() => "??".to_owned(),
        // Viewers would take the number for a second count.
        Some((start, last)) if last.parse::<f64>().is_ok() => format!("{start}_{last}"),
        _ => name,
    }
}

/// A branch has one thread of each of its processes, unless its note ends with another number.
fn threads(path: &Path) -> usize {
    let counted = [" threads", " processes"].iter().find_map(|noun| path.note.strip_suffix(noun));
    let stated = counted.and_then(|note| note.rsplit(", ").next()?.parse().ok());
    stated.unwrap_or(path.ranks.len() + path.unranked)
}

/// Counts each rank's main thread, or for the whole length every thread.
pub fn folded(reports: &[Report], length: Length) -> String {
    let mut counts = BTreeMap::<String, usize>::new();
    for report in reports {
        let groups = report.groups.iter().map(|group| (&group.frames, group.ranks.len() + group.unranked));
        let paths = report.paths.iter().map(|path| (&path.frames, threads(path)));
        let has_all = length == Length::Whole || report.groups.is_empty();
        for (frames, count) in if has_all { Vec::from_iter(paths) } else { groups.collect() } {
            let stack = Vec::from_iter(frames.iter().map(label)).join(";");
            *counts.entry(if frames.is_empty() { "(no stack)".to_owned() } else { stack }).or_default() +=
                count;
        }
    }
    counts.iter().filter(|line| *line.1 > 0).map(|(stack, count)| format!("{stack} {count}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_add_frames_lines_or_counts() {
        let frame = |name: &str| Frame { function: Some(name.into()), ..Frame::default() };
        let frames = Vec::from(["# main", "f<[u8; 4]>", "a\nb 7"].map(frame));
        let path = |note: &str| Path {
            ranks: (0..3).collect(),
            unranked: 1,
            frames: frames.clone(),
            note: note.into(),
        };
        let report = Report { paths: vec![path("running"), path("idle, 10 threads")], ..Report::default() };
        assert_eq!(folded(&[report], Length::Whole), "main;f<[u8, 4]>;a\\nb_7 14\n");
    }
}
