//! The calls through which instrumented code logs its loads, stores and comparisons. The same
//! calls make the deep checks.

mod accesses;
mod calls;
mod comparisons;
mod distances;
mod strings;

pub use calls::fill;
pub(crate) use comparisons::with_site;
pub use comparisons::{bytes, cases, numbers, strings};
pub use distances::of_compared;
pub use strings::index_constants;
