//! One campaign on several hosts.

mod bucket;
mod folder;
mod link;
mod network;
mod node;
#[path = "../support/mod.rs"]
mod support;
