//! Exact distances, which a run lists for aiming. Features only say whether something is new.

pub const MAX_DISTANCES: usize = 1 << 14;
/// For an end that the runtime does not know.
pub const FAR: i64 = i64::MAX;

/// What a site does.
pub mod kind {
    pub const LOAD: u32 = 0;
    pub const STORE: u32 = 1;
    /// A call of a library function that fills a buffer.
    pub const FILL: u32 = 2;
    pub const ALLOCATION: u32 = 3;
    /// A cycle of calls. Its site is the low half of its least function's address, and its end the
    /// stack's limit.
    pub const RECURSION: u32 = 4;
    /// One side of a `memcmp`, which may read all its bytes whatever they hold. Its site is made of
    /// the call's address.
    pub const COMPARISON: u32 = 5;
}

/// What one run's distances are told apart by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(C)]
pub struct Place {
    pub site: u32,
    /// For an access, its object's size if the compiler fixed that, and else 0: so a buffer stands
    /// out among the strings that a helper also touches. For an allocation, the depth of the stack,
    /// which tells apart the callers of a wrapper.
    pub context: u32,
    pub kind: u32,
}

impl Place {
    pub fn is_read(self) -> bool {
        matches!(self.kind, kind::LOAD | kind::COMPARISON)
    }
}

/// Each is the least of the run, in bytes.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Distances {
    pub place: Place,
    /// Of the object whose end was closest. For an allocation, the most that it asked for.
    pub size: u64,
    /// Negative past the end of an array in a structure, where no redzone lies.
    pub to_end: i64,
    pub to_start: i64,
}
