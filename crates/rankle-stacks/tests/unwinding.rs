//! Stacks are whole and right, and several samples show which frame runs.

mod common;

use std::process::Command;
use std::time::Duration;

use common::{Folder, Shot, Target, have, until};

/// For each thread that `eu-stack` prints, the offset in its page of each frame, outermost first.
fn by_eu_stack(target: &Target) -> Vec<Vec<u64>> {
    let output =
        Command::new("eu-stack").args(["-q", "-a", "-p", &target.pid().to_string()]).output().unwrap();
    let offset = |line: &str| {
        let address = u64::from_str_radix(line.split_once("0x")?.1.split(' ').next()?, 16).ok()?;
        Some((address - u64::from(line.contains("- 1"))) % 4096)
    };
    let text = String::from_utf8(output.stdout).unwrap();
    text.split("TID ").skip(1).map(|thread| thread.lines().rev().filter_map(offset).collect()).collect()
}

#[test]
fn frames_agree_with_eu_stack() {
    let cases = [("nested.c", ""), ("blocks.c", "mutex"), ("blocks.c", "epoll"), ("handler.c", "fault")];
    for (program, mode) in cases.into_iter().chain([("grid.cpp", ""), ("physics.f90", "")]) {
        let Some(folder) = Folder::with(program, "").filter(|_| have(&["eu-stack"])) else { return };
        let target = folder.start(&[mode]);
        let shot = target.capture_blocked();
        let physical = |thread| {
            let frames = shot.frames(thread).into_iter().filter(|frame| !frame.inlined);
            frames.map(|frame| frame.address % 4096).collect::<Vec<_>>()
        };
        let ours: Vec<_> = (0..shot.0.processes[0].threads.len()).map(physical).collect();
        assert_eq!(ours, by_eu_stack(&target), "{program} {mode}: {}", shot.path(0));
    }
}

#[test]
fn a_handler_on_another_stack_leads_back_to_the_fault() {
    for (mode, interrupted) in [("fault", "faulty"), ("wild", "??")] {
        let Some(folder) = Folder::with("handler.c", "") else { return };
        let shot = folder.start(&[mode]).capture_blocked();
        let trampoline = shot.frames(0).into_iter().find(|frame| frame.signal).unwrap().name();
        shot.assert_path(&format!("main {interrupted} {trampoline} on_fault pause"));
    }
}

#[test]
fn the_vdso_is_unwound_and_named() {
    let Some(folder) = Folder::with("loops.c", "") else { return };
    let in_vdso = |shot: &Shot| shot.frames(0).last().is_some_and(|frame| frame.module == "[vdso]");
    let shot = folder.start(&["clock"]).capture_when(in_vdso);
    shot.assert_path("main reads_clock");
    let entry = shot.frames(0).into_iter().find(|frame| frame.module == "[vdso]").unwrap();
    assert!(entry.name().ends_with("clock_gettime"), "{}", shot.path(0));
}

#[test]
fn code_without_eh_frame_is_unwound_by_debug_frame_or_frame_pointer() {
    for flags in ["", "-g0 -fno-omit-frame-pointer"] {
        let flags = format!("-fno-asynchronous-unwind-tables -fno-unwind-tables {flags}");
        let Some(folder) = Folder::with("loops.c", &flags) else { return };
        let shot = folder.start(&["loop"]).capture_when(|shot| shot.path(0).ends_with(" work "));
        shot.assert_path("main holds_loop work");
    }
}

#[test]
fn a_frame_pointer_is_recovered_past_stale_frames_without_a_stop() {
    let Some(folder) = Folder::with("blocks.c", "") else { return };
    let shot = folder.start(&["epoll"]).capture_blocked();
    shot.assert_path("main variable_frame await_input epoll_wait");
    assert_eq!(shot.0.pauses, []);
}

#[test]
fn frames_of_megabytes_are_crossed() {
    let Some(folder) = Folder::with("loops.c", "") else { return };
    let shot = folder.start(&["huge"]).capture_when(|shot| shot.path(0).ends_with(" work "));
    shot.assert_path("main huge_frame huge_frame huge_frame holds_loop work");
}

#[test]
fn deep_recursion_keeps_the_inner_frames() {
    let Some(folder) = Folder::with("loops.c", "") else { return };
    let shot = folder.start(&["recurse"]).capture_when(|shot| shot.path(0).ends_with(" work "));
    assert!(shot.is_cut() && shot.path(0).ends_with(" recurse holds_loop work "));
    assert_eq!(shot.frames(0).len(), 1024);
}

/// Several samples of a program in its loop, between which it is known to have run.
fn moving(mode: &str) -> Option<Shot> {
    let folder = Folder::with("loops.c", "")?;
    let target = folder.start(&[mode]);
    target.capture_when(|shot| shot.path(0).ends_with(" work "));
    let capture = || target.capture(20, Duration::from_millis(10));
    Some(until(|| Some(capture()).filter(|shot| shot.thread(0).active_frame.is_some())))
}

fn active(shot: &Shot) -> String {
    shot.frames(0)[shot.thread(0).active_frame.unwrap() as usize].name()
}

#[test]
fn the_active_frame_holds_the_loop() {
    let Some(shot) = moving("loop") else { return };
    assert_eq!(active(&shot), "holds_loop");
    assert_eq!(shot.0.pauses.len(), 20);
}

#[test]
fn only_a_thread_that_leaves_its_mpi_call_has_advanced() {
    let Some((hung, stepping)) = moving("hung").zip(moving("steps")) else { return };
    assert_eq!((hung.thread(0).advanced, &*active(&hung)), (false, "MPI_Recv"));
    assert!(stepping.thread(0).advanced);
}
