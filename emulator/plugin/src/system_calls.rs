//! Watches the guest's system calls, and checks the buffers that they read and fill.

use crate::qemu::{Cpu, Plugin};
use crate::settings::SETTINGS;
use crate::{checks, modules, server, thread};
use memrezz_abi::emulation::{Architecture, Depth, is_named};
use memrezz_rt_core::heap::space;
use memrezz_rt_core::report::{Access, warn};
use memrezz_rt_core::sync::Setting;
use memrezz_rt_core::sys::{self, c_string, peek};
use std::ffi::CStr;
use std::sync::LazyLock;
/// Both guests' calls go by x86-64's names.
pub use syscalls::x86_64::Sysno;

/// A child may well start another program; the first process doing so is worth a warning.
static HAS_FORKED: Setting<bool> = Setting::new(false);

static AARCH64_NAMES: LazyLock<Vec<Option<Sysno>>> = LazyLock::new(|| {
    use syscalls::aarch64::Sysno as Theirs;
    let name = |number| match Theirs::new(number)?.name() {
        "fstatat" => Some(Sysno::newfstatat),
        name => name.parse().ok(),
    };
    (0..=Theirs::last().id() as usize).map(name).collect()
});

fn name(number: i64) -> Option<Sysno> {
    match SETTINGS.architecture {
        Architecture::X86_64 => Sysno::new(number as usize),
        Architecture::Aarch64 => *AARCH64_NAMES.get(number as usize)?,
    }
}

pub extern "C" fn before(_: Plugin, cpu: Cpu, number: i64, a: usize, b: usize, c: usize, d: usize) {
    let (thread, call, arguments) = (thread::of(cpu), name(number), [a, b, c, d]);
    thread.arguments = arguments;
    server::before_system_call(call, arguments);
    match call {
        Some(Sysno::munmap) => modules::forget(a..a.saturating_add(b)),
        Some(Sysno::rt_sigreturn) => thread.undo_return(),
        Some(Sysno::execve) if !*HAS_FORKED && SETTINGS.depth == Depth::Checks => warn_of_exec(a),
        Some(Sysno::exit_group) => {
            if !*HAS_FORKED {
                warn_of_unused_names();
            }
            // QEMU would first free all that it has translated, block by block.
            sys::exit(a as i32)
        }
        Some(Sysno::write) => check(c"write", b, c, false),
        Some(Sysno::pwrite64) => check(c"pwrite", b, c, false),
        Some(Sysno::sendto) => check(c"sendto", b, c, false),
        Some(Sysno::writev) => check_vectors(c"writev", b, c, usize::MAX, false),
        Some(Sysno::open) => check_path(c"open", a),
        Some(Sysno::openat) => check_path(c"openat", b),
        Some(Sysno::newfstatat) => check_path(c"fstatat", b),
        _ => {}
    }
}

/// The kernel has by now overwritten whatever it was going to, but never the heap's records.
pub extern "C" fn after(_: Plugin, cpu: Cpu, number: i64, result: isize) {
    let (call, arguments @ [a, b, c, _]) = (name(number), thread::of(cpu).arguments);
    let (Some(call), Ok(result)) = (call, usize::try_from(result)) else { return };
    server::after_system_call(call, arguments, result);
    match call {
        Sysno::clone | Sysno::fork | Sysno::vfork if result == 0 => HAS_FORKED.set(true),
        Sysno::read => check(c"read", b, result, true),
        Sysno::pread64 => check(c"pread", b, result, true),
        Sysno::recvfrom => check(c"recvfrom", b, result.min(c), true),
        Sysno::readv => check_vectors(c"readv", b, c, result, true),
        Sysno::getdents64 => check(c"getdents64", b, result, true),
        Sysno::readlink => check(c"readlink", b, result, true),
        Sysno::readlinkat => check(c"readlinkat", c, result, true),
        Sysno::getcwd => check(c"getcwd", a, result, true),
        Sysno::stat | Sysno::lstat | Sysno::fstat => check(c"stat", b, status_size(), true),
        Sysno::newfstatat => check(c"fstatat", c, status_size(), true),
        Sysno::clock_gettime => check(c"clock_gettime", b, size_of::<libc::timespec>(), true),
        Sysno::gettimeofday => check(c"gettimeofday", a, size_of::<libc::timeval>(), true),
        Sysno::pipe | Sysno::pipe2 => check(c"pipe", a, size_of::<[i32; 2]>(), true),
        Sysno::getrandom => check(c"getrandom", a, result, true),
        _ => {}
    }
}

/// Of the guest's `struct stat`.
fn status_size() -> usize {
    match SETTINGS.architecture {
        Architecture::X86_64 => 144,
        Architecture::Aarch64 => 128,
    }
}

fn check(function: &'static CStr, address: usize, size: usize, is_store: bool) {
    checks::range(Access { function: Some(function), address, size, is_store });
}

fn check_path(function: &'static CStr, path: usize) {
    if space::contains(path) {
        check(function, path, c_string(path as _).count_bytes() + 1, false);
    }
}

/// The first `bytes` of the buffers in a list of `struct iovec`.
fn check_vectors(
    function: &'static CStr,
    list: usize,
    count: usize,
    mut bytes: usize,
    is_store: bool,
) {
    let entries =
        (0..count.min(libc::UIO_MAXIOV as usize)).map(|index| list.wrapping_add(index * 16));
    for entry in
        entries.take_while(|&entry| sys::is_readable(entry) && sys::is_readable(entry + 15))
    {
        let [buffer, size] = peek::<[usize; 2]>(entry);
        check(function, buffer, size.min(bytes), is_store);
        bytes = bytes.saturating_sub(size);
    }
}

fn warn_of_exec(path: usize) {
    // `execvp` tries each folder in turn.
    if sys::call!(SYS_access, path, libc::X_OK) == 0 {
        let program = c_string(path as _).to_string_lossy();
        warn(format_args!(
            "the program becomes {program:?}, which is not checked; emulate that one"
        ));
    }
}

fn warn_of_unused_names() {
    for name in SETTINGS.modules.iter().chain(&SETTINGS.excluded_modules) {
        if !modules::all().any(|module| is_named(&module.path.to_string_lossy(), name)) {
            warn(format_args!(
                "the program loaded no module named {name:?}; `ldd` lists its libraries"
            ));
        }
    }
}
