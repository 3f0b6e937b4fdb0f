//! Each hung example gets the right ranks, line and certainty, on each MPI.

use crate::expect::{RUN_AND_KILL, Report, assert_mentions, diagnose, headlines};
use crate::support::{Lab, Mpi, Process};

on_mpis!([openmpi, openmpi5, mpich, mpich4, standard_abi]: looping_rank, receive_cycle, lost_send, split_communicator);
on_mpis!([openmpi, openmpi5, mpich, standard_abi]: mismatched_collectives, wildcard_receive);
on_mpis!([openmpi, openmpi5, mpich]: early_finalize, stuck_library, fortran_mpif_h, fortran_use_mpi);
on_mpis!([openmpi5, mpich]: send_cycle, tag_mismatch, cpp);
// These verdicts do not depend on what the library does.
on_mpis!([openmpi]: mutex, looping_library);
on_mpis!(alone [openmpi]: slowdown);
on_mpis!([mpich]: file);
on_mpis!([openmpi5]: stopped_rank);
on_mpis!([openmpi, openmpi5, mpich, mpich4]: fortran_mpi_f08);
on_mpis!([openmpi, mpich, standard_abi]: waitall, persistent_requests);
on_mpis!([openmpi, mpich]: waitany, intercommunicator, testall, iprobe_between_naps, skipped_nonblocking_collective);
on_mpis!([any]: loop_around_a_helper);
on_mpis!([any]: sixteen_ranks, deadlock_needs_no_flags, threshold_is_learned, stacks_alone);
on_mpis!([any]: skipped_operation, looping_worker_among_finished_ones);
on_mpis!([any]: cancelled_before_the_threshold);
on_mpis!(alone [any]: slowdown_among_pollers);

/// Runs one mode of an example on four ranks. The mode also names the marked line.
#[track_caller]
fn blame(
    lab: &Lab,
    mpi: &Mpi,
    (source, mode): (&str, &str),
    ranks: &str,
    function: &str,
) -> (Report, String) {
    let (report, text) = diagnose(lab, &mpi.job(lab, 4, source, mode));
    report.blames(ranks).at(source, mode, function);
    (report, text)
}

fn looping_rank(lab: &Lab, mpi: &Mpi) {
    let (report, text) = blame(lab, mpi, ("hangs/solver.c", "limiter"), "2", "limit_slopes");
    assert_mentions(report.has("certainty", "likely").summary(), &["loops"]);
    assert_mentions(&text, &["MPI_Waitall"]);
    assert_mentions(&text, &["MPI_Allreduce"]);
}

fn loop_around_a_helper(lab: &Lab, mpi: &Mpi) {
    blame(lab, mpi, ("hangs/solver.c", "newton"), "2", "invert_pressure").0.has("certainty", "likely");
}

fn sixteen_ranks(lab: &Lab, mpi: &Mpi) {
    let (report, _) = diagnose(lab, &mpi.job(lab, 16, "hangs/solver.c", "limiter"));
    report.blames("2").at("hangs/solver.c", "limiter", "limit_slopes");
    let groups = report.0["groups"].as_array().unwrap();
    let mut found: Vec<_> = groups.iter().map(|g| (g["count"].as_u64(), g["ranks"].as_str())).collect();
    found.sort();
    assert_eq!(found, [(Some(1), Some("2")), (Some(2), Some("1,3")), (Some(13), Some("0,4-15"))]);
}

fn mutex(lab: &Lab, mpi: &Mpi) {
    let (report, text) = blame(lab, mpi, ("hangs/blocked.c", "mutex"), "2", "flush_log");
    report.has("certainty", "likely");
    assert_mentions(&text, &["mutex", "log_lock", "futex"]);
}

fn file(lab: &Lab, mpi: &Mpi) {
    let (report, text) = blame(lab, mpi, ("hangs/blocked.c", "file"), "2", "read_restart");
    report.has("certainty", "likely");
    assert_mentions(&text, &["restart.fifo"]);
}

fn stopped_rank(lab: &Lab, mpi: &Mpi) {
    let (report, _) = blame(lab, mpi, ("hangs/blocked.c", "stop"), "2", "wait_for_debugger");
    assert_mentions(report.has("certainty", "likely").summary(), &["stopped"]);
}

