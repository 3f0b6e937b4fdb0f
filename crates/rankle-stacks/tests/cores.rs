//! Real cores of optimised programs without frame pointers.
//!
//! `scripts/test-aarch64` runs these under qemu-user, which has no ptrace but writes cores.

mod common;

use std::path::PathBuf;

use common::{Folder, Shot, have, place_of, skipped, source};
use rankle_model::Signal;
use rankle_stacks::{Capture, Core, Cores, FileKind, file_kind};

/// The command that runs a program, when that is for another CPU.
fn emulator() -> Option<String> {
    std::env::var("RANKLE_TEST_EMULATOR").ok()
}

fn compile(folder: &Folder, flags: &str) -> Option<()> {
    let compiler = std::env::var("RANKLE_TEST_CC").unwrap_or("gcc".to_owned());
    let flags = format!("-O2 -g -fomit-frame-pointer -fno-stack-clash-protection -pthread -w {flags}");
    have(&[&compiler])
        .then(|| folder.shell(&format!("{compiler} {flags} -o program '{}'", source("dies.c").display())))
}

struct Dead {
    folder: Folder,
    core: PathBuf,
}

struct Seen {
    shot: Shot,
    core: Core,
    environment: String,
    notes: String,
}

impl Dead {
    fn of(mode: &str, flags: &str) -> Option<Dead> {
        let pattern = std::fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap_or_default();
        if emulator().is_none() && pattern.contains(['|', '/', '@']) {
            assert!(std::env::var_os("CI").is_none(), "kernel.core_pattern sends cores elsewhere");
            skipped("kernel.core_pattern sends cores elsewhere");
            return None;
        }
        let folder = Folder::empty();
        compile(&folder, flags)?;
        let run = format!("RANK=7 {} ./program {mode} RANK=8", emulator().unwrap_or_default());
        folder.shell(&format!("exec 2>stderr; ulimit -c unlimited; ulimit -s 8192; ! {run}"));
        let mut files = std::fs::read_dir(folder.path("")).unwrap().map(|entry| entry.unwrap().path());
        // Some versions of qemu leave a core of their own too.
        let core = files.find(|path| {
            file_kind(path).unwrap() == FileKind::Core
                && (emulator().is_none() || path.extension().is_some_and(|ending| ending == "core"))
        });
        Some(Dead { folder, core: core.expect("a core file") })
    }

    fn read_with(&self, spares: &[PathBuf]) -> Seen {
        let mut read = None;
        let cores =
            Cores::read(std::slice::from_ref(&self.core), spares, |_, core| read = Some(core.unwrap()));
        let (core, environment) = read.unwrap();
        let capture =
            Capture { table: cores.table, processes: vec![core.process.clone()], pauses: Vec::new() };
        let environment = String::from_utf8_lossy(&environment).into_owned();
        Seen { shot: Shot(capture), core, environment, notes: cores.notes.join("\n") }
    }

    fn read(&self) -> Seen {
        self.read_with(&[])
    }
}

impl Seen {
    fn signal(&self) -> &Signal {
        &self.core.death.as_ref().expect("a fatal signal").1
    }

    #[track_caller]
    fn assert_fault_in_leaf(&self) {
        self.shot.assert_path("main outer middle leaf store");
        for (function, marker) in
            [("middle", "the call of the leaf"), ("leaf", "the inlined call"), ("store", "the write")]
        {
            assert_eq!(self.shot.frame(function).place(), place_of("dies.c", marker));
        }
        assert!(self.shot.frame("store").inlined);
        assert_eq!((self.signal().number, self.signal().overflow), (libc::SIGSEGV, false));
    }

    #[track_caller]
    fn assert_no_lines(&self, note: &str) {
        assert!(self.shot.0.table.frames.iter().all(|frame| frame.line.is_none()), "{}", self.shot.path(0));
        assert!(self.notes.contains(note), "{}", self.notes);
    }
}

#[test]
fn a_leaf_with_an_inlined_call() {
    for flags in ["", "-no-pie", "-static", "-fno-asynchronous-unwind-tables -fno-unwind-tables"] {
        let Some(dead) = Dead::of("leaf", flags) else { return };
        let seen = dead.read();
        seen.assert_fault_in_leaf();
        assert_eq!(seen.environment.split('\0').find(|pair| pair.starts_with("RANK=")), Some("RANK=7"));
        // qemu-user writes no siginfo.
        if emulator().is_none() {
            assert_eq!((seen.signal().code, seen.signal().address, &*seen.notes), (1, Some(0x40), ""));
        }
    }
}

