//! A hunt's progress and answer, for the terminal and as JSON.
