//! Keeps a probe from doing a program's work a second time. What it writes goes nowhere, and it ends
//! at the first call that could change a file, take another's input, or reach another process.

use crate::files::{can_be_read_twice, status};
use crate::seccomp;
use crate::sync::Setting;
use crate::sys::{self, call};
use core::ffi::c_int;
use libc::*;

#[rustfmt::skip]
const HARMLESS: &[c_long] = &[
    SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pread64, SYS_preadv, SYS_lseek, SYS_close,
    SYS_stat, SYS_fstat, SYS_lstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_fadvise64,
    SYS_access, SYS_faccessat, SYS_faccessat2, SYS_readlink, SYS_readlinkat, SYS_getdents64,
    SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_umask, SYS_uname, SYS_sysinfo, SYS_getrandom, SYS_futex,
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_getrlimit, SYS_getrusage,
    SYS_getpid, SYS_gettid, SYS_getppid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_times,
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_time, SYS_alarm, SYS_setitimer,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_sched_yield,
    SYS_sched_getaffinity, SYS_exit, SYS_exit_group,
];

/// How long the writer of a piped input gets to finish.
const PIPE_PATIENCE_MILLISECONDS: usize = 200;

/// Stands in for each descriptor whose data the probe must leave to the real run.
static STAND_IN: Setting<u64> = Setting::new(0);

pub fn enter() -> bool {
    let stand_in = call!(SYS_memfd_create, c"probe".as_ptr(), 0) as c_int;
    let (Some(nowhere), Some(file)) = (sys::open(c"/dev/null", O_WRONLY), status(stand_in)) else {
        return false;
    };
    STAND_IN.set(file.st_ino);
    let has_copied_input = copy_piped_input();
    let highest = sys::limit(RLIMIT_NOFILE).min(1 << 12) as c_int;
    for descriptor in
        (has_copied_input.into()..highest).filter(|it| ![stand_in, nowhere].contains(it))
    {
        let access = call!(SYS_fcntl, descriptor, F_GETFL);
        let is_shared = || status(descriptor).is_some_and(|file| !can_be_read_twice(&file));
        if access >= 0 && access as c_int & O_ACCMODE == O_WRONLY {
            call!(SYS_dup2, nowhere, descriptor);
        } else if access >= 0 && (access as c_int & O_ACCMODE == O_RDWR || is_shared()) {
            call!(SYS_dup2, stand_in, descriptor);
        }
    }
    // Any descriptor above those could still be written.
    call!(SYS_close_range, highest, u32::MAX, 0);
    [stand_in, nowhere].into_iter().for_each(sys::close);
    seccomp::install(HARMLESS, &[], on_trap)
}

/// Once its writer has gone, a pipe holds the whole input, which `tee` copies without taking it.
fn copy_piped_input() -> bool {
    let (mut input, mut copy) =
        (pollfd { fd: STDIN_FILENO, events: 0, revents: 0 }, [0 as c_int; 2]);
    if status(STDIN_FILENO).is_none_or(|file| file.st_mode & S_IFMT != S_IFIFO)
        || call!(SYS_poll, &raw mut input, 1, PIPE_PATIENCE_MILLISECONDS) != 1
        || call!(SYS_pipe, copy.as_mut_ptr()) != 0
    {
        return false;
    }
    call!(SYS_fcntl, copy[1], F_SETPIPE_SZ, call!(SYS_fcntl, STDIN_FILENO, F_GETPIPE_SZ));
    let is_copied = call!(SYS_tee, STDIN_FILENO, copy[1], u32::MAX, SPLICE_F_NONBLOCK) >= 0
        && call!(SYS_dup2, copy[0], STDIN_FILENO) == 0;
    copy.into_iter().for_each(sys::close);
    is_copied
}

fn only_reads(folder: usize, path: usize, flags: usize) -> bool {
    let mut file = sys::zeroed();
    flags as c_int & (O_ACCMODE | O_CREAT | O_TRUNC) == O_RDONLY
        && (call!(SYS_newfstatat, folder, path, &raw mut file, 0) != 0 || can_be_read_twice(&file))
}

extern "C" fn on_trap(_: c_int, _: &siginfo_t, context: &mut ucontext_t) {
    let (arguments, registers) = (seccomp::arguments(context), &mut context.uc_mcontext.gregs);
    let (number, [first, second, third, ..]) = (registers[REG_RAX as usize], arguments);
    #[expect(non_upper_case_globals, reason = "the C library's names")]
    let is_harmless = match number {
        SYS_read | SYS_readv => status(first as c_int).is_none_or(|file| file.st_ino != *STAND_IN),
        SYS_open => only_reads(AT_FDCWD as usize, first, second),
        SYS_openat => only_reads(first, second, third),
        SYS_ioctl => [TCGETS, TIOCGWINSZ, FIONREAD].contains(&(second as _)),
        SYS_fcntl => [F_GETFD, F_SETFD, F_GETFL, F_DUPFD, F_DUPFD_CLOEXEC].contains(&(second as _)),
        SYS_prlimit64 => first == 0,
        SYS_dup | SYS_dup2 | SYS_dup3 => true,
        _ => false,
    };
    if !is_harmless {
        sys::exit(0);
    }
    // SAFETY: the program has made this very call.
    registers[REG_RAX as usize] = unsafe { sys::syscall(number, arguments) } as i64;
}
