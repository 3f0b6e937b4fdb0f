//! Takes the stacks out of core files, with each executable and library loaded once for all.

mod binaries;
mod death;
mod dump;
mod loader;
mod notes;
mod space;

use std::path::{Path, PathBuf};

use rankle_model::{Process, Signal, StackTable, State};

pub use dump::{CoreError, FileKind, file_kind};

use crate::arch;
use crate::assemble::Assembler;
use crate::live::{Look, Report};
use crate::symbols::Symbols;
use crate::unwind::{Unwinder, Words};
use binaries::Binaries;
use dump::Dump;
use space::Space;

/// What one core file shows.
pub struct Core {
    /// The program's name, cut to 15 bytes.
    pub program: String,
    pub parent: u32,
    pub process: Process,
    /// The thread that took a fatal signal, and that signal. A debugger's dump has none.
    pub death: Option<(u32, Signal)>,
    pub cut_short: bool,
}

/// What a set of core files has in common.
pub struct Cores {
    pub table: StackTable,
    /// The executables and libraries that were missing or could not be trusted, in words for the user.
    pub notes: Vec<String>,
}

impl Cores {
    /// Reads one core at a time, and hands it to `each` with its environment, as `NAME=VALUE` pairs
    /// that end with a zero byte. `spares` are binaries to try where a core's own is gone or rebuilt.
    pub fn read(
        paths: &[PathBuf],
        spares: &[PathBuf],
        mut each: impl FnMut(&Path, Result<(Core, Vec<u8>), CoreError>),
    ) -> Cores {
        let binaries = Binaries::new(spares);
        let mut symbols = Symbols::default();
        let mut assembler = Assembler::new(&mut symbols);
        for path in paths {
            let read = |dump: Dump| (read_one(&dump, &binaries, &mut assembler), dump.environment());
            each(path, Dump::open(path).map(read));
        }
        Cores { table: assembler.finish(), notes: binaries.notes() }
    }
}

fn read_one(dump: &Dump, binaries: &Binaries, assembler: &mut Assembler) -> Core {
    let notes = &dump.notes;
    let space = Space::new(dump, binaries);
    let look = |thread: &notes::Thread| {
        let registers = thread.registers.filter(|_| dump.foreign_cpu().is_none());
        let waits = registers.is_some_and(|registers| is_at_system_call(&space, registers.pc));
        Look {
            tid: thread.tid,
            // A core has no name for any other thread.
            name: if thread.tid == notes.pid { notes.program.clone() } else { String::new() },
            state: if waits { State::Sleeping } else { State::Running },
            walk: registers.map(|registers| Unwinder::new(&space, &mut &space).walk(registers)),
            ..Look::default()
        }
    };
    let mut threads: Vec<Look> = notes.threads.iter().map(look).collect();
    // The thread that took the signal is written first.
    let death =
        threads.first().and_then(|first| Some((first.tid, death::signal(dump, first.walk.as_ref())?)));
    threads.sort_by_key(|look| (look.tid != notes.pid, look.tid));
    let problem = dump.foreign_cpu().map(|cpu| {
        format!("the core is from another CPU ({cpu}); run `rankle explain` on a machine of that kind")
    });
    let problem =
        problem.or_else(|| crate::python::add_to(&mut threads, |at, length| dump.read(at, length).to_vec()));
    Core {
        program: notes.program.clone(),
        parent: notes.parent,
        process: assembler.process(notes.pid, &[Report { threads, problem, ..Report::default() }]),
        death,
        cut_short: dump.is_cut_short(),
    }
}

/// The program counter is after the call, or back on it if the kernel was about to restart it.
fn is_at_system_call(mut space: &Space, pc: u64) -> bool {
    [pc.wrapping_sub(arch::SYSCALL.len() as u64), pc]
        .into_iter()
        .any(|at| space.word(at).is_some_and(|code| code.to_ne_bytes().starts_with(arch::SYSCALL)))
}
