//! The seccomp filter that shows the snapshot executor a run's system calls.

use crate::sys::{self, call};
use arrayvec::ArrayVec;
use core::ffi::c_int;
use core::ops::Range;
use libc::*;

/// Calls that run at full speed. Each leaves nothing in the process but, at most, a new descriptor.
/// What they do to files and sockets would outlast a forked process too.
#[rustfmt::skip]
const HARMLESS: &[c_long] = &[
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
    SYS_lseek, SYS_ioctl, SYS_sendfile, SYS_copy_file_range, SYS_fadvise64, SYS_fallocate,
    SYS_open, SYS_openat, SYS_creat, SYS_dup, SYS_pipe, SYS_pipe2, SYS_memfd_create, SYS_eventfd2,
    SYS_stat, SYS_fstat, SYS_lstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs,
    SYS_access, SYS_faccessat, SYS_faccessat2, SYS_readlink, SYS_readlinkat, SYS_getcwd,
    SYS_getdents64, SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_flistxattr,
    SYS_fsync, SYS_fdatasync, SYS_ftruncate, SYS_truncate, SYS_flock, SYS_utimensat, SYS_fchown,
    SYS_mkdir, SYS_mkdirat, SYS_rmdir, SYS_symlink, SYS_symlinkat, SYS_link, SYS_linkat,
    SYS_socket, SYS_socketpair, SYS_connect, SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg,
    SYS_getsockname, SYS_getpeername, SYS_getsockopt, SYS_setsockopt, SYS_shutdown,
    SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_wait,
    SYS_getpid, SYS_gettid, SYS_getppid, SYS_getpgrp, SYS_getpgid, SYS_getuid, SYS_geteuid,
    SYS_getgid, SYS_getegid, SYS_getgroups, SYS_getresuid, SYS_getresgid, SYS_getrlimit,
    SYS_uname, SYS_sysinfo, SYS_getrusage, SYS_times, SYS_getrandom, SYS_getcpu, SYS_mincore,
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_time, SYS_getitimer, SYS_msync,
    SYS_nanosleep, SYS_clock_nanosleep, SYS_pause, SYS_sched_yield, SYS_sched_getaffinity, SYS_futex,
    SYS_kill, SYS_tgkill, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_restart_syscall, SYS_wait4,
];

const AUDIT_ARCH_X86_64: u32 = 0xC000_003E;
// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const SITE: u32 = 8;
const FIRST_ARGUMENT: u32 = 16;

pub type Handler = extern "C" fn(c_int, &siginfo_t, &mut ucontext_t);
type Program = ArrayVec<sock_filter, 160>;

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

/// Skips `if_true` or `if_false` instructions.
fn jump(test: u32, value: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter {
        code: (BPF_JMP | test | BPF_K) as u16,
        jt: if_true as u8,
        jf: if_false as u8,
        k: value,
    }
}

fn answer(action: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: action }
}

/// The harmless calls come first: the kernel skips the filter for those that need only a number.
fn program(new_descriptors: Range<c_int>) -> Program {
    let (allow, trap, site) =
        (answer(SECCOMP_RET_ALLOW), answer(SECCOMP_RET_TRAP), sys::syscall_site());
    let mut program = Program::new();
    program.extend([
        load(ARCHITECTURE),
        jump(BPF_JEQ, AUDIT_ARCH_X86_64, 1, 0),
        trap,
        load(NUMBER),
    ]);
    program.extend(
        HARMLESS
            .iter()
            .enumerate()
            .map(|(index, &number)| jump(BPF_JEQ, number as u32, HARMLESS.len() - index, 0)),
    );
    program.extend([jump(BPF_JGE, 0, 1, 1), allow]);
    // `close` and `fcntl` are harmless on a descriptor that the run itself opened.
    program.extend([
        jump(BPF_JEQ, SYS_close as u32, 1, 0),
        jump(BPF_JEQ, SYS_fcntl as u32, 0, 4),
        load(FIRST_ARGUMENT),
        jump(BPF_JGE, new_descriptors.start as u32, 0, 2),
        jump(BPF_JGE, new_descriptors.end as u32, 1, 0),
        allow,
    ]);
    program.extend([
        load(SITE),
        jump(BPF_JEQ, site as u32, 0, 3),
        load(SITE + 4),
        jump(BPF_JEQ, (site >> 32) as u32, 0, 1),
        allow,
        trap,
    ]);
    program
}

pub fn install(new_descriptors: Range<c_int>, on_trap: Handler) -> bool {
    let mut action: sigaction = sys::zeroed();
    // The program's stack may be a coroutine's, with no room for a signal's frame.
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
    action.sa_sigaction = on_trap as usize;
    // A handler that switched coroutines would leave this one's frame for the next trap to overwrite.
    let unblocked = [SIGSYS, SIGSEGV, SIGBUS].iter().fold(0, |all, signal| all | 1 << (signal - 1));
    sys::poke::<u64>(&raw mut action.sa_mask as usize, !unblocked);
    let mut program = program(new_descriptors);
    let header = sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // SAFETY: the handler has the signature that `SA_SIGINFO` asks for.
    let has_handler = unsafe { sigaction(SIGSYS, &action, core::ptr::null_mut()) } == 0;
    // The filter is no sandbox, so it needs none of the mitigations that slow one down.
    let flags = SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    has_handler
        && call!(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
        && call!(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &raw const header) == 0
}
