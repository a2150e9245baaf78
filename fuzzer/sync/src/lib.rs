//! Shares inputs with others: the instances and fuzzers on this host, and the other hosts.

mod hosts;
mod local;

pub use hosts::{HostOptions, HostSync};
pub use local::{LocalSync, Offer, rest_after_listing};
