//! What kind of failure one casualty is, where in the program, and what to try.

use super::casualty::Casualty;
use super::handler::calls;
use super::traceback;
use crate::layers::{Layer, layer};
use crate::thread::commonest;
use rankle_model::{Cause, Certainty, Frame, HeapFault, Kind, Misuse, Oom, Phase, Signal};

/// How likely a failure is to be the cause of others, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It failed by itself.
    Own,
    /// It exited with an error after its work was done, which is the program's way to give a result.
    Finished,
    /// It exited with code 0, without `MPI_Finalize`.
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
    pub frames: Vec<Frame>,
    pub own: Option<usize>,
    pub advice: Vec<String>,
}

impl Verdict {
    pub fn frame(&self) -> Option<&Frame> {
        self.frames.get(self.own?)
    }

    pub fn likeness(&self) -> impl PartialEq + '_ {
        (self.kind, self.standing, &self.deed, self.frame().map(|frame| (frame.name(), frame.line)))
    }

    fn say(mut self, kind: Kind, deed: impl Into<String>, advice: &[&str]) -> Verdict {
        (self.kind, self.deed) = (kind, deed.into());
        self.advice = advice.iter().map(|&step| step.to_owned()).collect();
        self
    }

    fn likely(self) -> Verdict {
        Verdict { certainty: Certainty::Likely, ..self }
    }

    fn standing(self, standing: Standing) -> Verdict {
        Verdict { standing, ..self }
    }

    /// Makes the last line of stderr that has one of these words the decisive one.
    fn quote(mut self, casualty: &Casualty, words: &[&str]) -> Verdict {
        if let Some(line) = said(casualty, words) {
            self.detail = ("stderr", line.trim().to_owned());
        }
        self
    }
}

const CHECK_HEAP: &str =
    "rerun with `rankle run --check-heap`, which stops at the write that does the damage";
const SANITIZE: &str = "build with -fsanitize=address, or for Fortran -fcheck=bounds, and rerun a small case";

/// What libraries say when the process at the other end has gone.
const PEER_LOST: &[&str] = &[
    "closed by peer",
    "reset by peer",
    "reset by remote peer",
    "Connection refused",
    "Broken pipe",
    "process_vm_readv",
    "Endpoint timeout",
    "Transport retry count exceeded",
    "remote process exited",
    "process failure",
];
const HEAP_DAMAGE: &[&str] = &[
    "free(): ",
    "malloc(): ",
    "realloc(): ",
    "munmap_chunk()",
    "double free",
    "corrupted ",
    "malloc_consolidate",
];
const ALLOCATOR: &[&str] = &[
    "malloc",
    "calloc",
    "realloc",
    "free",
    "cfree",
    "libc_malloc",
    "libc_calloc",
    "libc_realloc",
    "libc_free",
    "int_malloc",
    "int_free",
    "malloc_printerr",
    "posix_memalign",
];
const ASSERTING: &[&str] =
    &["assert_fail", "assert_fail_base", "std::__glibcxx_assert_fail", "MPIR_Assert_fail"];
const THROWING: &[&str] = &["cxa_throw", "cxa_rethrow", "std::terminate", "std::rethrow_exception"];

/// Among the last few lines; older ones are from before the failure.
fn said<'a>(casualty: &Casualty<'a>, words: &[&str]) -> Option<&'a str> {
    let fresh = casualty.failure.spoke_at.is_none_or(|at| casualty.failure.at - at < 10.0);
    let lines = casualty.failure.stderr.iter().rev().take(if fresh { 8 } else { 0 });
    lines.map(String::as_str).find(|line| words.iter().any(|word| line.contains(word)))
}

pub fn signal_name(number: i32) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT \
                         STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    match usize::try_from(number - 1).ok().and_then(|index| NAMES.split(' ').nth(index)) {
        Some(name) => format!("SIG{name}"),
        None if number == 0 => "a fatal signal".to_owned(),
        None => format!("signal {number}"),
    }
}

pub fn bytes(count: u64) -> String {
    match count {
        0..0x4000_0000 => format!("{} MiB", count >> 20),
        _ => format!("{:.1} GiB", count as f64 / (1u64 << 30) as f64),
    }
}

