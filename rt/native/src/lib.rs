//! The runtime that is linked into every target.
//!
//! Metadata only raises a suspicion. The verdict comes from what the runtime knows: the heap's
//! records, the tables of globals and the live stack frames. So neither stale metadata nor data that
//! happens to equal a token is ever reported.
//!
//! A function that stands in for one of the C or C++ library's is exported with a prefix, which the
//! build removes. So the runtime's own calls never reach its checked copies.

#![cfg_attr(not(test), no_std)]
// Unit tests link the pure parts only, and leave out what would take over their process.
#![cfg_attr(test, allow(dead_code))]

extern crate alloc;

#[macro_use]
mod linkage;

mod asan_interface;
mod catching;
mod check;
mod heap;
mod leaks;
mod libc_checks;
mod log;
mod metadata;
mod modules;
mod plugins;
mod report;
mod server;
mod startup;
mod threads;

use memrezz_rt_core::{maps, options, sync, sys};

#[cfg(not(test))]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    report::fatal(format_args!("internal error: {info}"))
}
