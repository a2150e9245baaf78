//! The runtime that is linked into every target.
//!
//! Metadata only raises a suspicion. The verdict comes from what the runtime knows: the heap's
//! records, the tables of globals and the live stack frames. So neither stale metadata nor data that
//! happens to equal a token is ever reported.
//!
//! Each module uses only those before it: `linkage`, `files`, `hooks`, `loader`, `processes`, `program` and `seccomp`;
//! `metadata`; `threads`, `readable`, `unwind`, `frames` and `test_case`; `poison`, `edge_map`, `modules` and
//! `objects`; `fault` and `report`; `check`, `registration` and `initializers`; `deep` and
//! `pointer_pairs`; `heap` and `log`; `libc_checks` and `leaks`; `interface` and `server`; `harness`
//! and `socket`;
//! `startup`.
//!
//! A function that stands in for one of the C or C++ library's is exported with a prefix, which the
//! build removes. So the runtime's own calls never reach its checked copies.

#![cfg_attr(not(test), no_std)]
// Unit tests link the pure parts only, and leave out what would take over their process.
#![cfg_attr(test, allow(dead_code))]

extern crate alloc;

#[macro_use]
mod linkage;

mod check;
mod deep;
mod edge_map;
mod fault;
mod files;
mod frames;
mod harness;
mod heap;
mod hooks;
mod initializers;
mod interface;
mod leaks;
mod libc_checks;
mod loader;
mod log;
mod metadata;
mod modules;
mod objects;
mod plugins;
mod pointer_pairs;
mod poison;
mod processes;
mod program;
mod readable;
mod registration;
mod report;
mod seccomp;
mod server;
mod socket;
mod stack_objects;
mod startup;
mod test_case;
mod threads;
mod unwind;

use memrezz_rt_core::{environment, fuzzer, maps, options, output, sync, sys};

#[cfg(not(test))]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    output::fatal(format_args!("internal error: {info}"))
}
