//! `explain` on the stacks that gdb, eu-stack and py-spy take of the examples, and on written dumps.

pub mod legion;

use std::fs;

use crate::expect::{Report, assert_mentions};
use crate::python::mpi4py_on_openmpi;
use crate::support::{Job, Lab, Mpi, Process, have, installed, on_path, source};

pub const GDB: &str = "gdb -nx -batch -iex 'set debuginfod enabled off'";
const ALL_THREADS: &str = "-ex 'thread apply all bt' -p";

on_mpis!([any]: every_tool_finds_the_looping_rank);
on_mpis!([openmpi]: crash_in_a_handler_is_no_hang);

pub fn have_tools() -> bool {
    have(on_path("gdb") && on_path("eu-stack"), "gdb and eu-stack")
}

fn take(lab: &Lab, tool: &str, process: Process) -> String {
    lab.run(&format!("{tool} {} 2>&1", process.0)).stdout
}

/// Writes a file for each rank, named after it.
pub fn take_all(lab: &Lab, folder: &str, tool: &str, ranks: &[Process]) {
    fs::create_dir_all(lab.path(folder)).unwrap();
    for (rank, &process) in ranks.iter().enumerate() {
        fs::write(lab.path(&format!("{folder}/rank{rank}.txt")), take(lab, tool, process)).unwrap();
    }
}

fn explain(lab: &Lab, paths: &str) -> Report {
    Report::parse(lab.run(&format!("rankle explain --json {paths}")))
}

/// Dumps until they show what they should: a rank may not yet have got to where it stays.
fn until_explained(job: &Job, mut explained: impl FnMut() -> Report, words: &str) -> Report {
    job.until(words, || {
        Some(explained()).filter(|report| {
            report.0["findings"][0]["summary"].as_str().is_some_and(|text| text.contains(words))
        })
    })
}

/// Checks that each line of evidence is the one that its file has at that number.
#[track_caller]
fn assert_quotes(lab: &Lab, report: &Report, file: &str) {
    let evidence = report.0["findings"][0]["evidence"].as_array().unwrap();
    assert_eq!(evidence[0]["source"], file, "{:#}", report.0);
    for (item, number) in evidence.iter().filter_map(|item| Some((item, item["line"].as_u64()?))) {
        let text = fs::read_to_string(lab.path(item["source"].as_str().unwrap())).unwrap();
        assert_eq!(text.lines().nth(number as usize - 1), item["text"].as_str());
    }
}

fn every_tool_finds_the_looping_rank(lab: &Lab, mpi: &Mpi) {
    if !have_tools() {
        return;
    }
    let job = lab.start(&mpi.job(lab, 4, "hangs/solver.c", "limiter"));
    let ranks = job.until_hung(lab, "solver");
    take_all(lab, "first", &format!("{GDB} {ALL_THREADS}"), &ranks);
    take_all(lab, "second", &format!("{GDB} -ex 'thread apply all bt full' -p"), &ranks);
    let once = explain(lab, "first");
    once.blames("2").has("certainty", "possible").at("hangs/solver.c", "limiter", "limit_slopes");
    assert_quotes(lab, &once, "first/rank2.txt");
    let twice = explain(lab, "first second");
    twice.blames("2").has("certainty", "possible").cites("1 thread loops in the program");
    take_all(lab, "third", &format!("{GDB} -ex 'thread apply all bt full' -p"), &ranks);
    explain(lab, "second third").blames("2").has("certainty", "likely");
    assert_mentions(twice.summary(), &["loops in limit_slopes"]);

    for (folder, options) in [("plain", ""), ("lines", "-s -m"), ("verbose", "-v")] {
        take_all(lab, folder, &format!("eu-stack {options} -p"), &ranks);
        explain(lab, folder).blames("2");
    }
    explain(lab, "lines verbose").blames("2").at("hangs/solver.c", "limiter", "limit_slopes");

    // A loop's output in the middle of a job's log, with and without headings.
    let dumps = Vec::from_iter(
        (0..4).map(|rank| fs::read_to_string(lab.path(&format!("first/rank{rank}.txt"))).unwrap()),
    );
    let steps = String::from_iter((0..200).map(|step| format!("step {step}\n")));
    let headed =
        String::from_iter((0..).zip(&dumps).map(|(rank, dump)| format!("=== rank {rank} ===\n{dump}")));
    fs::write(lab.path("headed.log"), format!("{steps}{headed}{steps}")).unwrap();
    explain(lab, "headed.log").blames("2");
    fs::write(lab.path("bare.log"), format!("{steps}{}", dumps.concat())).unwrap();
    let bare = explain(lab, "bare.log");
    bare.blames("").at("hangs/solver.c", "limiter", "limit_slopes");
    assert_mentions(bare.summary(), &[&format!("for pid {}, which", ranks[2].0)]);
    let counts = bare.0["groups"].as_array().unwrap().iter().map(|group| group["count"].as_u64().unwrap());
    assert_eq!(counts.sum::<u64>(), 4);

    let alone = explain(lab, "first/rank1.txt");
    assert_mentions(
        alone.blames("").has("certainty", "possible").summary(),
        &["rank 1 waits in MPI_Waitall"],
    );
}

