//! Runs in ordinary new processes, and the searches that are made of them.

mod child;
pub mod environment;
mod minimize;
mod runner;
mod shrink;

pub use minimize::{Minimized, Minimizer};
pub use runner::{REPLAY_TIMEOUT, Runner, SharedSigns, write_sequence};
