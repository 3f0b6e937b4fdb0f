//! All that the coordinator says to the user.

use super::{Notify, Setting};
use crate::Render;
use crate::said::SAID;
use rankle_model::{Batch, Report};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};

pub struct Voice {
    stderr: File,
    render: Render,
    record: PathBuf,
    batch: Option<Batch>,
    notify: Option<Notify>,
    /// Each command that still runs holds a clone of the sender.
    notifying: (Sender<()>, Receiver<()>),
    /// It has had more to say than that all is well.
    pub has_reported: bool,
    pub is_recorded: bool,
}

impl Voice {
    pub fn new(setting: Setting) -> Voice {
        Voice {
            stderr: setting.stderr,
            render: setting.render,
            record: setting.session.folder.path,
            batch: setting.session.batch,
            notify: setting.notify,
            notifying: mpsc::channel(),
            has_reported: false,
            is_recorded: true,
        }
    }

    fn print(&mut self, report: &Report) {
        // A dying job often stops in the middle of a line.
        let gap = if report.findings.iter().any(|finding| finding.kind.is_failure()) { "\n" } else { "" };
        write(&self.stderr, &format!("{gap}{}", (self.render.text)(report, self.stderr.as_fd())));
    }

    pub fn say(&mut self, note: String) {
        self.print(&Report { notes: vec![note], ..Report::default() });
    }

    /// A line that takes the place of a verdict above it.
    pub fn amend(&mut self, text: &str) {
        write(&self.stderr, &format!("warning: {text}\n"));
    }

    pub fn warn(&mut self, warnings: Vec<rankle_model::Finding>) {
        self.has_reported = true;
        self.print(&Report { warnings, ..Report::default() });
    }

    pub fn report(&mut self, mut report: Report) {
        self.has_reported = true;
        report.outcome.clear();
        if self.is_recorded {
            report.notes.push(format!("to see this again: rankle explain {}", self.record_name()));
        }
        self.print(&report);
        report.batch = self.batch.clone();
        if let (Some(notify), Ok(stderr), false) =
            (self.notify.clone(), self.stderr.try_clone(), report.findings.is_empty())
        {
            let (notice, render, running) =
                ((self.render.notice)(&report, &self.record), self.render, self.notifying.0.clone());
            let _ = std::thread::Builder::new().name("notify".into()).spawn(move || {
                if let Err(error) = notify.run(&notice, &stderr) {
                    let notes = vec![format!("warning: the command of --notify failed: {error:#}")];
                    write(&stderr, &(render.text)(&Report { notes, ..Report::default() }, stderr.as_fd()));
                }
                drop(running);
            });
        }
    }

    pub fn write_failed(&mut self, error: &std::io::Error) {
        if std::mem::take(&mut self.is_recorded) {
            self.say(format!(
                "warning: cannot write the record in {}: {error}; the job runs on, and this node is still watched. \
                 Set RANKLE_DIR or --out to a writable folder with room",
                self.record.display()
            ));
        }
    }

    fn record_name(&self) -> String {
        let path = &self.record;
        let short = std::env::current_dir()
            .ok()
            .filter(|here| here.parent().is_some())
            .and_then(|here| path.strip_prefix(here).ok());
        rankle_diagnose::shell_word(
            &short.filter(|short| !short.as_os_str().is_empty()).unwrap_or(path).to_string_lossy(),
        )
    }

    /// `remark` follows the line of a healthy job.
    pub fn close(mut self, remark: Option<String>) {
        if self.is_recorded && !self.has_reported {
            let remark = remark.map_or(String::new(), |remark| format!("; {remark}"));
            self.say(format!(
                "no failure, hang or slowdown seen{remark}; the record is {}",
                self.record_name()
            ));
        }
        drop(self.notifying.0);
        let _ = self.notifying.1.recv_timeout(Notify::AT_THE_END);
    }
}

/// One write, so that the job's own output does not land in the middle of it.
fn write(mut stderr: &File, text: &str) {
    SAID.add(text);
    let _ = stderr.write_all(text.as_bytes());
}
