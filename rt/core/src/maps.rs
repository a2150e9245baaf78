//! The process's memory, as `/proc` shows it.

use crate::sys::{self, PAGE, call};
use arrayvec::ArrayVec;
use core::ffi::c_int;
use core::ops::Range;
use libc::{PROT_EXEC, PROT_READ, PROT_WRITE};

#[derive(Clone)]
pub struct Mapping {
    pub pages: Range<usize>,
    pub protection: c_int,
    pub is_shared: bool,
    /// Pages of it that were never touched hold a file's bytes, not zeroes.
    pub has_file: bool,
}

/// The mappings in an open file that has the format of `/proc/self/maps`.
pub fn list(file: c_int, buffer: &mut [u8]) -> impl Iterator<Item = Mapping> {
    let (mut unread, mut line) = (0..0, ArrayVec::<u8, 96>::new());
    let bytes = core::iter::from_fn(move || {
        if Range::is_empty(&unread) {
            unread = 0..sys::read(file, buffer);
        }
        Some(buffer[unread.next()?])
    });
    bytes.filter_map(move |byte| {
        // Only the path is ever cut off.
        _ = line.try_push(byte);
        parse(&(byte == b'\n').then(|| line.take())?)
    })
}

/// Visits the process's mappings. Returns false if `/proc` is missing.
pub fn for_each(visit: impl FnMut(Mapping)) -> bool {
    let Some(file) = sys::open(c"/proc/self/maps", libc::O_RDONLY) else { return false };
    list(file, &mut [0; 1024]).for_each(visit);
    sys::close(file);
    true
}

/// The same, for the private, writable ones.
pub fn for_each_writable(mut visit: impl FnMut(Mapping)) -> bool {
    for_each(|mapping| {
        if is_private_data(&mapping) {
            visit(mapping)
        }
    })
}

pub fn is_private_data(mapping: &Mapping) -> bool {
    mapping.protection & !PROT_EXEC == PROT_READ | PROT_WRITE && !mapping.is_shared
}

fn parse(line: &[u8]) -> Option<Mapping> {
    let mut fields =
        line.split(u8::is_ascii_whitespace).map(|field| str::from_utf8(field).unwrap_or(""));
    let (start, end) = fields.next()?.split_once('-')?;
    let (letters, inode) = (fields.next()?, fields.nth(2)?);
    let pages = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
    let flag = |letter, flag| if letters.contains(letter) { flag } else { 0 };
    let protection = flag('r', PROT_READ) | flag('w', PROT_WRITE) | flag('x', PROT_EXEC);
    Some(Mapping { pages, protection, is_shared: letters.ends_with('s'), has_file: inode != "0" })
}

/// Whether all of `range` lies in the `parts`, which do not overlap each other.
pub fn is_covered(range: Range<usize>, parts: &[Range<usize>]) -> bool {
    let mut is_covered = true;
    for_each_part(range, parts, |_| is_covered = false);
    is_covered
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
            let (bytes, offset) = (size_of_val(states), start / PAGE * size_of::<u64>());
            if call!(SYS_pread64, self.0, states.as_mut_ptr(), bytes, offset) != bytes as isize {
                states.fill(PageState::SWAPPED);
            }
            for (index, &state) in states.iter().enumerate() {
                visit(start + index * PAGE, PageState(state));
            }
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
    fn only_private_writable_mappings_are_data() {
        let data = parse(b"5600a000-5600c000 rw-p 00004000 fe:00 1234      /bin/a b").unwrap();
        assert!(is_private_data(&data));
        assert_eq!((data.pages, data.has_file), (0x5600a000..0x5600c000, true));
        assert!(!parse(b"1000-2000 rw-p 00000000 00:00 0 ").unwrap().has_file);
        assert!(!is_private_data(&parse(b"1000-2000 rw-s 00000000 00:01 7 /memfd:x").unwrap()));
        assert!(!is_private_data(&parse(b"1000-2000 r--p 00000000 00:01 7 /bin/a").unwrap()));
    }

    #[test]
    fn holes_are_cut_out_in_any_order() {
        let mut parts = Vec::new();
        for_each_part(10..100, &[90..120, 0..15, 40..50, 60..60], |part| parts.push(part));
        assert_eq!(parts, [15..40, 50..90]);
    }
}
