//! An input whose size and offset fields keep in step when bytes are added or removed.

use super::edits::replace;
use super::layout::Layout;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeField {
    pub at: usize,
    pub layout: Layout,
    /// Where its count begins. For an offset that is mostly 0.
    pub start: usize,
    pub end: usize,
}

impl SizeField {
    pub fn bytes(&self) -> Range<usize> {
        self.at..self.at + self.layout.width
    }
}

#[derive(Clone)]
pub struct SizedInput {
    pub bytes: Vec<u8>,
    pub fields: Vec<SizeField>,
}

impl SizedInput {
    /// Bytes that are added at either end of a field's range count as part of it. A field that is
    /// itself cut, or whose value no longer fits, is forgotten.
    pub fn replace(&mut self, range: Range<usize>, new: &[u8]) {
        replace(&mut self.bytes, range.clone(), new);
        let after = |at: usize| at.max(range.end) - range.len() + new.len();
        self.fields.retain_mut(|field| {
            let is_cut = field.at < range.end && range.start < field.bytes().end;
            field.at = if field.at < range.start { field.at } else { after(field.at) };
            field.start = if field.start <= range.start { field.start } else { after(field.start) };
            let stays = field.end < range.start || field.end == range.start && !range.is_empty();
            field.end = if stays { field.end } else { after(field.end) };
            let value = field.end.saturating_sub(field.start) as u64;
            let is_kept = !is_cut && value <= field.layout.most();
            if is_kept {
                field.layout.write(&mut self.bytes, field.at, value);
            }
            is_kept
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_sizes_and_a_later_offset_follow_each_edit() {
        let field = |at, start, end| SizeField {
            at,
            layout: Layout { width: 1, is_big_endian: false },
            start,
            end,
        };
        let fields = vec![field(0, 1, 4), field(1, 2, 4), field(4, 0, 5)];
        let mut input = SizedInput { bytes: b"\x03\x02ab\x05z".into(), fields };
        input.replace(4..4, b"cd");
        assert_eq!(input.bytes, b"\x05\x04abcd\x07z");
        input.replace(2..5, b"");
        assert_eq!(input.bytes, b"\x02\x01d\x04z");
        input.replace(1..3, b"");
        assert_eq!((&input.bytes[..], input.fields.len()), (&b"\x00\x02z"[..], 2));
    }
}
