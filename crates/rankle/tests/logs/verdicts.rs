//! Which message is the cause, and what is said of it.

use crate::{CATALOGUE, cases, expand, explain, shown};
use rankle_model::{Certainty, Kind};

#[test]
fn every_signature_wins_its_example() {
    assert_eq!([CATALOGUE.faults.clone(), CATALOGUE.try_examples()].concat(), [""; 0]);
}

#[test]
fn each_case_has_its_verdict() {
    let mut wrong = String::new();
    for case in cases() {
        let report = explain(&case.text);
        let is_right = match report.findings.first() {
            None => case.kind == "none" && report.outcome.contains(case.summary),
            Some(finding) => {
                let decisive = &finding.evidence[0];
                let quoted = decisive.line.and_then(|line| case.text.lines().nth(line as usize - 1));
                (finding.kind.name(), &*finding.ranks.to_string()) == (case.kind, case.ranks)
                    && decisive.text.contains(case.decisive)
                    && quoted == Some(&decisive.text)
                    && finding.summary.contains(case.summary)
                    && !finding.next_steps.is_empty()
                    && report.findings.len() == 1
            }
        };
        if !is_right {
            wrong += &format!("\n=== {}\n{}", case.name, shown(&report));
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn a_reason_on_a_later_line_is_quoted() {
    let abort = "application called MPI_Abort(MPI_COMM_WORLD, 1) - process 2";
    for log in [
        format!("ERROR in routine read_walls\nwall 7 has two owners\n{abort}\n"),
        format!("{abort}\nwall 7 cannot have two owners\n"),
        format!("wall 7 must not have two owners\nits faces:\nnorth\neast\nwest\ncannot go on\n{abort}\n"),
    ] {
        let report = shown(&explain(log));
        assert!(report.contains("two owners"), "{report}");
    }
}

fn at_time_limit(steps: &str) -> String {
    let end = "slurmstepd: error: *** JOB 4100 ON n01 CANCELLED AT 2026-03-01T14:00:00 DUE TO TIME LIMIT ***";
    shown(&explain(expand(&format!("{steps}\n{end}"))))
}

#[test]
fn a_time_limit_says_whether_the_output_had_stopped() {
    let stopped = at_time_limit("* 8 2026-03-01 10:4#:00 step #");
    assert!(stopped.contains("had stopped 3h13m before") && stopped.contains("probably hung"), "{stopped}");
    let working = at_time_limit("* 10 2026-03-01 13:5#:30 step #");
    assert!(working.contains("still writing 30s before") && !working.contains("probably hung"), "{working}");
    let brief = at_time_limit("* 2 2026-03-01 13:51:0# step #");
    assert!(brief.contains("last output was 8m59s before"), "{brief}");
    let slow = at_time_limit("* 4 2026-03-01 1#:10:00 step #");
    assert!(slow.contains("last output was 50m00s before") && !slow.contains("probably hung"), "{slow}");
    // These may count from the start of the job.
    for steps in ["* 8 [00:0#:00] step #", "* 8 step #"] {
        assert!(at_time_limit(steps).contains("cannot tell"), "{}", at_time_limit(steps));
    }
}

#[test]
fn repeats_are_counted_once() {
    let report = explain(expand("* 5000 #: free(): invalid pointer"));
    assert_eq!(report.findings.len(), 1);
    assert_eq!(report.findings[0].ranks.to_string(), "0-4999");
    assert!(
        shown(&report).contains("5000 times") && shown(&report).lines().count() < 12,
        "{}",
        shown(&report)
    );
}

#[test]
fn a_host_with_all_the_failures_stands_out() {
    let log = "srun: error: n07: tasks 24-27: Illegal instruction\n* 6 srun: error: n0#: task #: Terminated";
    let report = explain(expand(log));
    assert_eq!(report.findings[0].hosts, ["n07"]);
    assert!(
        shown(&report).contains("all 4 are on n07") && shown(&report).contains("--exclude=n07"),
        "{}",
        shown(&report)
    );
}

#[test]
fn each_step_that_fails_in_its_own_way_is_a_finding() {
    let log =
        "srun: error: n01: task 1: Segmentation fault\n* 300 step #\nsrun: error: n01: task 2: Out Of Memory";
    let kinds = Vec::from_iter(explain(expand(log)).findings.iter().map(|finding| finding.kind));
    assert_eq!(kinds, [Kind::InvalidMemoryAccess, Kind::HostOutOfMemory]);
}

#[test]
fn harmless_and_outlived_messages_are_warnings() {
    let log = "WARNING: There was an error initializing an OpenFabrics device.\n* 20 step #\n\
               ERROR: probe 4 is outside the domain\n* 20 step #";
    let report = explain(expand(log));
    assert_eq!((report.findings.len(), report.warnings.len()), (0, 2), "{}", shown(&report));
    assert!(report.outcome.ends_with("at line 42: step 19"), "{}", report.outcome);
}

#[test]
fn a_lost_peer_is_not_blamed_on_the_rank_that_tells() {
    let report = explain("3: recv from the coupler: Connection reset by peer\n");
    let finding = &report.findings[0];
    assert_eq!((finding.kind, finding.certainty), (Kind::NetworkError, Certainty::Possible));
    assert!(finding.ranks.is_empty(), "{}", shown(&report));
}

#[test]
fn a_backtrace_without_a_label_is_drawn_for_the_rank_that_the_launcher_names() {
    for last_words in ["", "wave: wave.c:40: advance: Assertion `dt > 0' failed: no step\n"] {
        let report = explain(format!(
            "{last_words}[n02:4105] *** Process received signal ***
[n02:4105] Signal: Aborted (6)
[n02:4105] [ 0] /lib64/libc.so.6(+0x3c050)[0x7f01aa43c050]
[n02:4105] [ 1] ./wave(advance+0x41)[0x401c41]
[n02:4105] [ 2] ./wave(main+0x90)[0x401290]
[n02:4105] *** End of error message ***
mpirun noticed that process rank 5 with PID 0 on node n02 exited on signal 6 (Aborted).
"
        ));
        let drawn = Vec::from_iter(report.paths.iter().map(|path| (path.ranks.to_string(), path.unranked)));
        assert_eq!(drawn, [("5".to_owned(), 0)], "{}", shown(&report));
    }
}

#[test]
fn a_message_is_found_at_the_end_of_an_overlong_line() {
    let report = explain(format!("{}srun: error: n01: task 1: Bus error\n", "[=====] ".repeat(200_000)));
    assert_eq!(report.findings[0].ranks.to_string(), "1");
    assert!(report.findings[0].evidence[0].text.len() <= 16 << 10);
    assert!(report.notes.iter().any(|note| note.contains("longer than 16 KiB")), "{:?}", report.notes);
}

#[test]
fn the_first_and_last_of_countless_wordings_are_kept() {
    let word = |number: usize| {
        String::from_iter(number.to_string().bytes().map(|digit| (digit + b'a' - b'0') as char))
    };
    let mut log = String::from_iter(
        (0..5000).map(|number| format!("ERROR: probe {} is lost\n{}", word(number), "ok\n".repeat(31))),
    );
    log += "ERROR: the last straw\napplication called MPI_Abort(MPI_COMM_WORLD, 1) - process 0\n";
    let report = explain(log);
    assert_eq!(report.findings[0].evidence[0].text, "ERROR: the last straw");
    assert_eq!(report.warnings[0].evidence[0].line, Some(1));
    assert!(
        report.notes.iter().any(|note| note.contains("too many different wordings")),
        "{:?}",
        report.notes
    );
}

#[test]
fn a_kind_from_common_words_or_a_bare_exit_code_is_only_possible() {
    let exit = "srun: error: n01: task 1: Exited with exit code 1";
    let certainty = |words: &str| explain(format!("{words}\n{exit}\n")).findings[0].certainty;
    assert_eq!(certainty("step 4"), Certainty::Possible);
    assert_eq!(certainty("mmap: Cannot allocate memory"), Certainty::Possible);
    assert_eq!(certainty("wall 7 cannot have two owners"), Certainty::Likely);
    assert_eq!(certainty("CUDA error: out of memory"), Certainty::Likely);
}

#[test]
fn an_unknown_complaint_just_before_the_cause_is_quoted() {
    let report = shown(&explain("halo: cannot map the east buffer\nfree(): invalid pointer\n"));
    assert!(report.contains("east buffer"), "{report}");
}

#[test]
fn the_columns_of_a_ci_log_change_nothing() {
    let log = "test\tRun\t2026-03-01T14:22:05.1234567Z  5: free(): invalid pointer\n";
    assert_eq!(explain(log).findings[0].ranks.to_string(), "5");
}

const STALL: &str = "hang: 2 ranks have waited 4s for rank 1, which sleeps in load (likely)
  --> io.c:9 in load   rank 1, host n1, pid 41
rankle: to see this again: rankle explain record\n";

#[test]
fn a_verdict_that_was_taken_back_is_a_warning() {
    let went_on = "warning: the job went on after 8s, so the hang above did not last\nstep 3\n";
    let other = STALL.replace("load", "save").replace("rank 1", "rank 0");
    for (log, standing, withdrawn) in [
        (format!("{STALL}{went_on}"), "", 1),
        (format!("{STALL}{went_on}{other}{went_on}"), "", 2),
        (format!("{STALL}{went_on}{other}"), "save", 1),
        (format!("{STALL}{went_on}{STALL}"), "load", 1),
        (format!("{STALL}{went_on}{other}{STALL}{went_on}"), "save", 1),
        (format!("{STALL}the next launch begins\n{other}{went_on}"), "load", 1),
    ] {
        let report = explain(log);
        let functions = report.findings.iter().map(|finding| finding.frame.as_ref().unwrap().name());
        let found = (String::from_iter(functions), report.warnings.len());
        assert_eq!(found, (standing.to_owned(), withdrawn), "{}", shown(&report));
    }
}

#[test]
fn a_verdict_after_a_warning_keeps_its_line() {
    let warning = "warning: rank 0's descriptors grow by 40 a second (possible)\n  --> rank 0, host n1\n";
    let report = explain(format!("{warning}{STALL}"));
    assert_eq!(report.findings[0].frame.as_ref().and_then(|frame| frame.line), Some(9), "{}", shown(&report));
}

#[test]
fn a_later_steps_backtrace_is_not_the_verdicts() {
    let traceback =
        "Traceback (most recent call last):\n  File \"plot.py\", line 1, in <module>\nKeyError: 'rho'\n";
    assert!(!explain(traceback).paths.is_empty());
    let report = explain(format!("{STALL}{traceback}"));
    assert!(report.findings[0].kind == Kind::Hang && report.paths.is_empty(), "{}", shown(&report));
}

#[test]
fn a_printed_abort_gets_only_its_own_last_words() {
    let abort =
        |rank| format!("ERROR: no mesh\napplication called MPI_Abort(MPI_COMM_WORLD, 1) - process {rank}\n");
    let verdict = "application-abort: rank 2 called MPI_Abort in give_up (proven)\n";
    for (log, has_words) in
        [(abort(2) + verdict, true), (abort(0) + verdict, false), (verdict.to_owned() + &abort(2), false)]
    {
        let report = explain(log);
        assert_eq!(report.findings[0].summary.ends_with("no mesh"), has_words, "{}", shown(&report));
    }
}

#[test]
fn a_printed_pid_stays_with_its_rank() {
    let report =
        explain("assertion: ranks 0-3 failed an assertion (proven)\n  --> rank 2, host n2, pid 41\n");
    assert_eq!(report.findings[0].process.as_deref(), Some("rank 2, host n2, pid 41"));
    assert_eq!(report.findings[0].ranks.to_string(), "0-3");
}

fn raised(function: &str, exception: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"a.py\", line 3, in {function}\n    go()\n{exception}\n"
    )
}

#[test]
fn an_exception_of_any_name_ends_its_traceback() {
    for exception in
        ["_queue.Empty", "http.client.RemoteDisconnected: Remote end closed", "InvalidToken: expired"]
    {
        let report = explain(raised("fetch", exception));
        let finding = report.findings.first().expect(exception);
        assert_eq!((finding.kind, finding.certainty), (Kind::UncaughtException, Certainty::Possible));
        assert!(finding.summary.contains(exception.split(':').next().unwrap()), "{}", finding.summary);
        assert_eq!(finding.frame.as_ref().and_then(|frame| frame.line), Some(3));
    }
    let link = "\nDuring handling of the above exception, another exception occurred:\n\n";
    let chain = explain([raised("fetch", "_queue.Empty"), raised("main", "mylib.NoData: none")].join(link));
    assert!(chain.findings[0].summary.contains("NoData"), "{}", shown(&chain));
    let interrupted = explain(raised("fetch", "Epoch: 3\nKeyError: 'rho'"));
    assert!(interrupted.findings[0].summary.contains("KeyError"), "{}", shown(&interrupted));
}

#[test]
fn a_logged_exception_may_have_been_caught() {
    let logged = format!("ERROR:root:no checkpoint\n{}", raised("load", "FileNotFoundError: no ckpt.pt"));
    assert_eq!(explain(&logged).findings[0].certainty, Certainty::Possible);
    let confirmed = explain(format!("{logged}srun: error: n1: task 0: Exited with exit code 1\n"));
    assert_eq!(confirmed.findings[0].certainty, Certainty::Likely);
    let epochs = String::from_iter((0..20).map(|epoch| format!("epoch {epoch}\n")));
    let report = explain(format!("{logged}{epochs}{}", raised("forward", "ZeroDivisionError: by zero")));
    assert!(report.findings[0].summary.contains("ZeroDivisionError"), "{}", shown(&report));
}

#[test]
fn a_fatal_exception_is_not_taken_for_a_logged_one() {
    let exception = raised("load", "FileNotFoundError: no data");
    let report = explain(format!("TORCH_NCCL_ASYNC_ERROR_HANDLING=1\n{exception}"));
    assert_eq!(report.findings[0].certainty, Certainty::Likely);
    let parent =
        raised("launch", "subprocess.CalledProcessError: Command 'train' returned non-zero exit status 1.");
    let report = explain(format!("ERROR:root:no data\n{exception}{}{parent}", "cleaning up\n".repeat(12)));
    assert!(report.findings[0].summary.contains("FileNotFoundError"), "{}", shown(&report));
}

#[test]
fn a_later_runs_success_clears_no_death() {
    let log = "srun: error: n1: task 3: Segmentation fault\nrankle: no failure, hang or slowdown seen; the record is post\n";
    assert_eq!(explain(log).findings[0].kind, Kind::InvalidMemoryAccess);
}
