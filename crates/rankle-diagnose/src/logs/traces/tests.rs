use super::*;
use crate::Detail;
use rankle_model::Frame;
use rankle_model::log::{Place, Role, Scope, Sighting, Speaker};

/// Frames as `module:function`, innermost first as most logs have them.
fn trace(frames: &str) -> Trace {
    let frame = |(address, text): (u64, &str)| {
        let (module, function) = text.split_once(':').unwrap_or((text, ""));
        let function = Some(function.to_owned()).filter(|name| !name.is_empty());
        Frame { module: module.into(), function, start: address, address, ..Frame::default() }
    };
    let mut frames = Vec::from_iter((0..).zip(frames.split(' ')).map(frame));
    frames.reverse();
    Trace { frames, ..Trace::default() }
}

fn blamed(frames: &str) -> Option<String> {
    let trace = trace(frames);
    own_frame(&trace).map(|own| trace.frames[own].name())
}

const ENTRY: &str = "libc.so.6 libc.so.6:__libc_start_main app";

#[test]
fn handlers_and_aborts_are_passed_over_even_without_names() {
    for (frames, expected) in [
        ("libc.so.6 app:step app:main", Some("step")),
        ("libc.so.6 app app", Some("app+0x1")),
        ("app app app libpthread.so.0 app app", Some("app+0x4")),
        ("app:for__signal_handl libpthread.so.0 libmpi.so.12:PMPI_Wait app:halo", Some("halo")),
        ("app:my_print_stack app:on_signal libc.so.6 app:step", Some("step")),
        ("libc.so.6 app:compare libc.so.6 libc.so.6:qsort_r app:sort", Some("compare")),
        ("libc.so.6 app libc.so.6 libc.so.6:qsort_r app:sort", Some("app+0x1")),
        ("libc.so.6 libc.so.6:gsignal libc.so.6:abort libc.so.6 app app:main", Some("app+0x4")),
        ("libc.so.6 libc.so.6:abort app libc.so.6 libc.so.6:qsort_r app:sort", Some("app+0x2")),
        ("app:amrex::BLBackTrace::handler app:amrex::Abort app:evolve", Some("evolve")),
        ("app:CmiAbortHelper app app:Piece::walk app:CsdScheduler app:main", Some("Piece::walk")),
        ("app:CmiAbortHelper app app libstdc++.so.6 libstdc++.so.6 app:grow", Some("grow")),
        ("app:CmiAbortHelper app app:CmiCopyMsg app app:CsdScheduler app app:ConverseInit app:main", None),
        (":getenv :strerror :ucs_sysv_alloc :PMPI_Send :halo :main", Some("halo")),
        ("libnuma.so.1:numa_alloc libmpi.so.40:PMPI_Send app:halo app:main", Some("halo")),
        ("app:add_cells libmpi.so.40:PMPI_Reduce app:main", Some("add_cells")),
        (": : : :heat :main", Some("heat")),
        ("libc.so.6 libmpi.so.40:opal_progress", None),
    ] {
        assert_eq!(blamed(&format!("{frames} {ENTRY}")).as_deref(), expected, "{frames}");
    }
    assert_eq!(blamed(": : :"), None);
    assert_eq!(blamed("app:CmiAbortHelper app app libstdc++.so.6 libstdc++.so.6"), None);
}

#[test]
fn python_blames_the_users_code_before_a_packages() {
    let python = |files: &[&str]| {
        let frame = |file: &&str| Frame {
            file: Some(file.to_string()),
            function: Some("f".into()),
            python: true,
            ..Frame::default()
        };
        own_frame(&Trace { frames: files.iter().map(frame).collect(), ..Trace::default() })
    };
    let (package, library) = ("/e/lib/python3.11/site-packages/h5py/a.py", "/e/lib/python3.11/json/a.py");
    assert_eq!(python(&["<frozen runpy>", "run.py", package, "mpi4py/MPI/Comm.pyx"]), Some(1));
    assert_eq!(python(&["<frozen runpy>", package, library]), Some(1));
    assert_eq!(python(&["run.py", "solver.py"]), Some(1));
}

#[test]
fn the_phase_is_read_outside_the_handler() {
    assert_eq!(phase(&trace("libc.so.6 libmpi.so.40:PMPI_Init_thread app:main")), Some("in MPI_Init"));
    assert_eq!(phase(&trace("libc.so.6 app:drop libc.so.6 libc.so.6:exit app:main")), Some("at shutdown"));
    assert_eq!(phase(&trace("libc.so.6:exit app:for__signal_handl libc.so.6 app:main")), None);
}

fn rank(rank: Option<u32>) -> Speaker {
    Speaker { rank, ..Speaker::default() }
}

