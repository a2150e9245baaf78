//! Memory that the fuzzer shares with targets. It has no name, so it cannot outlive them.

use anyhow::{Context, Result};
use memmap2::{MmapOptions, MmapRaw};
use memrezz_abi::{channel::Channel, seen::SeenFeatures};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::fs::File;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// # Safety
///
/// The type must be valid when zeroed, and after anything that a target can write to it.
pub unsafe trait Shareable {
    const TARGET_WRITES: bool;
}

// SAFETY: every field of the channel is valid with any bits.
unsafe impl Shareable for Channel {
    const TARGET_WRITES: bool = true;
}

// SAFETY: zeroed, it has seen nothing, and it is sealed against other writers.
unsafe impl Shareable for SeenFeatures {
    const TARGET_WRITES: bool = false;
}

pub struct Shared<T> {
    file: File,
    memory: View<T>,
}

impl<T: Shareable> Shared<T> {
    pub fn zeroed() -> Result<Self> {
        Self::map().context("cannot create shared memory; check `ulimit -v`, `-f` and `-n`")
    }

    fn map() -> Result<Self> {
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let file = File::from(memfd_create(c"memrezz", flags)?);
        file.set_len(size_of::<T>() as u64)?;
        let memory = View(MmapRaw::map_raw(&file)?, PhantomData);
        let mut seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW;
        seals.set(SealFlag::F_SEAL_FUTURE_WRITE, !T::TARGET_WRITES);
        fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
        Ok(Self { file, memory })
    }

    /// A second, read-only mapping, as a target has.
    pub fn view(&self) -> Result<View<T>> {
        Ok(View(MmapOptions::new().map_raw_read_only(&self.file)?, PhantomData))
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }
}

impl<T: Shareable> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.memory
    }
}

impl<T: Shareable> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this mapping is writable, and the others are read only during runs.
        unsafe { &mut *self.memory.0.as_mut_ptr().cast() }
    }
}

pub struct View<T>(MmapRaw, PhantomData<T>);

impl<T: Shareable> Deref for View<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the mapping lives as long as `self`, and holds a valid `T` whatever is written.
        unsafe { &*self.0.as_ptr().cast() }
    }
}
