//! Memory feedback inside stock AFL++: the novelty code, in the shape of a custom mutator.
//!
//! It mutates nothing. An input that the strategy accepts gets a *mark*, a byte of AFL++'s map that
//! no other input sets, so AFL++ keeps it as it would keep a new edge. The mark comes back when
//! AFL++ calibrates the input, and for each trimmed form that still shows what it was kept for.
//! Other runs need no log to be stable, so logging can be rationed.

mod guide;
mod hooks;
mod ledger;
mod link;
mod marks;
mod news;
mod ration;
mod rota;
mod settings;
mod state;
mod trial;
mod turn;

use std::io::Write;

/// A log on a full disk is no reason to end a campaign, as `eprintln!` would.
fn say(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "[MemRezz] {message}");
}
