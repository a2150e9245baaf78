//! Functions that may create a file, which is then removed before the next run.

use super::Call;
use crate::sys::c_string;
use core::ffi::c_int;
use memrezz_rt_core::created_files::{Name, may_create};

fn is_no_error(result: usize) -> bool {
    result as c_int >= 0
}

fn is_not_null(result: usize) -> bool {
    result != 0
}

impl Call {
    fn run_noting(self, name: Name, is_new: bool, has_succeeded: fn(usize) -> bool) -> usize {
        let result = self.run();
        if is_new && has_succeeded(result) {
            name.note_created();
        }
        result
    }

    fn opens_with(self, name: Name, flags: c_int, has_succeeded: fn(usize) -> bool) -> usize {
        if !may_create(flags) {
            return self.run();
        }
        if flags & libc::O_EXCL != 0 {
            name.remove_if_left_over();
        }
        self.run_noting(name, name.is_free(), has_succeeded)
    }

    #[inline(always)]
    pub(super) fn opens(self, name: Name, flags: usize) -> usize {
        self.path(name.path).opens_with(name, flags as c_int, is_no_error)
    }

    pub(super) fn opens_stream(self, path: usize, mode: usize) -> usize {
        self.path(path).path(mode);
        // What follows a comma names an encoding.
        let letters = c_string(mode as _).to_bytes().iter().take_while(|&&letter| letter != b',');
        let flags = letters.fold(0, |flags, letter| match letter {
            b'w' => flags | libc::O_CREAT,
            b'a' => flags | libc::O_CREAT | libc::O_APPEND,
            b'x' => flags | libc::O_EXCL,
            _ => flags,
        });
        self.opens_with(Name::new(path), flags, is_not_null)
    }

    pub(super) fn makes(self, name: Name) -> usize {
        self.path(name.path).run_noting(name, name.is_free(), is_no_error)
    }

    /// For `mkstemp` and its kin, which write the name that they have chosen into the template.
    pub(super) fn makes_unique_file(self, template: usize) -> usize {
        self.path(template).run_noting(Name::new(template), true, is_no_error)
    }

    pub(super) fn makes_unique_folder(self, template: usize) -> usize {
        self.path(template).run_noting(Name::new(template), true, is_not_null)
    }

    pub(super) fn renames(self, from: Name, to: Name) -> usize {
        crate::server::make_files_real();
        let is_new = to.is_new_for(from);
        self.path(from.path).path(to.path).run_noting(to, is_new, is_no_error)
    }
}
