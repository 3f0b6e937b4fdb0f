//! The table of known frames, and the rows that a user adds to it.
