//! A process that is sampled goes on as if it had not been.

mod common;

use std::process::{Command, Stdio};
use std::time::Duration;

use common::{Folder, ONCE, Target, have, until};
use rankle_model::State;
use rankle_stacks::Sampler;

#[test]
fn a_blocked_epoll_wait_is_not_interrupted() {
    let Some(folder) = Folder::with("blocks.c", "") else { return };
    let mut target = folder.start(&["epoll"]);
    target.capture_blocked();
    assert_eq!(target.capture(50, Duration::ZERO).0.pauses, []);
    assert_eq!(target.answer(), "input");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_epoll_wait_that_races_with_the_stop_is_not_interrupted() {
    let Some(folder) = Folder::with("busy.c", "") else { return };
    // With some work between the calls, the thread is often found running just before one.
    for work in ["0", "400000"] {
        let mut target = folder.start(&["epoll", work]);
        let shot = target.capture(4000, Duration::from_micros(100));
        assert!(work == "0" || !shot.0.pauses.is_empty());
        assert_eq!(target.answer(), "0 faults");
    }
}

#[test]
fn a_blocked_write_is_not_cut_short() {
    let Some(folder) = Folder::with("blocks.c", "") else { return };
    let mut target = folder.start(&["write"]);
    target.await_state('S');
    let shot = target.capture(20, Duration::ZERO);
    assert_eq!(shot.sample(0).syscall.as_ref().unwrap().name, "write");
    assert_eq!(target.line().len(), (1 << 20) - 1);
    assert_eq!(target.line(), "whole");
}

#[test]
fn a_write_that_is_being_drained_is_not_cut_short() {
    let Some(folder) = Folder::with("busy.c", "") else { return };
    let mut target = folder.start(&["stream"]);
    until(|| (target.status("voluntary_ctxt_switches").len() > 3).then_some(()));
    let shot = target.capture(1000, Duration::from_micros(100));
    assert!(shot.thread(0).samples.iter().any(|sample| sample.stack.is_some()));
    assert_eq!(target.answer(), "0 faults");
}

#[test]
fn a_write_that_waits_for_a_core_is_not_cut_short() {
    let Some(folder) = Folder::with("busy.c", "").filter(|_| have(&["taskset", "chrt"])) else { return };
    let mut target = folder.start(&["stream"]);
    until(|| (target.status("voluntary_ctxt_switches").len() > 4).then_some(()));
    let busy = folder.start(&["exit", "1000000000000"]);
    let (cores, writer) = (target.status("Cpus_allowed_list"), target.pid());
    let core = cores.split(['-', ',']).next().unwrap();
    folder.shell(&format!(
        "exec >pinned; taskset -cp {core} {}; taskset -cp {core} {writer}; chrt -ip 0 {writer}",
        busy.pid()
    ));
    target.capture(3, Duration::from_millis(10));
    drop(busy);
    assert_eq!(target.answer(), "0 faults");
}

#[test]
fn no_signal_is_lost() {
    let Some(folder) = Folder::with("busy.c", "") else { return };
    let mut target = folder.start(&["signals"]);
    assert!(!target.capture(2000, Duration::from_micros(50)).0.pauses.is_empty());
    assert_eq!(target.answer(), "0 faults");
}

#[test]
fn a_stopped_process_has_a_stack_and_stays_stopped() {
    // The second has a frame that cannot be crossed for certain without its registers.
    for flags in ["", "-g0 -fno-asynchronous-unwind-tables -fno-unwind-tables -fno-omit-frame-pointer"] {
        let Some(folder) = Folder::with("loops.c", flags) else { return };
        let target = folder.start(&["loop"]);
        target.capture_when(|shot| shot.path(0).ends_with(" work "));
        target.signal(libc::SIGSTOP);
        target.await_state('T');
        let shot = target.capture(5, Duration::ZERO);
        shot.assert_path("main holds_loop");
        assert!(shot.thread(0).samples.iter().all(|sample| sample.state == State::Stopped));
        assert_eq!(shot.thread(0).active_frame, None);
        target.await_state('T');
        target.signal(libc::SIGCONT);
        target.await_state('R');
    }
}

#[test]
fn a_process_under_a_debugger_has_a_stack() {
    let Some(folder) = Folder::with("nested.c", "").filter(|_| have(&["gdb"])) else { return };
    let target = folder.start(&[]);
    target.capture_blocked();
    let pid = target.pid().to_string();
    let gdb = Target::spawn(
        Command::new("gdb").args(["-q", "-nx", "-readnever", "-p", &pid]).stderr(Stdio::null()),
    );
    let shot =
        target.capture_when(|shot| shot.sample(0).state == State::Traced && shot.sample(0).stack.is_some());
    shot.assert_path("main outer folded leaf pause");
    until(|| (target.capture(1, Duration::ZERO).0.processes[0].tracer == Some(gdb.pid())).then_some(()));
}

#[test]
fn a_thread_in_state_d_is_reported_and_left_free() {
    let Some(folder) = Folder::with("blocks.c", "") else { return };
    let mut target = folder.start(&["vfork"]);
    target.await_state('D');
    let shot = target.capture(3, Duration::ZERO);
    assert_eq!(shot.sample(0).state, State::Uninterruptible);
    assert!(shot.path(0).ends_with("vfork "), "{}", shot.path(0));
    assert_eq!(target.status("TracerPid"), "0");
    assert_eq!(target.answer(), "resumed");
}

#[test]
fn threads_may_come_and_go() {
    let Some(folder) = Folder::with("busy.c", "") else { return };
    let mut target = folder.start(&["threads"]);
    let shot = target.capture(300, Duration::ZERO);
    assert_eq!(shot.0.processes[0].problem, None);
    assert!(shot.thread(0).samples.iter().any(|sample| sample.stack.is_some()));
    assert_eq!(target.answer(), "0 faults");
}

/// Waits as a parent must while its own process traces the child.
fn exit_code(pid: u32) -> i32 {
    loop {
        // SAFETY: zeroes are a valid siginfo_t, which waitid fills for a child of this process.
        let (code, status) = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            assert_eq!(libc::waitid(libc::P_PID, pid, &mut info, libc::WEXITED | libc::WNOWAIT), 0);
            (info.si_code, info.si_status())
        };
        if code == libc::CLD_EXITED {
            return status;
        }
        assert_eq!(code, libc::CLD_TRAPPED);
        std::thread::yield_now();
    }
}

