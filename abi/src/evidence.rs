//! What a run leaves for whoever judges it.
//!
//! A target controls its stderr, its signals and its exit status, so none of them can carry a
//! verdict. Instead each of its processes maps the file that [`EVIDENCE_VARIABLE`] names as it
//! starts, and the first to meet an error writes the report there, with bare addresses for frames.
//!
//! Every field is valid with any bits, and all zeroes mean that nothing has happened.

use crate::channel::List;
use core::ffi::CStr;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// Each of these holds a path.
pub const EVIDENCE_VARIABLE: &CStr = c"__MEMREZZ_EVIDENCE";
/// The input of a process that no fuzzer serves. A harness runs it in place of its arguments.
pub const INPUT_VARIABLE: &CStr = c"__MEMREZZ_INPUT";
/// A folder of inputs that a harness or `__AFL_LOOP` runs first, in the order of their names.
pub const EARLIER_VARIABLE: &CStr = c"__MEMREZZ_EARLIER";
/// What the program is to have as its standard input, while a debugger keeps the terminal.
pub const STDIN_VARIABLE: &CStr = c"__MEMREZZ_STDIN";

/// The kinds of report that the fuzzer tells from the others. They are libFuzzer's and MSan's words.
pub mod kind {
    pub const UNINITIALIZED: &str = "use-of-uninitialized-value";
    pub const TIMEOUT: &str = "timeout";
    pub const OUT_OF_MEMORY: &str = "out-of-memory";
    pub const EXIT: &str = "fuzz-target-exited";
    pub const OVERWRITTEN_INPUT: &str = "overwrites-const-input";
    pub const LEAK: &str = "memory-leak";
}

/// Values of [`Evidence::finding`].
pub mod finding {
    pub const NONE: u32 = 0;
    pub const ERROR: u32 = 1;
    /// The runtime cannot work as it is set up, and the report says why.
    pub const REFUSAL: u32 = 2;
}

pub const MAX_CREATED_FILES: usize = 4096;

#[repr(C)]
pub struct Evidence {
    /// Whoever changes it from [`finding::NONE`] may write the next three fields and `report`.
    pub finding: AtomicU32,
    /// The signal that goes with the error.
    pub signal: AtomicU32,
    /// A hash of the error's kind and top frames, which is the same in every process.
    pub key: AtomicU64,
    /// Written first, since a broken stack may keep the report from being written at all.
    pub kind: List<u8, 64>,
    /// Non-zero while `LLVMFuzzerTestOneInput` runs, which must return.
    pub is_in_harness: AtomicU32,
    /// Set by the judge of an overdue run: `SIGABRT` then adds a stack to `report`, and to `samples`.
    pub wants_samples: AtomicU32,
    pub samples: AtomicU32,
    /// The last process that mapped this. Each also holds a shared lock on the file.
    pub process: AtomicU32,
    /// Non-zero once a process is through its start-up.
    pub is_ready: AtomicU32,
    /// Non-zero once code with checks has been loaded, or code built with the sanitizer `none`.
    pub has_checks: AtomicU32,
    /// Non-zero if the files in `created` are to stay when their process ends.
    pub keeps_created: AtomicU32,
    pub created_count: AtomicU32,
    pub report: List<u8, { 1 << 20 }>,
    /// The paths of the libraries that start-up has loaded, each with a zero after it.
    pub libraries: List<u8, { 1 << 16 }>,
    created: [CreatedFile; MAX_CREATED_FILES],
}

/// A file or folder that a run has made. Another that has taken its name has another identity.
#[repr(C)]
pub struct CreatedFile {
    pub device: u64,
    pub inode: u64,
    /// Absolute, and a C string.
    pub path: [u8; 1008],
}

impl CreatedFile {
    pub fn path(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.path).unwrap_or_default()
    }
}

impl Evidence {
    /// Whether the run has failed, given that it has ended.
    #[inline]
    pub fn shows_failure(&self) -> bool {
        self.finding.load(Relaxed) | self.is_in_harness.load(Relaxed) != 0
    }

    /// Forgets how the last run failed.
    pub fn clear_finding(&mut self) {
        self.kind.clear();
        self.report.clear();
        self.key.store(0, Relaxed);
        let Self { signal, is_in_harness, wants_samples, samples, finding, .. } = self;
        for field in [signal, is_in_harness, wants_samples, samples, finding] {
            field.store(0, Relaxed);
        }
    }

    /// Oldest first.
    pub fn created(&mut self) -> &mut [CreatedFile] {
        &mut self.created[..MAX_CREATED_FILES.min(self.created_count.load(Relaxed) as usize)]
    }

    /// Room for one more, if there is any.
    pub fn add_created(&mut self) -> Option<&mut CreatedFile> {
        let next = |count: u32| ((count as usize) < MAX_CREATED_FILES).then_some(count + 1);
        let index = self.created_count.fetch_update(Relaxed, Relaxed, next).ok()?;
        Some(&mut self.created[index as usize])
    }
}
