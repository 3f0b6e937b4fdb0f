//! What kind of failure one casualty is, where in the program, and what to try.

use super::casualty::Casualty;
use super::exit::of_exit;
use super::signal::{describe, of_signal};
use super::vanishing::{of_oom, of_vanishing};
use crate::layers::{Layer, layer};
use rankle_model::{Cause, Certainty, Failure, Frame, Kind, Scene, Shared, signal_name};

/// How likely a failure is to be the cause of others, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It failed by itself.
    Own,
    /// It exited with an error after its work was done, which is the program's way to give a result.
    Finished,
    /// It exited in a way that is only a failure if others suffer for it: with code 0 before
    /// `MPI_Finalize`, or with any code where there is no MPI to say that it was early.
    Left,
    /// It died of a signal whose sender is unknown, and may be the launcher.
    Killed,
    /// It complained of a lost peer.
    Victim,
    /// The launcher or the user ended it.
    Teardown,
}

pub struct Verdict {
    pub kind: Kind,
    pub certainty: Certainty,
    pub standing: Standing,
    /// The program chose to end, as it also does when it is asked to.
    pub is_deliberate: bool,
    /// `died of SIGSEGV`. It suits one rank and several.
    pub deed: String,
    /// The decisive fact or line, and its source.
    pub detail: (&'static str, String),
    /// The stack to show, outermost first, and the position in it of the program's own frame.
    pub frames: Shared<Vec<Frame>>,
    pub own: Option<usize>,
    pub advice: Vec<String>,
}

impl Verdict {
    pub fn frame(&self) -> Option<&Frame> {
        self.frames.get(self.own?)
    }

    pub fn likeness(&self) -> impl PartialEq + '_ {
        // A kill finds a rank anywhere.
        let frame = self.frame().filter(|_| self.kind != Kind::Killed);
        (self.kind, self.standing, &self.deed, frame.map(|frame| (frame.name(), frame.line)))
    }

    pub fn say(mut self, kind: Kind, deed: impl Into<String>, advice: &[&str]) -> Verdict {
        (self.kind, self.deed) = (kind, deed.into());
        self.advice = advice.iter().map(|&step| step.to_owned()).collect();
        self
    }

    pub fn likely(self) -> Verdict {
        Verdict { certainty: Certainty::Likely, ..self }
    }

    pub fn standing(self, standing: Standing) -> Verdict {
        Verdict { standing, ..self }
    }

    /// Makes the last thing that the program said the decisive line.
    pub fn quote_last(self, casualty: &Casualty) -> Verdict {
        self.quote(casualty, &[""])
    }

    /// Makes the last line of stderr that has one of these words the decisive one.
    pub fn quote(mut self, casualty: &Casualty, words: &[&str]) -> Verdict {
        if let Some(line) = said(casualty, words) {
            self.detail = ("stderr", line.trim().to_owned());
        }
        self
    }
}

/// Among the last few lines; older ones are from before the failure.
pub fn said<'a>(casualty: &Casualty<'a>, words: &[&str]) -> Option<&'a str> {
    let fresh = casualty.failure.spoke_at.is_none_or(|at| casualty.failure.at - at < 10.0);
    let mut lines = spoken(casualty.failure.last_words()).take(if fresh { 8 } else { 0 });
    lines.find(|line| words.iter().any(|word| line.contains(word)))
}

/// Lines of stderr, the last first, without the backtraces that runtimes add.
pub fn spoken(stderr: &[String]) -> impl Iterator<Item = &str> {
    let is_trace = |line: &str| {
        let numbered =
            line.strip_prefix('#').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        numbered
            || line.starts_with("\tat ")
            || line.starts_with("Error termination")
            || line.starts_with("Could not print backtrace")
    };
    stderr.iter().rev().map(String::as_str).filter(move |line| !is_trace(line))
}

/// The program's innermost frame. Code beneath an MPI call is MPI's, whatever it looks like.
pub fn own_frame(stack: &[&Frame]) -> Option<usize> {
    let entry = stack.iter().position(|frame| frame.mpi_call().is_some());
    let caller = entry.and_then(|entry| entry.checked_sub(1)).map(|at| &stack[at].module);
    let caller = caller.filter(|module| !module.is_empty());
    let callback = |at: usize| Some(&stack[at].module) == caller && stack[at].line.is_some();
    let is_own = |&at: &usize| {
        // A call through a bad pointer ends where there is no code.
        layer(stack[at]) == Layer::Program
            && (stack[at].function.is_some() || !stack[at].module.is_empty())
            && (entry.is_none_or(|entry| at < entry) || callback(at))
    };
    (0..stack.len()).rfind(is_own)
}

/// The verdict where nothing is known but the cause and the stack that it struck.
pub fn of_stack(cause: Cause, stack: &[&Frame]) -> Verdict {
    let (failure, scene) = (&Failure { cause, ..Failure::default() }, &Scene::default());
    of(&Casualty {
        failure,
        scene,
        state: None,
        stack: stack.to_vec(),
        stuck: None,
        raised: false,
        skew: 0.0,
    })
}

pub fn of(casualty: &Casualty) -> Verdict {
    let failure = casualty.failure;
    let verdict = Verdict {
        kind: Kind::Killed,
        certainty: Certainty::Proven,
        standing: Standing::Own,
        is_deliberate: false,
        deed: String::new(),
        detail: ("probe", String::new()),
        frames: casualty.stack.iter().map(|&frame| frame.clone()).collect(),
        own: own_frame(&casualty.stack),
        advice: Vec::new(),
    };
    let fact = |text: String| Verdict {
        detail: (if failure.core.is_some() { "core" } else { "probe" }, text),
        ..verdict
    };
    match &failure.cause {
        Cause::Signal(_) if casualty.raised => of_exit(casualty, Some(1), fact(String::new())).likely(),
        Cause::Signal(signal) => of_signal(casualty, signal, fact(describe(signal))),
        Cause::Abort { code } => {
            of_exit(casualty, None, fact(format!("it aborted the job with code {code}")))
        }
        Cause::Exit { code } => of_exit(casualty, Some(*code), fact(format!("it exited with code {code}"))),
        Cause::Traceback => of_exit(casualty, Some(1), fact(String::new())).likely(),
        Cause::Vanished { oom: Some(oom), .. } => of_oom(oom, fact(String::new())),
        Cause::Vanished { signal, .. } => {
            let how = signal.map_or("a signal".to_owned(), signal_name);
            of_vanishing(
                *signal,
                Verdict {
                    detail: ("kernel", format!("it ended of {how}, with no last word")),
                    ..fact(String::new())
                },
            )
        }
    }
}
