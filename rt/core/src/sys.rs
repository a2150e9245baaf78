//! System calls and raw memory.
//!
//! The runtime's calls leave `errno` alone, and all come from one instruction, which the snapshot
//! executor's filter lets through.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;

pub const PAGE: usize = 4096;
/// The size of a set of signals, as the kernel takes it.
pub const MASK_BYTES: usize = size_of::<u64>();

core::arch::global_asm!(
    ".pushsection .text.memrezz_syscall, \"ax\"",
    ".globl memrezz_syscall, memrezz_syscall_end",
    ".hidden memrezz_syscall, memrezz_syscall_end",
    "memrezz_syscall:",
    ".cfi_startproc",
    "mov r10, rcx",
    "mov rax, [rsp + 8]",
    "syscall",
    "memrezz_syscall_end:",
    "ret",
    ".cfi_endproc",
    ".popsection",
);

unsafe extern "C" {
    fn memrezz_syscall(
        a: usize,
        b: usize,
        c: usize,
        d: usize,
        e: usize,
        f: usize,
        number: i64,
    ) -> isize;
    safe static memrezz_syscall_end: u8;
}

/// Returns the call's result, or its error number negated.
///
/// # Safety
/// The arguments must be what the call expects.
pub unsafe fn syscall<const N: usize>(number: i64, arguments: [usize; N]) -> isize {
    let at = |index: usize| arguments.get(index).copied().unwrap_or(0);
    // SAFETY: the caller's promise.
    unsafe { memrezz_syscall(at(0), at(1), at(2), at(3), at(4), at(5), number) }
}

/// Makes a system call whose arguments are plain numbers, or addresses of live Rust values.
#[macro_export]
macro_rules! call {
    ($name:ident $(, $argument:expr)*) => {{
        let arguments = [$($argument as usize),*];
        // SAFETY: every use passes what the call's manual asks for.
        unsafe { $crate::sys::syscall(libc::$name, arguments) }
    }};
}
pub use call;

/// The instruction pointer that seccomp sees for the runtime's calls.
pub fn syscall_site() -> usize {
    &raw const memrezz_syscall_end as usize
}

unsafe extern "C" {
    pub safe fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
}

pub fn exit(status: c_int) -> ! {
    loop {
        call!(SYS_exit_group, status);
    }
}

/// Signals one process, and says whether it did. To the kernel, 0 and the negative numbers that
/// failed calls return mean a whole group, or every process of the user.
pub fn kill(process: c_int, signal: c_int) -> bool {
    process > 0 && call!(SYS_kill, process, signal) == 0
}

/// Repeats a call that a signal interrupted.
pub fn retry(mut call: impl FnMut() -> isize) -> isize {
    loop {
        let result = call();
        if result != -libc::EINTR as isize {
            return result;
        }
    }
}

pub fn open(path: &CStr, flags: c_int) -> Option<c_int> {
    let descriptor =
        call!(SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags | libc::O_CLOEXEC, 0o600);
    (descriptor >= 0).then_some(descriptor as c_int)
}

pub fn close(descriptor: c_int) {
    call!(SYS_close, descriptor);
}

/// Returns 0 at the end of the file, and on an error.
pub fn read(descriptor: c_int, buffer: &mut [u8]) -> usize {
    retry(|| call!(SYS_read, descriptor, buffer.as_mut_ptr(), buffer.len())).max(0) as usize
}

pub fn read_to_end(descriptor: c_int) -> Vec<u8> {
    let (mut bytes, mut chunk) = (Vec::new(), [0; 4096]);
    while let count @ 1.. = read(descriptor, &mut chunk) {
        bytes.extend_from_slice(&chunk[..count]);
    }
    bytes
}

/// `None` for a folder too.
pub fn read_file(path: &CStr) -> Option<Vec<u8>> {
    let descriptor = open(path, libc::O_RDONLY)?;
    let bytes = (call!(SYS_read, descriptor, 0, 0) == 0).then(|| read_to_end(descriptor));
    close(descriptor);
    bytes
}

pub fn write_all(descriptor: c_int, mut bytes: &[u8]) -> bool {
    while !bytes.is_empty() {
        match retry(|| call!(SYS_write, descriptor, bytes.as_ptr(), bytes.len())) {
            ..=0 => return false,
            written => bytes = &bytes[written as usize..],
        }
    }
    true
}

pub fn map(size: usize, protection: c_int, flags: c_int, descriptor: c_int) -> Option<usize> {
    let address = call!(SYS_mmap, 0, size, protection, flags, descriptor, 0);
    (address > 0).then_some(address as usize)
}

/// A file, for reading and writing.
pub fn map_shared(size: usize, descriptor: c_int) -> Option<usize> {
    map(size, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, descriptor)
}

/// Zeroed private memory that costs nothing until it is touched.
pub fn reserve(size: usize) -> Option<usize> {
    reserve_near(0, size)
}

/// As [`reserve`], at `address` if nothing is there.
pub fn reserve_at(address: usize, size: usize) -> Option<usize> {
    let given = reserve_near(address, size)?;
    if given != address {
        unmap(given..given + size);
    }
    (given == address).then_some(address)
}

/// A core dump would spell out every untouched page, so it gets no long reservation.
fn reserve_near(hint: usize, size: usize) -> Option<usize> {
    const LONGEST_DUMPED: usize = 16 << 20;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let address = call!(SYS_mmap, hint, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1isize);
    if address > 0 && size > LONGEST_DUMPED {
        call!(SYS_madvise, address, size, libc::MADV_DONTDUMP);
    }
    (address > 0).then_some(address as usize)
}

