//! The sanitizer, from a program's source to its report.

#[path = "../support/mod.rs"]
mod support;

mod bounds;
mod cases;
mod deep;
mod heap;
mod libc;
mod model;
mod options;
mod program;
mod reports;
mod structures;
