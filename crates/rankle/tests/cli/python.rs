//! Python ranks.
