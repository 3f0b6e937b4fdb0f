//! Bytes, terminals, signals and exit codes reach the job and the caller as they do without rankle.

use std::os::unix::process::CommandExt;

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

use crate::expect::{assert_all_processes_end, assert_mentions};
use crate::support::{Job, Lab, Mpi, Process, Stdout};

on_mpis!([openmpi, mpich]: stdin_reaches_rank_zero_and_its_code_comes_back);

/// With `--progress`, rankle has to read the output on its way. The second form has a rank's variables.
const RUNS: [&str; 3] = [
    "rankle run --",
    "rankle run --progress step --",
    "env PMI_RANK=0 PMI_SIZE=1 rankle run --out record --",
];

#[test]
fn bytes_are_unchanged() {
    let lab = Lab::new();
    let bytes: Vec<u8> = (0..1_000_003_u32).map(|i| (i.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    for run in RUNS {
        for stdout in [Stdout::File, Stdout::Pipe] {
            let mut job = Job::start(&lab, lab.shell(&format!("{run} cat")), stdout);
            job.feed(bytes.clone());
            assert!(job.wait().expect_code(0).bytes == bytes, "{run} changed what went to a {stdout:?}");
        }
    }
}

#[test]
fn stderr_gains_one_line_at_most() {
    let run = Lab::new().run("rankle run -- sh -c 'echo complaint >&2'").expect_code(0);
    let (ours, theirs): (Vec<_>, Vec<_>) = run.stderr.lines().partition(|line| line.starts_with("rankle: "));
    assert!(ours.len() <= 1 && theirs == ["complaint"] && run.stdout.is_empty(), "{}", run.transcript);
}

#[test]
fn terminal_stays_a_terminal() {
    let lab = Lab::new();
    for run in RUNS {
        let line = format!("{run} sh -c 'test -t 0 && test -t 1 && true </dev/tty && echo one && echo two'");
        let outcome = Job::start(&lab, lab.shell(&line), Stdout::Terminal).wait().expect_code(0);
        assert_eq!(outcome.stdout, "one\r\ntwo\r\n", "under {run}");
    }
}

#[test]
fn exit_code_is_the_jobs() {
    let lab = Lab::new();
    for run in RUNS {
        for code in [0, 1, 77, 255] {
            lab.run(&format!("{run} sh -c 'exit {code}'")).expect_code(code);
        }
        for signal in [SIGTERM, libc::SIGKILL] {
            lab.run(&format!("{run} sh -c 'kill -{signal} $$'")).expect_code(128 + signal);
        }
    }
    assert_all_processes_end(&lab);
}

#[test]
fn an_exit_code_that_nothing_explains_is_not_called_healthy() {
    let said = Lab::idle().run("rankle run -- sh -c 'exit 7'").stderr;
    assert!(said.contains("the job exited with code 7"), "{said}");
}

#[test]
fn command_that_cannot_start_gives_125() {
    let lab = Lab::new();
    for run in RUNS {
        assert_mentions(
            &lab.run(&format!("{run} ./no-such-program")).expect_code(125).stderr,
            &["no-such-program"],
        );
    }
}

fn stdin_reaches_rank_zero_and_its_code_comes_back(lab: &Lab, mpi: &Mpi) {
    let mut job =
        lab.start(&format!("rankle run -- {} sh -c 'read word; echo $word; exit 7'", mpi.launcher(1)));
    job.feed(b"hello\n".to_vec());
    assert_eq!(job.wait().expect_code(7).stdout, "hello\n");
}

fn signals_arrive_once(send: fn(Process, i32)) {
    let lab = Lab::new();
    let program = lab.build("signals.c", &[]);
    for run in RUNS {
        let job = lab.start(&format!("{run} {program}"));
        let mut expected = String::from("ready\n");
        job.until_printed(&expected);
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGTERM, SIGUSR2] {
            // The last always goes through rankle, so any duplicate of the others has arrived before it.
            let send = if signal == SIGUSR2 { Process::signal } else { send };
            send(job.process(), signal);
            let line = format!("caught {signal:02}\n");
            job.until_printed(&line);
            expected += &line;
        }
        assert_eq!(job.wait().expect_code(0).stdout, expected, "under {run}");
    }
}

#[test]
fn signals_to_the_pid_arrive_once() {
    signals_arrive_once(Process::signal);
}

#[test]
fn signals_to_the_process_group_arrive_once() {
    signals_arrive_once(Process::signal_group);
}

/// The masks of blocked and ignored signals that a command starts with.
fn inherited_signals(lab: &Lab, run: &str, unusual: bool) -> Vec<u64> {
    // Not through a shell, which would reset some of them.
    let mut command = lab.command("env");
    command.args(run.split_whitespace()).args(["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]);
    // SAFETY: the closure calls only async-signal-safe functions, on a set that it owns.
    unsafe {
        command.pre_exec(move || {
            if unusual {
                let mut set = std::mem::zeroed();
                libc::sigaddset(&mut set, SIGUSR1);
                libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
                for signal in [SIGHUP, SIGINT, libc::SIGPIPE, libc::SIGCHLD] {
                    libc::signal(signal, libc::SIG_IGN);
                }
            }
            Ok(())
        })
    };
    let stdout = Job::start(lab, command, Stdout::File).wait().expect_code(0).stdout;
    // The C library keeps signals 32 and 33 for itself.
    let masks = stdout.split_whitespace().filter_map(|word| u64::from_str_radix(word, 16).ok());
    masks.map(|mask| mask & !(0b11 << 31)).collect()
}

#[test]
fn ignored_and_blocked_signals_are_inherited() {
    let lab = Lab::new();
    for unusual in [false, true] {
        let plain = inherited_signals(&lab, "", unusual);
        assert_eq!(plain.len(), 2);
        for run in RUNS.into_iter().chain(["env RANKLE_DISABLE=1 rankle run --"]) {
            assert_eq!(inherited_signals(&lab, run, unusual), plain, "under {run}");
        }
    }
}

#[test]
fn job_gets_the_callers_descriptors_and_no_others() {
    let lab = Lab::new();
    let plain = lab.run("ls /proc/self/fd 7</dev/null").expect_code(0).stdout;
    assert_mentions(&plain, &["7\n"]);
    for run in RUNS {
        assert_eq!(lab.run(&format!("{run} ls /proc/self/fd 7</dev/null")).stdout, plain, "under {run}");
    }
}

#[test]
fn disabled_rankle_leaves_no_trace() {
    let lab = Lab::new();
    let run = lab.run("env RANKLE_DISABLE=1 rankle run -- env").expect_code(0);
    assert!(run.stdout == lab.run("env RANKLE_DISABLE=1 env").stdout, "the environment differs");
    assert_eq!(run.stderr, "");
    assert!(!lab.path("rankle-runs").exists());
}
