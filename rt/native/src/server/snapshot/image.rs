//! Which of the process's memory a snapshot holds.

use crate::maps::{self, Mapping};
use crate::sys::{self, PAGE};
use crate::{metadata, threads};
use arrayvec::ArrayVec;
use core::ffi::c_int;
use core::ops::Range;
use memrezz_rt_core::heap::space;
use memrezz_rt_core::snapshot::Image;

/// The stack may grow this far and still be restored. Below that it holds nothing live.
const WATCHED_STACK: usize = 8 << 20;

pub fn take(own_memory: Range<usize>) -> Option<Image> {
    let mut holes: ArrayVec<_, 7> = space::unused_pages().into_iter().collect();
    holes.extend([own_memory, space::metadata()]);
    let stack = threads::main_stack();
    let watched_stack = sys::round_down(stack.start.max(stack.end - WATCHED_STACK), PAGE);
    Image::take(|save| {
        // Of the metadata, only that of the saved memory is saved: the rest is vast, and holds
        // nothing that a run needs.
        let (mut wanted, mut has_room) = (ArrayVec::<_, 512>::new(), true);
        let has_maps = maps::for_each_writable(|Mapping { mut pages, has_file, .. }| {
            if pages.contains(&(stack.end - 1)) {
                pages.start = pages.start.min(watched_stack);
            }
            maps::for_each_part(pages, &holes, |pages| {
                let own = metadata::pages_for(pages.clone());
                for pages in own.into_iter().filter(|pages| !pages.is_empty()) {
                    has_room &= wanted.try_push(pages).is_ok();
                }
                save(pages, has_file);
            });
        });
        for (index, pages) in wanted.iter().enumerate() {
            maps::for_each_part(pages.clone(), &wanted[..index], |pages| save(pages, false));
        }
        has_maps && has_room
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
