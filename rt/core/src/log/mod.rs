//! Logging: what a run's loads, stores and comparisons tell the fuzzer.
//!
//! Threads share this state without a lock. A race can lose a feature or repeat one, and no more.

mod accesses;
mod bypass;
mod comparisons;
mod distances;
mod elements;
mod logger;
mod recursions;
mod strings;

pub use accesses::wanting_access;
pub use comparisons::prefix_length;
pub use logger::{LOGGING, Logger, Scratch, count_step, pause, resume, wanting};
pub use recursions::FRAMES_SEARCHED;