fn crash_in_a_handler_is_no_hang(lab: &Lab, mpi: &Mpi) {
    if !have_tools() {
        return;
    }
    let job = lab.start(&mpi.job(lab, 4, "crashes/faults.c", "heap"));
    job.until("the crash", || job.stderr().contains("Process received signal").then_some(()));
    let ranks = job.until_hung(lab, "faults");
    for (folder, tool) in [("gdb", &*format!("{GDB} {ALL_THREADS}")), ("plain", "eu-stack -p")] {
        take_all(lab, folder, tool, &ranks);
        let report = explain(lab, folder);
        assert_mentions(
            report.finds("heap-corruption", "2").summary(),
            &["in resize_buffers, and then stuck"],
        );
        assert_quotes(lab, &report, &format!("{folder}/rank2.txt"));
    }
}

#[test]
fn gdb_session_with_a_fatal_signal_is_that_crash() {
    let lab = Lab::new();
    let Some(mpi) = Mpi::any().filter(|_| have_tools()) else { return };
    let program = mpi.build(&lab, "crashes/faults.c", &[]);
    // In this mode the program fails before it needs a launcher.
    for commands in ["", "-ex bt", "-ex bt -ex 'thread apply all bt full' -ex continue"] {
        lab.run(&format!("{GDB} -ex run {commands} --args {program} before >session.txt 2>&1"));
        let report = explain(&lab, "session.txt");
        report.finds("invalid-memory-access", "").at("crashes/faults.c", "segfault", "store_flux");
        report.cites("received signal SIGSEGV");
        assert_eq!(report.0["findings"].as_array().unwrap().len(), 1, "{:#}", report.0);
    }
}

#[test]
fn exe_gives_lines_to_a_stripped_programs_addresses() {
    let lab = Lab::new();
    let Some(mpi) = Mpi::any().filter(|_| have_tools()) else { return };
    let program = mpi.build(&lab, "crashes/faults.c", &["-no-pie"]);
    lab.run(&format!("strip -o stripped {program}")).expect_code(0);
    lab.run(&format!("{GDB} -ex run -ex bt --args ./stripped before >session.txt 2>&1"));
    explain(&lab, "session.txt").finds("invalid-memory-access", "").has("frame", ());
    explain(&lab, &format!("session.txt --exe {program}")).at("crashes/faults.c", "segfault", "store_flux");
}

#[test]
fn py_spy_finds_the_rank_and_its_worker() {
    let py_spy = installed("py-spy/bin/py-spy");
    let Some((mpi, python)) =
        mpi4py_on_openmpi().filter(|_| have(py_spy.exists(), "py-spy; `make test` installs it"))
    else {
        return;
    };
    let lab = Lab::new();
    let job =
        lab.start(&format!("{} {python} '{}' worker", mpi.launcher(4), source("python/ring.py").display()));
    let launcher = job.process().0.to_string();
    let ranks = job.until("the ranks", || {
        let mut ranks = lab.processes();
        ranks.retain(|process| process.status("PPid") == launcher && process.rank().is_some());
        ranks.sort_by_key(|process| process.rank());
        (ranks.len() == 4).then_some(ranks)
    });
    let dump = |folder: &str, options: &str| {
        take_all(&lab, folder, &format!("'{}' dump {options} --pid", py_spy.display()), &ranks);
        Report::parse(lab.run(&format!("rankle explain --json {folder}")))
    };
    let waits = "which is blocked in load_tile at ring.py:45, while 3 other ranks are in main";
    let family = until_explained(&job, || dump("family", "--subprocesses --locals"), waits);
    family.blames("2").at("python/ring.py", "worker", "load_tile");
    assert_quotes(&lab, &family, "family/rank2.txt");
    for (folder, options) in [("plain", ""), ("native", "--native")] {
        let report = dump(folder, options);
        assert_eq!(
            report.blames("2").has("certainty", "possible").0["findings"][0]["frame"]["function"],
            "load_tiles"
        );
    }
    dump("again", "");
    explain(&lab, "plain again").blames("2").has("certainty", "likely");
}

