//! Rules of precedence among failures, on scenes that are made up.

use super::with_failures;
use crate::Detail;
use rankle_model::{
    Cause, Certainty, Failure, Kind, Oom, Phase, RankState, Report, Scene, Sender, Signal, Snapshot,
};

fn scene(rank: u32, at: f64, cause: Cause) -> Scene {
    let state = RankState { rank, pid: rank + 1, phase: Phase::Running, ..RankState::default() };
    let failure = Failure { rank, pid: rank + 1, at: 1000.0 + at, cause, ..Failure::default() };
    let snapshot = Snapshot { host: format!("n{}", rank / 16), ranks: vec![state], ..Snapshot::default() };
    Scene { step: 7, at: failure.at, size: 4096, failures: vec![failure], snapshot, ..Scene::default() }
}

fn signal(number: i32) -> Cause {
    Cause::Signal(Signal { number, code: 1, address: Some(1 << 40), ..Signal::default() })
}

fn teardown() -> Cause {
    let sender = Some(Sender { launcher: true, ..Sender::default() });
    Cause::Signal(Signal { number: 15, sender, ..Signal::default() })
}

fn killed(oom: bool) -> Cause {
    Cause::Vanished { signal: Some(9), oom: oom.then(Oom::default) }
}

fn report(scenes: &[Scene]) -> Report {
    with_failures(Report::default(), scenes, &[], Some(1), Detail::Folded)
}

fn verdicts(scenes: &[Scene]) -> Vec<(Kind, String)> {
    report(scenes).findings.iter().map(|finding| (finding.kind, finding.ranks.to_string())).collect()
}

#[test]
fn thousands_that_fail_alike_are_one_short_finding() {
    let mut scenes: Vec<Scene> = (1..4001).map(|rank| scene(rank, rank as f64 * 1e-4, signal(11))).collect();
    scenes.extend([scene(0, 1.0, teardown()), scene(4001, 0.9, signal(8))]);
    assert_eq!(verdicts(&scenes), [(Kind::InvalidMemoryAccess, "1-4000".to_owned())]);
    let report = report(&scenes);
    assert!(
        report.findings[0].evidence.len() == 3 && report.paths.len() <= 3,
        "{:?}",
        report.findings[0].evidence
    );
}

#[test]
fn the_earlier_failure_wins_whichever_node_wrote_first() {
    let scenes = [scene(40, 0.5, signal(11)), scene(3, 0.2, signal(8))];
    assert_eq!(verdicts(&scenes), [(Kind::ArithmeticError, "3".to_owned())]);
}

#[test]
fn a_clock_is_set_right_by_the_file_system_or_by_mpi_init() {
    let first = |ahead: f64, init: (f64, f64)| {
        let mut scenes = [scene(3, 0.5, signal(11)), scene(20, 9.0, teardown()), scene(40, 60.2, signal(8))];
        scenes.iter_mut().for_each(|scene| scene.clock.init = Some((100.0, 104.0)));
        scenes[2].clock = rankle_model::Clock { ahead, init: Some(init) };
        verdicts(&scenes)[0].1.clone()
    };
    assert_eq!(first(60.0, (160.0, 164.0)), "40", "the file system has seen it");
    assert_eq!(first(0.0, (160.0, 164.0)), "40", "it takes the nodes' word for the time");
    assert_eq!(first(0.0, (101.0, 164.0)), "3", "a node that is slow to start has no skew");
}

#[test]
fn an_exit_after_a_checkpoint_signal_is_planned_if_most_leave_alike_and_none_complains() {
    let findings = |change: &dyn Fn(&mut [Scene])| {
        let exit = |rank, at| scene(rank, at, Cause::Exit { code: 1 });
        let mut scenes = [exit(3, 0.0), exit(4, 0.1), scene(40, 0.5, killed(false))];
        scenes[0].failures[0].summons = Some((10, 980.0));
        change(&mut scenes);
        verdicts(&scenes).len()
    };
    assert_eq!(findings(&|_| ()), 0);
    assert_eq!(
        findings(&|scenes| scenes[0].failures[0].stderr = vec!["ckpt.h5: No space left on device".into()]),
        1
    );
    assert_eq!(findings(&|scenes| scenes[1].failures[0].cause = teardown()), 1, "it alone exited");
    assert_eq!(findings(&|scenes| scenes[0].failures[0].summons = Some((10, 100.0))), 1, "long ago");
    assert_eq!(
        findings(&|scenes| scenes[0].failures[0].summons = Some((15, 999.0))),
        1,
        "SIGTERM to one rank"
    );
    let in_another_step = |scenes: &mut [Scene]| {
        (scenes[0].step, scenes[0].failures[0].cause) = (6, Cause::Exit { code: 0 });
        scenes[2].failures[0].cause = Cause::Exit { code: 1 };
    };
    assert_eq!(findings(&in_another_step), 1);
}

