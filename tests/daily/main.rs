//! One output folder, day after day, while the target changes.

mod batch;
mod changes;
mod corpus;
mod life;
#[path = "../support/mod.rs"]
mod support;
mod tutorial;
