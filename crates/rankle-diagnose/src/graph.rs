//! The wait-for graph: who keeps whom waiting, which ranks can never go on, and the roots.
//!
//! Nodes are the ranks, in the job's order, and then conditions. A collective or a wildcard is
//! one condition that all its waiters share, so the graph grows no faster than the job.

mod windows;

pub use windows::UNLOCK;

use crate::comms::GroupKey;
use crate::job::{Job, Status};
use crate::layers::needs_everyone;
use crate::matching::{self, Match};
use crate::thread::ThreadView;
use petgraph::Incoming;
use petgraph::graph::{DiGraph, NodeIndex};
use rankle_model::{Call, CommId, Op};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// An operation that keeps a rank waiting, or may.
#[derive(Clone, Copy)]
pub struct Need<'a> {
    pub op: &'a Op,
    /// The thread that waits.
    pub tid: u32,
    /// The rank or condition that it waits for.
    pub on: usize,
    pub state: Match,
    /// What that rank has to do, where `op` does not say: `to unlock the window`.
    pub deed: Option<&'static str>,
}

struct Node {
    on: Vec<usize>,
    /// How many of `on` must be able to go on for this to. Zero: it may go on by itself.
    takes: usize,
}

#[derive(PartialEq, Eq, Hash)]
enum Condition {
    Collective(CommId, u32),
    AnyOf(GroupKey),
    /// Those who hold a lock that bars one on this window and target, which is exclusive or not.
    Holders(CommId, Option<u32>, bool),
    /// Every rank that is outside MPI: all that can be said when the partner is unknown.
    Outsiders,
    /// The ranks of which nothing was seen.
    Unseen,
}

pub struct Graph<'a> {
    /// Each node's part of `edges`, and its [`Node::takes`].
    nodes: Vec<(Range<u32>, u32)>,
    edges: Vec<u32>,
    conditions: FxHashMap<Condition, usize>,
    /// For each rank, the operations that it waits for.
    pub needs: Vec<Vec<Need<'a>>>,
    /// For each rank, whether it waits for what can never happen.
    pub doomed: Vec<bool>,
}

/// Ranks that others wait for, and that wait for nobody outside the set.
pub struct Root {
    pub ranks: Vec<usize>,
    /// The ranks wait for each other, or the one for itself.
    pub cycle: bool,
}

impl<'a> Graph<'a> {
    pub fn new(job: &Job<'a>) -> Graph<'a> {
        let count = job.ranks.len();
        let nodes = job.ranks.iter().map(|view| (0..0, view.is_gone() as u32));
        let mut graph = Graph {
            nodes: nodes.collect(),
            edges: Vec::new(),
            conditions: FxHashMap::default(),
            needs: vec![Vec::new(); count],
            doomed: Vec::new(),
        };
        for at in job.with_status(Status::Waiting) {
            let view = &job.ranks[at];
            let mut on: Vec<usize> =
                view.waits.iter().map(|&(tid, call)| graph.wait(job, at, tid, call)).collect();
            if on.is_empty() {
                on.push(graph.outsiders(job));
            }
            // A rank goes on when any of its threads does.
            graph.nodes[at] = (graph.store(on), !view.may_act as u32);
        }
        let free = graph.free();
        graph.doomed = (0..count).map(|at| job.ranks[at].status == Status::Waiting && !free[at]).collect();
        graph
    }

    fn add(&mut self, on: Vec<usize>, takes: usize) -> usize {
        let on = self.store(on);
        self.nodes.push((on, takes as u32));
        self.nodes.len() - 1
    }

    fn store(&mut self, on: Vec<usize>) -> Range<u32> {
        let start = self.edges.len() as u32;
        self.edges.extend(on.into_iter().map(|node| node as u32));
        start..self.edges.len() as u32
    }

    /// What a node waits for.
    fn on(&self, node: usize) -> impl Iterator<Item = usize> + '_ {
        let Range { start, end } = self.nodes[node].0;
        self.edges[start as usize..end as usize].iter().map(|&node| node as usize)
    }

    fn shared(&mut self, condition: Condition, make: impl FnOnce(&mut Self) -> Node) -> usize {
        if let Some(&node) = self.conditions.get(&condition) {
            return node;
        }
        let Node { on, takes } = make(self);
        let node = self.add(on, takes);
        self.conditions.insert(condition, node);
        node
    }

    fn outsiders(&mut self, job: &Job) -> usize {
        self.shared(Condition::Outsiders, |_| Node {
            on: job.with_status(Status::Outside).collect(),
            takes: 0,
        })
    }