#[test]
fn runtime_is_stuck_or_spins_and_its_processes_have_no_ranks() {
    let lab = Lab::new();
    for (folder, sample, sender) in [("a", 0, Some(11)), ("b", 1, Some(11)), ("c", 0, None), ("d", 1, None)] {
        legion::write(&lab.path(folder), 24, sample, sender);
    }
    let summary =
        format!("23 ranks wait for pid {} on node00001, which retries a send in Realm", legion::pid(11));
    explain(&lab, "a").blames("").has("certainty", "possible").has("summary", summary.clone());
    let twice = explain(&lab, "a b");
    twice.has("certainty", "likely").has("summary", summary).has("hosts", ["node00001"]);
    twice
        .cites("threads loop in libfabric")
        .cites(&format!("{} threads sleep in one call", 24 * (legion::THREADS - 2)));
    assert_quotes(&lab, &twice, &format!("a/bt_node00001_{}.log", legion::pid(11)));
    let idle = explain(&lab, "c d");
    assert_mentions(idle.blames("").has("hosts", [""; 0]).summary(), &["no rank is to blame"]);
    idle.cites("advance_flame");
}

/// A file for each rank, with its frames from the innermost to `main`.
fn write_ranks(lab: &Lab, folder: &str, stacks: &[&[&str]]) {
    fs::create_dir_all(lab.path(folder)).unwrap();
    for (rank, stack) in stacks.iter().enumerate().filter(|(_, stack)| !stack.is_empty()) {
        let frames = stack.iter().chain(&["main () at a.c:90"]).enumerate();
        let text = String::from_iter(
            frames.map(|(depth, frame)| format!("#{depth}  0x0000000000400a10 in {frame}\n")),
        );
        fs::write(lab.path(&format!("{folder}/rank{rank}.txt")), text).unwrap();
    }
}

const REDUCE: &str = "PMPI_Allreduce () from /lib/libmpi.so.12";

#[test]
fn job_that_moves_or_computes_does_not_hang() {
    let lab = Lab::new();
    let busy: &[&str] = &["relax () at a.c:7"];
    for (folder, step) in [("first", "step (n=4) at a.c:20"), ("second", "step (n=9) at a.c:20")] {
        write_ranks(&lab, folder, &[&[REDUCE, step], &[REDUCE, step], &[REDUCE, step], busy]);
    }
    explain(&lab, "first").blames("3").has("certainty", "possible");
    explain(&lab, "first second").finds_nothing();
    write_ranks(&lab, "busy", &[busy, busy, busy, &[REDUCE]]);
    explain(&lab, "busy").finds_nothing();
}

#[test]
fn variables_tell_a_slow_rank_from_one_that_never_ends() {
    let lab = Lab::new();
    for (folder, count) in [("a", "4"), ("b", "4"), ("c", "9"), ("d", "<optimized out>")] {
        let step = &*format!("advance () at a.c:20\n        step = {count}");
        let (waits, busy): (&[&str], &[&str]) = (&[REDUCE, step], &["relax () at a.c:7", step]);
        write_ranks(&lab, folder, &[waits, waits, waits, busy]);
        fs::create_dir(lab.path(&format!("py-{folder}"))).unwrap();
        for (rank, call) in ["sum (a.py:3)", "sum (a.py:3)", "relax (a.py:7)"].iter().enumerate() {
            let main = format!("    main (a.py:20)\n        Locals:\n            step: {count}\n");
            let text = format!("Python v3.11.2 (python)\n\nThread 50{rank} (active)\n    {call}\n{main}");
            fs::write(lab.path(&format!("py-{folder}/rank{rank}.txt")), text).unwrap();
        }
    }
    for (tool, slow) in [("", "3"), ("py-", "2")] {
        explain(&lab, &format!("{tool}a {tool}b")).blames(slow).has("certainty", "likely");
        explain(&lab, &format!("{tool}a {tool}c")).finds_nothing();
        explain(&lab, &format!("{tool}a {tool}d")).blames(slow).has("certainty", "possible");
    }
}

