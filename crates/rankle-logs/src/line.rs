//! One line of a log, as the readers of backtraces and messages get it.

use rankle_model::log::{Place, Quote, Speaker};

/// Takes every line that is not blank, in order.
pub type Listener<'a> = &'a mut dyn FnMut(&Line);

pub struct Line<'a> {
    pub place: Place,
    /// As in the file, but without colour codes, NUL bytes and its ending.
    pub whole: &'a str,
    /// Without time stamps, quoting, an editor's line number and trailing space.
    pub labelled: &'a str,
    /// Also without the prefixes that say whose it is. Its indentation is kept.
    pub body: &'a str,
    /// By those prefixes, or else by the file's name.
    pub speaker: &'a Speaker,
}

impl Line<'_> {
    pub fn quote(&self) -> Quote {
        Quote { place: self.place, text: self.whole.to_owned() }
    }
}
