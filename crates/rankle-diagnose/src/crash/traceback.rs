//! Reads the Python traceback at the end of a process's stderr.

use crate::layers::{Layer, layer};
use rankle_model::Frame;

/// Libraries warn of what they could not clean up, after the traceback.
const AFTERWORDS: usize = 12;

pub struct Traceback<'a> {
    /// Outermost first. The outer ones may be lost.
    pub frames: Vec<Frame>,
    /// `ValueError: bad cell`.
    pub exception: &'a str,
    /// More follows than an exception usually says: a long message, or later output.
    pub is_buried: bool,
    /// It ended a thread, and the interpreter went on.
    pub in_thread: bool,
}

/// A line without the `[rank1]: ` that PyTorch puts in front, or the box of an exception group.
fn unprefixed(line: &str) -> &str {
    let rest = line.strip_prefix("[rank").and_then(|rest| rest.split_once("]:"));
    let line = rest.map_or(line, |(_, rest)| rest.strip_prefix(' ').unwrap_or(rest));
    let boxed = line.trim_start();
    boxed
        .strip_prefix("| ")
        .or(boxed.strip_prefix("+ ").filter(|title| title.starts_with("Exception Group")))
        .unwrap_or(line)
}

fn frame(line: &str) -> Option<Frame> {
    let (file, rest) = line.strip_prefix("  File \"")?.rsplit_once("\", line ")?;
    // A syntax error has no function.
    let (number, function) = rest.split_once(", in ").unwrap_or((rest, "<module>"));
    Some(Frame {
        function: Some(function.to_owned()),
        file: Some(file.to_owned()),
        line: Some(number.parse().ok()?),
        module: file.to_owned(),
        python: true,
        ..Frame::default()
    })
}

pub fn last(stderr: &[String]) -> Option<Traceback<'_>> {
    let lines: Vec<&str> = stderr.iter().map(|line| unprefixed(line)).collect();
    let indented = |line: &&str| line.starts_with(' ');
    let mut end = lines.len();
    loop {
        let innermost = lines[..end].iter().rposition(|line| frame(line).is_some())?;
        let message = innermost + lines[innermost..end].iter().take_while(|line| indented(line)).count();
        let start = lines[..innermost].iter().rposition(|line| !indented(line));
        // What fails in a destructor on the way out is printed too, and ends nothing.
        if let Some(title) = start.and_then(|start| start.checked_sub(1))
            && lines[title].starts_with("Exception ignored")
        {
            end = title;
            continue;
        }
        // With no memory left to word the exception, the interpreter dumps its object.
        let dumped =
            lines[message..end].iter().take(5).find_map(|line| line.strip_prefix("object type name: "));
        let exception = dumped.unwrap_or(lines[..end].get(message)?);
        let name = exception.split([':', ' ']).next()?;
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "._<>".contains(c));
        let titled = start.is_none_or(|start| lines[start].contains("Traceback (most recent call last)"));
        let frames = lines[start.unwrap_or(0)..message].iter().filter_map(|line| frame(line)).collect();
        // PyTorch's own errors go on with a native trace.
        let afterwords = lines[message..end].iter().filter(|line| !line.starts_with("frame #")).count();
        let title = start.and_then(|start| start.checked_sub(1)).map_or("", |title| lines[title]);
        let (is_buried, in_thread) = (afterwords > AFTERWORDS, title.starts_with("Exception in thread"));
        return (is_name && titled).then_some(Traceback { frames, exception, is_buried, in_thread });
    }
}

pub fn ends_in_traceback(stderr: &[String]) -> bool {
    last(stderr).is_some()
}

/// Whether a Python frame is not an installed package's.
pub fn is_users(frame: &Frame) -> bool {
    layer(frame) == Layer::Program && !frame.file.as_deref().is_some_and(|file| file.contains("-packages/"))
}

impl Traceback<'_> {
    /// Whether it begins in the script itself. One that was caught and logged begins where it was caught.
    pub fn reaches_the_top(&self) -> bool {
        let outermost = self.frames.first().and_then(|frame| frame.function.as_deref());
        matches!(outermost, Some("<module>" | "_run_module_as_main"))
    }

    /// The innermost frame of the user's, or else the innermost.
    pub fn own(&self) -> Option<usize> {
        self.frames.iter().rposition(is_users).or(self.frames.len().checked_sub(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<(String, String)> {
        let lines: Vec<String> = text.lines().map(str::to_owned).collect();
        let traceback = last(&lines)?;
        Some((traceback.frames[traceback.own()?].place()?, traceback.exception.to_owned()))
    }

    const PLAIN: &str = r#"Traceback (most recent call last):
  File "/w/a.py", line 9, in <module>
    main()
  File "/w/a.py", line 5, in main
    np.zeros(-1)
    ^^^^^^^^^^^^
  File "/e/lib/python3.11/site-packages/numpy/x.py", line 70, in zeros
ValueError: negative dimensions"#;

    #[test]
    fn the_users_frame_and_the_exception_are_found_in_each_dress() {
        let expected = Some(("a.py:5".to_owned(), "ValueError: negative dimensions".to_owned()));
        let prefixed: Vec<String> = PLAIN.lines().map(|line| format!("[rank1]: {line}")).collect();
        let ignored = "Exception ignored in: <function A.__del__>\nTraceback (most recent call last):\n  File \"b.py\", line 1, in __del__\nOSError: x";
        let chained = format!(
            "{}\nDuring handling of the above exception, another exception occurred:\n{PLAIN}",
            PLAIN.replace('5', "6")
        );
        let cut = PLAIN.split_once('\n').unwrap().1.to_owned();
        let boxed: Vec<String> = PLAIN.lines().map(|line| format!("    | {line}")).collect();
        for text in [
            PLAIN.to_owned(),
            boxed.join("\n") + "\n    +------",
            prefixed.join("\n"),
            format!("{PLAIN}\n{ignored}"),
            chained,
            cut,
        ] {
            assert_eq!(read(&text), expected, "{text}");
        }
    }

    #[test]
    fn an_exception_that_could_not_be_worded_has_its_type() {
        let dump =
            "object address  : 0x7f00\nobject refcount : 3\nobject type name: MemoryError\nlost sys.stderr";
        assert_eq!(read(&PLAIN.replace("ValueError: negative dimensions", dump)).unwrap().1, "MemoryError");
    }

    #[test]
    fn an_old_traceback_is_buried_and_a_printed_stack_is_none() {
        let old = Vec::from_iter(format!("{PLAIN}{}", "\nstep done".repeat(20)).lines().map(str::to_owned));
        assert!(last(&old).unwrap().is_buried);
        assert_eq!(read("step 1\n  File \"a.py\", line 5, in main\n    x()\nstep 2"), None);
    }
}
