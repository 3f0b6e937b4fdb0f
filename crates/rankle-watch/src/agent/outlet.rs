//! Where an agent's entries go and its orders come from: the coordinator beside it, or the record.

use crate::coordinator::{self, Event};
use crate::journal::Journal;
use crate::session::{self, Session};
use rankle_record::{Entry, Order, Tail};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// After an order, more are likely, and the record is read this often for this long.
const ALERT: (Duration, Duration) = (Duration::from_millis(300), Duration::from_secs(90));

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
        let name = format!("{}-{}", session::host().replace('/', "_"), std::process::id());
        // The coordinator learns of a failure by this node's silence.
        let journal = Journal::start(session.folder.clone(), session.folder.part(&name), drop);
        let (outbox, orders) = mpsc::channel();
        let (mut tail, period) = (Tail::new(session.folder.coordinator_part()), session.period());
        let _ = thread::Builder::new().name("orders".into()).spawn(move || {
            // Orders from before this agent began were meant for ranks that it never had.
            let _ = tail.read();
            let mut alerted: Option<Instant> = None;
            loop {
                thread::sleep(if alerted.is_some_and(|at| at.elapsed() < ALERT.1) {
                    ALERT.0
                } else {
                    period
                });
                for entry in tail.read().unwrap_or_default() {
                    if let Entry::Order(order) = entry {
                        alerted = Some(Instant::now());
                        let _ = outbox.send(order);
                    }
                }
            }
        });
        Outlet::Remote { journal, orders }
    }

    pub fn is_local(&self) -> bool {
        matches!(self, Outlet::Local { .. })
    }

    pub fn send(&mut self, session: &Session, entry: Entry) {
        match self {
            Outlet::Unopened => {
                *self = Outlet::remote(session);
                self.send(session, entry);
            }
            Outlet::Local { events, .. } => drop(events.send(Event::Entry(Box::new(entry)))),
            Outlet::Remote { journal, .. } => journal.write(entry),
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
