//! `rankle run`: starts the command as it would have started by itself, has it watched, and
//! passes on its signals and exit code.

mod command;
pub(crate) mod devices;
pub mod enter;
mod export;
mod faults;
mod lines;
mod output;
pub mod relay;
mod supervisor;
pub mod witness;

use crate::coordinator::Notify;
use crate::fingerprint::launch::{Launch, Shell};
use crate::link::{Link, Listener, Message};
use crate::session::{self, Policy, Session};
use crate::{Render, agent, heap, launchers, probe, procfs};
use anyhow::{Context, Result};
use command::Inheritance;
use rankle_model::Report;
use regex::bytes::Regex;
use std::ffi::OsString;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use supervisor::Supervisor;

/// The exit code when the command could not be started.
const NOT_STARTED: i32 = 125;

pub struct Options {
    /// Never empty.
    pub command: Vec<OsString>,
    pub out: Option<PathBuf>,
    pub policy: Policy,
    pub progress: Option<Regex>,
    pub probe: bool,
    pub check_heap: bool,
    /// A shell command, of at most [`NOTIFY_LIMIT`](crate::NOTIFY_LIMIT) bytes.
    pub notify: Option<String>,
    pub note: Option<String>,
    pub tags: Vec<(String, String)>,
}

impl Options {
    fn launch(&self) -> Launch {
        Launch {
            command: self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            directory: std::env::current_dir().ok().map(|path| path.to_string_lossy().into_owned()),
            note: self.note.clone(),
            tags: self.tags.clone(),
            shell: Shell::own(),
        }
    }
}

/// Returns the exit code for `rankle run`.
pub fn run(options: Options, render: Render) -> i32 {
    let say = |note: String| {
        let text =
            (render.text)(&Report { notes: vec![note], ..Report::default() }, std::io::stderr().as_fd());
        drop(std::io::stderr().write_all(text.as_bytes()))
    };
    let not_started = |error: std::io::Error| {
        say(format!(
            "cannot start {}: {error}; check the name, PATH and the file's permissions",
            options.command[0].display()
        ));
        NOT_STARTED
    };
    let inheritance = Inheritance::take();
    let plain = |tracer: Option<u32>| {
        let mut command = Command::new(&options.command[0]);
        inheritance.pass_to(command.args(&options.command[1..]), tracer);
        command
    };
    if std::env::var_os("RANKLE_DISABLE").is_some_and(|value| !value.is_empty() && value != "0") {
        return not_started(plain(None).exec());
    }

    let program =
        Path::new(&options.command[0]).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let role = Role::new(&options, &program);
    // With many ranks, one speaks for all.
    let warn = |note: String| role.leads.then(|| say(format!("warning: {note}")));
    let unwatched = |error: anyhow::Error| {
        warn(format!("the job runs unwatched: {error:#}; `rankle doctor` may say more"));
        not_started(plain(None).exec())
    };
    let (listener, link) = match role.reach_agent() {
        Ok(reached) => reached,
        Err(error) => return unwatched(error),
    };
    let mut command = plain(listener.is_none().then_some(link.peer));
    if options.probe
        && let Err(error) = add_probe(&mut command, &role.session)
    {
        warn(format!("running without the probe: {error:#}"));
    } else if options.check_heap
        && let Err(error) =
            heap::add_to(&mut command, &role.session.folder.path, launchers::is_launcher(&program))
    {
        warn(format!("running without --check-heap: {error:#}"));
    }
    if options.probe && !role.is_rank {
        export::widen(&mut command);
    }

    let streams = output::Streams::prepare(&mut command, options.progress.as_ref(), &role.session.socket);
    let supervisor = match Supervisor::start(command, link, options.policy.kill) {
        Ok(supervisor) => supervisor,
        // At a limit on processes, descriptors or memory, the command may fit where it and rankle do not.
        Err(error)
            if matches!(
                error.raw_os_error(),
                Some(libc::EAGAIN | libc::EMFILE | libc::ENFILE | libc::ENOMEM)
            ) =>
        {
            streams.drain();
            return unwatched(error.into());
        }
        Err(error) => return not_started(error),
    };
    faults::contain(supervisor.child());

    let notify = options.notify.clone().filter(|_| role.leads).map(Notify::new);
    let more_time = if role.leads { role.session.time_to_join() } else { Duration::ZERO }
        + notify.as_ref().map_or(Duration::ZERO, |_| Notify::AT_THE_END);
    let started =
        Message::Started { pid: supervisor.child(), program, whole_job: listener.is_some(), notify };
    let _ = supervisor.link().send(&started, role.leads.then(std::io::stderr).as_ref().map(AsFd::as_fd));
    // Before the agent's thread raises this process's limits.
    if let Some(Ok(launch)) = role.leads.then(|| options.launch().to_memory()) {
        let _ = supervisor.link().send(&Message::Launch, Some(launch.as_fd()));
    }
    if let Some(listener) = listener {
        let session = role.session.clone();
        if let Err(error) = std::thread::Builder::new().name("agent".into()).spawn(move || {
            faults::accept();
            agent::watch(listener, session, render)
        }) {
            warn(format!("the job runs unwatched: {error}"));
        }
    }
    let follows = role.leads || options.progress.is_some();
    if streams.blind | (follows && streams.follow_files(options.progress.clone(), &role.session).is_err()) {
        let _ = supervisor.link().send(&Message::Blind, None);
    }
    supervisor.wait(role.is_rank, more_time, || streams.drain())
}

