//! A stack, as a report shows it.

use arrayvec::ArrayVec;
use core::ffi::CStr;
use memrezz_abi::channel::KEY_FRAMES;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub const MAX_FRAMES: usize = 128;

/// An address as a module and an offset in its file.
pub struct Location {
    /// The loader has no name for the program itself.
    pub name: &'static CStr,
    /// What was added to the module's addresses when it was loaded.
    pub base: usize,
    pub offset: usize,
}

/// The program and its libraries.
pub trait Modules {
    /// Whether frames of the C library show their source where that is known, or their module.
    const SHOWS_C_LIBRARY_SOURCE: bool;

    fn locate(address: usize) -> Option<Location>;

    /// A frame in the C library, as under `abort`, says little about a crash.
    fn locate_outside_c_library(address: usize) -> Option<Location>;

    /// An address in the code that stands in for the C library's functions.
    fn stand_in() -> usize;
}

/// The program's frames. The sanitizer's own are left out.
#[derive(Clone, Default)]
pub struct Trace {
    /// The checked library function that the innermost frame called.
    pub function: Option<&'static CStr>,
    /// An address inside each frame's current instruction.
    pub frames: ArrayVec<usize, MAX_FRAMES>,
}

impl Trace {
    pub fn within(self, function: &'static CStr) -> Self {
        Self { function: Some(function), ..self }
    }

    pub fn top(&self) -> usize {
        self.frames.first().copied().unwrap_or(0)
    }

    /// Never 0, and the same wherever the modules are loaded.
    pub fn key<M: Modules>(&self, kind: &str) -> u64 {
        let own = self.frames.iter().filter_map(|&address| M::locate_outside_c_library(address));
        own.take(KEY_FRAMES).fold(xxh3_64(kind.as_bytes()), |key, location| {
            xxh3_64_with_seed(&location.offset.to_le_bytes(), key)
        }) | 1
    }
}
