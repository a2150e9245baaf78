//! The layout of guarded stack objects.
//!
//! ```text
//! | Header | tokens | object | tokens | object | tokens |
//! ```
//!
//! The second token of a redzone has no use for its boundary, so it carries a mark. A sanitizer
//! with no tokens writes only the header and those words, with [`crate::token::STATIC_TOKEN`].

use crate::token::{MIN_REDZONE, WORD};

/// Marks the redzone that follows a [`Header`].
pub const MARK_FRAME_START: u64 = 2;
/// The runtime adds this to a [`MARK_FRAME_START`] when the program poisons a part of the frame.
pub const MARK_HAS_POISON: u64 = 1;
/// Marks the redzone that follows an object whose scope has ended.
pub const MARK_OUT_OF_SCOPE: u64 = 1;
/// Where a redzone keeps its mark.
pub const MARK_OFFSET: usize = WORD;
/// From a header to its [`MARK_FRAME_START`].
pub const START_MARK_OFFSET: usize = size_of::<Header>() + MARK_OFFSET;

/// Every header lies at a multiple of this.
pub const ALIGNMENT: usize = 16;
/// The least distance from a header to the first object.
pub const FIRST_OBJECT: usize = size_of::<Header>() + MIN_REDZONE;

pub const LAYOUT_MAGIC: u64 = u64::from_le_bytes(*b"MRZframe");

/// Odd, and with its address mixed into every high bit. Otherwise a stray pointer, or a header that
/// was copied a little way along the stack, would read as an `alloca` of some other size.
pub const fn alloca_layout(size: usize, header: usize) -> usize {
    size << 1 ^ header.wrapping_mul(0x9E37_79B9_7F4A_7C15) | 1
}

/// The size that [`alloca_layout`] was given, if it made `layout` for this header.
pub const fn alloca_size(layout: usize, header: usize) -> Option<usize> {
    const LARGEST: usize = 32 << 30;
    let doubled = layout ^ alloca_layout(0, header);
    if doubled.is_multiple_of(2) && doubled / 2 < LARGEST { Some(doubled / 2) } else { None }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Header {
    /// The address of a [`Layout`], or, for an `alloca` or a variable-length array, what [`alloca_layout`]
    /// makes of its size. It is XORed with the header's own address, so that a copy of a frame
    /// is no frame.
    pub layout: usize,
    /// Ties the frame to one call, which tells it from a frame that `longjmp` or `throw` left.
    pub return_address: usize,
}

/// Followed by `count` [`Object`]s in address order, then by C strings. The first of these names
/// the function. Holding offsets, not pointers, it needs no relocations.
#[repr(C)]
pub struct Layout {
    pub magic: u64,
    /// From the header to the end of the last redzone.
    pub size: u64,
    pub count: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Object {
    /// From the header.
    pub offset: u64,
    pub size: u64,
    /// From the start of the strings.
    pub name: u32,
    pub line: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: usize = 0x7ffc_a3d3_3200;

    #[test]
    fn an_allocas_size_reads_back() {
        for size in [0, 1, 4034, 1 << 34] {
            assert_eq!(alloca_size(alloca_layout(size, HEADER), HEADER), Some(size));
        }
    }

    #[test]
    fn neither_a_moved_header_nor_a_stray_pointer_makes_an_alloca() {
        let stored = alloca_layout(2, HEADER) ^ HEADER;
        for place in (HEADER + WORD..HEADER + (1 << 20)).step_by(WORD) {
            assert_eq!(alloca_size(stored ^ place, place), None);
            assert_eq!(alloca_size((place + 1) ^ HEADER, HEADER), None);
        }
    }
}
