//! What each instrumented module tells the runtime about itself.

use core::ffi::c_char;

/// Marks each function that `memrezz-cc` has compiled from source. If one lacks `sanitize_address`,
/// the user has turned its checks off; bitcode from another compiler just never had that attribute.
pub const FRONT_END_ATTRIBUTE: &str = "memrezz";
/// The variable that tells the pass of `-fno-sanitize=address`, which clang ignores for bitcode.
pub const DECLINES_CHECKS: &str = "MEMREZZ_DECLINES_CHECKS";
/// These are 1 for `-fsanitize=pointer-compare` and for `pointer-subtract`.
pub const POINTER_CHECKS: [&str; 2] = ["MEMREZZ_POINTER_COMPARE", "MEMREZZ_POINTER_SUBTRACT"];
/// These hold the paths of the coverage allow lists and of the ignore lists, one on each line.
pub const COVERAGE_LISTS: [&str; 2] = ["MEMREZZ_COVERAGE_ALLOWS", "MEMREZZ_COVERAGE_IGNORES"];

setting! {
    /// How accesses are checked.
    Sanitizer {
        /// Tag byte first, accurate to the byte.
        #[default]
        Token = "token",
        /// No boundary check: an overflow into an object's padding goes unseen.
        TokenLite = "token-lite",
        /// ReZZan's check as published.
        TokenPaper = "token-paper",
        /// FuZZan's compact shadow memory.
        MinShadow = "min-shadow",
        /// FuZZan's balanced tree of redzones.
        Tree = "tree",
        None = "none",
    }
}

setting! {
    /// What a logged access turns into.
    Feedback {
        /// The site, with the access's place in its object.
        #[default]
        Tuned = "tuned",
        /// The raw address, as in MemFuzz.
        Address = "address",
        None = "none",
    }
}

impl Sanitizer {
    pub const fn has_tokens(self) -> bool {
        matches!(self, Self::Token | Self::TokenLite | Self::TokenPaper)
    }

    /// Whether the padding of a partial last word is filled with the tag.
    pub const fn tags_padding(self) -> bool {
        matches!(self, Self::Token)
    }

    /// The boundary to put in the first token after an object of `size` bytes.
    pub const fn boundary(self, size: usize) -> u64 {
        match self {
            Self::Token | Self::TokenPaper => crate::token::boundary(size),
            Self::TokenLite | Self::MinShadow | Self::Tree | Self::None => 0,
        }
    }
}

/// The most edges that one module counts separately. Until a module is registered, its counters
/// fall into a sink of this size.
pub const MAX_MODULE_EDGES: usize = 1 << 20;

/// One per translation unit, in writable memory. The pass fills it in, field by field in this
/// order, and a constructor hands it to the runtime.
#[repr(C)]
pub struct Module {
    /// This module's edge counters. The runtime points it into the shared map.
    pub counters: *mut u8,
    /// Likewise, the marks for the elements of its tables.
    pub marks: *mut u8,
    /// The process-wide number of this module's site 0, set by the runtime.
    pub first_site: u32,
    pub version: u32,
    pub sanitizer: u32,
    pub feedback: u32,
    pub edges: u32,
    pub sites: u32,
    /// At most [`MAX_MODULE_EDGES`], since they share the sink.
    pub elements: usize,
    /// A hash that tells modules apart from one process to the next.
    pub identity: u64,
    /// A hash of the module's code, which depends on neither its sanitizer nor its folder.
    pub fingerprint: u64,
    pub source: *const c_char,
    pub globals: *const Global,
    pub global_count: usize,
    /// Constants that the code compares data with, each as a length byte and that many bytes.
    pub dictionary: *const u8,
    pub dictionary_bytes: usize,
    /// Non-zero if it has a sanitizer but no function with checks, as under `-fno-sanitize=address`.
    pub lacks_checks: usize,
    /// The runtime's list of modules.
    pub next: *mut Module,
}

/// A global with a redzone of [`crate::token::redzone`] bytes after its last word.
#[repr(C)]
pub struct Global {
    pub address: usize,
    pub size: usize,
    pub name: *const c_char,
    pub flags: usize,
}

impl Global {
    /// The runtime must write the redzone, because the file holds no bytes for it.
    pub const NEEDS_TOKENS: usize = 1;
    /// `address` is that of a function, which returns where the calling thread has the variable.
    pub const IS_THREAD_LOCAL: usize = 2;
    /// It is no object. `address` is a constant that lies before one, and so is no base for `bounds`.
    pub const IS_STRAY: usize = 4;
    /// A second entry for a variable that a library exports. `address` is wherever the loader has
    /// bound its name.
    pub const IS_EXPORTED: usize = 8;
    /// An ordinary global that its module's initialisers construct.
    pub const IS_DYNAMIC: usize = 16;
}
