//! What the agent does with each message from a probe or a supervisor.

use super::outlet::Outlet;
use super::studio::Studio;
use super::{Agent, Client, TICK};
use crate::coordinator::{Ending, Notify, Setting};
use crate::launchers;
use crate::link::{Listener, Message, Received};
use crate::memory::Memory;
use crate::procfs::Process;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rankle_model::Failure;
use rankle_model::fingerprint::Trouble;
use rankle_record::Entry;
use rankle_shm::hello;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

impl Agent {
    /// Waits for a message or a death, and handles what has come.
    pub(super) fn listen(&mut self, listener: &Listener, wait: Duration) {
        let sockets = self.clients.iter().map(|client| client.link.as_fd()).chain([listener.as_fd()]);
        let sources =
            sockets.chain(self.failures.descriptor()).chain(self.studio.iter().map(Studio::descriptor));
        let mut sources: Vec<PollFd> = sources.map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();

        let _ = poll(&mut sources, PollTimeout::try_from(wait).unwrap_or(PollTimeout::ZERO));
        let mut ready: Vec<bool> = sources.iter().map(|source| source.any().unwrap_or(true)).collect();
        ready.truncate(self.clients.len() + 1);
        let dead = self.failures.find_dead(&self.roster);
        if !dead.is_empty() {
            // Their last words may have come since the poll.
            ready.fill(true);
        }
        if ready.pop() == Some(true) {
            let error = loop {
                match listener.accept() {
                    Ok(link) => self.clients.push(Client { link, supervises: false, scans: false }),
                    Err(error) => break error,
                }
            };
            if error.kind() != std::io::ErrorKind::WouldBlock {
                // Out of descriptors, the socket stays ready; spinning would rob the job of a core.
                std::thread::sleep(TICK);
            }
        }
        for (index, client) in std::mem::take(&mut self.clients).into_iter().enumerate() {
            let open = if ready.get(index) == Some(&false) { Some(client) } else { self.hear(client) };
            self.clients.extend(open);
        }
        self.failures.bury(&self.roster, dead);
        for (pid, signal) in std::mem::take(&mut self.fatal) {
            if let Some(scene) = self.failures.died_of(&self.roster, pid, signal) {
                self.outlet.send(&self.session, Entry::Scene(scene));
            }
        }
        let mut troubled = Vec::new();
        self.failures.advance(&mut self.roster, &mut self.resources, &mut |entry| {
            if let Entry::Scene(scene) = &entry {
                let has_failed = scene.failures.iter().any(Failure::is_grave);
                troubled.push((scene.step, if has_failed { Trouble::Failure } else { Trouble::None }));
            }
            self.outlet.send(&self.session, entry)
        });
        troubled.into_iter().for_each(|(step, trouble)| self.portray_trouble(step, trouble));
        self.record_portraits(self.studio.as_ref().map(Studio::finished).unwrap_or_default());
    }

    /// Returns the client if it has more to say.
    fn hear(&mut self, mut client: Client) -> Option<Client> {
        loop {
            match client.link.receive() {
                Received::Nothing => return Some(client),
                Received::Closed => {
                    self.blind |= client.scans;
                    return None;
                }
                Received::Message(Message::Scanning(scans), _) => client.scans = scans,
                Received::Message(Message::Blind, _) => self.blind = true,
                Received::Notice(mut notice, tail) => {
                    crate::containers::translate(client.link.peer, &mut notice);
                    self.roster.note_payload(client.link.peer);
                    self.roster.place_now(client.link.peer);
                    self.resources.open_early(&self.roster, Some(client.link.peer));
                    let owner = self.roster.owner_of(client.link.peer, notice.parent);
                    if let Some((step, _)) = owner.filter(|_| notice.waits != 0) {
                        self.portray_trouble(step, Trouble::None);
                    }
                    self.failures.hear(&self.roster, client.link, notice, tail);
                    return None;
                }
                Received::Ledger(file) => {
                    self.roster.place_unmarked();
                    self.resources.ledger(&self.roster, client.link.peer, file.into());
                    return None;
                }
                Received::Sitting => {
                    self.greeted = true;
                    self.sits(client.link);
                    return None;
                }
                Received::Message(Message::Launch, file) => {
                    self.studio.iter().zip(file).for_each(|(studio, file)| studio.launched(file.into()))
                }
                Received::Sites => {
                    self.resources.look_up(client.link);
                    return None;
                }
                Received::Incident(incident) => {
                    self.roster.place_now(client.link.peer);
                    self.resources.open_early(&self.roster, Some(client.link.peer));
                    self.resources.incident(&self.roster, incident, client.link);
                    return None;
                }
                Received::Message(Message::Signalled { signal, at }, _) => self.signalled(signal, at),
                Received::Hello(greeting, tail, memory) => {
                    self.greeted = true;
                    let memory = memory.and_then(|memory| Memory::shared(memory.into()));
                    self.roster.greet(client.link.peer, greeting != hello::LAUNCHED, tail, memory);
                    return None;
                }
                Received::Message(Message::Started { pid, program, whole_job, notify }, stderr) => {
                    (self.greeted, client.supervises) = (true, true);
                    self.started(client.link.peer, pid, whole_job);
                    self.failures.detached &= !whole_job;
                    self.roster.launching |= whole_job && launchers::is_launcher(&program);
                    self.coordinate(stderr, program, whole_job, notify);
                }
                Received::Message(Message::Output { matches, last_line, ago }, _) => {
                    let (earlier, line) = self.output.take().map_or((0, None), |output| (output.0, output.1));
                    let at = Instant::now().checked_sub(Duration::try_from_secs_f64(ago).unwrap_or_default());
                    self.output =
                        Some((earlier + matches, last_line.or(line), at.unwrap_or_else(Instant::now)));
                }
                Received::Message(Message::Exited { code, signalled, fatal }, _) => {
                    self.fatal.extend(fatal);
                    self.job_over = client.link.peer == std::process::id();
                    // After one rank has failed, it is the launcher that signals the rest.
                    self.ending.signalled |= signalled && !self.ending.failed;
                    self.ending.failed |= code != 0;
                    self.ending.exit_code = self.job_over.then_some(code);
                    self.leaving = Some(client.link);
                    return None;
                }
                Received::Message(Message::Killed, _) => {}
            }
        }
    }

    fn started(&mut self, supervisor: u32, pid: u32, whole_job: bool) {
        // A rank's supervisor ends as its command has, and stands in for one that is gone.
        let Some(command) = Process::new(pid).or(Process::new(supervisor).filter(|_| !whole_job)) else {
            return;
        };
        if whole_job {
            self.roster.add_job(command, launchers::mark_of(supervisor));
        } else if let Some(member) = self.roster.member_of(supervisor) {
            member.root = command;
        }
    }

    fn coordinate(
        &mut self,
        stderr: Option<OwnedFd>,
        program: String,
        whole_job: bool,
        notify: Option<Notify>,
    ) {
        let Some(stderr) = stderr.filter(|_| !self.outlet.is_local()) else { return };
        let expects_ranks = whole_job && launchers::is_launcher(&program);
        let setting = Setting {
            session: self.session.clone(),
            stderr: stderr.into(),
            render: self.render,
            program,
            expects_ranks,
            borrowed: !whole_job,
            notify,
        };
        self.resources.leads = true;
        std::mem::replace(&mut self.outlet, Outlet::local(setting)).close(Ending::default());
    }
}
