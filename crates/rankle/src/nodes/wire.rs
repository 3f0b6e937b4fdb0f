//! What a node is asked to do, and its answers.

use rankle_model::Seconds;
use rankle_nodes::{Check, Identity, Name};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// Each with its deadline.
    pub checks: Vec<(Name, Duration)>,
    pub repeat: u32,
    pub settings: rankle_checks::Settings,
    pub stall_after: Option<Duration>,
    /// Where the command runs.
    pub folder: PathBuf,
    /// For a scheduler that relays nothing: a folder for a file of answers from each node, and the
    /// variables by which programs and libraries are found.
    pub mailbox: Option<PathBuf>,
    pub variables: Vec<(String, String)>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    Hello(Identity),
    /// The next message comes within this time.
    Begin {
        name: Name,
        round: u32,
        within: Seconds,
    },
    /// From a check's own process.
    Doing(String),
    Done(Box<Check>),
    Goodbye,
}
