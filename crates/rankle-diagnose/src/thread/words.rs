//! The phrases that a verdict uses for a thread.

use super::{ThreadView, Within};
use crate::frames::Meaning;
use rankle_model::Target;

impl ThreadView<'_> {
    /// What it does in a known call: `retries a send in UCX`. `plural` is for the verb.
    pub fn predicate(&self, plural: bool) -> Option<String> {
        let Within { meaning, layer, at } = self.within()?;
        let call = self.stack.get(at).and_then(|frame| frame.function.as_deref());
        let (one, many, rest) = match (meaning, call) {
            (Meaning::Idle, _) => ("idles", "idle", format!("in {layer}")),
            (Meaning::Polls, _) => ("polls", "poll", format!("in {layer}")),
            (Meaning::Sends, _) => ("retries", "retry", format!("a send in {layer}")),
            (Meaning::Waits, _) => ("waits", "wait", format!("in {layer}")),
            (Meaning::Device, _) => ("waits", "wait", format!("for its {layer} device")),
            (Meaning::Lock, _) => ("waits", "wait", format!("for an {layer} lock or critical section")),
            (Meaning::Barrier, None) if self.lock_name().is_some() => {
                ("waits", "wait", format!("for {layer} lock {}", self.lock_name()?))
            }
            (Meaning::Barrier, Some(_)) => ("waits", "wait", format!("at an {layer} barrier")),
            (Meaning::Barrier, None) => ("waits", "wait", format!("at an {layer} lock or barrier")),
            _ => ("runs", "run", format!("in {layer}")),
        };
        Some(format!("{} {rest}", if plural { many } else { one }))
    }

    /// ` in limit_slopes`, or nothing.
    pub fn in_function(&self) -> String {
        self.own_frame().map_or(String::new(), |frame| format!(" in {}", frame.name()))
    }

    /// ` at hydro.c:212`, ` in advance`, or nothing.
    pub fn at(&self) -> String {
        let place = self.own_frame().and_then(|frame| frame.place());
        place.map_or_else(|| self.in_function(), |place| format!(" at {place}"))
    }

    /// `here in 10 of 10 samples`.
    pub fn share(&self) -> String {
        format!("here in {} of {}", self.seen, rankle_model::counted(self.thread.samples.len(), "sample"))
    }

    /// What a blocked thread is blocked on: `on mutex table_lock`, `in read on /tmp/pipe`.
    pub fn obstacle(&self) -> String {
        if self.thread.awaits_gil.is_some() {
            return "on the GIL".to_owned();
        }
        let Some(syscall) = self.syscall else { return "in the kernel".to_owned() };
        let called = |part: &str| {
            let inner = &self.stack[self.own.map_or(0, |own| own + 1)..];
            inner.iter().any(|frame| frame.function.as_ref().is_some_and(|name| name.contains(part)))
        };
        match &syscall.target {
            Some(Target::File { path, .. }) => format!("in {} on {path}", syscall.name),
            Some(Target::Lock { name, owner, .. }) => {
                let kinds = [
                    ("cond", "condition variable"),
                    ("rwlock", "read-write lock"),
                    ("mutex", "mutex"),
                    ("sem_", "semaphore"),
                ];
                let kind = kinds.iter().find(|kind| called(kind.0)).map(|kind| kind.1);
                match (if owner.is_some() { Some("mutex") } else { kind }, name) {
                    (None, _) if called("join") => "until another thread ends".to_owned(),
                    _ if self.is_python() && !called("mutex") => "on a lock".to_owned(),
                    (kind, Some(name)) => format!("on {} {name}", kind.unwrap_or("lock")),
                    (kind, None) => format!("on a {}", kind.unwrap_or("lock")),
                }
            }
            None if syscall.name.starts_with("wait") => "until a child process ends".to_owned(),
            None => format!("in {}", syscall.name),
        }
    }
}
