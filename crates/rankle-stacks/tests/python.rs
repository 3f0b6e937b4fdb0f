//! Python frames among the native ones, on every version and kind of build.

mod common;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use common::*;
use rankle_stacks::{Capture, Cores, Plan, Sampler};

/// Makes a test of each scenario on each interpreter. Debian's is stripped and has no libpython,
/// and conda-forge's are linked statically with their symbols.
macro_rules! on_pythons {
    ($($name:ident = $python:expr),+ $(,)?) => { $(mod $name {
        on_pythons!(@each $python; frames_surround_a_native_call, the_frame_with_the_loop_is_active,
            a_waiter_for_the_gil_has_its_holder, a_thread_in_a_signal_handler_has_its_frames,
            a_deep_stack_keeps_its_inner_frames, a_core_has_its_frames,
            a_busy_thread_has_no_wrong_frames,
            a_child_forked_by_a_thread_has_its_frames);
    })+ };
    (@each $python:expr; $($scenario:ident),+) => { $(#[test]
    fn $scenario() {
        use super::*;
        if let Some(python) = $python {
            $scenario(&python);
        }
    })+ };
}

on_pythons! {
    debian = Python::at("/usr/bin/python3".into()),
    shared_library = Python::shared(),
    v3_8 = Python::conda("python3.8"),
    v3_9 = Python::conda("python3.9"),
    v3_10 = Python::conda("python3.10"),
    v3_11 = Python::conda("python3.11"),
    v3_12 = Python::conda("torch"),
    v3_13 = Python::conda("mpi4py-mpich"),
    v3_14 = Python::conda("python3.14"),
    v3_13_free_threaded = Python::conda("python3.13t"),
    v3_14_free_threaded = Python::conda("python3.14t"),
}

struct Python {
    program: PathBuf,
    free_threaded: bool,
    _folder: Option<Folder>,
}

impl Python {
    fn at(program: PathBuf) -> Option<Self> {
        // `have` joins this to the folders on PATH, which leaves an absolute path as it is.
        have(&[program.to_str()?]).then_some(Self { program, free_threaded: false, _folder: None })
    }

    fn conda(folder: &str) -> Option<Self> {
        let home = || Path::new(&std::env::var_os("HOME").unwrap_or_default()).join(".cache");
        let cache = std::env::var_os("XDG_CACHE_HOME").filter(|dir| !dir.is_empty());
        let prefix = cache.map_or_else(home, PathBuf::from).join("rankle-test").join(folder);
        Some(Self { free_threaded: folder.ends_with('t'), ..Self::at(prefix.join("bin/python"))? })
    }

    /// A program of another name that has Debian's libpython.
    fn shared() -> Option<Self> {
        have(&["/usr/bin/python3-config"]).then_some(())?;
        let folder = Folder::with("embeds.c", "$(/usr/bin/python3-config --includes --ldflags --embed)")?;
        Some(Self { program: folder.path("program"), free_threaded: false, _folder: Some(folder) })
    }

    fn start(&self, mode: &str) -> Target {
        let mut command = Command::new(&self.program);
        // This gives a free-threaded build a GIL to hold.
        command.envs((mode == "gil").then_some(("PYTHON_GIL", "1")).filter(|_| self.free_threaded));
        command.args(["-S", "-W", "ignore"]).arg(source("weave.py")).arg(mode);
        let mut target = Target::spawn(&mut command);
        assert_eq!(target.line(), "ready");
        target
    }
}

/// `function marker` for each frame of the test's program, where the marker is its line's comment.
fn calls(shot: &Shot, thread: usize) -> Vec<String> {
    let text = std::fs::read_to_string(source("weave.py")).unwrap();
    let own = shot.frames(thread).into_iter().filter(|frame| frame.python);
    own.filter(|frame| frame.file.as_deref() == source("weave.py").to_str())
        .map(|frame| {
            let line = frame.line.and_then(|line| text.lines().nth(line as usize - 1)).unwrap_or_default();
            format!("{} {}", frame.name(), line.split_once("  # ").unwrap_or_default().1)
        })
        .collect()
}

