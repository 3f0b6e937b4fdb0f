//! Python's frames.

/// What one sample shows of a thread's Python side.
#[derive(Default)]
pub struct Sight {}
