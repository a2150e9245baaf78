//! Commands that run a whole corpus through an executor.

mod cover;
pub mod distill;
pub mod executor_comparison;
pub mod throughput;