    fn unseen(&mut self) -> usize {
        self.shared(Condition::Unseen, |_| Node { on: Vec::new(), takes: 0 })
    }

    /// The node for one thread's call.
    fn wait(&mut self, job: &Job<'a>, at: usize, tid: u32, call: &'a Call) -> usize {
        if let Some(node) = self.window_wait(job, at, tid, call) {
            return node;
        }
        // Libraries let a rank do its part of collective I/O alone, and that may be slow. So one
        // that is seen at it waits for no rank, and of the others nothing can be proven.
        let on_file =
            call.ops.iter().any(|op| matches!(op, Op::Collective { comm, .. } if job.comms.is_file(*comm)));
        if on_file && job.ranks[at].threads.iter().any(ThreadView::in_file_io) {
            let on = self.add(Vec::new(), 0);
            self.needs[at].push(Need { op: &Op::Opaque, tid, on, state: Match::Unknown, deed: None });
            return on;
        }
        let mut repeats = FxHashMap::default();
        for op in &call.ops {
            if let Op::Receive(envelope) = op {
                *repeats.entry(envelope).or_insert(0) += 1;
            }
        }
        let wanted = |envelope| if call.any { 1 } else { repeats[envelope] };
        let all: Vec<Need> = call.ops.iter().map(|op| self.need(job, at, tid, op, &wanted)).collect();
        let pick = |keep: &dyn Fn(&Need) -> bool| all.iter().copied().filter(keep).collect::<Vec<_>>();
        let hopeless = |need: &Need| job.ranks.get(need.on).is_some_and(|peer| peer.is_gone());
        let choosy = call.any && all.iter().any(|need| need.state != Match::Matched && !hopeless(need));
        let open = pick(&|need| need.state != Match::Matched && !(choosy && hopeless(need)));
        let certain = pick(&|need| need.state == Match::Unmatched && !matches!(need.op, Op::Send(_)));
        let all_unmatched = !all.is_empty() && all.iter().all(|need| need.state == Match::Unmatched);

        let (needs, takes) = if !call.any && !certain.is_empty() {
            let takes = certain.len();
            (certain, takes)
        } else if !open.is_empty() {
            // Some of these sends may have been buffered, but one at least was not.
            (open, all_unmatched as usize)
        } else {
            // All is matched, but a transfer needs its other end to be in MPI too.
            let absent = |need: &Need| job.ranks.get(need.on).is_none_or(|peer| peer.is_absent());
            self.needs[at].reserve_exact(all.len());
            self.needs[at].extend(&all);
            let on = pick(&absent).iter().map(|need| need.on).collect();
            return self.add(on, 0);
        };
        let on = needs.iter().map(|need| need.on).collect();
        self.needs[at].reserve_exact(needs.len());
        self.needs[at].extend(needs);
        // A poller is free to give up at any moment.
        self.add(on, if call.polling || on_file { 0 } else { takes })
    }

    fn need(
        &mut self,
        job: &Job<'a>,
        at: usize,
        tid: u32,
        op: &'a Op,
        wanted: &dyn Fn(&'a rankle_model::Envelope) -> u32,
    ) -> Need<'a> {
        let comms = &job.comms;
        let (on, state) = match (op, op.comm().and_then(|comm| comms.view(comm, at))) {
            (Op::Send(envelope) | Op::Receive(envelope), Some(me)) => {
                let state = match op {
                    Op::Send(_) => matching::send(comms, me, envelope),
                    _ => matching::receive(comms, me, envelope, wanted(envelope)),
                };
                let on = match envelope.peer.map(|peer| comms.peer(me, peer)) {
                    Some(Some(peer)) => peer.at,
                    Some(None) => self.stranger(job),
                    None if state == Match::Matched => self.outsiders(job),
                    None => self.shared(Condition::AnyOf(me.peers()), |graph| {
                        let mut on: Vec<usize> =
                            comms.group(me.peers()).iter().map(|member| member.at).collect();
                        // Those that have finished are no cause while another than the waiter is left.
                        if on.iter().filter(|&&at| !job.ranks[at].is_gone()).count()
                            > (me.peers() == me.group()) as usize
                        {
                            on.retain(|&at| !job.ranks[at].is_gone());
                        }
                        on.extend((!comms.is_whole(me.peers())).then(|| graph.stranger(job)));
                        Node { on, takes: 1 }
                    }),
                };
                (on, state)
            }
            (Op::Collective { comm, number, name }, Some(me)) => {
                let node = self.shared(Condition::Collective(*comm, *number), |graph| {
                    let behind = |entered: u32| (entered.wrapping_sub(*number) as i32) < 0;
                    let members = comms.members(*comm);
                    let mut on: Vec<usize> =
                        members.clone().filter(|m| behind(m.comm.entered)).map(|m| m.at).collect();
                    let whole = comms.is_whole(me.group()) && comms.is_whole(me.peers());
                    on.extend((!whole).then(|| graph.stranger(job)));
                    if on.is_empty() {
                        on.extend(members.map(|m| m.at).filter(|&at| job.ranks[at].is_absent()));
                        return Node { on, takes: 0 };
                    }
                    let takes = if needs_everyone(name) && me.comm.remote_size == 0 { on.len() } else { 1 };
                    Node { on, takes }
                });
                (node, if self.nodes[node].1 == 0 { Match::Matched } else { Match::Unmatched })
            }
            _ => (self.outsiders(job), Match::Unknown),
        };
        Need { op, tid, on, state, deed: None }
    }

