//! Whether memory can take poison's tokens. A program may poison any address at all.

use crate::frames::fake_stack;
use crate::maps::{self, Mapping};
use crate::sys::{self, PAGE, call, round_down, round_up};
use crate::{metadata, threads};
use arrayvec::ArrayVec;
use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use libc::{PROT_READ, PROT_WRITE};
use memrezz_abi::token::WORD;
use memrezz_rt_core::heap::{self, space};

/// Until then, the heap and the main stack can surely be written.
static HAS_PROTECTED_OWN_MEMORY: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Direct,
    /// With this protection.
    ReadOnly(c_int),
    /// It cannot be read, or tokens would reach a file or another process.
    Barred,
    /// There is nothing to poison.
    Absent,
}

impl Access {
    /// Runs `change` while the page of `address` can be written, if it ever can.
    pub fn open(self, address: usize, change: impl FnOnce()) {
        let page = || round_down(address, PAGE)..round_down(address, PAGE) + PAGE;
        match self {
            Self::Direct => change(),
            Self::ReadOnly(protection) if sys::protect(page(), protection | PROT_WRITE) => {
                change();
                sys::protect(page(), protection);
            }
            _ => {}
        }
    }
}

fn is_accessible(mapping: &Mapping) -> bool {
    mapping.protection & (PROT_READ | PROT_WRITE) != 0
}

/// The first pages of the heap may lie in a shared file, which is the runtime's own.
fn access(mapping: &Mapping, address: usize) -> Access {
    match mapping.protection & PROT_WRITE {
        _ if !is_accessible(mapping) => Access::Barred,
        _ if metadata::outlives_memory() => Access::Direct,
        _ if mapping.is_shared && !space::contains(address) => Access::Barred,
        0 => Access::ReadOnly(mapping.protection),
        _ => Access::Direct,
    }
}

/// The C library maps and unmaps without the runtime's knowledge, and a file may end early.
fn holds_at(mapping: &Mapping, address: usize) -> bool {
    match access(mapping, address) {
        Access::Direct if !metadata::outlives_memory() => is_writable(address),
        _ => is_accessible(mapping) == sys::is_readable(address),
    }
}

/// The mappings that were last asked about, the newest first.
pub struct Memory(ArrayVec<Mapping, 16>);

impl Memory {
    pub const fn new() -> Self {
        Self(ArrayVec::new_const())
    }

    pub fn remember(&mut self, mapping: Mapping) {
        self.forget(&mapping.pages);
        self.0.truncate(self.0.capacity() - 1);
        self.0.insert(0, mapping);
    }

    pub fn forget(&mut self, pages: &Range<usize>) {
        self.0.retain(|known| known.pages.end <= pages.start || pages.end <= known.pages.start);
    }

    /// The leading bytes that have one access. Those that can take tokens lie in one page.
    pub fn first_part(&mut self, bytes: &Range<usize>) -> (Range<usize>, Access) {
        let (end, access) = match heap::object_at(bytes.start) {
            None if space::contains(bytes.start) => {
                (round_down(bytes.start, WORD) + WORD, Access::Absent)
            }
            object => {
                let (end, access) = self.look_up(bytes.start);
                (object.map_or(end, |object| end.min(round_up(object.end, WORD))), access)
            }
        };
        (bytes.start..end.min(bytes.end), access)
    }

    pub fn of_page(&mut self, address: usize) -> Access {
        self.look_up(address).1
    }

    /// Also returns how far the answer holds.
    fn look_up(&mut self, address: usize) -> (usize, Access) {
        let page_end = round_down(address, PAGE).saturating_add(PAGE);
        let is_on_stack = threads::is_main_stack(address) && address >= sys::stack_pointer();
        let is_on_stack = is_on_stack || fake_stack::contains(address);
        if (space::contains(address) || is_on_stack) && !has_protected_own_memory() {
            return (page_end, Access::Direct);
        }
        let is_known =
            |known: &&Mapping| known.pages.contains(&address) && holds_at(known, address);
        let mapping = match self.0.iter().find(is_known) {
            Some(known) => known.clone(),
            None => match first_mapping_from(address) {
                None if is_writable(address) => return (page_end, Access::Direct),
                None => return (page_end, Access::Barred),
                Some(next) if address < next.pages.start => {
                    return (next.pages.start, Access::Absent);
                }
                Some(found) if !holds_at(&found, address) => {
                    return (found.pages.end, Access::Absent);
                }
                Some(found) => {
                    self.remember(found.clone());
                    found
                }
            },
        };
        match access(&mapping, address) {
            Access::Barred => (mapping.pages.end, Access::Barred),
            access => (page_end, access),
        }
    }
}

pub fn has_protected_own_memory() -> bool {
    HAS_PROTECTED_OWN_MEMORY.load(Relaxed)
}

pub fn notice_protection(address: usize) {
    if space::contains(address) || threads::is_main_stack(address) {
        HAS_PROTECTED_OWN_MEMORY.store(true, Relaxed);
    }
}

/// The kernel ORs the word with 0 in one step, and fails if it cannot.
fn is_writable(address: usize) -> bool {
    const OR_WITH_0: usize = 2 << 28;
    let (nobody, operation) = (0u32, libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG);
    call!(SYS_futex, &raw const nobody, operation, 0, 0, round_down(address, WORD), OR_WITH_0) >= 0
}

/// The first mapping that ends after `address`. `None` without `/proc`.
#[inline(never)]
fn first_mapping_from(address: usize) -> Option<Mapping> {
    let file = sys::open(c"/proc/self/maps", libc::O_RDONLY)?;
    // The program may be on a coroutine's small stack.
    let mut buffer = alloc::vec![0; PAGE];
    let found = maps::list(file, &mut buffer).find(|mapping| mapping.pages.end > address);
    sys::close(file);
    let pages = usize::MAX..usize::MAX;
    found.or(Some(Mapping { pages, protection: 0, is_shared: false, has_file: false }))
}
