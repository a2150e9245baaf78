//! Commands that run a target on inputs that may crash it.

pub mod minimize;
pub mod replay;
pub mod triage;
