//! The C library's allocation functions.

use super::{Contents, Family, MIN_ALIGNMENT, limits};
use crate::options::OPTIONS;
use crate::sys::{self, PAGE};
use core::ffi::c_int;

fn or_null(object: Option<usize>, error: c_int) -> usize {
    object.unwrap_or_else(|| {
        sys::set_errno(error);
        0
    })
}

#[inline(never)]
fn allocate_aligned(size: usize, alignment: usize) -> Option<usize> {
    super::allocate(size, alignment.checked_next_power_of_two()?.max(MIN_ALIGNMENT), Family::Malloc)
}

fn product(kind: &str, count: usize, size: usize) -> usize {
    count.checked_mul(size).unwrap_or_else(|| {
        limits::refuse(kind, format_args!("{count} * {size} does not fit in a size_t"));
        usize::MAX
    })
}

fn refuse_alignment(kind: &str, alignment: usize) -> c_int {
    limits::refuse(kind, format_args!("{alignment} is no valid alignment"));
    libc::EINVAL
}

export! {
    fn malloc(size: usize) -> usize {
        or_null(super::allocate(size, MIN_ALIGNMENT, Family::Malloc), libc::ENOMEM)
    }

    fn calloc(count: usize, size: usize) -> usize {
        let size = product("calloc-overflow", count, size);
        or_null(super::allocate_with(size, MIN_ALIGNMENT, Family::Malloc, Contents::Zeroes), libc::ENOMEM)
    }

    fn realloc(address: usize, size: usize) -> usize {
        match (address, size) {
            (0, _) => malloc(size),
            (_, 0) if OPTIONS.frees_on_realloc_zero => {
                free(address);
                0
            }
            _ => or_null(super::reallocate(address, size), libc::ENOMEM),
        }
    }

    fn reallocarray(address: usize, count: usize, size: usize) -> usize {
        realloc(address, product("reallocarray-overflow", count, size))
    }

    fn free(address: usize) {
        super::free(address, Family::Malloc, super::Type::default());
    }

    fn memalign(alignment: usize, size: usize) -> usize {
        or_null(allocate_aligned(size, alignment), libc::ENOMEM)
    }

    fn aligned_alloc(alignment: usize, size: usize) -> usize {
        if !alignment.is_power_of_two() {
            return or_null(None, refuse_alignment("invalid-aligned-alloc-alignment", alignment));
        }
        memalign(alignment, size)
    }

    fn posix_memalign(result: usize, alignment: usize, size: usize) -> c_int {
        if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
            return refuse_alignment("invalid-posix-memalign-alignment", alignment);
        }
        crate::check::write(c"posix_memalign", result, size_of::<usize>());
        allocate_aligned(size, alignment).map(|object| sys::poke(result, object)).map_or(libc::ENOMEM, |()| 0)
    }

    fn valloc(size: usize) -> usize {
        memalign(PAGE, size)
    }

    fn pvalloc(size: usize) -> usize {
        memalign(PAGE, size.max(1).checked_next_multiple_of(PAGE).unwrap_or(usize::MAX))
    }

    fn malloc_usable_size(address: usize) -> usize {
        super::object_at(address).map_or(0, |object| object.len())
    }
}