#[test]
fn dump_that_is_cut_short_blames_nobody() {
    let lab = Lab::new();
    let (usual, odd): (&[&str], &[&str]) = (&[REDUCE], &["PMPI_Recv () from /lib/libmpi.so.12"]);
    write_ranks(&lab, "a", &[usual, usual, usual, odd, usual]);
    fs::write(
        lab.path("a/rank1.txt"),
        "#0  0x00007f0000400a10 in sched_yield () from /lib/libc.so.6\n#1  0x00",
    )
    .unwrap();
    let report = explain(&lab, "a");
    report.blames("3").cites("rank 1 is not dumped");
    assert_mentions(&report.0["notes"].to_string(), &["left out what was dumped of rank 1"]);
}

#[test]
fn halves_in_different_collectives_may_both_be_wrong() {
    let lab = Lab::new();
    let (one, two): (&[&str], &[&str]) = (&[REDUCE], &["PMPI_Barrier () from /lib/libmpi.so.12"]);
    ["a", "b"].iter().for_each(|folder| write_ranks(&lab, folder, &[one, two, one, two]));
    explain(&lab, "a b").has("certainty", "possible");
}

#[test]
fn programs_own_handler_of_a_fault_is_a_crash() {
    let lab = Lab::new();
    for (inner, handler, kind, function) in [
        ("pause ()", "on_fault (s=11) at a.c:5", "invalid-memory-access", "store"),
        ("pause ()", "on_sigfpe () at a.c:5", "arithmetic-error", "store"),
        ("pause ()", "on_segv (sig=15) at a.c:5", "hang", "on_segv"),
        ("jl_safepoint_wait_gc ()", "segv_handler (sig=11) at a.c:5", "hang", "segv_handler"),
    ] {
        let stuck: &[&str] = &[inner, handler, "<signal handler called>", "store () at a.c:9"];
        write_ranks(&lab, "a", &[&[REDUCE], stuck, &[REDUCE]]);
        assert_eq!(explain(&lab, "a").finds(kind, "1").0["findings"][0]["frame"]["function"], function);
    }
}

#[test]
fn same_collective_from_another_line_stands_out_unless_a_rank_is_missing() {
    let lab = Lab::new();
    let (usual, odd): (&[&str], &[&str]) = (&[REDUCE, "step () at a.c:20"], &[REDUCE, "step () at a.c:31"]);
    ["a", "b"].iter().for_each(|folder| write_ranks(&lab, folder, &[usual, odd, usual, usual]));
    explain(&lab, "a b").blames("1").has("certainty", "likely");
    ["c", "d"].iter().for_each(|folder| write_ranks(&lab, folder, &[usual, odd, &[], usual, usual]));
    explain(&lab, "c d").blames("1").has("certainty", "possible").cites("rank 2 is not dumped");
}

#[test]
fn merged_trees_are_read_through_what_looks_like_labels() {
    let lab = Lab::new();
    let tree = "Stack trace(s) for thread: 1\n  1: Branch 1 of 1, 64 processes, 100% of total [0-63]\n  1: main() at a.c:9\n  \
                2:  Branch 1 of 2, 63 processes, 98.4% of total [0-16,18-63]\n  2:  PMPI_Barrier() at ?:?\n  \
                2:  Branch 2 of 2, 1 process, 1.56% of total [17]\n  2:  limit() at a.c:3\n";
    let ranks = "0:main() at a.c:9\n0:PMPI_Barrier() at ?:?\n1:main() at a.c:9\n1:limit() at a.c:3\n\
                 2:main() at a.c:9\n2:PMPI_Barrier() at ?:?\n";
    let counts = "0 :Node (64)\n1 :    .main (64)\n2 :        .PMPI_Barrier (63)\n2 :        .limit (1)\n";
    for (text, blamed) in [(tree, "17"), (ranks, "1"), (counts, "")] {
        fs::write(lab.path("tree.txt"), text).unwrap();
        let report = explain(&lab, "tree.txt");
        assert_eq!(report.blames(blamed).0["findings"][0]["frame"]["function"], "limit");
        assert_quotes(&lab, &report, "tree.txt");
    }
}
