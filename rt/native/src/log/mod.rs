//! The calls through which instrumented code logs its loads, stores and comparisons.

mod accesses;
mod comparisons;
mod frames;

pub use comparisons::{bytes, strings};
pub use frames::{begin_run, enter_frame};
