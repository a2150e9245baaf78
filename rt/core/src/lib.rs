//! What the runtime and the emulator's plugin have in common. Both live in the process of a
//! program that may be broken, keep its heap, report its errors and serve the fuzzer.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod channel;
pub mod created_files;
pub mod evidence;
pub mod heap;
pub mod input;
pub mod log;
pub mod maps;
pub mod options;
pub mod report;
pub mod snapshot;
pub mod sync;
pub mod sys;
