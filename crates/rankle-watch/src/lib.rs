//! Launchers, the node agent and the coordinator.
