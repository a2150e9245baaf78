//! The seccomp filter that shows the snapshot executor a run's system calls.

use crate::seccomp::{self, ALLOW, FIRST_ARGUMENT, Handler, jump, load};
use arrayvec::ArrayVec;
use core::ffi::c_int;
use core::ops::Range;
use libc::*;

/// Calls that leave nothing in the process, and concern no file. They always run at full speed.
#[rustfmt::skip]
const WITHOUT_FILES: &[c_long] = &[
    SYS_getpid, SYS_gettid, SYS_getppid, SYS_getpgrp, SYS_getpgid, SYS_getuid, SYS_geteuid,
    SYS_getgid, SYS_getegid, SYS_getgroups, SYS_getresuid, SYS_getresgid, SYS_getrlimit, SYS_getcwd,
    SYS_uname, SYS_sysinfo, SYS_getrusage, SYS_times, SYS_getrandom, SYS_getcpu, SYS_mincore,
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_time, SYS_getitimer, SYS_msync,
    SYS_nanosleep, SYS_clock_nanosleep, SYS_pause, SYS_sched_yield, SYS_sched_getaffinity, SYS_futex,
    SYS_kill, SYS_tgkill, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_restart_syscall, SYS_wait4,
];

/// Each of these leaves, at most, a new descriptor. What they do to files and sockets would outlast
/// a forked process too.
#[rustfmt::skip]
const WITH_FILES: &[c_long] = &[
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
    SYS_lseek, SYS_ioctl, SYS_sendfile, SYS_copy_file_range, SYS_fadvise64, SYS_fallocate,
    SYS_open, SYS_openat, SYS_creat, SYS_dup, SYS_pipe, SYS_pipe2, SYS_memfd_create, SYS_eventfd2,
    SYS_stat, SYS_fstat, SYS_lstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs,
    SYS_access, SYS_faccessat, SYS_faccessat2, SYS_readlink, SYS_readlinkat,
    SYS_getdents64, SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_flistxattr,
    SYS_fsync, SYS_fdatasync, SYS_ftruncate, SYS_truncate, SYS_flock, SYS_utimensat, SYS_fchown,
    SYS_mkdir, SYS_mkdirat, SYS_rmdir, SYS_symlink, SYS_symlinkat, SYS_link, SYS_linkat,
    SYS_socket, SYS_socketpair, SYS_connect, SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg,
    SYS_getsockname, SYS_getpeername, SYS_getsockopt, SYS_setsockopt, SYS_shutdown,
    SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_create, SYS_epoll_create1, SYS_epoll_ctl,
    SYS_epoll_wait, SYS_epoll_pwait,
];

/// `close` and `fcntl` are harmless on a descriptor that the run itself opened.
pub fn is_harmless(number: c_long, first: usize, new_descriptors: &Range<c_int>) -> bool {
    WITH_FILES.contains(&number)
        || WITHOUT_FILES.contains(&number)
        || [SYS_close, SYS_fcntl].contains(&number) && new_descriptors.contains(&(first as c_int))
}

/// Whether it could open a descriptor, have the input's file read, or change how a file is made.
pub fn concerns_files(number: c_long, arguments: &[usize; 6]) -> bool {
    #[expect(non_upper_case_globals, reason = "the C library's names")]
    match number {
        SYS_mmap => arguments[3] as c_int & MAP_ANONYMOUS == 0,
        SYS_munmap | SYS_mremap | SYS_mprotect | SYS_madvise | SYS_rt_sigaction
        | SYS_rt_sigprocmask | SYS_sigaltstack | SYS_prlimit64 | SYS_alarm | SYS_setitimer
        | SYS_exit_group => false,
        _ => !WITHOUT_FILES.contains(&number),
    }
}

pub fn trap_all_with_files(on_trap: Handler) -> bool {
    seccomp::install(WITHOUT_FILES, &[], on_trap)
}

pub fn trap_all_but_harmless(new_descriptors: Range<c_int>, on_trap: Handler) -> bool {
    let rules = [
        jump(BPF_JEQ, SYS_close as u32, 1, 0),
        jump(BPF_JEQ, SYS_fcntl as u32, 0, 4),
        load(FIRST_ARGUMENT),
        jump(BPF_JGE, new_descriptors.start as u32, 0, 2),
        jump(BPF_JGE, new_descriptors.end as u32, 1, 0),
        ALLOW,
    ];
    let harmless: ArrayVec<_, 128> = WITH_FILES.iter().chain(WITHOUT_FILES).copied().collect();
    seccomp::install(&harmless, &rules, on_trap)
}