/// The program's innermost frame. Code beneath an MPI call is MPI's, whatever it looks like.
pub fn own_frame(stack: &[&Frame]) -> Option<usize> {
    let entry = stack.iter().position(|frame| frame.mpi_call().is_some());
    let caller = entry.and_then(|entry| entry.checked_sub(1)).map(|at| &stack[at].module);
    let callback = |at: usize| Some(&stack[at].module) == caller && stack[at].line.is_some();
    let is_own = |&at: &usize| {
        layer(stack[at]) == Layer::Program && (entry.is_none_or(|entry| at < entry) || callback(at))
    };
    (0..stack.len()).rfind(is_own)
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

fn describe(signal: &Signal) -> String {
    let why = match (signal_name(signal.number).as_str(), signal.code) {
        ("SIGSEGV", 1) => ": nothing is mapped there",
        ("SIGSEGV", 2) => ": the mapping forbids that access",
        ("SIGSEGV" | "SIGBUS", 0x80) => ": an address that cannot exist, or a misaligned vector",
        ("SIGBUS", 1) => ": misaligned",
        ("SIGBUS", 2) => ": a mapped file has no data or no room there",
        ("SIGBUS", 4 | 5) => ": a hardware memory error",
        ("SIGFPE", 1) => ": integer division by zero, or its overflow",
        ("SIGFPE", 3) => ": floating-point division by zero",
        ("SIGFPE", 4) => ": floating-point overflow",
        ("SIGFPE", 5) => ": floating-point underflow",
        ("SIGFPE", 7) => ": an invalid floating-point operation",
        _ => "",
    };
    let at = signal.address.map_or(String::new(), |address| format!(" at address {address:#x}"));
    let from = signal.sender.as_ref().map_or(String::new(), |sender| match &sender.name {
        Some(name) => format!(" from {name}, pid {}", sender.pid),
        None => format!(" from pid {}", sender.pid),
    });
    format!("{}{at}{from}{why}", signal_name(signal.number))
}

fn of_signal(casualty: &Casualty, signal: &Signal, verdict: Verdict) -> Verdict {
    let name = signal_name(signal.number);
    // The frames between the program and the signal.
    let inner = &casualty.stack[verdict.own.map_or(0, |own| own + 1)..];
    if let Some(fault) = &casualty.failure.heap {
        return of_heap(fault, verdict);
    }
    if is_mpi_error(casualty) {
        return of_mpi_error(casualty, verdict);
    }
    if signal.sender.is_some() || name == "SIGTERM" {
        let teardown = casualty.failure.is_teardown();
        let by = if signal.sender.is_some() { "from outside" } else { "by its own process" };
        let deed =
            if teardown { format!("got {name} from the launcher") } else { format!("got {name} {by}") };
        let advice = ["find what sent it: a watchdog, a clean-up script or an administrator"];
        return verdict.say(Kind::Killed, deed, &advice).standing(if teardown {
            Standing::Teardown
        } else {
            Standing::Own
        });
    }
    let died = format!("died of {name}");
    match name.as_str() {
        "SIGABRT" => of_abort(casualty, inner, verdict),
        "SIGFPE" | "SIGILL" | "SIGTRAP" => of_fault(&name, verdict),
        _ if signal.overflow => of_overflow(casualty, verdict),
        _ if calls(inner, ALLOCATOR) => {
            let advice =
                ["the damage was done earlier, and this is only where it showed", CHECK_HEAP, SANITIZE];
            verdict.say(Kind::HeapCorruption, format!("{died} in the allocator"), &advice).likely()
        }
        "SIGSEGV" if signal.address.is_some_and(|address| address < 4096) => {
            let advice =
                ["check which pointer can be null on this line, as after a failed allocation or look-up"];
            verdict.say(Kind::InvalidMemoryAccess, format!("{died} at a null pointer"), &advice)
        }
        "SIGSEGV" | "SIGBUS" => of_fault(&name, verdict),
        _ if signal.number == 0 => Verdict { certainty: Certainty::Possible, ..of_fault(&name, verdict) },
        _ => of_vanishing(Some(signal.number), verdict),
    }
}

fn of_fault(name: &str, verdict: Verdict) -> Verdict {
    let (kind, advice): (Kind, &[&str]) = match name {
        "SIGFPE" => {
            (Kind::ArithmeticError, &["check the divisor and operands on this line for this rank's data"])
        }
        "SIGILL" | "SIGTRAP" => (
            Kind::IllegalInstruction,
            &[
                "if the binary was built with -march=native on another machine, build it for this node's CPU",
                "compilers also trap where a function lacks its return or the behaviour is undefined: build with -Wall -fsanitize=undefined",
            ],
        ),
        "SIGBUS" => (
            Kind::InvalidMemoryAccess,
            &[
                "check that /dev/shm is not full, and that no mapped file or binary was cut or rebuilt during the run",
            ],
        ),
        "SIGABRT" => (Kind::ApplicationAbort, &["see this rank's last output for why"]),
        _ => (Kind::InvalidMemoryAccess, &["check the pointers and array bounds on this line", CHECK_HEAP]),
    };
    verdict.say(kind, format!("died of {name}"), advice)
}

fn of_overflow(casualty: &Casualty, mut verdict: Verdict) -> Verdict {
    // The last straw may be any leaf. What fills the stack is the function that recurs.
    let own: Vec<usize> =
        (0..casualty.stack.len()).filter(|&at| layer(casualty.stack[at]) == Layer::Program).collect();
    let call = |&at: &usize| (casualty.stack[at].name(), casualty.stack[at].line);
    let recurring =
        commonest(&own, call).filter(|at| own.iter().filter(|other| call(other) == call(at)).count() > 16);
    let mut advice = vec![match casualty.failure.tid == casualty.failure.pid {
        true => "raise `ulimit -s` for the ranks, or move large local arrays to the heap",
        false => "raise OMP_STACKSIZE or the thread's stack size, or move large local arrays to the heap",
    }];
    if let Some(&at) = recurring {
        verdict.own = Some(at);
        advice.insert(0, "this function recurs: check what should end the recursion for this rank's data");
    }
    verdict.say(Kind::InvalidMemoryAccess, "ran out of stack", &advice)
}

fn of_abort(casualty: &Casualty, inner: &[&Frame], verdict: Verdict) -> Verdict {
    const THROWN: &str = "terminate called after throwing an instance of '";
    if calls(inner, ALLOCATOR)
        || said(casualty, HEAP_DAMAGE).is_some() && !calls(inner, THROWING) && verdict.frames.is_empty()
    {
        let advice = [
            "the damage was done earlier, unless this frees a block twice; this is where it showed",
            CHECK_HEAP,
            SANITIZE,
        ];
        return verdict
            .say(Kind::HeapCorruption, "found the heap corrupt", &advice)
            .quote(casualty, HEAP_DAMAGE)
            .likely();
    }
    if calls(inner, &["stack_chk_fail", "chk_fail", "fortify_fail"]) {
        let advice =
            ["a buffer of this function is overrun: check its size against what is written", SANITIZE];
        return verdict.say(Kind::InvalidMemoryAccess, "overran a buffer", &advice).quote(casualty, &["***"]);
    }
    let verdict = match said(casualty, PEER_LOST) {
        Some(_) => return of_lost_peer(verdict).quote(casualty, PEER_LOST),
        None => verdict,
    };
    let thrown = said(casualty, &[THROWN]).and_then(|line| line.split('\'').nth(1));
    if calls(inner, THROWING) || thrown.is_some() {
        let verdict = verdict.quote(casualty, &["terminate called"]).quote(casualty, &["what():"]);
        return match thrown {
            Some("std::bad_alloc") => verdict.say(
                Kind::HostOutOfMemory,
                "threw std::bad_alloc",
                &["check the size that is asked for here, and `ulimit -v`"],
            ),
            _ => verdict.say(
                Kind::UncaughtException,
                format!("threw {}", thrown.unwrap_or("an exception")),
                &["nothing catches it: handle it, or find why this rank's data leads here"],
            ),
        };
    }
    if calls(inner, ASSERTING) || said(casualty, &["Assertion", "assertion"]).is_some() {
        let advice = ["find why the condition fails for this rank's data"];
        return verdict
            .say(Kind::Assertion, "failed an assertion", &advice)
            .quote(casualty, &["Assertion", "assertion"]);
    }
    let verdict = verdict.say(
        Kind::ApplicationAbort,
        "called abort",
        &["see what this line checks, and why that fails on this rank"],
    );
    verdict.quote(casualty, &[""])
}

fn of_lost_peer(verdict: Verdict) -> Verdict {
    let advice = [
        "the rank that reports this is the victim: look for a rank or node that died unseen, then at the network",
    ];
    Verdict { certainty: Certainty::Possible, ..verdict }
        .say(Kind::NetworkError, "lost the connection to another rank", &advice)
        .standing(Standing::Victim)
}

/// Whether the MPI library is ending the job from inside a call.
fn is_mpi_error(casualty: &Casualty) -> bool {
    let routine = casualty.stack.iter().find_map(|frame| frame.mpi_call());
    let fatal = casualty
        .stack
        .iter()
        .filter_map(|frame| frame.function.as_deref())
        .any(|name| name.contains("errors_are_fatal"));
    let ends = matches!(casualty.failure.cause, Cause::Abort { .. } | Cause::Exit { .. });
    let calls_abort = casualty.stack.iter().any(|frame| frame.mpi_call().as_deref() == Some("MPI_Abort"));
    // A handler of the program's may exit in the middle of any call.
    let interrupted = casualty.stack.iter().any(|frame| frame.signal);
    fatal
        || ends
            && !interrupted
            && !calls_abort
            && (routine.is_some() || said(casualty, &["Fatal error in "]).is_some())
}

fn of_mpi_error(casualty: &Casualty, verdict: Verdict) -> Verdict {
    let routine = casualty.stack.iter().find_map(|frame| frame.mpi_call());
    let routine =
        routine.or(casualty.failure.calls.last().map(|call| call.name.clone())).unwrap_or("MPI".to_owned());
    if said(casualty, PEER_LOST).is_some() {
        return of_lost_peer(verdict).quote(casualty, PEER_LOST);
    }
    let verdict = Verdict {
        detail: ("stacks", format!("the MPI library ended the job from inside {routine}")),
        ..verdict
    };
    let verdict = verdict.quote(casualty, &["Fatal error in ", "MPI_ERR_"]).likely();
    if casualty.phase() == Phase::Initializing {
        let advice =
            ["check that the launcher and its PMI belong to this MPI, and read the library's own message"];
        return verdict.say(Kind::LaunchFailure, "could not initialise MPI", &advice);
    }
    let advice =
        ["check this call's counts, ranks, tags and handles; for a receive, also the size of what was sent"];
    verdict.say(Kind::MpiUsageError, format!("had a fatal error from {routine}"), &advice)
}

/// `code` is `None` for `MPI_Abort`.
fn of_exit(casualty: &Casualty, code: Option<i32>, mut verdict: Verdict) -> Verdict {
    verdict.is_deliberate = true;
    let just_raised = casualty.failure.spoke_at.is_none_or(|at| casualty.failure.at - at < 30.0);
    if let Some(traceback) =
        traceback::last(&casualty.failure.stderr).filter(|_| code != Some(0) && just_raised)
    {
        let name = traceback.exception.split([':', ' ']).next().unwrap_or_default();
        (verdict.own, verdict.detail) = (traceback.own(), ("stderr", traceback.exception.to_owned()));
        verdict.frames = traceback.frames;
        if PEER_LOST.iter().any(|words| traceback.exception.contains(words)) {
            return of_lost_peer(verdict);
        }
        verdict.is_deliberate =
            ["KeyboardInterrupt", "SystemExit"].contains(&name) || name.ends_with("SignalException");
        let kind = match name {
            "MemoryError" => Kind::HostOutOfMemory,
            "AssertionError" => Kind::Assertion,
            _ => Kind::UncaughtException,
        };
        let mut advice = vec!["find why this rank's data leads to the exception"];
        if casualty.failure.cause == Cause::Traceback && casualty.phase() == Phase::Finalizing {
            advice.push("start the script with `python -m mpi4py`, so that an exception ends the job instead of hanging it");
        }
        return verdict.say(kind, format!("raised {name}"), &advice);
    }
    if is_mpi_error(casualty) {
        return of_mpi_error(casualty, verdict);
    }
    let advice = ["see what this line checks, and why that fails on this rank"];
    let Some(code) = code else {
        return verdict.say(Kind::ApplicationAbort, "called MPI_Abort", &advice).quote(casualty, &[""]);
    };
    if casualty
        .stack
        .iter()
        .filter_map(|frame| frame.function.as_deref())
        .any(|name| name.starts_with("_gfortran_runtime_error"))
    {
        let verdict = verdict.say(
            Kind::Assertion,
            "failed a Fortran run-time check",
            &["check the indexes and shapes on this line"],
        );
        return verdict.quote(casualty, &["Fortran runtime error"]);
    }
    let standing = match (casualty.phase(), code) {
        (Phase::Finalized, _) => Standing::Finished,
        // A serial program's exit code is its own business.
        _ if casualty.scene.size <= 1 => Standing::Finished,
        (_, 0) => Standing::Left,
        _ => Standing::Own,
    };
    let early = if matches!(casualty.phase(), Phase::Running | Phase::Finalizing) { " early" } else { "" };
    let advice = [
        "find why it leaves before the others; an error path should call MPI_Abort, and any other MPI_Finalize",
    ];
    let advice = if early.is_empty() { &["see this rank's last output for why"] } else { &advice };
    let verdict = verdict
        .say(Kind::ApplicationAbort, format!("exited{early} with code {code}"), advice)
        .standing(standing);
    if code == 0 { verdict } else { verdict.quote(casualty, &[""]) }
}

fn of_oom(oom: &Oom, verdict: Verdict) -> Verdict {
    let place = if oom.in_group { "its control group" } else { "its node" };
    let limit = oom.limit.map_or(String::new(), |limit| format!(", whose limit is {}", bytes(limit)));
    let detail = ("kernel", format!("it was killed when the kernel counted an OOM kill in {place}{limit}"));
    let advice = [
        "ask for more memory (Slurm: --mem), or run fewer ranks on each node",
        "the kernel picks the largest process, so check this rank for a leak or an uneven share",
    ];
    Verdict { detail, ..verdict }
        .say(Kind::HostOutOfMemory, "got killed for want of memory", &advice)
        .likely()
}

fn of_vanishing(signal: Option<i32>, verdict: Verdict) -> Verdict {
    let name = signal.map_or("a signal".to_owned(), signal_name);
    let died = format!("died of {name}");
    match name.as_str() {
        "SIGSEGV" | "SIGBUS" | "SIGFPE" | "SIGILL" | "SIGTRAP" | "SIGABRT" => {
            let mut verdict = of_fault(&name, verdict).likely();
            verdict.advice.insert(0, "no probe held it: for a stack, set `ulimit -c unlimited` and give the core to `rankle explain`".into());
            verdict
        }
        "SIGXCPU" => verdict.say(Kind::ResourceLimit, died, &["raise the limit on CPU time, `ulimit -t`"]),
        "SIGXFSZ" => verdict.say(Kind::ResourceLimit, died, &["raise the limit on file size, `ulimit -f`"]),
        "SIGPIPE" => verdict
            .say(Kind::Killed, died, &["find what stopped reading its output"])
            .standing(Standing::Teardown),
        _ => {
            let advice = [
                "the kernel's OOM killer did not act; look for a scheduler's memory limit, a watchdog or an administrator",
            ];
            let advice = if matches!(name.as_str(), "SIGKILL" | "a signal") {
                &advice
            } else {
                &["find what sent it, or handle the signal"]
            };
            verdict
                .say(Kind::Killed, format!("got {name} from outside"), advice)
                .standing(Standing::Killed)
                .likely()
        }
    }
}

fn of_heap(fault: &HeapFault, verdict: Verdict) -> Verdict {
    let HeapFault { size, offset, .. } = *fault;
    let detail = ("probe", format!("the address is at offset {offset} of a guarded block of {size} bytes"));
    let verdict = Verdict { detail, ..verdict };
    let bounds = ["compare the index or length on this line with the size that was allocated"];
    match fault.misuse {
        Misuse::Overflow if offset < 0 => verdict.say(Kind::HeapCorruption, "went before the start of a heap block", &bounds),
        Misuse::Overflow => verdict.say(Kind::HeapCorruption, "overran a heap block", &bounds),
        Misuse::OverflowFoundLater => verdict.say(Kind::HeapCorruption, "freed a heap block that had been overrun", &[
            "the write came between the allocation and this line, and was too short to reach the guard page",
        ]),
        Misuse::UseAfterFree => verdict.say(Kind::HeapCorruption, "used a heap block after it was freed", &[
            "find the pointer that outlives the free, such as the buffer of a pending request",
        ]),
        Misuse::BadFree => verdict.say(Kind::HeapCorruption, "freed a heap block twice, or by a wrong pointer", &[
            "find which of the two frees does not own the block",
        ]),
    }
}
