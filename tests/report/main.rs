//! `memrezz status`, `report`, `coverage` and `doctor`, and the scripts in the manual's page on CI.

mod blockers;
mod ci;
mod coverage;
mod doctor;
mod project;
mod report;
mod status;
#[path = "../support/mod.rs"]
mod support;
