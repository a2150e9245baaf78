//! One folder for each distinct bug.

pub(crate) mod folder;
mod history;
mod index;
mod known;
mod other_hosts;
mod review;
mod script;
pub(crate) mod store;

pub use folder::{BugFolder, Description, Finding, repetition};
pub use history::{History, State};
pub use known::Known;
pub use other_hosts::Adoption;
pub use store::{Bug, Bugs};
