//! The memory that LibAFL's broker shares with its threads. They are all in this process, so it is
//! private memory: LibAFL's own kinds would outlive the process, or be inherited by the target.

use libafl_bolts::Error;
use libafl_bolts::shmem::{ShMem, ShMemId, ShMemProvider};
use memmap2::{MmapOptions, MmapRaw};
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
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
    memory: MmapRaw,
}

fn mappings() -> MutexGuard<'static, BTreeMap<[u8; 20], Weak<Mapping>>> {
    MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ShMemProvider for Pages {
    type ShMem = Page;

    fn new() -> Result<Self, Error> {
        Ok(Self)
    }

    fn new_shmem(&mut self, len: usize) -> Result<Page, Error> {
        let memory = MmapOptions::new().len(len).no_reserve_swap().map_anon()?.into();
        let id = ShMemId::from_int(NEXT_NUMBER.fetch_add(1, Relaxed));
        let mapping = Arc::new(Mapping { id, memory });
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
        unsafe { std::slice::from_raw_parts(self.0.memory.as_ptr(), self.0.memory.len()) }
    }
}

impl DerefMut for Page {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`; LibAFL turns the slice into a raw pointer at once.
        unsafe { std::slice::from_raw_parts_mut(self.0.memory.as_mut_ptr(), self.0.memory.len()) }
    }
}
