//! What a record says of how its job was run.
