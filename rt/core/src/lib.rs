//! What the runtime and the emulator's plugin have in common. Both live in the process of a
//! program that may be broken, keep its heap, report its errors and serve the fuzzer.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod connection;
pub mod created_files;
pub mod environment;
pub mod evidence;
pub mod fuzzer;
pub mod heap;
pub mod input;
pub mod log;
pub mod maps;
pub mod options;
pub mod output;
pub mod report;
pub mod snapshot;
pub mod sync;
pub mod sys;

/// Reads what the process's variables say: the evidence's file, the options, and the fuzzer.
pub fn initialize(variables: environment::Strings, serves_afl: bool) {
    environment::ENVIRONMENT.set(variables);
    evidence::attach();
    options::read_own();
    fuzzer::find(serves_afl);
}
