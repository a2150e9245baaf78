//! Checks for the C library's functions, which are not instrumented themselves.
//!
//! The program's calls, and those of its other libraries, reach the functions of [`table`] in
//! place of the originals. Each row says what a function touches, in the words of [`Call`].

mod buffer_end;
mod conversion;
mod files;
mod format;
mod printf;
mod scanf;
mod strictness;
mod strings;
mod system;
mod table;
mod unread_output;
mod variadic;

pub use strictness::notice as notice_strictness;

use crate::deep::uninit::trace;
use crate::heap::clearing;
use crate::linkage::Original;
use crate::metadata::is_sanitized;
use crate::readable::is_readable;
use crate::report::{self, Access, suppressions};
use crate::sys::{self, peek, view};
use crate::{check, log};
use buffer_end::BufferEnd;
use core::ffi::{CStr, c_int};
use memrezz_rt_core::heap::space;

/// One call of a library function. Every argument and result is an integer or a pointer, so each
/// travels as a whole register; only the low half of an `int` means anything.
#[derive(Clone, Copy)]
pub struct Call {
    original: &'static Original,
    arguments: [usize; 6],
}

#[inline(always)]
fn padded<const N: usize>(arguments: [usize; N]) -> [usize; 6] {
    core::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0))
}

/// An `int` argument or result, with errors and negative sizes as 0.
fn count(int: usize) -> usize {
    (int as i32).max(0) as usize
}

/// An `ssize_t` result, with errors as 0.
fn bytes(result: usize) -> usize {
    (result as isize).max(0) as usize
}

fn has_failed(result: usize, error: c_int) -> bool {
    result as isize == -1 && sys::errno() == error
}

