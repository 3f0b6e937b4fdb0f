//! The library that rankle preloads into ranks.
