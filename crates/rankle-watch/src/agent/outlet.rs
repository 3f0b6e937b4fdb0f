//! Where an agent's entries go and its orders come from: the coordinator beside it, or the record.

use crate::coordinator::{self, Event};
use crate::journal::{self, Journal};
use crate::link::Link;
use crate::session::{self, Session};
use rankle_record::{Entry, Order, Tail};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// After an order, more are likely for this long, beyond the time that other nodes need to answer.
const ALERT: Duration = Duration::from_secs(30);

pub enum Outlet {
    /// Nothing has been said yet. A job that ends at once then leaves no file.
    Unopened,
    Local {
        events: Sender<Event>,
        orders: Receiver<Order>,
        coordinator: JoinHandle<()>,
    },
    Remote {
        journal: Journal,
        orders: Receiver<Order>,
    },
}

impl Outlet {
    pub fn local(setting: coordinator::Setting) -> Outlet {
        let ((events, inbox), (outbox, orders)) = (mpsc::channel(), mpsc::channel());
        let started = thread::Builder::new().name("coordinator".into()).spawn({
            let events = events.clone();
            move || coordinator::run(setting, events, inbox, outbox)
        });
        started.map_or(Outlet::Unopened, |coordinator| Outlet::Local { events, orders, coordinator })
    }

    fn remote(session: &Session) -> Outlet {
        // The coordinator learns of a failure by this node's silence.
        let journal = Journal::start(session.folder.clone(), session.folder.part(&writer_name()), drop);
        let (outbox, orders) = mpsc::channel();
        let session = session.clone();
        let _ = thread::Builder::new().name("orders".into()).spawn(move || follow_orders(&session, &outbox));
        Outlet::Remote { journal, orders }
    }

    pub fn is_local(&self) -> bool {
        matches!(self, Outlet::Local { .. })
    }

    pub fn send(&mut self, session: &Session, mut entry: Entry) {
        if let Entry::Scene(scene) = &mut entry {
            scene.clock.ahead = journal::clock_ahead();
        }
        match self {
            Outlet::Unopened => {
                *self = Outlet::remote(session);
                self.send(session, entry);
            }
            Outlet::Local { events, .. } => drop(events.send(Event::Entry(Box::new(entry)))),
            Outlet::Remote { journal, .. } => journal.write(entry),
        }
    }

    /// The coordinator outlives the ranks beside it, which therefore need not wait.
    pub fn close_when_written(&self, link: Link) {
        if let Outlet::Remote { journal, .. } = self {
            journal.close_when_written(link);
        }
    }

    pub fn order(&self) -> Option<Order> {
        match self {
            Outlet::Unopened => None,
            Outlet::Local { orders, .. } | Outlet::Remote { orders, .. } => orders.try_recv().ok(),
        }
    }

    /// Returns when everything is on disk.
    pub fn close(self, ending: coordinator::Ending) {
        match self {
            Outlet::Unopened => {}
            Outlet::Local { events, coordinator, .. } => {
                let _ = events.send(Event::End(ending));
                let _ = coordinator.join();
            }
            Outlet::Remote { journal, .. } => {
                journal.write(Entry::Goodbye);
                journal.close();
            }
        }
    }
}

/// The same for all of a node's steps, and unlike another node's even if their host names are alike.
fn writer_name() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let node = format!("{boot} {:?}", crate::procfs::network(std::process::id()));
    format!("{}-{:08x}", session::host().replace('/', "_"), crc32fast::hash(node.as_bytes()))
}

fn follow_orders(session: &Session, outbox: &Sender<Order>) {
    let mut tail = Tail::new(session.folder.orders_part());
    let (mut alerted, mut is_first) = (None::<Instant>, true);
    loop {
        let orders = tail.read().unwrap_or_default().into_iter();
        let mut orders = Vec::from_iter(
            orders.filter_map(|entry| if let Entry::Order(order) = entry { Some(order) } else { None }),
        );
        // Those from before this agent began were meant for ranks that it never had, unless the read was slow.
        if is_first {
            orders = Vec::from_iter(
                orders.pop().filter(|order| matches!(order, Order::Snapshot { stacks: false, .. })),
            );
        }
        for order in orders {
            alerted = Some(Instant::now());
            let _ = outbox.send(order);
        }
        let is_alert = alerted.is_some_and(|at| at.elapsed() < ALERT + 2 * session.period());
        let pause = if is_alert { session.alert_period() } else { session.period() };
        // Nodes start together, and should not all ask at the same moment ever after.
        thread::sleep(pause.mul_f64(if std::mem::take(&mut is_first) { fastrand::f64() } else { 1.0 }));
    }
}