impl Call {
    #[inline(always)]
    fn name(self) -> &'static CStr {
        self.original.name
    }

    /// Calls the original with other arguments.
    #[inline(always)]
    fn with<const N: usize>(self, arguments: [usize; N]) -> usize {
        Self { arguments: padded(arguments), ..self }.run()
    }

    #[inline(always)]
    fn run(self) -> usize {
        self.run_as()
    }

    #[inline(always)]
    fn run_as<R>(self) -> R {
        type Function<R> = extern "C" fn(usize, usize, usize, usize, usize, usize) -> R;
        // SAFETY: the calling convention passes these in registers, and ignores those not needed.
        let function =
            unsafe { core::mem::transmute::<usize, Function<R>>(self.original.address()) };
        let [a, b, c, d, e, f] = self.arguments;
        function(a, b, c, d, e, f)
    }

    /// Calls the original, then checks what its result says that it touched.
    #[inline(always)]
    fn then(self, check: impl FnOnce(usize) -> Self) -> usize {
        let result = self.run();
        check(result);
        result
    }

    #[inline(always)]
    fn reads(self, address: usize, size: usize) -> Self {
        check::read(self.name(), address, size);
        self
    }

    #[inline(always)]
    fn writes(self, address: usize, size: usize) -> Self {
        check::write(self.name(), address, size);
        log::fill(address, || size);
        self
    }

    /// For `memset`.
    #[inline(always)]
    fn sets(self, address: usize, byte: u8, size: usize) -> usize {
        self.writes(address, size);
        if byte == 0 && clearing::clear(address, size) { address } else { self.run() }
    }

    /// For a result that the caller may decline with a null pointer.
    fn stores<T>(self, address: usize) -> Self {
        if address == 0 { self } else { self.writes(address, size_of::<T>()) }
    }

    /// The same for an argument.
    fn loads<T>(self, address: usize) -> Self {
        if address == 0 { self } else { self.reads(address, size_of::<T>()) }
    }

    /// A fortified function aborts when `size` exceeds `room`. A report says more, so it goes first.
    #[inline(always)]
    fn fortified(self, buffer: usize, size: usize, room: usize) -> Self {
        if size > room { self.writes(buffer, size) } else { self }
    }

    #[inline(always)]
    fn moves(self, to: usize, from: usize, size: usize) -> Self {
        self.reads(from, size).writes(to, size)
    }

    /// Compilers copy a structure onto itself with `memcpy`, so that much overlap is allowed.
    #[inline(always)]
    fn copies(self, to: usize, from: usize, size: usize) -> Self {
        if to != from && size <= isize::MAX as usize {
            self.keeps_apart((to, size), (from, size));
        }
        self.moves(to, from, size)
    }

    #[inline(always)]
    fn keeps_apart(self, to: (usize, usize), from: (usize, usize)) -> Self {
        let overlaps = to.0.wrapping_sub(from.0) < from.1 && to.1 > 0
            || from.0.wrapping_sub(to.0) < to.1 && from.1 > 0;
        if overlaps && is_sanitized() && !suppressions::allow_call(self.name()) {
            // Running off an object is the cause, if there is any, and overlapping only its effect.
            self.reads(from.0, from.1).writes(to.0, to.1);
            report::overlap(self.name(), to.0..to.0 + to.1, from.0..from.0 + from.1);
        }
        self
    }

    /// For a function that writes up to `size` bytes, which is an error only if it really writes
    /// past the object. Offering it one byte too many tells, and spares the memory beyond.
    /// `call` takes the size to offer, and `written` the call's result.
    #[inline(always)]
    fn fills(
        self,
        buffer: usize,
        size: usize,
        call: impl FnOnce(usize) -> usize,
        written: impl FnOnce(usize) -> usize,
    ) -> usize {
        let Some(end) = BufferEnd::find(buffer, size) else {
            let result = call(size);
            log::fill(buffer, || written(result).min(size));
            return result;
        };
        let result = call(end.room() + 1);
        let written = written(result);
        end.check(self.name(), written, size);
        log::fill(buffer, || written);
        result
    }

    /// As [`Self::fills`], for a function that returns the count of bytes.
    #[inline(always)]
    fn receives(self, buffer: usize, size: usize, call: impl Fn(usize) -> usize) -> usize {
        let offer = |offered| match call(offered) {
            // Some descriptors give only whole records.
            result if offered < size && has_failed(result, libc::EINVAL) => call(size),
            result => result,
        };
        let result = self.fills(buffer, size, offer, |result| bytes(result).min(size));
        self.check_refusal(result, buffer, true);
        result
    }

    /// As [`Self::fills`], for `fread`. `call` takes a count of bytes.
    #[inline(always)]
    fn receives_items(
        self,
        buffer: usize,
        size: usize,
        items: usize,
        call: impl Fn(usize) -> usize,
    ) -> usize {
        match size.checked_mul(items) {
            None | Some(0) => self.run(),
            Some(total) => self.receives(buffer, total, call) / size,
        }
    }

    /// For a function that returns how many bytes it took.
    #[inline(always)]
    fn sends(self, buffer: usize) -> usize {
        self.then(|result| self.check_refusal(result, buffer, false).outputs(buffer, bytes(result)))
    }

    #[inline(always)]
    fn outputs(self, address: usize, size: usize) -> Self {
        self.reads(address, size);
        trace::output(address, size);
        self
    }

    /// A large freed object has no marks: its pages fault, which a system call turns into `EFAULT`.
    #[inline(always)]
    fn check_refusal(self, result: usize, address: usize, is_store: bool) -> Self {
        if has_failed(result, libc::EFAULT)
            && space::contains(address)
            && let Some(fault) = check::examine(address, 1)
        {
            let access = Access { function: Some(self.name()), address, size: 1, is_store };
            report::bad_access(access, fault);
        }
        self
    }

    fn vectors(self, list: usize, length: usize) -> &'static [libc::iovec] {
        if !is_readable(list) {
            return &[];
        }
        let length = count(length).min(libc::UIO_MAXIOV as usize);
        self.reads(list, length * size_of::<libc::iovec>());
        view(list, length)
    }

    fn gathers(self, list: usize, length: usize) -> usize {
        let vectors = self.vectors(list, length);
        self.then(|result| {
            vectors.iter().fold(bytes(result), |left, vector| {
                self.outputs(vector.iov_base as usize, vector.iov_len.min(left));
                left.saturating_sub(vector.iov_len)
            });
            self
        })
    }

    fn scatters(self, list: usize, length: usize) -> usize {
        let mut room = 0;
        let first_fault = self.vectors(list, length).iter().find_map(|vector| {
            let (address, size) = (vector.iov_base as usize, vector.iov_len);
            let fault = check::find_fault_in_buffer(address, size);
            room += fault.as_ref().map_or(size, |fault| fault.address - address);
            Some((Access { function: Some(self.name()), address, size, is_store: true }, fault?))
        });
        let result = self.run();
        match first_fault {
            Some((access, fault)) if bytes(result) > room => {
                check::report_unless_allowed(access, fault)
            }
            _ => {}
        }
        result
    }

    /// For `getline`, which trusts the size that it is told.
    fn refills(self, buffer_at: usize, size_at: usize) -> usize {
        self.stores::<usize>(buffer_at).stores::<usize>(size_at);
        if buffer_at == 0 || size_at == 0 || peek::<usize>(buffer_at) == 0 {
            return self.run();
        }
        self.fills(peek(buffer_at), peek(size_at), |_| self.run(), |result| result.wrapping_add(1))
    }
}
