//! Finds the user's additions to the table of known frames.
