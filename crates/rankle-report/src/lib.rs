//! Reports for the terminal and as JSON.
//!
//! This crate is internal to rankle and has no stable interface. The JSON that it writes has.

pub mod diff;
mod fingerprint;
mod folded;
pub mod html;
pub mod hunt;
mod json;
mod markdown;
mod names;
pub mod nodes;
mod peaks;
pub mod runs;
mod terminal;
mod text;
mod tree;

pub use folded::folded;
pub use json::{Pauses, json, notice};
pub use markdown::{Background, Recurrence, markdown};
pub use terminal::Terminal;
pub use text::{Length, printable, text};
