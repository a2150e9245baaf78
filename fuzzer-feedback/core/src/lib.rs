//! Decides which inputs are worth keeping.
//!
//! [`FeatureSet`] compares a [`Run`] with what a campaign has seen, and a [`Strategy`] says which
//! signals count. Neither knows the fuzzer that uses it; the module `libafl` fits them to LibAFL,
//! and the crate in `afl-plugin/` to AFL++.

mod connection;
mod feature_set;
mod filter;
#[cfg(feature = "libafl")]
pub mod libafl;
mod records;
mod run;
pub mod scheduler;
pub mod search;
mod site_budget;
mod strategy;

pub use connection::Connection;
pub use feature_set::{FeatureSet, Finds};
pub use filter::Fullness;
pub use run::{Hit, Run};
pub use strategy::{Strategy, StrategyError};
