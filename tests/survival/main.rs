//! Whatever befalls a campaign, it goes on, or stops with the cause and loses nothing.

mod accidents;
mod hostile_targets;
mod parsers;
#[allow(dead_code)]
#[path = "../campaign/workspace.rs"]
mod workspace;
