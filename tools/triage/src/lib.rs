//! From runs to verdicts, and from crashes to bugs.
//!
//! A run of the [`Target`] leaves its evidence in an [`EvidenceFile`], from which [`judge`] gives
//! the [`Verdict`]. A [`Runner`] does that for an input in a new process. The [`Signature`] of a
//! [`Report`] tells bugs apart. [`Bugs`] keeps one folder for each, whose input a [`Minimizer`]
//! then shrinks.

mod bug_folder;
mod bugs;
mod environment;
mod evidence;
pub mod files;
mod libtool;
mod memory;
mod minimize;
mod process;
mod report;
mod runner;
mod samples;
mod sanitizers;
mod script;
mod shrink;
mod signature;
mod symbolizer;
mod target;
mod terminal;
mod verdict;
mod warden;

pub use bug_folder::{BugFolder, Description, Finding, JSON_VERSION};
pub use bugs::{Bug, Bugs};
pub use evidence::{EvidenceFile, Recorded};
pub use memory::{MemoryLimit, resident_bytes};
pub use minimize::{Minimized, Minimizer};
pub use report::{Access, Frame, Report};
pub use runner::{REPLAY_TIMEOUT, Runner, SharedSigns, Signs, Stopped};
pub use sanitizers::{Sanitizer, with_defaults};
pub use signature::{Caller, Signature, culprit, deciding_frames};
pub use symbolizer::{symbolize, use_llvm};
pub use target::{OPTIONS_VARIABLE, Target, os_name};
pub use terminal::{printable, say};
pub use verdict::{End, Facts, Verdict, judge};
pub use warden::{Warden, draft, private_folder};
