//! From crashes to bugs.
//!
//! [`confirm`] runs an input in a new process of the [`Target`] and parses its [`Report`]. The
//! report's [`Signature`] tells bugs apart, and [`Bugs`] keeps one folder for each.

mod bugs;
mod confirm;
mod libtool;
mod report;
mod script;
mod signature;
mod target;

pub use bugs::{Bug, Bugs};
pub use confirm::confirm;
pub use report::{Access, Frame, Report, printable};
pub use signature::Signature;
pub use target::{OPTIONS_VARIABLE, Target, runtime_options};
