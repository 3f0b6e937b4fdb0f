//! One launcher that is out on some nodes, and what has been heard from them.

use crate::nodes::child::Child;
use crate::nodes::routes::{Route, says};
use crate::nodes::wire::Message;
use rankle_cluster::wire::{Line, Receiver};
use rankle_model::span;
use rankle_nodes::{Name, Node, Status, hosts};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// The most that an answer may be later than its node has promised.
const SLACK: Duration = Duration::from_secs(30);
/// How long a launcher has to end by itself, once all its nodes have finished.
const PARTING: Duration = Duration::from_secs(10);
/// How many of the launcher's own lines are kept.
const COMPLAINTS: usize = 200;

pub struct Visitor {
    pub node: Node,
    /// In its latest errand.
    pub has_begun: bool,
    pub has_finished: bool,
    /// The round and the check that it is in.
    at: Option<(u32, Name)>,
    due: Instant,
}

impl Visitor {
    pub fn new(node: Node) -> Visitor {
        Visitor { node, has_begun: false, has_finished: false, at: None, due: Instant::now() }
    }

    pub fn is_settled(&self) -> bool {
        self.has_finished || self.node.trouble.is_some()
    }

    /// How many of its checks, out of `all`, are no longer awaited.
    pub fn progress(&self, all: usize) -> usize {
        if self.is_settled() { all } else { all.min(self.node.rounds.iter().map(Vec::len).sum()) }
    }

    fn hear(&mut self, message: Message, slack: Duration) {
        self.due = Instant::now() + slack;
        match message {
            Message::Hello(identity) => {
                // Of a visit that was cut short, only what went wrong is worth keeping.
                self.node.rounds.retain(|round| round.iter().any(|check| check.status == Status::Fail));
                (self.node.identity, self.has_begun) = (identity, true);
            }
            Message::Begin { name, round, within } => {
                if self.at.replace((round, name)).is_none_or(|(before, _)| before != round) {
                    self.node.rounds.push(Vec::new());
                }
                self.due += Duration::try_from_secs_f64(within).unwrap_or_default();
            }
            Message::Done(mut check) => {
                if !check.versions.is_empty() {
                    self.node.versions = std::mem::take(&mut check.versions);
                }
                self.node.rounds.last_mut().into_iter().for_each(|round| round.push((*check).clone()));
            }
            Message::Doing(_) => {}
            Message::Goodbye => self.has_finished = true,
        }
    }
}

pub struct Errand {
    pub route: Route,
    pub members: Vec<usize>,
    pub child: Child,
    /// The launcher has closed its output.
    pub has_ended: bool,
    wait: Duration,
    by_name: HashMap<String, usize>,
    receiver: Receiver,
    complaints: Vec<String>,
    /// What srun has said of each node on which it could start nothing.
    refusals: HashMap<String, String>,
    last_heard: Instant,
}

impl Errand {
    pub fn new(
        route: Route,
        members: Vec<usize>,
        child: Child,
        wait: Duration,
        visitors: &mut [Visitor],
    ) -> Errand {
        let mut by_name = HashMap::new();
        for &member in &members {
            let visitor = &mut visitors[member];
            (visitor.has_begun, visitor.at, visitor.due) = (false, None, Instant::now() + wait);
            by_name.entry(hosts::key(&visitor.node.host)).or_insert(member);
            by_name.insert(visitor.node.host.clone(), member);
        }
        Errand {
            route,
            members,
            child,
            has_ended: false,
            wait,
            by_name,
            receiver: Receiver::default(),
            complaints: Vec::new(),
            refusals: HashMap::new(),
            last_heard: Instant::now(),
        }
    }

    /// `None` is the end of the output.
    pub fn hear(&mut self, line: Option<String>, visitors: &mut [Visitor]) {
        let Some(line) = line else { return self.has_ended = true };
        match self.receiver.take(&line) {
            Line::From(host, message) => {
                let only = self.members.first().filter(|_| self.members.len() == 1);
                if let Some(&member) =
                    only.or(self.by_name.get(&host)).or(self.by_name.get(&hosts::key(&host)))
                {
                    visitors[member].hear(message, self.wait.min(SLACK));
                    self.last_heard = Instant::now();
                }
            }
            Line::Other if !line.is_empty() => {
                // As in `Task launch for StepId=41.0 failed on node n2: Communication connection failure`.
                if let Some((host, why)) =
                    line.split_once(" failed on node ").and_then(|(_, rest)| rest.split_once(": "))
                {
                    self.refusals.insert(host.to_owned(), format!("Slurm could start nothing on it: {why}"));
                }
                self.complaints.extend((self.complaints.len() < COMPLAINTS).then_some(line));
            }
            _ => {}
        }
    }

    pub fn is_over(&self, visitors: &[Visitor]) -> bool {
        let (now, mut members) = (Instant::now(), self.members.iter().map(|&member| &visitors[member]));
        let is_awaited = |visitor: &Visitor| !visitor.has_finished && now < visitor.due;
        match members.clone().all(|visitor| visitor.has_finished) {
            true => self.has_ended || self.last_heard.elapsed() > PARTING,
            false => self.has_ended || !members.any(is_awaited),
        }
    }

    pub fn refusal_of(&self, host: &str) -> Option<&String> {
        self.refusals.get(host)
    }

    pub fn names_a_node(&self) -> bool {
        self.refusals.keys().any(|host| self.by_name.contains_key(host))
    }

    pub fn met_a_submit_limit(&self) -> bool {
        self.complaints.iter().any(|line| line.contains("MaxSubmitJob"))
    }

    /// Says why a node has not finished.
    pub fn give_up(&self, visitor: &mut Visitor) {
        if visitor.has_finished {
            return;
        }
        let host = &visitor.node.host;
        let trouble = match (visitor.at, self.has_ended, &self.route) {
            _ if !visitor.has_begun && self.refusals.contains_key(host) => self.refusals[host].clone(),
            (Some((_, name)), false, _) => format!("it fell silent in the {} check", name.word()),
            (Some((_, name)), true, _) => {
                format!("it was cut off in the {} check{}", name.word(), self.words(host))
            }
            (None, true, _) => format!("its checks did not start{}", self.words(host)),
            (None, false, Route::Job(node)) => {
                format!(
                    "its job did not start within {}; {}; raise --wait",
                    span(self.wait.as_secs_f64()),
                    says(node)
                )
            }
            (None, false, _) => {
                format!("it did not answer within {}; raise --wait", span(self.wait.as_secs_f64()))
            }
        };
        visitor.node.trouble = Some(trouble);
    }

    /// The launcher's most telling line, after a colon.
    fn words(&self, host: &str) -> String {
        let is_news =
            |line: &&String| !line.contains(" queued and waiting") && !line.contains(" has been allocated");
        let names_it = |line: &&String| line.split([' ', ':', ',']).any(|word| word == host);
        let mut lines = self.complaints.iter().filter(is_news);
        let own = lines.clone().find(names_it).filter(|_| self.members.len() > 1);
        let line = own.or(lines.clone().find(|line| line.contains("error: "))).or(lines.next());
        let secrets = rankle_watch::Secrets::new(rankle_watch::own_environment());
        line.map_or(String::new(), |line| format!(": {}", secrets.hide(line, 300)))
    }
}
