//! What differs between two runs, for the terminal and as JSON.
