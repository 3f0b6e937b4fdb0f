//! Ranks that crash, abort, exit or are killed.