fn event(role: Role, line: u64, speaker: Option<u32>) -> Event {
    let place = Place { source: 0, line };
    Event {
        identity: line,
        signature: 0,
        producer: String::new(),
        role,
        scope: Scope::Exact,
        kind: None,
        says: String::new(),
        advice: Vec::new(),
        fields: Default::default(),
        signal: (role == Role::Teardown).then_some(15),
        quotes: Vec::new(),
        first: place,
        last: place,
        remarks_before: (0, 0),
        time: None,
        count: 1,
        speakers: vec![rank(speaker)],
        peers: Vec::new(),
        context: Vec::new(),
    }
}

fn seen(function: &str, line: u64, speaker: Option<u32>) -> Trace {
    let sighting = Sighting { speaker: rank(speaker), place: Place { source: 0, line }, last_line: line + 4 };
    Trace { sightings: vec![sighting], ..trace(&format!("libc.so.6 app:{function} app:main {ENTRY}")) }
}

/// The function blamed for the first event.
fn tied(events: Vec<Event>, traces: Vec<Trace>) -> Option<String> {
    let log = Log { events, traces, ..Log::default() };
    of(&log.events[0], &log).and_then(|trace| Some(trace.frames[own_frame(trace)?].name()))
}

#[test]
fn a_message_gets_its_own_backtrace_or_none() {
    let (own, fatal) = (Some("own".to_owned()), |line, speaker| event(Role::Fatal, line, speaker));
    let term = |line, speaker| event(Role::Teardown, line, speaker);
    assert_eq!(
        tied(vec![fatal(1, Some(3))], vec![seen("other", 2, Some(4)), seen("own", 900, Some(3))]),
        own
    );
    assert_eq!(tied(vec![fatal(1, None), event(Role::Abort, 2, None)], vec![seen("own", 5, None)]), own);
    assert_eq!(
        tied(vec![fatal(11, None), term(1, None)], vec![seen("other", 2, None), seen("own", 12, None)]),
        own
    );
    assert_eq!(tied(vec![event(Role::Report, 50, Some(3))], vec![seen("own", 2, Some(3))]), own);

    assert_eq!(tied(vec![fatal(1, None)], vec![seen("far", 90, None)]), None);
    assert_eq!(tied(vec![fatal(1, None), term(2, None)], vec![seen("terminated", 3, None)]), None);
    assert_eq!(tied(vec![fatal(2, None), term(1, None)], vec![seen("terminated", 3, None)]), None);
    assert_eq!(tied(vec![fatal(1, Some(3)), term(40, Some(3))], vec![seen("terminated", 41, Some(3))]), None);
    assert_eq!(tied(vec![fatal(1, Some(3))], vec![seen("one", 2, None), seen("another", 3, None)]), None);
    assert_eq!(tied(vec![event(Role::Report, 1, Some(3))], vec![seen("anyones", 2, None)]), None);
}

#[test]
fn an_exception_gets_the_traceback_before_it() {
    let raised = |function, line| Trace { raised: true, ..seen(function, line, None) };
    let traces = || vec![raised("own", 1), raised("next", 6)];
    assert_eq!(tied(vec![event(Role::Fatal, 5, None)], traces()).as_deref(), Some("own"));
    assert_eq!(tied(vec![event(Role::Abort, 6, None), event(Role::Fatal, 5, None)], traces()), None);
}

#[test]
fn each_process_is_drawn_once() {
    let traces = vec![
        seen("step", 2, None),
        seen("step", 20, Some(1)),
        seen("step", 30, None),
        seen("again", 40, Some(1)),
    ];
    let log = Log { events: vec![event(Role::Fatal, 1, Some(0))], traces, ..Log::default() };
    let report = draw(&log, &|speaker, _| speaker.rank, &|_| "crashed".to_owned(), Detail::Folded);
    let [path] = &report.paths[..] else { panic!("{:?}", report.paths) };
    let names = Vec::from_iter(path.frames.iter().map(Frame::name));
    assert_eq!(
        (path.ranks.to_string(), path.unranked, names.join(" ")),
        ("0-1".into(), 1, "main step".into())
    );
    assert_eq!(report.groups.len(), 1);
}

#[test]
fn a_chain_of_exceptions_is_one_process() {
    let drawn = |first: &str| {
        let raised =
            |frames, line| Trace { raised: true, sightings: seen("", line, None).sightings, ..trace(frames) };
        let log = Log { traces: vec![raised(first, 1), raised("a:wrap a:main", 9)], ..Log::default() };
        draw(&log, &|speaker, _| speaker.rank, &|_| String::new(), Detail::Folded).groups.len()
    };
    assert_eq!((drawn("a:load a:wrap"), drawn("a:load a:main")), (1, 2));
}
