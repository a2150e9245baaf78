//! Memory feedback inside stock AFL++, loaded as a custom mutator.
//!
//! It mutates nothing. An input that the strategy accepts gets a *mark*, a byte of AFL++'s map that
//! no other input sets, so AFL++ keeps it as it would keep a new edge. The mark comes back when
//! AFL++ calibrates the input, and for each trimmed form that still shows what it was kept for.
//! Other runs need no log to be stable, so logging can have a budget.

mod budget;
mod candidate;
mod corpus;
mod deep;
mod hooks;
mod marks;
mod novelty;
mod outbox;
mod plugin;
mod schedule;
mod searches;
mod settings;
mod state;

use std::io::Write;

/// A log on a full disk is no reason to end a campaign, as `eprintln!` would.
fn say(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "[MemRezz] {message}");
}
