//! How the fuzzer talks to the fork server that it preloads into a companion.
//!
//! The fuzzer writes a [`Plan`] to the control pipe, and the server answers with a word once the
//! program is about to enter `main`. Each run is then a word with the input's length, answered by
//! a wait status. When the control pipe closes, the server exits.

/// These differ from AFL++'s, so that a companion which its compiler built takes no notice.
pub const CONTROL_FD: i32 = 192;
pub const STATUS_FD: i32 = 193;
/// The file from which a harness's input is read.
pub const INPUT_FD: i32 = 194;
/// The server's own library, for the loader.
pub const LIBRARY_FD: i32 = 195;
/// What `LD_PRELOAD` starts with.
pub const LIBRARY_PATH: &str = "/proc/self/fd/195";

/// Functions are given by their distance from the program's entry point, or 0 for none.
#[derive(Clone, Copy, Default)]
pub struct Plan {
    /// `LLVMFuzzerTestOneInput`, to call in place of `main`.
    pub test: i32,
    /// `LLVMFuzzerInitialize`
    pub initialize: i32,
    /// How many inputs one process passes to `test`.
    pub runs_per_worker: i32,
}

impl Plan {
    /// In the order in which they are sent.
    pub fn words(self) -> [u32; 3] {
        [self.test, self.initialize, self.runs_per_worker].map(i32::cast_unsigned)
    }

    pub fn from_words(words: [u32; 3]) -> Self {
        let [test, initialize, runs_per_worker] = words.map(u32::cast_signed);
        Self { test, initialize, runs_per_worker }
    }
}
