//! The memory that LibAFL's broker shares with its threads. They are all in this process, so it is
//! private memory: LibAFL's own kinds would outlive the process, or be inherited by the target.

use libafl_bolts::Error;
use libafl_bolts::shmem::{ShMem, ShMemId, ShMemProvider};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::num::NonZero;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// Each of the broker's threads makes a provider of its own, and finds pages by their names.
static MAPPINGS: Mutex<BTreeMap<[u8; 20], Weak<Mapping>>> = Mutex::new(BTreeMap::new());
static NEXT_NUMBER: AtomicI32 = AtomicI32::new(1);

#[derive(Clone, Debug, Default)]
pub struct Pages;

#[derive(Debug)]
pub struct Page(Arc<Mapping>);

#[derive(Debug)]
struct Mapping {
    id: ShMemId,
    start: NonNull<c_void>,
    len: usize,
}

// SAFETY: the mapping is made to be shared, and LibAFL orders the accesses to it.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

fn mappings() -> MutexGuard<'static, BTreeMap<[u8; 20], Weak<Mapping>>> {
    MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ShMemProvider for Pages {
    type ShMem = Page;

    fn new() -> Result<Self, Error> {
        Ok(Self)
    }

    fn new_shmem(&mut self, len: usize) -> Result<Page, Error> {
        let size = NonZero::new(len).ok_or_else(|| Error::illegal_argument("an empty page"))?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let flags = MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE;
        // SAFETY: the kernel chooses an address that nothing else uses.
        let start = unsafe { mmap_anonymous(None, size, access, flags) };
        let start = start.map_err(std::io::Error::from)?;
        let id = ShMemId::from_int(NEXT_NUMBER.fetch_add(1, Relaxed));
        let mapping = Arc::new(Mapping { id, start, len });
        mappings().insert(*id.as_array(), Arc::downgrade(&mapping));
        Ok(Page(mapping))
    }

    fn shmem_from_id_and_size(&mut self, id: ShMemId, _len: usize) -> Result<Page, Error> {
        let mapping = mappings().get(id.as_array()).and_then(Weak::upgrade);
        mapping.map(Page).ok_or_else(|| Error::key_not_found("no such page"))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        mappings().remove(self.id.as_array());
        // SAFETY: the last page that could reach the mapping is gone.
        let _ = unsafe { munmap(self.start, self.len) };
    }
}

// SAFETY: the bytes stay mapped, at one address, for as long as the page lives.
unsafe impl ShMem for Page {
    fn id(&self) -> ShMemId {
        self.0.id
    }
}

impl Deref for Page {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the mapping has this length, and outlives the borrow.
        unsafe { std::slice::from_raw_parts(self.0.start.as_ptr().cast(), self.0.len) }
    }
}

impl DerefMut for Page {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`; LibAFL turns the slice into a raw pointer at once.
        unsafe { std::slice::from_raw_parts_mut(self.0.start.as_ptr().cast(), self.0.len) }
    }
}
