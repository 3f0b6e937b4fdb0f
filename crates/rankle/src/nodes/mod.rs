//! `rankle nodes`: finds the bad nodes, and keeps their history.
//!
//! `check` has `routes` choose how each node is reached, and `dispatch` start and follow them. Each node
//! runs `visit`, which gives every check a `child` process and answers over the `wire`.

pub mod arguments;
mod check;
pub mod child;
mod command;
mod dispatch;
mod history;
mod routes;
mod visit;
mod wire;

pub use arguments::Nodes;
pub use command::last_output;

pub fn nodes(arguments: Nodes) -> anyhow::Result<()> {
    match arguments {
        Nodes::Check(arguments) => check::check(*arguments),
        Nodes::History(arguments) => history::history(arguments),
        Nodes::Visit { plan, command } => visit::visit(&serde_json::from_str(&plan)?, &command),
        Nodes::Try { name, settings } => visit::try_one(name, &serde_json::from_str(&settings)?),
    }
}

fn now() -> rankle_model::Seconds {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |since| since.as_secs() as f64)
}
