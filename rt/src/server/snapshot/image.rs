//! Which of the process's memory a snapshot holds.

use crate::heap::space;
use crate::maps::{self, Mapping};
use crate::sys::{self, PAGE};
use crate::threads;
use arrayvec::ArrayVec;
use core::ffi::c_int;
use core::ops::Range;
use memrezz_rt_core::snapshot::Image;

/// The stack may grow this far and still be restored. Below that it holds nothing live.
const WATCHED_STACK: usize = 8 << 20;

pub fn take(own_memory: Range<usize>) -> Option<Image> {
    let mut holes: ArrayVec<_, 6> = space::unused_pages().into_iter().collect();
    holes.push(own_memory);
    let stack = threads::main_stack();
    let watched_stack = sys::round_down(stack.start.max(stack.end - WATCHED_STACK), PAGE);
    Image::take(|save| {
        maps::for_each_writable(|Mapping { mut pages, has_file }| {
            if pages.contains(&(stack.end - 1)) {
                pages.start = pages.start.min(watched_stack);
            }
            maps::for_each_part(pages, &holes, |pages| save(Mapping { pages, has_file }));
        })
    })
}

/// In a new worker. Returns the descriptor that it keeps open.
pub fn watch(image: &mut Image) -> Option<c_int> {
    // The thread's descriptor holds the worker's own id.
    let descriptor = threads::descriptor();
    for address in [descriptor, descriptor + 1024] {
        image.save_again(sys::round_down(address, PAGE))?;
    }
    image.watch()
}
