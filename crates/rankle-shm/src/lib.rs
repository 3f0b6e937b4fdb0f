//! The memory layout that the probe shares with the agent.
