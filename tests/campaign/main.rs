//! `memrezz-fuzz` from end to end. Campaigns are bounded by runs or by a goal, never by time.

mod bad_input;
mod bugs;
mod checks;
mod companions;
mod containers;
mod deep_checks;
mod engine;
mod executors;
mod feedback;
mod late_start;
mod lifetime;
mod memory_files;
mod roadblocks;
mod searches;
mod servers;
#[path = "../support/mod.rs"]
mod support;
mod switching;