/// What this `rankle run` is to the job.
struct Role {
    session: Session,
    /// The launcher has started it, as one rank of several.
    is_rank: bool,
    /// The reports go to its stderr.
    leads: bool,
}

impl Role {
    fn new(options: &Options, program: &str) -> Role {
        let me = std::process::id();
        let mark =
            launchers::mark_of(me).filter(|mark| mark.size != Some(1) && !launchers::is_launcher(program));
        let launch = mark.as_ref().and_then(|mark| launchers::launched(me, mark));
        let is_rank = launch.is_some();
        let batch = rankle_cluster::own_batch();
        let tag = batch.as_ref().map(rankle_record::tag).unwrap_or_default();
        let (run, socket) = match launch {
            // Every rank must come to the same names without asking the others.
            Some(launched) => {
                let local = || format!("{} {:?}", session::host(), procfs::Process::new(launched.parent));
                let launch = if launched.launch.is_empty() { local() } else { launched.launch };
                let name = format!("job-{:08x}", crc32fast::hash(launch.as_bytes()));
                (name.clone() + &tag, name)
            }
            None => (session::new_run_name() + &tag, format!("{:016x}", fastrand::u64(..))),
        };
        let session = Session {
            folder: session::folder(options.out.as_deref(), run),
            socket: format!("rankle-{}-{socket}", nix::unistd::geteuid()),
            policy: options.policy,
            pattern: options.progress.is_some(),
            batch,
            may_be_taken: false,
        };
        Role { session, is_rank, leads: !is_rank || mark.is_some_and(|mark| mark.rank == 0) }
    }

    /// A link to this node's agent, and its socket if this process is to be that agent.
    fn reach_agent(&self) -> Result<(Option<Listener>, Link)> {
        let name = &self.session.socket;
        if !self.is_rank {
            let listener = Listener::bind(name).context("cannot open the agent's socket")?;
            return Ok((Some(listener), Link::connect(name)?));
        }
        // A second start, in case the first met an agent that was just leaving.
        for _ in 0..2 {
            if let Ok(link) = Link::connect(name) {
                return Ok((None, link));
            }
            let mut agent = Command::new(std::env::current_exe()?);
            let session = Session { may_be_taken: true, ..self.session.clone() };
            agent.arg("agent").env(session::VARIABLE, serde_json::to_string(&session)?);
            agent
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()
                .context("cannot start the agent")?;
        }
        Ok((None, Link::connect(name).context("cannot reach the agent")?))
    }
}

fn add_probe(command: &mut Command, session: &Session) -> Result<()> {
    let name = |variable: &'static std::ffi::CStr| variable.to_string_lossy().into_owned();
    let (library, agent) = (probe::install(&session.folder.path)?, std::env::current_exe()?);
    command
        .env(session::VARIABLE, serde_json::to_string(session)?)
        .env("LD_PRELOAD", probe::preload(Some(&library)))
        .env(name(rankle_shm::SOCKET_VARIABLE), &session.socket)
        .env(name(rankle_shm::AGENT_VARIABLE), agent);
    devices::announce(command, &library);
    Ok(())
}