#[test]
fn a_launch_that_a_successful_script_has_killed_is_only_a_warning() {
    let scenes = [scene(0, 0.0, killed(false)), scene(40, 0.01, killed(false))];
    let report = with_failures(Report::default(), &scenes, &[], Some(0), Detail::Folded);
    assert_eq!((report.findings.len(), report.warnings.len()), (0, 1));
}

#[test]
fn what_follows_the_ending_of_a_hung_step_is_no_failure() {
    let kill = Scene { step: 7, at: 1000.0, signal: Some(15), ends_hang: true, ..Scene::default() };
    assert_eq!(verdicts(&[kill.clone(), scene(3, 0.2, signal(6))]), []);
    assert_eq!(verdicts(&[kill, scene(3, -9.0, signal(6))]).len(), 1);
}

#[test]
fn the_ending_of_a_hung_step_excuses_no_abort_of_the_next() {
    let kill = Scene { step: 6, at: 1000.0, signal: Some(15), ends_hang: true, ..Scene::default() };
    assert_eq!(verdicts(&[kill.clone(), scene(3, 2.0, Cause::Abort { code: 3 })]).len(), 1);
    assert_eq!(verdicts(&[kill, scene(3, 13.0, killed(false))]), []);
}

#[test]
fn a_hang_comes_before_the_failures_of_later_steps_and_of_its_script() {
    for step in [0, 7] {
        let scenes = [Scene { step, ..scene(0, 0.0, signal(11)) }];
        let hang = rankle_model::Finding { kind: Kind::Hang, ..report(&scenes).findings.remove(0) };
        let stall = Report { findings: vec![hang], step: Some(6), at: Some(990.0), ..Report::default() };
        let findings = with_failures(stall, &scenes, &[], None, Detail::Folded).findings;
        assert_eq!((findings[0].kind, findings.len()), (Kind::Hang, 2));
        assert!(findings[1].summary.starts_with("after the hang, "), "{findings:?}");
    }
}

#[test]
fn a_command_that_the_script_got_over_explains_no_hang() {
    let mut command = Scene { step: 0, size: 1, ..scene(0, 0.0, signal(11)) };
    let hang = rankle_model::Finding { kind: Kind::Hang, ..report(&[command.clone()]).findings.remove(0) };
    command.failures[0].child = true;
    let stall = Report { findings: vec![hang.clone()], step: Some(6), at: Some(1010.0), ..Report::default() };
    let report = with_failures(stall, &[command], &[], None, Detail::Folded);
    assert_eq!((report.findings, report.warnings.len()), (vec![hang], 1));
}

#[test]
fn a_crash_explains_a_hang_only_in_its_own_launch() {
    let scenes = [scene(3, 0.0, signal(11))];
    let hang = rankle_model::Finding { kind: Kind::Hang, ..report(&scenes).findings.remove(0) };
    let findings = |step| {
        let stall =
            Report { findings: vec![hang.clone()], step: Some(step), at: Some(2000.0), ..Report::default() };
        with_failures(stall, &scenes, &[], None, Detail::Folded).findings.len()
    };
    assert_eq!((findings(7), findings(8)), (1, 2));
}

#[test]
fn a_hang_is_told_before_or_after_the_crash_as_it_came() {
    let scenes = [scene(3, 0.0, signal(11))];
    let hang = rankle_model::Finding { kind: Kind::Hang, ..report(&scenes).findings.remove(0) };
    for (at, words) in [(990.0, "before that, the job had hung"), (1010.0, "then the job hung")] {
        let stall = Report { findings: vec![hang.clone()], at: Some(at), ..Report::default() };
        let evidence = with_failures(stall, &scenes, &[], None, Detail::Folded).findings.remove(0).evidence;
        assert!(evidence.last().unwrap().text.starts_with(words), "{evidence:?}");
    }
}

