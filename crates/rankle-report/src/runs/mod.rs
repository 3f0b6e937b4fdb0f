//! The table of runs, for the terminal and as JSON.
