//! Python's frames.