pub fn unmap(pages: Range<usize>) -> bool {
    pages.is_empty() || call!(SYS_munmap, pages.start, pages.len()) == 0
}

pub fn protect(pages: Range<usize>, protection: c_int) -> bool {
    call!(SYS_mprotect, pages.start, pages.len(), protection) == 0
}

/// Gives the pages back to the kernel. They read as zero afterwards.
pub fn discard(pages: Range<usize>) {
    if !try_discard(pages.clone()) {
        call!(SYS_munlock, pages.start, pages.len());
        try_discard(pages);
    }
}

/// The kernel refuses pages that the program has locked.
pub fn try_discard(pages: Range<usize>) -> bool {
    call!(SYS_madvise, pages.start, pages.len(), libc::MADV_DONTNEED) == 0
}

/// Whether the word at `address` can be read. The kernel reads the new mask before it rejects the
/// invalid operation, so the error tells, and nothing changes.
pub fn is_readable(address: usize) -> bool {
    address >= PAGE
        && call!(SYS_rt_sigprocmask, -1isize, address & !7, 0, 8) != -libc::EFAULT as isize
}

/// Unlike a read, asking does not make a stack grow.
pub fn is_mapped(address: usize) -> bool {
    call!(SYS_msync, round_down(address, PAGE), 1, libc::MS_ASYNC) != -libc::ENOMEM as isize
}

pub const fn round_down(address: usize, alignment: usize) -> usize {
    address & !(alignment - 1)
}

pub const fn round_up(address: usize, alignment: usize) -> usize {
    round_down(address + (alignment - 1), alignment)
}

/// Reads memory that the program has handed over or is about to touch. A bad address faults here
/// as it would there, and is reported alike.
#[inline(always)]
pub fn peek<T: Copy>(address: usize) -> T {
    // SAFETY: every type read this way is valid with any bits.
    unsafe { (address as *const T).read_unaligned() }
}

/// Writes memory that the runtime owns, or that the program has asked it to fill.
#[inline(always)]
pub fn poke<T>(address: usize, value: T) {
    // SAFETY: no Rust reference points into the program's memory.
    unsafe { (address as *mut T).write_unaligned(value) }
}

/// As [`peek`], for a run of values.
pub fn view<'a, T>(address: usize, count: usize) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    // SAFETY: as for `peek`. A null address comes only with a count of 0.
    unsafe { core::slice::from_raw_parts(address as *const T, count) }
}

/// As [`peek`], for a C string.
#[expect(clippy::not_unsafe_ptr_arg_deref, reason = "the pointer is an address like any other")]
pub fn c_string<'a>(address: *const c_char) -> &'a CStr {
    // SAFETY: as for `peek`.
    unsafe { CStr::from_ptr(address) }
}

/// As [`peek`] and [`poke`], for a run of bytes.
#[inline(always)]
pub fn copy(to: usize, from: usize, size: usize) {
    // SAFETY: as for `peek` and `poke`.
    unsafe { core::ptr::copy(from as *const u8, to as *mut u8, size) }
}

/// As [`poke`], for a run of zeroes.
#[inline(always)]
pub fn zero(bytes: Range<usize>) {
    fill(bytes, 0);
}

/// As [`poke`], for a run of one value.
#[inline(always)]
pub fn fill(bytes: Range<usize>, value: u8) {
    // SAFETY: as for `poke`.
    unsafe { (bytes.start as *mut u8).write_bytes(value, bytes.len()) }
}

/// For C structures and tables that are valid when zero.
pub const fn zeroed<T: Copy>() -> T {
    // SAFETY: used only for plain data.
    unsafe { core::mem::zeroed() }
}

pub fn errno() -> c_int {
    // SAFETY: the C library gives each thread a valid one.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(error: c_int) {
    // SAFETY: the location is this thread's.
    unsafe { *libc::__errno_location() = error };
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let address;
    // SAFETY: reads a register.
    unsafe {
        core::arch::asm!("mov {}, rsp", out(reg) address, options(nomem, nostack, preserves_flags))
    };
    address
}

pub fn monotonic_nanoseconds() -> u64 {
    let mut time: libc::timespec = zeroed();
    // SAFETY: fills in `time`, through the vDSO.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The soft limit on a resource, or the greatest number.
pub fn limit(resource: u32) -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    call!(SYS_getrlimit, resource, &raw mut limit);
    limit.rlim_cur as usize
}

pub fn usage() -> libc::rusage {
    let mut usage = zeroed();
    call!(SYS_getrusage, libc::RUSAGE_THREAD, &raw mut usage);
    usage
}

/// Of this process, and of the children that it has waited for.
pub fn cpu_nanoseconds() -> u64 {
    let (mut own, mut children) = (zeroed::<libc::timespec>(), zeroed::<libc::rusage>());
    call!(SYS_clock_gettime, libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut own);
    call!(SYS_getrusage, libc::RUSAGE_CHILDREN, &raw mut children);
    let (user, system) = (children.ru_utime, children.ru_stime);
    let seconds = own.tv_sec + user.tv_sec + system.tv_sec;
    (seconds * 1_000_000_000 + (user.tv_usec + system.tv_usec) * 1000 + own.tv_nsec) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kill_takes_a_process_but_never_a_group() {
        const NO_SIGNAL: c_int = 0;
        assert!(kill(call!(SYS_getpid) as c_int, NO_SIGNAL));
        assert!(!kill(0, NO_SIGNAL));
        assert!(!kill(-call!(SYS_getpgid, 0) as c_int, NO_SIGNAL));
    }
}