fn receive_cycle(lab: &Lab, mpi: &Mpi) {
    blame(lab, mpi, ("hangs/cycle.c", "receive"), "1-3", "receive_first").0.has("certainty", "proven");
}

fn send_cycle(lab: &Lab, mpi: &Mpi) {
    blame(lab, mpi, ("hangs/cycle.c", "send"), "1-3", "send_first").0.has("certainty", "proven");
}

fn split_communicator(lab: &Lab, mpi: &Mpi) {
    blame(lab, mpi, ("hangs/cycle.c", "split"), "1,3", "swap_within_half").0.has("certainty", "proven");
}

fn lost_send(lab: &Lab, mpi: &Mpi) {
    blame(lab, mpi, ("hangs/unmatched.c", "poll"), "1-2", "poll_for_particles").0.has("certainty", "likely");
}

fn tag_mismatch(lab: &Lab, mpi: &Mpi) {
    blame(lab, mpi, ("hangs/unmatched.c", "tag"), "1-2", "receive_particles").0.has("certainty", "proven");
}

fn wildcard_receive(lab: &Lab, mpi: &Mpi) {
    blame(lab, mpi, ("hangs/unmatched.c", "wildcard"), "2", "receive_from_anyone");
}

fn skipped_send(lab: &Lab, mpi: &Mpi, mode: &str, function: &str, certainty: &str) {
    blame(lab, mpi, ("hangs/requests.c", mode), "1-2", function).0.has("certainty", certainty);
}

fn waitall(lab: &Lab, mpi: &Mpi) {
    skipped_send(lab, mpi, "waitall", "exchange_on_ring", "proven");
}

fn persistent_requests(lab: &Lab, mpi: &Mpi) {
    skipped_send(lab, mpi, "persistent", "exchange_on_ring", "proven");
}

fn waitany(lab: &Lab, mpi: &Mpi) {
    skipped_send(lab, mpi, "waitany", "collect", "proven");
}

fn testall(lab: &Lab, mpi: &Mpi) {
    skipped_send(lab, mpi, "testall", "collect", "likely");
}

fn iprobe_between_naps(lab: &Lab, mpi: &Mpi) {
    skipped_send(lab, mpi, "iprobe", "nap_until_message", "likely");
}

fn intercommunicator(lab: &Lab, mpi: &Mpi) {
    skipped_send(lab, mpi, "inter", "couple", "proven");
}

fn skipped_nonblocking_collective(lab: &Lab, mpi: &Mpi) {
    diagnose(lab, &mpi.job(lab, 4, "hangs/requests.c", "ibcast")).0.blames("1").has("certainty", "proven");
}

fn mismatched_collectives(lab: &Lab, mpi: &Mpi) {
    blame(lab, mpi, ("hangs/collectives.c", "mismatch"), "2", "write_error_dump")
        .0
        .has("certainty", "proven");
}

fn skipped_operation(lab: &Lab, mpi: &Mpi) {
    for mode in ["reduce", "allreduce", "exchange"] {
        diagnose(lab, &mpi.job(lab, 4, "hangs/skipped.c", mode)).0.blames("2").has("certainty", "proven");
    }
}

fn looping_worker_among_finished_ones(lab: &Lab, mpi: &Mpi) {
    let (report, _) = blame(lab, mpi, ("hangs/skipped.c", "result"), "2", "iterate");
    assert_eq!(report.0["findings"].as_array().unwrap().len(), 1, "{:#}", report.0);
}

fn early_finalize(lab: &Lab, mpi: &Mpi) {
    blame(lab, mpi, ("hangs/collectives.c", "finalize"), "2", "give_up").0.has("certainty", "proven");
}

fn nobody_to_blame(lab: &Lab, mpi: &Mpi, mode: &str) {
    let transport = mpi.build(lab, "hangs/toy_transport.c", &["-shared"]);
    let program = mpi.build(lab, "hangs/network.c", &[&transport]);
    let (report, _) = diagnose(lab, &format!("{} {program} {mode}", mpi.launcher(4)));
    assert_mentions(report.blames("").summary(), &[mode]);
    assert_mentions(report.summary(), &["toy_transport"]);
}

fn stuck_library(lab: &Lab, mpi: &Mpi) {
    nobody_to_blame(lab, mpi, "stuck");
}

fn looping_library(lab: &Lab, mpi: &Mpi) {
    nobody_to_blame(lab, mpi, "looping");
}

