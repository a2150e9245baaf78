//! Runs a target, and judges how each run ended. Nothing else in MemRezz starts one.
//!
//! A [`Target`] is a command line. An [`executor`] runs batches of inputs in it, for campaigns; a
//! [`process::Runner`] gives one input an ordinary new process. Either way the run's evidence leads
//! to a [`verdict`], and [`cleanup`] removes what is left behind.

pub mod blocks;
pub mod cache;
pub mod changes;
pub mod checks;
pub mod cleanup;
pub mod cores;
pub mod emulation;
pub mod executor;
pub mod foreign;
pub mod inputs;
mod libtool;
mod limits;
pub mod loaded;
mod memory;
pub mod process;
mod sanitizers;
pub mod seed_archive;
pub mod site_table;
pub mod stop;
mod target;
pub mod terminal;
pub mod tool;
pub mod verdict;
pub mod wall_clock;

pub use limits::Limits;
pub use memory::MemoryLimit;
pub use sanitizers::Sanitizer;
pub use target::{Target, around_placeholders, os_name};