#[test]
fn a_fault_is_found_behind_a_handler_that_raises_it_again() {
    for (mode, handler) in [("handler", "with_info raise_again"), ("plain-handler", "raise_again")] {
        let Some(dead) = Dead::of(mode, "") else { return };
        let seen = dead.read();
        seen.assert_fault_in_leaf();
        seen.shot.assert_path(handler);
        assert_eq!(seen.shot.frames(0).iter().filter(|frame| frame.signal).count(), 1);
        assert_eq!((seen.signal().code, seen.signal().address), (1, Some(0x40)), "{mode}");
    }
}

#[test]
fn a_fault_is_found_after_its_handler_has_returned() {
    let Some(dead) = Dead::of("returning-handler", "") else { return };
    let seen = dead.read();
    seen.assert_fault_in_leaf();
    assert_eq!((seen.signal().code, seen.signal().address), (1, Some(0x40)));
}

#[cfg(target_arch = "aarch64")]
#[test]
fn signed_return_addresses() {
    for keys in ["standard", "pac-ret+leaf", "pac-ret+b-key"] {
        let Some(dead) = Dead::of("handler", &format!("-mbranch-protection={keys}")) else { return };
        if let Some(emulator) = emulator() {
            dead.folder.shell(&format!("{emulator} ./program signs"));
        }
        dead.read().assert_fault_in_leaf();
    }
}

#[test]
fn an_abort_unwinds_through_the_c_library() {
    let Some(dead) = Dead::of("abort", "") else { return };
    let seen = dead.read();
    seen.shot.assert_path("main outer middle abort");
    assert_eq!((seen.signal().number, seen.signal().address), (libc::SIGABRT, None));
    assert_eq!(seen.signal().sender, None);
}

#[test]
fn a_wild_call_keeps_its_callers() {
    let Some(dead) = Dead::of("wild", "") else { return };
    dead.read().shot.assert_path("main outer middle ??");
}

#[test]
fn the_main_thread_is_first_whichever_died() {
    let Some(dead) = Dead::of("thread", "") else { return };
    let seen = dead.read();
    assert!(seen.shot.path(1).ends_with(" outer middle leaf store "), "{}", seen.shot.path(1));
    assert_eq!(seen.core.death.unwrap().0, seen.shot.thread(1).tid);
    assert_eq!(seen.shot.thread(0).tid, seen.core.process.pid);
}

#[test]
fn a_stack_overflow_is_told_as_one() {
    for (mode, inner) in [("recursion", " recurse recurse "), ("array", " middle large_frame ")] {
        // An emulated stack has other mappings close below it, into which the array would reach.
        if mode == "array" && emulator().is_some() {
            continue;
        }
        let Some(dead) = Dead::of(mode, "") else { return };
        let seen = dead.read();
        assert!(seen.shot.path(0).ends_with(inner), "{}", seen.shot.path(0));
        // Without a siginfo, that depends on where in its frame the last call failed.
        assert!(seen.signal().overflow || emulator().is_some(), "{:?}", seen.signal());
    }
}

#[test]
fn the_vdso_comes_from_the_core() {
    let Some(dead) = Dead::of("vdso", "") else { return };
    // Where the clock needs a system call, that fails without a fault, and the program dies later.
    dead.read().shot.assert_path("main outer middle");
}

#[test]
fn a_moved_binary_can_be_named() {
    let Some(dead) = Dead::of("leaf", "") else { return };
    dead.folder.shell("mkdir away; mv program away/");
    dead.read().assert_no_lines("program is missing");
    dead.read_with(&[dead.folder.path("away/program")]).assert_fault_in_leaf();
}

#[test]
fn a_rebuilt_binary_gives_no_lines() {
    for linking in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let Some(dead) = Dead::of("leaf", linking) else { return };
        // The same code, with other debug information.
        compile(&dead.folder, &format!("{linking} -fdebug-prefix-map=/=/elsewhere/")).unwrap();
        dead.folder.shell("touch -d '1 minute' program");
        dead.read().assert_no_lines("rebuilt");
    }
}

#[test]
fn no_damage_to_a_core_is_fatal() {
    let Some(dead) = Dead::of("handler", "") else { return };
    let whole = std::fs::read(&dead.core).unwrap();
    let cut = (0..12).map(|halvings| whole[..(whole.len() - 1) >> halvings].to_vec());
    let spoilt = (0..2048).step_by(8).map(|at| {
        let mut bytes = whole[..whole.len().min(1 << 19)].to_vec();
        bytes[at..at + 8].fill(0xff);
        bytes
    });
    for (index, bytes) in cut.chain(spoilt).enumerate() {
        std::fs::write(&dead.core, bytes).unwrap();
        Cores::read(std::slice::from_ref(&dead.core), &[], |_, core| {
            assert!(index > 0 || core.is_ok_and(|(core, _)| core.cut_short && core.death.is_some()));
        });
    }
}
