//! One folder for each distinct bug.

pub(crate) mod folder;
mod script;
pub(crate) mod store;

pub use folder::{BugFolder, Description, Finding, repetition};
pub use store::{Bug, Bugs};
