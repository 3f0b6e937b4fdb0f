//! `rankle diff`.
