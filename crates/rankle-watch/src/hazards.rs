//! Settings of a rank that will hide evidence.

/// One sentence for each, with its remedy.
pub fn of(_pid: u32) -> Vec<String> {
    Vec::new()
}
