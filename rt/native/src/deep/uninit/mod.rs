//! The check `uninit`. The program runs twice from the same state, with fresh memory full of zeroes
//! and then of ones. If it decides anything differently, it has used that memory.
//!
//! There is no shadow to keep right, so libraries need no instrumentation, and copying is no use.

pub mod fresh;
mod operands;
pub mod probes;
mod sandbox;
mod start;
pub mod trace;

pub use start::begin;
