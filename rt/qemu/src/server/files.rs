//! Notes the files that the guest's system calls create, which are removed before the next run.

use memrezz_rt_core::created_files::{Name, may_create};
use std::cell::Cell;
use std::ffi::c_int;
use syscalls::x86_64::Sysno;

thread_local! {
    /// What the call in progress will have created if it succeeds.
    static NEW: Cell<Option<Name>> = const { Cell::new(None) };
}

pub fn before(call: Sysno, [a, b, c, d]: [usize; 4]) {
    let made = |name: Name| name.is_free().then_some(name);
    let renamed = |from: Name, to: Name| to.is_new_for(from).then_some(to);
    NEW.set(match call {
        Sysno::open if may_create(b as c_int) => made(Name::new(a)),
        Sysno::openat if may_create(c as c_int) => made(Name::at(a, b)),
        Sysno::creat | Sysno::mkdir => made(Name::new(a)),
        Sysno::mkdirat => made(Name::at(a, b)),
        Sysno::symlink => made(Name::new(b)),
        Sysno::symlinkat => made(Name::at(b, c)),
        Sysno::rename | Sysno::link => renamed(Name::new(a), Name::new(b)),
        Sysno::renameat | Sysno::renameat2 | Sysno::linkat => {
            renamed(Name::at(a, b), Name::at(c, d))
        }
        _ => None,
    });
}

/// For a call that has succeeded.
pub fn after() {
    NEW.take().into_iter().for_each(Name::note_created);
}
