//! The calls through which instrumented code logs its loads, stores and comparisons. The same
//! calls make the deep checks.

mod accesses;
mod comparisons;

pub use comparisons::{bytes, strings};
