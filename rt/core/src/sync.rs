//! Shared state that is valid before any constructor has run.

use crate::sys::call;
use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize, Ordering::*};

unsafe extern "C" {
    pub safe static __libc_single_threaded: AtomicU8;
}

pub fn is_single_threaded() -> bool {
    __libc_single_threaded.load(Relaxed) != 0
}

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;

/// A mutex that costs one test until the program starts a thread.
#[repr(C)]
pub struct Lock<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: only a guard gives access to the value.
unsafe impl<T> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { state: AtomicU32::new(FREE), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        let held = !is_single_threaded();
        if held {
            self.acquire();
        }
        Guard { lock: self, held }
    }

    /// For `fork`, whose child must not inherit a lock that another thread holds.
    #[inline(never)]
    pub fn acquire(&self) {
        if self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok() {
            return;
        }
        while self.state.swap(CONTENDED, Acquire) != FREE {
            call!(
                SYS_futex,
                self.state.as_ptr(),
                libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG,
                CONTENDED
            );
        }
    }

    #[inline(never)]
    pub fn release(&self) {
        if self.state.swap(FREE, Release) == CONTENDED {
            call!(SYS_futex, self.state.as_ptr(), libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, 1);
        }
    }
}

pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    held: bool,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this thread holds the lock, or is the only one.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.held {
            self.lock.release();
        }
    }
}

/// A value that is written only while nothing else reads it: at start-up, or between runs.
#[repr(transparent)]
pub struct Setting<T>(UnsafeCell<T>);

// SAFETY: by the rule above, no write is concurrent with another access.
unsafe impl<T> Sync for Setting<T> {}

impl<T> Setting<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    pub fn change(&self, change: impl FnOnce(&mut T))
    where
        T: Copy,
    {
        let mut value = **self;
        change(&mut value);
        self.set(value);
    }

    pub fn set(&self, value: T) {
        // SAFETY: the rule above.
        unsafe { *self.0.get() = value };
    }
}

impl<T> Deref for Setting<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the rule above.
        unsafe { &*self.0.get() }
    }
}

/// Pauses nest, and hold for every thread. A resume that follows no pause does nothing.
pub struct Pauses(AtomicUsize);

impl Pauses {
    pub const fn none() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn pause(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub fn resume(&self) {
        _ = self.0.fetch_update(Relaxed, Relaxed, |pauses| pauses.checked_sub(1));
    }

    #[inline(always)]
    pub fn any(&self) -> bool {
        self.0.load(Relaxed) > 0
    }
}
