//! Takes this node's part of the fingerprint on a thread of its own, so that a slow read holds up nothing else.

use crate::fingerprint::album::{Album, Reader, Sitter};
use crate::fingerprint::launch::{Launch, Shell};
use crate::link::Link;
use nix::sys::eventfd::{EfdFlags, EventFd};
use rankle_model::fingerprint::Trouble;
use rankle_record::{Entry, Step};
use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

/// The launches whose readings are kept.
const ALBUMS: usize = 16;
/// The longest that the end of a short job waits for the readings, and for git.
const AT_THE_END: Duration = Duration::from_millis(1500);
const FOR_GIT: Duration = Duration::from_millis(300);

pub struct Sitting {
    pub step: Step,
    pub size: u32,
    pub trouble: Trouble,
    pub sitters: Vec<Sitter>,
    /// The portrait is to be recorded afterwards, if it is new.
    pub is_told: bool,
    /// A rank that waits until this is closed.
    pub held: Option<Link>,
}

enum Task {
    Sitting(Sitting),
    Launch(File),
}

/// An entry, and a rank that may go on once it is written: a scheduler ends the agent with the last rank.
pub type Work = (Option<Entry>, Option<Link>);

#[derive(Clone)]
struct Hatch(Sender<Work>, Arc<EventFd>);

impl Hatch {
    fn pass(&self, work: Work) {
        let _ = self.0.send(work);
        let _ = self.1.write(1);
    }
}

pub struct Studio {
    tasks: Sender<Task>,
    finished: Receiver<Work>,
    bell: Arc<EventFd>,
}

impl Studio {
    pub fn open() -> Option<Studio> {
        let bell = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK).ok()?);
        let ((tasks, inbox), (outbox, finished)) = (mpsc::channel(), mpsc::channel());
        let hatch = Hatch(outbox, bell.clone());
        thread::Builder::new().name("fingerprint".into()).spawn(move || work(&inbox, &hatch)).ok()?;
        Some(Studio { tasks, finished, bell })
    }

    pub fn ask(&self, sitting: Sitting) {
        let _ = self.tasks.send(Task::Sitting(sitting));
    }

    pub fn launched(&self, launch: File) {
        let _ = self.tasks.send(Task::Launch(launch));
    }

    /// Ready when there is finished work.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    pub fn finished(&self) -> Vec<Work> {
        let _ = self.bell.read();
        self.finished.try_iter().collect()
    }

    /// The rest of its work.
    pub fn close(self) -> impl Iterator<Item = Work> {
        let (began, finished) = (Instant::now(), self.finished);
        drop(self.tasks);
        std::iter::from_fn(move || finished.recv_timeout(AT_THE_END.saturating_sub(began.elapsed())).ok())
    }
}

fn work(tasks: &Receiver<Task>, hatch: &Hatch) {
    let (mut reader, mut albums) = (Reader::new(), VecDeque::<Album>::new());
    let (mut shell, mut has_told) = (None::<Shell>, false);
    // git's thread passes its answers through here, so that the end need not wait for it.
    let (way_out, git) = (Arc::new(hatch.clone()), mpsc::channel::<()>());
    let tell = |album: &mut Album, reader: &mut Reader, held| {
        let portrait = album.news(reader);
        let is_news = portrait.is_some();
        hatch.pass((portrait.map(Entry::Portrait), held));
        is_news
    };
    for first in tasks {
        // Every rank that waits is read and let go before any slower work.
        let (mut due, mut launches) = (Vec::new(), Vec::new());
        for task in std::iter::once(first).chain(tasks.try_iter()) {
            match task {
                Task::Launch(file) => launches.extend(Launch::from_memory(file)),
                Task::Sitting(Sitting { step, size, trouble, sitters, is_told, held }) => {
                    let at = albums.iter().position(|album| album.step == step);
                    let mut album = at.and_then(|at| albums.remove(at)).unwrap_or_else(|| Album::new(step));
                    (album.size, album.trouble) = (album.size.max(size), album.trouble.max(trouble));
                    sitters.into_iter().for_each(|sitter| album.add(sitter));
                    albums.push_front(album);
                    due.extend(is_told.then_some((step, held)));
                }
            }
        }
        for (step, held) in due {
            if let Some(album) = albums.iter_mut().find(|album| album.step == step) {
                has_told |= tell(album, &mut reader, held);
            }
        }
        albums.truncate(ALBUMS);
        for mut launch in launches {
            let (way_out, running, own) = (Arc::downgrade(&way_out), git.0.clone(), launch.clone());
            let _ = thread::Builder::new().name("git".into()).spawn(move || {
                let pass =
                    |fact| way_out.upgrade().map(|out| out.pass((Some(Entry::Launch(vec![fact])), None)));
                own.ask_git(|fact| pass(fact).unwrap_or(()));
                drop(running);
            });
            hatch.pass((Some(Entry::Launch(launch.facts())), None));
            shell = Some(std::mem::take(&mut launch.shell));
        }
    }
    albums.iter_mut().for_each(|album| has_told |= tell(album, &mut reader, None));
    if let Some(shell) = shell.filter(|_| !has_told) {
        hatch.pass((Some(Entry::Portrait(reader.shell(&shell))), None));
    }
    drop(git.0);
    let _ = git.1.recv_timeout(FOR_GIT);
}
