//! Tells other nodes of a failure while the failed rank is still held.
//!
//! A healthy node reads the record too seldom for that. But ranks soon wait for the one that has
//! failed, so a node reads one small file, which lists the failed steps, while it is unusually quiet.

use rankle_model::Seconds;
use rankle_record::{Pulse, Step};
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

/// How quiet a node is while it listens.
const QUIET: std::ops::Range<Seconds> = 0.5..4.0;
const BETWEEN_READS: Duration = Duration::from_millis(400);
/// Reads that a node may save up, and the time in which it earns one.
const BURST: f64 = 20.0;
const EARNED_IN: Seconds = 15.0;

/// The step to add to the file, or none for only reading it.
type Request = Option<Step>;

pub struct Alarm {
    path: PathBuf,
    /// The file system may block, so a thread uses it.
    thread: Option<(SyncSender<Request>, Receiver<Vec<Step>>)>,
    allowance: f64,
    read_at: Instant,
}

impl Alarm {
    pub fn new(path: PathBuf) -> Alarm {
        Alarm { path, thread: None, allowance: BURST, read_at: Instant::now() }
    }

    pub fn raise(&mut self, step: Step) {
        self.ask(Some(step));
    }

    /// Reads the file if the step is quieter than it has been before.
    pub fn consider(&mut self, pulse: &Pulse) {
        let unusual = QUIET.contains(&pulse.quiet) && pulse.quiet > 1.5 * pulse.longest_gap.unwrap_or(0.0);
        let allowance = (self.allowance + self.read_at.elapsed().as_secs_f64() / EARNED_IN).min(BURST);
        if unusual && allowance >= 1.0 && self.read_at.elapsed() >= BETWEEN_READS {
            (self.allowance, self.read_at) = (allowance - 1.0, Instant::now());
            self.ask(None);
        }
    }

    pub fn heard(&self) -> Vec<Step> {
        self.thread.iter().flat_map(|thread| thread.1.try_iter()).flatten().collect()
    }

    fn ask(&mut self, request: Request) {
        let (requests, _) = self.thread.get_or_insert_with(|| {
            let ((requests, inbox), (outbox, answers)) = (mpsc::sync_channel(4), mpsc::channel());
            let path = self.path.clone();
            let serve = move || inbox.iter().for_each(|request| drop(outbox.send(visit(&path, request))));
            let _ = std::thread::Builder::new().name("alarm".into()).spawn(serve);
            (requests, answers)
        });
        let _ = requests.try_send(request);
    }
}

fn visit(path: &Path, request: Request) -> Vec<Step> {
    // A reader makes the file too, since NFS would remember that it was missing.
    let Ok(mut file) = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path) else {
        return Vec::new();
    };
    let text = std::io::read_to_string(&file).unwrap_or_default();
    let listed: Vec<Step> = text.lines().filter_map(|line| line.parse().ok()).collect();
    if let Some(step) = request.filter(|step| !listed.contains(step)) {
        let _ = file.write_all(format!("{step}\n").as_bytes());
    }
    listed
}
