//! One output folder, day after day, while the target changes.

mod batch;
mod corpus;
mod life;
#[path = "../support/mod.rs"]
mod support;