fn is_in(shot: &Shot, thread: usize, call: &str) -> bool {
    shot.sample(thread).syscall.as_ref().is_some_and(|syscall| syscall.name == call)
}

fn frames_surround_a_native_call(python: &Python) {
    let shot = python.start("callback").capture_when(|shot| is_in(shot, 0, "read"));
    assert_eq!(shot.0.processes[0].problem, None);
    let expected = [
        "<module> starts",
        "callback sorts",
        "compare compares",
        "__init__ constructs",
        "numbers yields",
        "größe_λ reads",
    ];
    assert_eq!(calls(&shot, 0), expected);
    let path = shot.path(0);
    let between = path.split_once(" <module> callback ").unwrap().1.split_once(" compare ").unwrap();
    assert!(between.0.contains("ffi_call") && between.0.contains("sort"), "{path}");
    assert!(between.1.starts_with("__init__ numbers größe_λ ") && !path.contains("PyEval"), "{path}");
    assert!(!shot.is_cut() && !shot.thread(0).holds_gil);
}

fn the_frame_with_the_loop_is_active(python: &Python) {
    let target = python.start("loop");
    let in_loop = |shot: &Shot| shot.path(0).contains(" loop helper");
    target.capture_when(in_loop);
    let active = |shot: &Shot| Some(shot.frames(0)[shot.thread(0).active_frame? as usize].name());
    // A thread that gets no core shows no change, and a short look may see only the helper move.
    until(|| {
        let shot = target.capture(10, Duration::from_millis(2));
        shot.0.processes[0].problem.is_none().then_some(())?;
        for sample in &shot.thread(0).samples {
            let frames = shot.0.table.frames_of(sample.stack.unwrap());
            let names: Vec<_> = frames.iter().filter(|frame| frame.python).map(|f| f.name()).collect();
            assert!(["<module> loop", "<module> loop helper"].contains(&&*names.join(" ")), "{names:?}");
        }
        let outside = shot.frames(0).iter().position(|frame| frame.name() == "loop").unwrap() as u32;
        assert!(shot.thread(0).active_frame.is_none_or(|position| position >= outside));
        (shot.thread(0).active_frame == Some(outside)).then(|| assert_eq!(active(&shot).unwrap(), "loop"))
    });
}

fn a_busy_thread_has_no_wrong_frames(python: &Python) {
    let target = python.start("churn");
    target.capture_when(|shot| shot.path(0).contains(" brief "));
    let shot = target.capture(30, Duration::from_micros(200));
    for stack in shot.thread(0).samples.iter().filter_map(|sample| sample.stack) {
        let frames = shot.0.table.frames_of(stack).into_iter().filter(|f| f.python || f.name() == "ffi_call");
        let path = frames.map(|frame| frame.name()).collect::<Vec<_>>().join(" ");
        // A thread that stays between two calls for several looks has only its native frames.
        assert!("<module> churn ffi_call brief helper".starts_with(&path) || path == "ffi_call", "{path}");
    }
}

fn a_waiter_for_the_gil_has_its_holder(python: &Python) {
    let mut target = python.start("gil");
    let has = |shot: &Shot, call: &str| {
        (0..shot.0.processes[0].threads.len())
            .find(|&i| calls(shot, i).last().is_some_and(|last| last == call))
    };
    target.capture_when(|shot| {
        has(shot, "wants_gil wants").is_some_and(|thread| is_in(shot, thread, "read"))
            && has(shot, "idle idles").is_some_and(|thread| {
                shot.sample(thread).syscall.as_ref().is_some_and(|call| call.name != "futex")
            })
    });
    assert_eq!(target.answer(), "holding");
    let shot = until(|| {
        let shot = target.capture(3, Duration::from_millis(10));
        shot.thread(has(&shot, "wants_gil wants")?).awaits_gil.is_some().then_some(shot)
    });
    assert_eq!(calls(&shot, 0), ["<module> starts", "gil holds"]);
    let [waiter, idle] = ["wants_gil wants", "idle idles"].map(|call| shot.thread(has(&shot, call).unwrap()));
    assert!(shot.thread(0).holds_gil && !waiter.holds_gil && !waiter.advanced);
    assert_eq!((waiter.awaits_gil, idle.awaits_gil), (Some(target.pid()), None));
}

