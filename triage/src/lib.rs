//! From crashes to bugs.
//!
//! A [`Runner`] runs an input in a new process of the [`Target`] and parses its [`Report`]. The
//! report's [`Signature`] tells bugs apart, and a [`Classifier`] finds it quickly for many inputs.
//! [`Bugs`] keeps one folder for each bug, whose input a [`Minimizer`] then shrinks.

mod bugs;
mod classifier;
mod libtool;
mod minimize;
mod report;
mod runner;
mod sanitizers;
mod script;
mod shrink;
mod signature;
mod target;
mod terminal;
mod warden;

pub use bugs::{Bug, Bugs, JSON_VERSION};
pub use classifier::{Classifier, Example};
pub use minimize::{Minimized, Minimizer};
pub use report::{Access, Frame, Report};
pub use runner::{ATTEMPTS, Ending, Runner, Stopped};
pub use sanitizers::{Sanitizer, UBSAN_VARIABLE};
pub use signature::{Signature, deciding_frames};
pub use target::{OPTIONS_VARIABLE, Target, report_variables, runtime_options};
pub use terminal::{printable, say};
pub use warden::{Warden, draft, private_folder};
