//! Shares inputs with others: the instances and fuzzers on this host, and the other hosts.

pub mod address;
pub mod fleet;
mod local;
mod options;
pub mod secrets;

pub use fleet::{Fleet, Member, fetch_known};
pub use local::{LocalSync, Offer, rest_after_listing};
pub use options::{HostOptions, SyncOption};
