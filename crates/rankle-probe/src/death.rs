//! Tells the agent that this process is about to end badly.

pub fn aborts(_code: i32) {}
