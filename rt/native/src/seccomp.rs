//! Seccomp filters that show a process's system calls to a handler of its own.

use crate::sys::{self, call};
use arrayvec::ArrayVec;
use core::ffi::c_int;
use libc::*;

pub const AUDIT_ARCH_X86_64: u32 = 0xC000_003E;
// Offsets in `struct seccomp_data`.
pub const NUMBER: u32 = 0;
pub const ARCHITECTURE: u32 = 4;
const SITE: u32 = 8;
pub const FIRST_ARGUMENT: u32 = 16;

pub const ALLOW: sock_filter = answer(SECCOMP_RET_ALLOW);
const TRAP: sock_filter = answer(SECCOMP_RET_TRAP);

pub type Handler = extern "C" fn(c_int, &siginfo_t, &mut ucontext_t);
type Program = ArrayVec<sock_filter, 160>;

pub fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

/// Skips `if_true` or `if_false` instructions.
pub fn jump(test: u32, value: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter {
        code: (BPF_JMP | test | BPF_K) as u16,
        jt: if_true as u8,
        jf: if_false as u8,
        k: value,
    }
}

pub const fn answer(action: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: action }
}

/// The allowed calls come first: the kernel skips the filter for those that need only a number.
fn program(allowed: &[c_long], rules: &[sock_filter]) -> Program {
    let site = sys::syscall_site();
    let mut program = Program::new();
    program.extend([
        load(ARCHITECTURE),
        jump(BPF_JEQ, AUDIT_ARCH_X86_64, 1, 0),
        TRAP,
        load(NUMBER),
    ]);
    let to_allow = |(index, &number)| jump(BPF_JEQ, number as u32, allowed.len() - index, 0);
    program.extend(allowed.iter().enumerate().map(to_allow));
    program.extend([jump(BPF_JGE, 0, 1, 1), ALLOW]);
    program.extend(rules.iter().copied());
    program.extend([
        load(SITE),
        jump(BPF_JEQ, site as u32, 0, 3),
        load(SITE + 4),
        jump(BPF_JEQ, (site >> 32) as u32, 0, 1),
        ALLOW,
        TRAP,
    ]);
    program
}

/// Those of the call that has been trapped.
pub fn arguments(context: &ucontext_t) -> [usize; 6] {
    [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9]
        .map(|name| context.uc_mcontext.gregs[name as usize] as usize)
}

/// Returns the earlier action.
pub fn set_trap_action(action: &sigaction) -> Option<sigaction> {
    let (set, mut earlier) =
        (real!(sigaction as fn(c_int, *const sigaction, *mut sigaction) -> c_int), sys::zeroed());
    (set(SIGSYS, action, &mut earlier) == 0).then_some(earlier)
}

/// The same.
pub fn handle_traps(on_trap: Handler) -> Option<sigaction> {
    let mut action: sigaction = sys::zeroed();
    // The program's stack may be a coroutine's, with no room for a signal's frame.
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
    action.sa_sigaction = on_trap as usize;
    // A handler that switched coroutines would leave this one's frame for the next trap to overwrite.
    let unblocked = [SIGSYS, SIGSEGV, SIGBUS].iter().fold(0, |all, signal| all | 1 << (signal - 1));
    sys::poke::<u64>(&raw mut action.sa_mask as usize, !unblocked);
    set_trap_action(&action)
}

/// Lets through the runtime's own calls, the `allowed` ones, and those that `rules` allow. These
/// begin with the call's number loaded.
pub fn install(allowed: &[c_long], rules: &[sock_filter], on_trap: Handler) -> bool {
    handle_traps(on_trap).is_some() && add_filter(&program(allowed, rules))
}

pub fn add_filter(program: &[sock_filter]) -> bool {
    let header = sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // No filter here guards against an attacker, so none needs the mitigations that slow it down.
    let flags = SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    call!(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
        && call!(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &raw const header) == 0
}
