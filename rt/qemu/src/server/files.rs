//! Notes the files that the guest's system calls create, which are removed before the next run.

use crate::system_calls::Sysno;
use memrezz_rt_core::created_files::{Name, may_create};
use std::cell::Cell;
use std::ffi::c_int;

thread_local! {
    /// What the call in progress will have created if it succeeds.
    static NEW: Cell<Option<Name>> = const { Cell::new(None) };
}

pub fn before(call: Sysno, [a, b, c, d]: [usize; 4]) {
    let at = |folder: usize, path| Name { folder: folder as c_int, path };
    let made = |name: Name| name.is_free().then_some(name);
    // A file of the user's stays the user's under any name, and so does one that is replaced.
    let renamed = |from: Name, to: Name| {
        (from.is_created() && (to.is_free() || to.is_created())).then_some(to)
    };
    NEW.set(match call {
        Sysno::open if may_create(b as c_int) => made(Name::new(a)),
        Sysno::openat if may_create(c as c_int) => made(at(a, b)),
        Sysno::creat | Sysno::mkdir => made(Name::new(a)),
        Sysno::mkdirat => made(at(a, b)),
        Sysno::symlink => made(Name::new(b)),
        Sysno::symlinkat => made(at(b, c)),
        Sysno::rename | Sysno::link => renamed(Name::new(a), Name::new(b)),
        Sysno::renameat | Sysno::renameat2 | Sysno::linkat => renamed(at(a, b), at(c, d)),
        _ => None,
    });
}

/// For a call that has succeeded.
pub fn after() {
    NEW.take().into_iter().for_each(Name::note_created);
}
