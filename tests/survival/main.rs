//! Whatever befalls a campaign, it goes on, or stops with the cause and loses nothing.

mod accidents;
mod hostile_targets;
mod parsers;
#[path = "../support/mod.rs"]
mod support;
