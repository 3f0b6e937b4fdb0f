//! An environment module as a fact.

use super::{Key, Section};

/// A name may have folders, and so may what follows the version: `mpi/openmpi/4.1.5/gcc`.
pub fn module(loaded: &str) -> (Key, String) {
    let mut slashes = loaded.match_indices('/').map(|found| found.0);
    let numbered = slashes.find(|at| loaded[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
    let (name, version) =
        numbered.or(loaded.rfind('/')).map_or((loaded, "loaded"), |at| (&loaded[..at], &loaded[at + 1..]));
    (Key::new(Section::Module, name), version.to_owned())
}
