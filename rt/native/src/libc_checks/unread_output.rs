//! Spares the formatting of text that goes to `/dev/null`.
//!
//! The stream gets as many blanks in its place, so that its buffer and position are as they would be.

use super::Call;
use super::printf::Text;
use crate::server;
use crate::sync::Setting;
use crate::sys::peek;
use core::ffi::c_int;

static BLANKS: [u8; 512] = [b' '; _];
/// Whether the program has its own code for a conversion, which only `printf` can call.
static HAS_OWN_CONVERSIONS: Setting<bool> = Setting::new(false);

/// The start of the C library's `FILE`, whose layout its headers fix.
#[derive(Clone, Copy)]
#[repr(C)]
struct Stream {
    flags: c_int,
    pointers: [usize; 13],
    descriptor: c_int,
}

impl Stream {
    const HAS_GIVEN_BUFFER: c_int = 1;
    const IS_UNBUFFERED: c_int = 2;
    const IS_WRITING: c_int = 0x800;
    const IS_FILE: c_int = 0x2000;

    /// A program can read a buffer that it has given. The first text settles the stream's orientation.
    fn is_unread(self) -> bool {
        let has = |flag| self.flags & flag != 0;
        has(Self::IS_FILE)
            && has(Self::IS_WRITING)
            && (has(Self::IS_UNBUFFERED) || !has(Self::HAS_GIVEN_BUFFER))
            && server::discards_output_to(self.descriptor)
    }
}

pub fn standard_output() -> usize {
    unsafe extern "C" {
        static stdout: usize;
    }
    peek(&raw const stdout as usize)
}

impl Call {
    /// For `vfprintf` and its kin.
    pub(super) fn prints_to(self, stream: usize, format: usize, list: usize) -> usize {
        let is_unread = stream != 0 && !*HAS_OWN_CONVERSIONS && peek::<Stream>(stream).is_unread();
        let text = if is_unread { Text::Unread } else { Text::Printed };
        let write = real!(fwrite as fn(*const u8, usize, usize, usize) -> usize);
        self.converts::<u8>(format, list, text)
            .filter(|length| (1..=BLANKS.len()).contains(length))
            .filter(|&length| write(BLANKS.as_ptr(), 1, length, stream) == length)
            .unwrap_or_else(|| self.run())
    }

    pub(super) fn registers_conversion(self) -> usize {
        HAS_OWN_CONVERSIONS.set(true);
        self.run()
    }
}
