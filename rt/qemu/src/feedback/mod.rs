//! What a run tells the fuzzer. Edges and sites are named by module and offset, so they are the
//! same wherever the modules are loaded.
//!
//! Threads share this state without a lock. A race can lose an edge or a feature, and no more.

pub mod accesses;
pub mod comparisons;
pub mod edges;
