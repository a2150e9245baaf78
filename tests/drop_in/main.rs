//! Builds, scripts and programs that were written for libFuzzer, ASan or AFL++. Where the peer can
//! do the same, it is the judge.

mod afl;
mod asan_functions;
mod asan_options;
mod builds;
mod globals;
mod harness_interface;
mod libfuzzer_flags;
mod libfuzzer_peer;
mod pair;
#[path = "../support/mod.rs"]
mod support;