#[test]
fn a_child_that_exits_during_a_capture_keeps_its_exit_status() {
    let Some(folder) = Folder::with("busy.c", "") else { return };
    let mut sampler = Sampler::new();
    for round in 1..40 {
        let mut target = folder.start(&["exit", &(round * 100_000).to_string()]);
        let pid = target.pid();
        let waiter = std::thread::spawn(move || exit_code(pid));
        while sampler.capture(&[pid], &ONCE).processes[0].threads[0].samples[0].state != State::Exited {}
        assert_eq!(waiter.join().unwrap(), 42);
        assert_eq!(target.child.wait().unwrap().code(), Some(42));
    }
}

#[test]
fn killing_the_sampler_leaves_nothing_stopped() {
    // The test starts itself again, to be the process that is killed.
    if let Ok(pid) = std::env::var("SAMPLE_FOR_EVER") {
        let mut sampler = Sampler::new();
        loop {
            sampler.capture(&[pid.parse().unwrap()], &ONCE);
        }
    }
    let Some(folder) = Folder::with("busy.c", "") else { return };
    let mut target = folder.start(&["signals"]);
    for _ in 0..20 {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.arg("killing_the_sampler").env("SAMPLE_FOR_EVER", target.pid().to_string());
        let sampler = Target::spawn(&mut command);
        until(|| (target.status("TracerPid") != "0").then_some(()));
        drop(sampler);
        assert_eq!(target.status("TracerPid"), "0");
        target.await_state('R');
    }
    assert_eq!(target.answer(), "0 faults");
}
