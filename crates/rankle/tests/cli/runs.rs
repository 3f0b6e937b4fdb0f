//! `rankle runs`.
