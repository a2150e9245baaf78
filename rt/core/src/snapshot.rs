//! Saves the program's writable memory, and restores the pages that runs write.
//!
//! A worker is forked, so its first write to any page faults. While the process's count of faults
//! stands still, no new page has been written; when it moves, the page map says which. Pages once
//! written are "hot" and are restored after every run. In the steady state that costs one system
//! call and a few dozen page copies, however large the program's data is.

use crate::input::open_aside;
use crate::maps::PageMap;
use crate::sys::{self, PAGE, call, peek, poke, view};
use arrayvec::ArrayVec;
use core::ffi::c_int;
use core::ops::Range;

/// Copying this many pages takes about ten times as long as starting a worker. So a worker retires
/// once unusual runs have cost it that much, and loses a tenth at most.
const MOST_EXTRA_COPIES: usize = 100_000;

#[derive(Clone)]
struct Region {
    pages: Range<usize>,
    has_file: bool,
    /// How many pages the regions before it have.
    first_index: usize,
}

#[derive(Clone, Copy)]
struct HotPage {
    address: usize,
    /// 0 for a page of zeroes.
    saved: usize,
}

pub struct Image {
    regions: ArrayVec<Region, 512>,
    /// Each page's saved bytes, read-only so that no stray write can spoil later runs.
    saved: usize,
    /// A byte for each page: whether it is hot.
    is_hot: usize,
    hot: usize,
    hot_count: usize,
    page_map: Option<PageMap>,
    faults: i64,
    usual_hot_count: usize,
    extra_copies: usize,
}

impl Image {
    /// Saves the pages that `list` passes to its argument, each with whether a file is behind them.
    /// `list` returns false if it fails.
    pub fn take(list: impl FnOnce(&mut dyn FnMut(Range<usize>, bool)) -> bool) -> Option<Self> {
        let (mut regions, mut count, mut has_room) = (ArrayVec::<Region, _>::new(), 0, true);
        let is_listed = list(&mut |pages, has_file| {
            let first_index = count;
            count += pages.len() / PAGE;
            has_room &= regions.try_push(Region { pages, has_file, first_index }).is_ok();
        });
        (is_listed && has_room).then_some(())?;
        let (saved, is_hot, hot) = (
            sys::reserve(count * PAGE)?,
            sys::reserve(count)?,
            sys::reserve(count * size_of::<HotPage>())?,
        );
        let image = Self {
            regions,
            saved,
            is_hot,
            hot,
            hot_count: 0,
            page_map: None,
            faults: 0,
            usual_hot_count: 0,
            extra_copies: 0,
        };
        let page_map = PageMap::open()?;
        for region in &image.regions {
            page_map.for_each(region.pages.clone(), |page, state| {
                if (region.has_file || state.was_touched())
                    && sys::is_readable(page)
                    && !is_zero(page)
                {
                    sys::copy(image.saved_page(region, page), page, PAGE);
                }
            });
        }
        sys::protect(saved..saved + count * PAGE, libc::PROT_READ);
        Some(image)
    }

    fn saved_page(&self, region: &Region, page: usize) -> usize {
        self.saved + region.first_index * PAGE + (page - region.pages.start)
    }

    /// Makes a page's present bytes the ones that are restored.
    pub fn save_again(&self, page: usize) -> Option<()> {
        let region = self.regions.iter().find(|region| region.pages.contains(&page))?;
        let saved = self.saved_page(region, page);
        sys::protect(saved..saved + PAGE, libc::PROT_READ | libc::PROT_WRITE);
        sys::copy(saved, page, PAGE);
        sys::protect(saved..saved + PAGE, libc::PROT_READ);
        Some(())
    }

    /// In a new worker. Returns the descriptor that it keeps open.
    pub fn watch(&mut self) -> Option<c_int> {
        // Pages that the kernel merges into huge ones become writable with no fault.
        call!(SYS_prctl, libc::PR_SET_THP_DISABLE, 1, 0, 0, 0);
        let descriptor = open_aside(c"/proc/self/pagemap", libc::O_RDONLY)?;
        self.page_map = Some(PageMap(descriptor));
        Some(descriptor)
    }

    /// For `work` that writes none of the saved pages, but has faults. Each would cost a search.
    pub fn excuse_faults<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (before, result) = (faults(), work());
        self.faults += faults() - before;
        result
    }

    /// Returns false, and restores nothing, if a new worker would be quicker.
    pub fn restore(&mut self) -> bool {
        if faults() != self.faults {
            self.find_hot_pages();
            self.faults = faults();
        }
        if self.usual_hot_count == 0 {
            self.usual_hot_count = self.hot_count + self.hot_count / 4;
        }
        self.extra_copies += self.hot_count.saturating_sub(self.usual_hot_count);
        if self.extra_copies > MOST_EXTRA_COPIES {
            return false;
        }
        // The functions that copy are found through memory that is being restored, but to the
        // same values.
        for &HotPage { address, saved } in view(self.hot, self.hot_count) {
            match saved {
                0 => sys::zero(address..address + PAGE),
                _ => sys::copy(address, saved, PAGE),
            }
        }
        true
    }

    fn find_hot_pages(&mut self) {
        let (Some(page_map), mut count) = (&self.page_map, self.hot_count) else { return };
        for region in &self.regions {
            page_map.for_each(region.pages.clone(), |address, state| {
                let flag = self.is_hot + region.first_index + (address - region.pages.start) / PAGE;
                if state.may_be_written_since_fork() && peek::<u8>(flag) == 0 {
                    let saved = self.saved_page(region, address);
                    poke(flag, 1u8);
                    poke(
                        self.hot + count * size_of::<HotPage>(),
                        HotPage { address, saved: if is_zero(saved) { 0 } else { saved } },
                    );
                    count += 1;
                }
            });
        }
        self.hot_count = count;
    }
}

fn faults() -> i64 {
    let usage = sys::usage();
    usage.ru_minflt + usage.ru_majflt
}

fn is_zero(page: usize) -> bool {
    view::<u64>(page, PAGE / size_of::<u64>()).iter().fold(0, |all, word| all | word) == 0
}
