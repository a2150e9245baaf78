//! The fork, snapshot and persistent executors, driven as the fuzzer and AFL++ drive them.

#[path = "../support/mod.rs"]
mod support;

mod afl;
mod endurance;
mod errors;
mod isolation;
mod persistent;
mod room;
mod session;
mod structures;
mod timing;
