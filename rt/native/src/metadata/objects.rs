//! The objects that the compiler describes: guarded stack frames, and globals.

use super::state::TOKEN;
use crate::sys::{c_string, peek, poke, round_up, view};
use core::ffi::CStr;
use core::ops::Range;
use memrezz_abi::frame::*;
use memrezz_abi::module::Global;
use memrezz_abi::token::{self, MIN_REDZONE, WORD};

#[derive(Clone, Copy)]
pub struct Frame {
    pub start: usize,
    pub header: Header,
}

impl Frame {
    /// For a header that was written a moment ago.
    pub fn new(start: usize) -> Self {
        let header: Header = peek(start);
        Self { start, header: Header { layout: header.layout ^ start, ..header } }
    }

    /// `None` for an `alloca` or a variable-length array.
    pub fn layout(&self) -> Option<&'static Layout> {
        self.header.layout.is_multiple_of(2).then(|| &view::<Layout>(self.header.layout, 1)[0])
    }

    pub fn alloca_size(&self) -> Option<usize> {
        alloca_size(self.header.layout, self.start)
    }

    pub fn end(&self) -> usize {
        let dynamic = |size| FIRST_OBJECT + round_up(size, WORD) + MIN_REDZONE;
        let described = || self.layout().map_or(0, |layout| layout.size as usize);
        self.start + self.alloca_size().map_or_else(described, dynamic)
    }

    pub fn has_poison(&self) -> bool {
        peek::<u64>(self.start + START_MARK_OFFSET) & MARK_HAS_POISON != 0
    }

    pub fn note_poison(&self) {
        poke(self.start + START_MARK_OFFSET, *TOKEN | MARK_FRAME_START | MARK_HAS_POISON);
    }

    /// The objects that the compiler laid out.
    pub fn described_objects(&self) -> &'static [Object] {
        self.layout().map_or(&[], |layout| {
            view(self.header.layout + size_of::<Layout>(), layout.count as usize)
        })
    }

    /// One of the layout's strings. The function's name is at 0.
    pub fn string(&self, offset: u32) -> &'static CStr {
        let strings = self.described_objects().as_ptr_range().end as usize;
        c_string((strings + offset as usize) as _)
    }

    pub fn objects(&self) -> impl Iterator<Item = Range<usize>> {
        let dynamic = self.alloca_size().map(|size| (FIRST_OBJECT, size));
        let described = self
            .described_objects()
            .iter()
            .map(|object| (object.offset as usize, object.size as usize));
        described
            .chain(dynamic)
            .map(|(offset, size)| self.start + offset..self.start + offset + size)
    }

    pub fn object_at(&self, address: usize) -> Option<Range<usize>> {
        self.objects().find(|object| object.contains(&address))
    }
}

#[derive(Clone, Copy)]
pub struct GlobalObject {
    /// For a thread-local variable, in one thread.
    pub start: usize,
    pub global: &'static Global,
    pub source: &'static CStr,
}

impl GlobalObject {
    pub fn bytes(&self) -> Range<usize> {
        self.start..self.start + self.global.size
    }

    pub fn name(&self) -> &'static CStr {
        c_string(self.global.name)
    }

    pub fn needs_tokens(&self) -> bool {
        self.global.flags & Global::NEEDS_TOKENS != 0
    }

    pub fn redzone(&self) -> Range<usize> {
        let start = round_up(self.bytes().end, WORD);
        start..start + token::redzone(self.global.size)
    }
}
