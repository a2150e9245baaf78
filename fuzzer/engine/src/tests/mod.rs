//! The evaluator, each stage and the whole campaign, against a fake executor. Cost is counted and
//! the random numbers are seeded, so no test depends on luck or on the clock.

mod campaign;
mod evaluator;
mod fake;
mod rig;
mod stages;