    /// The node for a member of a communicator that no rank has claimed to be.
    fn stranger(&mut self, job: &Job) -> usize {
        if job.case.size as usize > job.ranks.len() { self.unseen() } else { self.outsiders(job) }
    }

    /// For each node, whether it can ever go on.
    fn free(&self) -> Vec<bool> {
        let graph = self.part(|_| true);
        let mut lacking: Vec<u32> = self.nodes.iter().map(|node| node.1).collect();
        let mut ready: Vec<usize> = (0..lacking.len()).filter(|&node| lacking[node] == 0).collect();
        while let Some(node) = ready.pop() {
            for waiter in graph.neighbors_directed(NodeIndex::new(node), Incoming).map(NodeIndex::index) {
                if lacking[waiter] > 0 {
                    lacking[waiter] -= 1;
                    ready.extend((lacking[waiter] == 0).then_some(waiter));
                }
            }
        }
        lacking.into_iter().map(|lacking| lacking == 0).collect()
    }

    /// All nodes, and the edges between those to `keep`.
    fn part(&self, keep: impl Fn(usize) -> bool) -> DiGraph<(), ()> {
        let mut graph = DiGraph::with_capacity(self.nodes.len(), self.edges.len());
        for _ in &self.nodes {
            graph.add_node(());
        }
        for from in (0..self.nodes.len()).filter(|&from| keep(from)) {
            for to in self.on(from).filter(|&to| keep(to)) {
                graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ());
            }
        }
        graph
    }

    /// The ranks that a need's node stands for.
    pub fn ranks_behind(&self, node: usize) -> Vec<usize> {
        let is_rank = |node: &usize| *node < self.needs.len();
        if is_rank(&node) { vec![node] } else { self.on(node).filter(is_rank).collect() }
    }

    /// Whether some rank waits for one of which nothing was seen.
    pub fn waits_for_unseen(&self) -> bool {
        self.conditions.contains_key(&Condition::Unseen)
    }

    /// The roots of the whole graph, or with `doomed_only`, of the part that can never go on.
    pub fn roots(&self, job: &Job, doomed_only: bool) -> Vec<Root> {
        let free = if doomed_only { self.free() } else { vec![false; self.nodes.len()] };
        let graph = self.part(|node| !free[node]);
        let is_awaited = |at| graph.neighbors_directed(NodeIndex::new(at), Incoming).next().is_some();

        // Kosaraju's is the one that does not recurse. It gives what is waited for first.
        let unseen = self.conditions.get(&Condition::Unseen);
        let mut leads_to_rank = vec![false; self.nodes.len()];
        let mut roots = Vec::new();
        for component in petgraph::algo::kosaraju_scc(&graph) {
            let leads_on =
                component.iter().flat_map(|&node| graph.neighbors(node)).any(|to| leads_to_rank[to.index()]);
            let nodes = || component.iter().map(|node| node.index());
            let mut ranks: Vec<usize> = nodes().filter(|&node| node < job.ranks.len()).collect();
            ranks.sort_unstable();
            let reaches = leads_on || !ranks.is_empty() || nodes().any(|node| Some(&node) == unseen);
            nodes().for_each(|node| leads_to_rank[node] = reaches);
            let involved =
                |&at: &usize| !free[at] && (is_awaited(at) || job.ranks[at].status == Status::Waiting);
            if !leads_on && ranks.first().is_some_and(involved) {
                roots.push(Root { ranks, cycle: component.len() > 1 });
            }
        }
        roots.sort_by_key(|root| root.ranks[0]);
        roots
    }
}
