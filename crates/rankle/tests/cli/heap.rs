//! `--check-heap`. A program's first few blocks from each call site are always guarded, so no test here
//! depends on luck.

use crate::expect::{Report, assert_healthy, assert_mentions, marked_line};
use crate::support::{Lab, Mpi, have, on_path};

const CHECK: &str = "rankle run --out record --check-heap";
const EXAMPLE: &str = "crashes/heap.c";

on_mpis!([openmpi, mpich]: overflow, use_after_free, a_healthy_job_is_unchanged);
on_mpis!([any]: large_and_aligned_blocks, misuse_found_at_the_free, under_the_launcher);

/// Runs a command that must fail, and gives the verdict.
#[track_caller]
fn verdict(lab: &Lab, line: &str, ranks: &str) -> Report {
    let _ = std::fs::remove_dir_all(lab.path("record"));
    let run = lab.run(line);
    assert!(!run.status.success() && run.stderr.contains("heap-corruption: "), "{}", run.transcript);
    let report = Report::of_record(lab);
    report.finds("heap-corruption", ranks);
    report
}

#[track_caller]
fn misuse(lab: &Lab, mpi: &Mpi, mode: &str) -> Report {
    verdict(lab, &format!("{CHECK} -- {}", mpi.job(lab, 3, EXAMPLE, mode)), "1")
}

/// Checks that the evidence has what was done to the block, at the marked line.
#[track_caller]
fn assert_evidence(report: &Report, what: &str, file: &str, marker: &str) {
    let place = format!("{}:{}", file.rsplit('/').next().unwrap(), marked_line(file, marker));
    assert_mentions(&report.0["findings"][0]["evidence"].to_string(), &[&format!("{what} at {place}")]);
}

fn overflow(lab: &Lab, mpi: &Mpi) {
    let report = misuse(lab, mpi, "overflow");
    report.at(EXAMPLE, "fill", "fill");
    assert_evidence(&report, "allocated in new_field", EXAMPLE, "allocation");
}

fn use_after_free(lab: &Lab, mpi: &Mpi) {
    let report = misuse(lab, mpi, "use-after-free");
    report.at(EXAMPLE, "fill", "fill");
    assert_evidence(&report, "allocated in new_field", EXAMPLE, "allocation");
    assert_evidence(&report, "freed in discard", EXAMPLE, "free");
}

fn large_and_aligned_blocks(lab: &Lab, mpi: &Mpi) {
    for (mode, what, marker) in
        [("large", "allocated in new_field", "allocation"), ("aligned", "allocated in step", "aligned")]
    {
        assert_evidence(misuse(lab, mpi, mode).at(EXAMPLE, "fill", "fill"), what, EXAMPLE, marker);
    }
}

fn misuse_found_at_the_free(lab: &Lab, mpi: &Mpi) {
    for mode in ["padding", "double-free"] {
        assert_evidence(&misuse(lab, mpi, mode), "allocated in new_field", EXAMPLE, "allocation");
    }
}

fn under_the_launcher(lab: &Lab, mpi: &Mpi) {
    let program = mpi.build(lab, EXAMPLE, &[]);
    lab.run(&format!("{} {CHECK} -- {program} overflow", mpi.launcher(2)));
    Report::of_record(lab).finds("heap-corruption", "1").at(EXAMPLE, "fill", "fill");
}

fn a_healthy_job_is_unchanged(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 4, "healthy/api.c", "");
    assert_healthy(lab, lab.run(&format!("{CHECK} -- {job}")));
}

#[test]
fn nothing_is_guarded_without_the_flag() {
    let lab = Lab::new();
    let maps =
        |flag: &str| lab.run(&format!("rankle run {flag} -- cat /proc/self/maps")).expect_code(0).stdout;
    assert!(!maps("").contains("rankle-probe-heap-") && maps("--check-heap").contains("rankle-probe-heap-"));
}

#[test]
fn new_and_allocate_are_guarded() {
    for (compiler, file, function) in
        [("g++", "overflow.cpp", "main"), ("gfortran", "overflow.F90", "overflow")]
    {
        if have(on_path(compiler), compiler) {
            let lab = Lab::new();
            let program = lab.build_with(lab.command(compiler), file, &[]);
            let report = verdict(&lab, &format!("{CHECK} -- {program}"), "0");
            report.at(file, "write", function);
            assert_evidence(&report, &format!("allocated in {function}"), file, "allocation");
        }
    }
}

#[test]
fn every_function_keeps_its_contract_across_threads_and_forks() {
    let lab = Lab::new();
    let program = lab.build("allocations.c", &["-w"]);
    assert_healthy(&lab, lab.run(&format!("{CHECK} -- {program}")));
    lab.run(&format!("prlimit --as=4000000000 {CHECK} -- {program}")).expect_code(0);
}

#[test]
fn another_allocator_gets_only_its_own_blocks() {
    let lab = Lab::new();
    let (program, library) = (lab.build("allocations.c", &["-w"]), lab.build("allocator.c", &["-shared"]));
    let run = assert_healthy(&lab, lab.run(&format!("env LD_PRELOAD={library} {CHECK} -- {program}")));
    assert_mentions(&run.stdout, &["the other allocator served"]);
    verdict(&lab, &format!("env LD_PRELOAD={library} {CHECK} -- {program} underflow"), "0");

    // An executable's own comes first, and this one leaves some of the functions to the C library.
    let own = crate::support::source("allocator.c").display().to_string();
    let program = lab.build("allocations.c", &["-w", "-DPARTIAL", &own]);
    lab.run(&format!("{CHECK} -- {program}")).expect_code(0);
}

#[test]
fn long_lived_blocks_leave_room_and_few_mappings() {
    let lab = Lab::new();
    let program = lab.build("allocations.c", &["-w"]);
    let run = lab.run(&format!("{CHECK} -- {program} crowded"));
    Report::of_record(&lab).finds("heap-corruption", "0").at("allocations.c", "", "write_at");
    let added: u32 =
        run.stdout.split(' ').nth(1).and_then(|count| count.parse().ok()).expect(&run.transcript);
    let most: u32 = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap();
    assert!(added > 100 && added < most / 20, "{added} mappings");
}