#[test]
fn a_teardown_that_a_slow_clock_puts_first_is_no_cause() {
    let scenes = [scene(40, -0.5, killed(false)), scene(41, -60.0, teardown()), scene(3, 0.0, signal(11))];
    assert_eq!(verdicts(&scenes), [(Kind::InvalidMemoryAccess, "3".to_owned())]);
}

#[test]
fn an_oom_kill_outranks_the_kills_around_it() {
    let scenes = [scene(0, 0.0, killed(false)), scene(5, 0.3, killed(true))];
    assert_eq!(verdicts(&scenes), [(Kind::HostOutOfMemory, "5".to_owned())]);
}

#[test]
fn a_kill_is_only_possible_when_others_died_with_it() {
    let certainty =
        |gap| report(&[scene(5, 0.0, killed(false)), scene(0, gap, killed(false))]).findings[0].certainty;
    assert_eq!((certainty(0.001), certainty(1.0)), (Certainty::Possible, Certainty::Likely));
}

#[test]
fn a_rank_that_reports_a_lost_peer_is_not_blamed() {
    let raising = |exception: &str| {
        let mut scene = scene(0, 0.0, Cause::Exit { code: 1 });
        scene.failures[0].stderr = vec!["  File \"a.py\", line 1, in step".to_owned(), exception.to_owned()];
        scene
    };
    let victim = raising("RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer");
    let own = raising("ConnectionRefusedError: [Errno 111] Connection refused");
    assert_eq!(verdicts(&[own, scene(9, 0.1, killed(false))]), [(Kind::UncaughtException, "0".to_owned())]);
    assert_eq!(verdicts(std::slice::from_ref(&victim)), [(Kind::NetworkError, String::new())]);
    assert_eq!(verdicts(&[victim, scene(9, 0.1, killed(false))]), [(Kind::Killed, "9".to_owned())]);
}

#[test]
fn a_cancelled_or_merely_sloppy_job_has_not_failed() {
    let cancel = Scene { at: 1000.0, signal: Some(15), ..Scene::default() };
    assert_eq!(
        verdicts(&[cancel.clone(), scene(0, 1.0, Cause::Exit { code: 1 }), scene(1, 30.0, killed(false))]),
        []
    );
    assert_eq!(verdicts(&[scene(0, 0.0, teardown()), scene(1, 1.0, killed(false))]), []);
    assert_eq!(
        verdicts(&[scene(0, 0.0, Cause::Exit { code: 0 }), scene(1, 0.1, Cause::Exit { code: 0 })]),
        []
    );
    assert_eq!(verdicts(&[cancel, scene(2, 1.0, signal(11))]), [(Kind::InvalidMemoryAccess, "2".to_owned())]);
}

#[test]
fn a_failure_that_is_retried_is_a_warning() {
    let mut first = scene(1, 0.0, Cause::Exit { code: 1 });
    first.failures[0].retried = true;
    let report = report(&[first]);
    assert_eq!((report.findings.len(), report.warnings.len()), (0, 1));
}

#[test]
fn a_checkpoint_signal_excuses_an_exit_and_no_abort() {
    let checkpoint = Scene { at: 1000.0, signal: Some(10), ..Scene::default() };
    let exit = |rank| scene(rank, 3.0, Cause::Exit { code: 85 });
    assert_eq!(verdicts(&[checkpoint.clone(), exit(1), exit(2)]), []);
    let abort = scene(1, 3.0, Cause::Abort { code: 7 });
    assert_eq!(verdicts(&[checkpoint, abort]), [(Kind::ApplicationAbort, "1".to_owned())]);
}

#[test]
fn a_traceback_that_the_rank_got_over_is_not_its_failure() {
    let mut abort = scene(1, 0.0, Cause::Abort { code: 1 });
    abort.failures[0].stderr =
        vec!["  File \"a.py\", line 1, in step".to_owned(), "ImportError: x".to_owned()];
    assert_eq!(verdicts(&[abort.clone()])[0].0, Kind::UncaughtException);
    abort.failures[0].stale = 2;
    assert_eq!(verdicts(&[abort])[0].0, Kind::ApplicationAbort);
}

#[test]
fn cores_that_differ_do_not_prove_which_came_first() {
    let mut cores = [scene(0, -1000.0, signal(11)), scene(1, -1000.0, signal(11))];
    assert_eq!(report(&cores).findings[0].certainty, Certainty::Proven);
    cores[1] = scene(1, -1000.0, signal(8));
    assert_eq!(report(&cores).findings[0].certainty, Certainty::Possible);
}
