//! Capture, unwind and symbolise the stacks of live processes.
