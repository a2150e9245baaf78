//! Watches the guest's system calls.

mod buffers;

use crate::qemu::{Cpu, Plugin};
use crate::settings::SETTINGS;
use crate::{modules, server, thread};
use memrezz_abi::emulation::{Architecture, Depth, SYS_NEXT_ORDER, is_named};
use memrezz_rt_core::output::{fatal, warn};
use memrezz_rt_core::sync::Setting;
use memrezz_rt_core::sys::{self, c_string, poke};
use std::sync::LazyLock;
// Both guests' calls go by x86-64's names.
use syscalls::x86_64::Sysno;

/// A child may well start another program; if the first process does, it is only a wrapper.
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
    if number == i64::from(SYS_NEXT_ORDER) {
        let (order, [first, second]) = server::next_order();
        return poke(a, [order as usize, first, second]);
    }
    let (thread, call, arguments) = (thread::of(cpu), name(number), [a, b, c, d]);
    thread.arguments = arguments;
    server::before_system_call(call, arguments);
    let Some(call) = call else { return };
    buffers::check_before(call, arguments);
    match call {
        Sysno::munmap => modules::forget(a..a.saturating_add(b)),
        // QEMU refuses `clone3`, and the C library falls back on this.
        Sysno::clone if a & libc::CLONE_THREAD as usize != 0 => thread::note_start(),
        Sysno::rt_sigreturn => thread.undo_return(),
        Sysno::execve if !*HAS_FORKED && SETTINGS.depth == Depth::Checks => refuse_exec(a),
        Sysno::exit_group => {
            if !*HAS_FORKED {
                warn_of_unused_names();
            }
            // QEMU would first free all that it has translated, block by block.
            sys::exit(a as i32)
        }
        _ => {}
    }
}

pub extern "C" fn after(_: Plugin, cpu: Cpu, number: i64, result: isize) {
    let (call, arguments) = (name(number), thread::of(cpu).arguments);
    let (Some(call), Ok(result)) = (call, usize::try_from(result)) else { return };
    server::after_system_call(call, arguments, result);
    buffers::check_after(call, arguments, result);
    if matches!(call, Sysno::clone | Sysno::fork | Sysno::vfork) && result == 0 {
        HAS_FORKED.set(true);
    }
}

fn refuse_exec(path: usize) {
    // `execvp` tries each folder in turn.
    if sys::call!(SYS_access, path, libc::X_OK) == 0 {
        let program = c_string(path as _).to_string_lossy();
        fatal(format_args!(
            "the program becomes {program:?}, which would not be checked; emulate that one, or add --no-checks"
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
