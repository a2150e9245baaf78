//! Which system calls may come before a late start: those that leave nothing that runs could not
//! share, and that tell nothing of the input.

use super::epoll;
use crate::files::{can_be_read_twice, is_memory_device};
use crate::sys::{self, call, peek};
use core::ffi::c_int;
use libc::*;
use memrezz_abi::channel::CHANNEL_FD;

/// The process's id is not among what they ask: a run would take the server for itself.
#[rustfmt::skip]
const ALWAYS: &[c_long] = &[
    SYS_mprotect, SYS_munmap, SYS_mremap, SYS_mincore, SYS_sigaltstack, SYS_futex, SYS_getrandom,
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getgroups, SYS_getresuid, SYS_getresgid,
    SYS_getrlimit, SYS_uname, SYS_sysinfo, SYS_getcpu, SYS_sched_getaffinity, SYS_sched_yield,
    SYS_getcwd, SYS_chdir, SYS_umask, SYS_statfs, SYS_nanosleep, SYS_clock_nanosleep,
    SYS_clock_getres, SYS_gettimeofday, SYS_time,
];

#[derive(PartialEq)]
pub enum Effect {
    Harmless,
    TouchesInput,
    Unsharable,
}

/// A device and an inode.
pub type Identity = (u64, u64);

pub fn file_at(folder: c_int, path: usize) -> Option<stat> {
    let mut file = sys::zeroed();
    (call!(SYS_newfstatat, folder, path, &raw mut file, AT_EMPTY_PATH) == 0).then_some(file)
}

#[expect(non_upper_case_globals, reason = "the C library's names")]
pub fn effect(number: c_long, arguments: [usize; 6], input: Option<Identity>) -> Effect {
    let [first, second, third, fourth, fifth, _] = arguments;
    let harmless_if = |holds| if holds { Effect::Harmless } else { Effect::Unsharable };
    // A call on what does not exist only fails, unless it makes it.
    let on = |folder: usize, path: usize, allows: &dyn Fn(&stat) -> bool| match file_at(
        folder as c_int,
        path,
    ) {
        Some(file) if Some((file.st_dev, file.st_ino)) == input => Effect::TouchesInput,
        file => harmless_if(file.is_none_or(|file| allows(&file))),
    };
    let on_descriptor =
        |descriptor: usize, allows: &dyn Fn(&stat) -> bool| match descriptor as c_int {
            CHANNEL_FD.. => Effect::Unsharable,
            _ => on(descriptor, c"".as_ptr() as usize, allows),
        };
    let opens = |folder, path, flags: usize| {
        let only_reads = flags as c_int & (O_ACCMODE | O_CREAT | O_TRUNC) == O_RDONLY;
        match on(folder, path, &|file| {
            only_reads && can_be_read_twice(file) || is_memory_device(file)
        }) {
            Effect::Harmless => harmless_if(only_reads || file_at(folder as c_int, path).is_some()),
            effect => effect,
        }
    };
    let (here, any) = (AT_FDCWD as usize, &|_: &stat| true);
    match number {
        _ if ALWAYS.contains(&number) => Effect::Harmless,
        SYS_open => opens(here, first, second),
        SYS_openat => opens(first, second, third),
        SYS_stat | SYS_lstat | SYS_access | SYS_readlink => on(here, first, any),
        SYS_newfstatat | SYS_statx | SYS_faccessat | SYS_faccessat2 | SYS_readlinkat => {
            on(first, second, any)
        }
        SYS_epoll_create if first as c_int > 0 => harmless_if(epoll::note_new_set()),
        SYS_epoll_create1 if first as c_int & !EPOLL_CLOEXEC == 0 => {
            harmless_if(epoll::note_new_set())
        }
        SYS_epoll_ctl => match on_descriptor(third, any) {
            Effect::Harmless => harmless_if(epoll::note_control(arguments)),
            effect => effect,
        },
        SYS_close | SYS_dup if epoll::involves(first as c_int) => Effect::Unsharable,
        SYS_fstat | SYS_fstatfs | SYS_fchdir | SYS_close | SYS_dup => on_descriptor(first, any),
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_lseek | SYS_getdents64
        | SYS_fadvise64 => on_descriptor(first, &can_be_read_twice),
        SYS_write | SYS_writev => on_descriptor(first, &is_memory_device),
        SYS_ioctl => on_descriptor(first, &|_| [TCGETS, TIOCGWINSZ].contains(&(second as _))),
        SYS_fcntl => {
            on_descriptor(first, &|_| [F_GETFD, F_SETFD, F_GETFL, F_SETFL].contains(&(second as _)))
        }
        SYS_mmap => {
            let (is_shared, is_writable) =
                (fourth as c_int & MAP_SHARED != 0, third as c_int & PROT_WRITE != 0);
            match fourth as c_int & MAP_ANONYMOUS {
                0 => on_descriptor(fifth, &|_| !(is_shared && is_writable)),
                _ => harmless_if(!is_shared),
            }
        }
        SYS_madvise => harmless_if((MADV_NORMAL..=MADV_DONTNEED).contains(&(third as c_int))),
        // The CPU's clocks begin again in each worker.
        SYS_clock_gettime => harmless_if(
            ![CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID].contains(&(first as c_int)),
        ),
        // The next call could not be seen without this signal.
        SYS_rt_sigaction => harmless_if(first as c_int != SIGSYS),
        SYS_rt_sigprocmask => {
            harmless_if(!sys::is_readable(second) || peek::<u64>(second) & 1 << (SIGSYS - 1) == 0)
        }
        SYS_prlimit64 => harmless_if(
            first == 0 && (third == 0 || [RLIMIT_CORE, RLIMIT_NOFILE].contains(&(second as _))),
        ),
        _ => Effect::Unsharable,
    }
}
