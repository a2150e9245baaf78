//! Checks for mistakes that would let a job run but find nothing.

mod libraries;
pub mod stability;
mod untested;

pub use untested::{ensure_tested, refusal};
