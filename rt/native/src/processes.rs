//! Other threads and processes, as `/proc` shows them.

use crate::output::text;
use crate::sys::{self, call, peek};
use arrayvec::ArrayVec;
use core::ffi::{CStr, c_int};
use core::fmt::Arguments;

const MOST_LISTED: usize = 64;

pub type Processes = ArrayVec<c_int, MOST_LISTED>;

#[derive(Clone, Copy)]
pub struct Thread {
    process: c_int,
    pub id: c_int,
}

fn open(path: Arguments) -> Option<c_int> {
    sys::open(CStr::from_bytes_until_nul(text(path).as_bytes()).ok()?, libc::O_RDONLY)
}

impl Thread {
    pub fn main_of(process: c_int) -> Self {
        Self { process, id: process }
    }

    /// The start of one of its files.
    fn read<'a>(self, name: &str, text: &'a mut [u8]) -> &'a [u8] {
        let Some(file) = open(format_args!("/proc/{}/task/{}/{name}\0", self.process, self.id))
        else {
            return &[];
        };
        let count = sys::read(file, text);
        sys::close(file);
        &text[..count]
    }

    /// As opposed to waiting for something, or having ended.
    pub fn is_running(self) -> bool {
        let mut text = [0; 64];
        // The state follows the name, which is in brackets.
        let after_name = self.read("stat", &mut text).rsplit(|&c| c == b')').next();
        matches!(after_name, Some([b' ', b'R' | b'D', ..]))
    }

    /// The first few.
    pub fn children(self) -> Processes {
        // Room for more numbers than are taken, so the last one taken is whole.
        let mut text = [0; 8 * (MOST_LISTED + 1)];
        let text = str::from_utf8(self.read("children", &mut text)).unwrap_or_default();
        text.split_ascii_whitespace().flat_map(str::parse).take(MOST_LISTED).collect()
    }
}

/// Whether any thread of `process`, or of a process below it, passes `test`.
pub fn has_thread(process: c_int, test: &dyn Fn(Thread) -> bool) -> bool {
    // Offsets in `struct linux_dirent64`.
    const LENGTH: usize = 16;
    const NAME: usize = 19;
    let Some(folder) = open(format_args!("/proc/{process}/task\0")) else { return false };
    let (mut entries, mut has) = ([0u8; 1024], false);
    while let size @ 1.. = call!(SYS_getdents64, folder, entries.as_mut_ptr(), entries.len()) {
        let (start, end) = (entries.as_ptr() as usize, entries.as_ptr() as usize + size as usize);
        let next = |&entry: &usize| {
            Some(entry + usize::from(peek::<u16>(entry + LENGTH))).filter(|&it| it < end)
        };
        let names = core::iter::successors(Some(start), next)
            .map(|entry| sys::c_string((entry + NAME) as _));
        let mut threads = names
            .filter_map(|name| Some(Thread { process, id: name.to_str().ok()?.parse().ok()? }));
        has = has
            || threads
                .any(|it| test(it) || it.children().iter().any(|&child| has_thread(child, test)));
    }
    sys::close(folder);
    has
}
