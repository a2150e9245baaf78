//! Heap pages that each forked run hands on to the next.
//!
//! A new process pays a fault for each page of the heap that it touches, and the kernel clears the
//! page and later frees it. The pages of a shared file outlive the run, and one read maps sixteen.
//! The allocator fills each object itself, so no run sees what another left there.

use crate::sync::Setting;
use crate::sys::{self, call};
use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(super) const BYTES: usize = 8 << 20;
/// What Linux maps around a page of a file that is read.
const FAULT_AROUND: usize = 64 << 10;
const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

static PAGES: Setting<Range<usize>> = Setting::new(0..0);
/// A private mapping of the same file, until it has taken the shared one's place.
static SPARE: Setting<Option<usize>> = Setting::new(None);
/// Shared with the server. Set once a run has had a child, which may outlive it.
static IS_TAKEN: Setting<Option<&AtomicBool>> = Setting::new(None);

/// In the server. `unused` is the part of the heap that runs allocate from.
pub fn start(unused: Range<usize>) {
    let file = call!(SYS_memfd_create, c"heap".as_ptr(), libc::MFD_CLOEXEC) as c_int;
    if file < 0 {
        return;
    }
    let in_place = libc::MAP_SHARED | libc::MAP_FIXED;
    if unused.start + BYTES <= memrezz_rt_core::heap::space::open_end()
        && call!(SYS_ftruncate, file, BYTES + sys::PAGE) == 0
        && let Some(spare) = sys::map(BYTES, READ_WRITE, libc::MAP_PRIVATE, file)
        && let flag @ 1.. = call!(SYS_mmap, 0, sys::PAGE, READ_WRITE, libc::MAP_SHARED, file, BYTES)
        && call!(SYS_mmap, unused.start, BYTES, READ_WRITE, in_place, file) > 0
    {
        PAGES.set(unused.start..unused.start + BYTES);
        SPARE.set(Some(spare));
        // SAFETY: the page is zeroed, and stays mapped.
        IS_TAKEN.set(Some(unsafe { AtomicBool::from_ptr(flag as *mut bool) }));
    }
    sys::close(file);
}

/// In the server, between runs. Leaves the pages to a child that may still be reading them.
pub fn stop_if_taken() {
    if IS_TAKEN.is_some_and(|is_taken| is_taken.load(Relaxed)) {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED;
        call!(SYS_mmap, PAGES.start, BYTES, READ_WRITE, flags, -1isize);
        SPARE.inspect(|&spare| _ = call!(SYS_munmap, spare, BYTES));
        PAGES.set(0..0);
        SPARE.set(None);
        IS_TAKEN.set(None);
    }
}

/// 0 if no pages are recycled.
pub fn end() -> usize {
    PAGES.end
}

/// Returns where the mapped pages end.
pub fn map_in(bytes: Range<usize>) -> usize {
    let end = sys::round_up(bytes.end, FAULT_AROUND).min(PAGES.end);
    for block in (sys::round_down(bytes.start, FAULT_AROUND)..end).step_by(FAULT_AROUND) {
        // SAFETY: the page is mapped. Volatile keeps the read, whose value is not needed.
        unsafe { (block.max(bytes.start) as *const u8).read_volatile() };
    }
    end
}

/// Before a run makes a process, which must get a heap of its own. The swap is one step and
/// changes no byte, so other threads can go on writing.
pub fn make_private() {
    if let (Some(spare), Some(is_taken)) = (*SPARE, *IS_TAKEN)
        && !is_taken.swap(true, Relaxed)
    {
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        call!(SYS_mremap, spare, BYTES, BYTES, flags, PAGES.start);
    }
}
