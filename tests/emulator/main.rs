//! `memrezz emulate` and `-Q` from end to end, on programs that plain gcc has built.

mod bad_input;
mod campaigns;
mod checks;
mod debian;
mod guest;
mod reports;
#[path = "../support/mod.rs"]
mod support;
mod tools;