fn slowdown(lab: &Lab, mpi: &Mpi) {
    crawls(lab, mpi, "8");
}

fn slowdown_among_pollers(lab: &Lab, mpi: &Mpi) {
    crawls(lab, mpi, "8 poll");
}

fn crawls(lab: &Lab, mpi: &Mpi, arguments: &str) {
    let job = mpi.job(lab, 4, "hangs/slowdown.c", arguments);
    let run = lab.run(&format!("{RUN_AND_KILL} -- {job}")).expect_code(0);
    assert!(run.stdout.contains("done"), "{}", run.transcript);
    assert!(
        matches!(headlines(&run.stderr)[..], [line] if line.starts_with("slowdown: ")),
        "{}",
        run.transcript
    );
    Report::of_record(lab).has("kind", "slowdown").has("ranks", "2");
}

fn cpp(lab: &Lab, mpi: &Mpi) {
    blame(lab, mpi, ("hangs/field.cpp", ""), "1-2", "mesh::Field<double>::exchange")
        .0
        .has("certainty", "proven");
}

fn fortran(lab: &Lab, mpi: &Mpi, flags: &[&str]) {
    let program = mpi.build(lab, "hangs/ocean.F90", flags);
    let (report, text) = diagnose(lab, &format!("{} {program}", mpi.launcher(4)));
    report.blames("1-2").at("hangs/ocean.F90", "", "swap_levels").has("certainty", "proven");
    assert!(!text.contains("_MOD_"), "a name is still mangled:\n{text}");
}

fn fortran_mpif_h(lab: &Lab, mpi: &Mpi) {
    fortran(lab, mpi, &["-DMPIF_H"]);
}

fn fortran_use_mpi(lab: &Lab, mpi: &Mpi) {
    fortran(lab, mpi, &["-DUSE_MPI"]);
}

fn fortran_mpi_f08(lab: &Lab, mpi: &Mpi) {
    fortran(lab, mpi, &[]);
}

/// The deadline is below the least learned threshold, so only the proof can have caused the report.
fn deadlock_needs_no_flags(lab: &Lab, mpi: &Mpi) {
    let job = lab.start(&format!("rankle run -- {}", mpi.job(lab, 4, "hangs/cycle.c", "receive"))).allow(50);
    job.until_reported();
    assert_mentions(headlines(&job.stderr())[0], &["(proven)"]);
    assert_eq!(lab.running("cycle").len(), 4, "nobody asked for the job to be ended");
}

/// The deadline is far below the ten minutes that apply until a rhythm is known.
fn threshold_is_learned(lab: &Lab, mpi: &Mpi) {
    let job =
        lab.start(&format!("rankle run -- {}", mpi.job(lab, 4, "hangs/solver.c", "limiter 8"))).allow(150);
    job.until_reported();
    assert_mentions(headlines(&job.stderr())[0], &["limit_slopes"]);
}

/// The early examination is silent, so the test watches for the thread that takes the stacks.
fn cancelled_before_the_threshold(lab: &Lab, mpi: &Mpi) {
    let job =
        lab.start(&format!("rankle run --out record -- {}", mpi.job(lab, 4, "hangs/blocked.c", "mutex")));
    let sampling = |thread: &Process| thread.status("Name") == "sampler";
    let resting = |thread: &Process| !sampling(thread) && thread.status("State").starts_with('S');
    job.until("the early examination", || job.process().threads().iter().any(sampling).then_some(()));
    job.until("its end", || job.process().threads().iter().all(resting).then_some(()));
    assert_eq!(headlines(&job.stderr()), [""; 0]);
    job.process().signal(libc::SIGTERM);
    let run = job.wait();
    assert_eq!(headlines(&run.stderr).len(), 1, "{}", run.transcript);
    Report::of_record(lab)
        .blames("2")
        .at("hangs/blocked.c", "mutex", "flush_log")
        .has("certainty", "possible");
}

fn stacks_alone(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 4, "hangs/blocked.c", "mutex");
    let run = lab.start(&format!("{RUN_AND_KILL} --no-probe -- {job}")).allow(90).wait().expect_code(124);
    assert_mentions(&run.stderr, &["no probe data"]);
    Report::of_record(lab).blames("2").at("hangs/blocked.c", "mutex", "flush_log");
}
