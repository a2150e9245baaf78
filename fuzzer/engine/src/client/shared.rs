//! Memory that the fuzzer shares with targets. It has no name, so it cannot outlive them.

use anyhow::{Context, Result};
use memrezz_abi::{channel::Channel, seen::SeenFeatures};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use std::fs::File;
use std::num::NonZeroUsize;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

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

// SAFETY: zeroed seen features is empty, and it is sealed against other writers.
unsafe impl Shareable for SeenFeatures {
    const TARGET_WRITES: bool = false;
}

pub struct Shared<T> {
    file: File,
    memory: NonNull<T>,
}

impl<T: Shareable> Shared<T> {
    pub fn zeroed() -> Result<Self> {
        Self::map().context("cannot create shared memory; check `ulimit -v`, `-f` and `-n`")
    }

    fn map() -> Result<Self> {
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let file = File::from(memfd_create(c"memrezz", flags)?);
        let len = NonZeroUsize::try_from(size_of::<T>())?;
        file.set_len(len.get() as u64)?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let memory = unsafe { mmap(None, len, access, MapFlags::MAP_SHARED, &file, 0) }?.cast();
        let shared = Self { file, memory };
        let mut seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW;
        seals.set(SealFlag::F_SEAL_FUTURE_WRITE, !T::TARGET_WRITES);
        fcntl(&shared.file, FcntlArg::F_ADD_SEALS(seals))?;
        Ok(shared)
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }
}

impl<T: Shareable> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the mapping lives as long as `self`, and holds a valid `T` whatever is written.
        unsafe { self.memory.as_ref() }
    }
}

impl<T: Shareable> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and a `View` is read only during runs.
        unsafe { self.memory.as_mut() }
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        // SAFETY: no reference into the mapping outlives `self`.
        let _ = unsafe { munmap(self.memory.cast(), size_of::<T>()) };
    }
}

/// A second, read-only mapping of a [`Shared`], as a target has.
pub struct View<T>(NonNull<T>);

impl<T: Shareable> View<T> {
    pub(super) fn of(file: &File) -> Result<Self> {
        let len = NonZeroUsize::try_from(size_of::<T>())?;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let memory =
            unsafe { mmap(None, len, ProtFlags::PROT_READ, MapFlags::MAP_SHARED, file, 0) };
        Ok(Self(memory?.cast()))
    }
}

impl<T: Shareable> Deref for View<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the mapping lives as long as `self`, and its owner writes only between runs.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Drop for View<T> {
    fn drop(&mut self) {
        // SAFETY: no reference into the mapping outlives `self`.
        let _ = unsafe { munmap(self.0.cast(), size_of::<T>()) };
    }
}
