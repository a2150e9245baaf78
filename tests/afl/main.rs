//! MemRezz with the real AFL++: the one in `PATH`, or in the folder `MEMREZZ_TEST_AFL` names.

mod afl_builds;
mod bad_input;
mod conventions;
mod ordinary_target;
mod plugin;
mod sharing;
#[path = "../support/mod.rs"]
mod support;
mod targets;
