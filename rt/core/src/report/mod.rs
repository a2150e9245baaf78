//! Reports, in ASan's layout.
//!
//! Where one of MemRezz's commands judges the run, a report goes to the evidence with bare addresses
//! for frames, and the command symbolizes it. Otherwise it is symbolized here and printed.

pub mod depot;
mod describe;
mod errors;
mod symbolizer;
mod trace;
mod writer;

pub use describe::{allocator, deallocator, located};
pub use errors::{Access, FreeError, Signal};
pub use symbolizer::Symbolizer;
pub use trace::{Location, MAX_FRAMES, Modules, Trace};
pub use writer::{
    DIVERSION, Details, Process, Registers, Report, deadly_signals, die_if_failed, end,
};