fn a_thread_in_a_signal_handler_has_its_frames(python: &Python) {
    let shot = python.start("fault").capture_when(|shot| is_in(shot, 0, "pause") || is_in(shot, 0, "ppoll"));
    assert_eq!(calls(&shot, 0), ["<module> starts", "fault faults"]);
    let position =
        |wanted: fn(&&rankle_model::Frame) -> bool| shot.frames(0).iter().rposition(wanted).unwrap();
    assert!(position(|frame| frame.python) < position(|frame| frame.signal), "{}", shot.path(0));
}

fn a_core_has_its_frames(python: &Python) {
    if std::fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap().contains(['|', '/', '@']) {
        assert!(std::env::var_os("CI").is_none(), "kernel.core_pattern sends cores elsewhere");
        return skipped("kernel.core_pattern sends cores elsewhere");
    }
    let (folder, program, script) = (Folder::empty(), python.program.display(), source("weave.py"));
    folder.shell(&format!("exec 2>&-; ulimit -c unlimited; ! '{program}' -S '{}' dies", script.display()));
    let core = std::fs::read_dir(folder.path("")).unwrap().next().unwrap().unwrap().path();
    let mut processes = Vec::new();
    let cores = Cores::read(&[core], &[], |_, core| processes.push(core.unwrap().0.process));
    let shot = Shot(Capture { table: cores.table, processes, pauses: Vec::new() });
    assert_eq!(calls(&shot, 0), ["<module> starts", "dies aborts"]);
}

fn a_deep_stack_keeps_its_inner_frames(python: &Python) {
    let shot = python.start("deep").capture_when(|shot| is_in(shot, 0, "read"));
    assert_eq!(shot.0.processes[0].problem, None);
    assert!(shot.is_cut() && calls(&shot, 0).ends_with(&["descend ".into(), "größe_λ reads".into()]));
}

fn a_child_forked_by_a_thread_has_its_frames(python: &Python) {
    let mut parent = python.start("fork");
    let child = parent.line().parse().unwrap();
    let shot =
        until(|| Some(Shot(Sampler::new().capture(&[child], &ONCE))).filter(|shot| is_in(shot, 0, "read")));
    assert_eq!(calls(&shot, 0), ["forks forked"]);
}

#[test]
fn a_blocked_thread_is_not_stopped() {
    let Some(python) = Python::at("/usr/bin/python3".into()) else { return };
    let mut target = Target::spawn(Command::new(&python.program).args(["-Ic", "print(flush=True); input()"]));
    target.line();
    target.capture_when(|shot| is_in(shot, 0, "read"));
    let capture = Sampler::new().capture(&[target.pid()], &Plan { samples: 3, interval: Duration::ZERO });
    assert!(capture.pauses.is_empty() && Shot(capture).frame("<module>").python);
}

#[test]
fn an_unknown_version_has_native_frames_and_a_note() {
    let Some(python) = Python::conda("python3.7") else { return };
    let shot = python.start("callback").capture_when(|shot| is_in(shot, 0, "read"));
    assert!(shot.path(0).contains("_PyEval_EvalFrameDefault") && shot.frames(0).iter().all(|f| !f.python));
    assert!(
        shot.0.processes[0].problem.as_ref().is_some_and(|problem| problem.contains("Python before 3.8"))
    );
}
