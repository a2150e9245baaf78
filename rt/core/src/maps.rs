//! The process's memory, as `/proc` shows it.

use crate::sys::{self, PAGE, call};
use arrayvec::ArrayVec;
use core::ffi::c_int;
use core::ops::Range;

pub struct Mapping {
    pub pages: Range<usize>,
    /// Pages of it that were never touched hold a file's bytes, not zeroes.
    pub has_file: bool,
}

/// Visits the private, writable mappings. Returns false if `/proc` is missing.
pub fn for_each_writable(visit: impl FnMut(Mapping)) -> bool {
    let Some(file) = sys::open(c"/proc/self/maps", libc::O_RDONLY) else { return false };
    for_each_writable_in(file, visit);
    sys::close(file);
    true
}

/// The same, for an open file in the format of `/proc/self/maps`.
pub fn for_each_writable_in(file: c_int, mut visit: impl FnMut(Mapping)) {
    let (mut buffer, mut line) = ([0; 1024], ArrayVec::<u8, 96>::new());
    while let count @ 1.. = sys::read(file, &mut buffer) {
        for &byte in &buffer[..count] {
            if byte == b'\n' {
                parse(&line).map(&mut visit);
                line.clear();
            } else {
                // Only the path is ever cut off.
                _ = line.try_push(byte);
            }
        }
    }
}

fn parse(line: &[u8]) -> Option<Mapping> {
    let mut fields =
        line.split(|&byte| byte == b' ').map(|field| str::from_utf8(field).unwrap_or(""));
    let (start, end) = fields.next()?.split_once('-')?;
    let (permissions, inode) = (fields.next()?, fields.nth(2)?);
    let pages = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
    (permissions.starts_with("rw") && permissions.ends_with('p'))
        .then_some(Mapping { pages, has_file: inode != "0" })
}

/// Visits what is left of `range` without the `holes`, which do not overlap each other.
pub fn for_each_part(
    mut range: Range<usize>,
    holes: &[Range<usize>],
    mut visit: impl FnMut(Range<usize>),
) {
    while !range.is_empty() {
        let overlaps = |hole: &&Range<usize>| {
            !hole.is_empty() && hole.start < range.end && hole.end > range.start
        };
        let hole = holes.iter().filter(overlaps).min_by_key(|hole| hole.start).cloned();
        let hole = hole.unwrap_or(range.end..range.end);
        if hole.start > range.start {
            visit(range.start..hole.start);
        }
        range.start = hole.end;
    }
}

/// An entry of `/proc/self/pagemap`.
#[derive(Clone, Copy)]
pub struct PageState(u64);

impl PageState {
    const PRESENT: u64 = 1 << 63;
    const SWAPPED: u64 = 1 << 62;
    const FILE: u64 = 1 << 61;
    const EXCLUSIVE: u64 = 1 << 56;

    pub fn was_touched(self) -> bool {
        self.0 & (Self::PRESENT | Self::SWAPPED) != 0
    }

    /// A page that a forked process has not written is shared with its parent, or with a file.
    pub fn may_be_written_since_fork(self) -> bool {
        self.0 & Self::SWAPPED != 0
            || self.0 & (Self::PRESENT | Self::FILE | Self::EXCLUSIVE)
                == Self::PRESENT | Self::EXCLUSIVE
    }
}

pub struct PageMap(pub c_int);

impl PageMap {
    pub fn open() -> Option<Self> {
        sys::open(c"/proc/self/pagemap", libc::O_RDONLY).map(Self)
    }

    /// A page whose state cannot be read counts as touched and written.
    pub fn for_each(&self, pages: Range<usize>, mut visit: impl FnMut(usize, PageState)) {
        const CHUNK: usize = 512;
        let mut states = [0u64; CHUNK];
        for start in pages.clone().step_by(CHUNK * PAGE) {
            let states = &mut states[..CHUNK.min((pages.end - start) / PAGE)];
            let bytes = size_of_val(states);
            if call!(
                SYS_pread64,
                self.0,
                states.as_mut_ptr(),
                bytes,
                start / PAGE * size_of::<u64>()
            ) != bytes as isize
            {
                states.fill(PageState::SWAPPED);
            }
            states
                .iter()
                .enumerate()
                .for_each(|(index, &state)| visit(start + index * PAGE, PageState(state)));
        }
    }
}

impl Drop for PageMap {
    fn drop(&mut self) {
        sys::close(self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_private_writable_mappings_are_read() {
        let data = parse(b"5600a000-5600c000 rw-p 00004000 fe:00 1234      /bin/a b").unwrap();
        assert_eq!((data.pages, data.has_file), (0x5600a000..0x5600c000, true));
        assert!(!parse(b"1000-2000 rw-p 00000000 00:00 0 ").unwrap().has_file);
        assert!(parse(b"1000-2000 rw-s 00000000 00:01 7 /memfd:x").is_none());
        assert!(parse(b"1000-2000 r--p 00000000 00:01 7 /bin/a").is_none());
    }

    #[test]
    fn holes_are_cut_out_in_any_order() {
        let mut parts = Vec::new();
        for_each_part(10..100, &[90..120, 0..15, 40..50, 60..60], |part| parts.push(part));
        assert_eq!(parts, [15..40, 50..90]);
    }
}
