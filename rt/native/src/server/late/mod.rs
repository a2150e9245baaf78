//! A late start: the program runs on into `main`, and is suspended just before the system call that
//! first touches its input, or before an earlier one that runs could not share.
//!
//! The kernel's syscall user dispatch shows each call, wherever it is made. Unlike a seccomp filter
//! it can be turned off again.

mod calls;
mod epoll;

use crate::heap::POOL;
use crate::options::OPTIONS;
use crate::sync::Setting;
use crate::sys::{self, call};
use crate::{edge_map, fuzzer, leaks, modules, output, report, seccomp};
use alloc::vec::Vec;
use calls::{Effect, Identity};
use core::arch::naked_asm;
use core::ffi::c_int;
use libc::{REG_RAX, REG_RCX, REG_RIP};
use memrezz_abi::channel::{AT_INPUT, Channel, LateStart, delivery, start};
use memrezz_rt_core::connection::silence_unless_shown;
use memrezz_rt_core::log::LOGGING;

const SET_DISPATCH: c_int = 59;
const SYSCALL_BYTES: i64 = 2;

#[derive(Clone, Copy)]
struct Watch {
    began: u64,
    input: Option<Identity>,
    earlier_action: libc::sigaction,
}

#[repr(align(16))]
struct VectorState(#[expect(dead_code, reason = "for fxsave")] [u8; 512]);

static SUSPEND: Setting<fn()> = Setting::new(|| {});
static WATCH: Setting<Option<Watch>> = Setting::new(None);
/// The kernel reads it at each call.
static IS_DISPATCHING: Setting<bool> = Setting::new(false);
/// Where the program goes on from the call at hand.
static RETURN: Setting<i64> = Setting::new(0);
static OBSTACLE: Setting<u32> = Setting::new(AT_INPUT);
static VECTORS: Setting<VectorState> = Setting::new(VectorState([0; _]));
/// The words of the edge map that start-up has counted in, by their numbers.
static COUNTS: Setting<Vec<(usize, [u8; 8])>> = Setting::new(Vec::new());

/// Where the first server is suspended.
pub fn watch(suspend: fn()) {
    let Some(channel) = fuzzer::channel() else { return };
    if modules::identity() != channel.hello.identity {
        output::fatal(format_args!("the program has been rebuilt"));
    }
    edge_map::join_first_server(channel);
    edge_map::counters().fill(0);
    silence_unless_shown();
    POOL.lock().end_start_up();
    LOGGING.set(fuzzer::start() == start::LATE_LOGGING);
    // What it allocates from here on, a run can leak.
    report::depot::switch(leaks::is_wanted());
    SUSPEND.set(suspend);
    let (input, began) =
        (input_of(channel).filter(|_| !OPTIONS.socket), sys::monotonic_nanoseconds());
    WATCH.set(seccomp::handle_traps(on_call).map(|earlier_action| Watch {
        began,
        input,
        earlier_action,
    }));
    IS_DISPATCHING.set(true);
    let switch = &raw const IS_DISPATCHING;
    if WATCH.is_none() || call!(SYS_prctl, SET_DISPATCH, 1, sys::syscall_site(), 1, switch) != 0 {
        output::fatal(format_args!("this needs Linux 5.11"));
    }
}

fn input_of(Channel { setup, .. }: &Channel) -> Option<Identity> {
    let path = if setup.delivery == delivery::FILE { &setup.input_path[..] } else { b"\0" };
    calls::file_at(libc::STDIN_FILENO, path.as_ptr() as usize).map(|it| (it.st_dev, it.st_ino))
}

/// Ends start-up here, unless it has ended. Returns once for each run.
#[inline]
pub fn start_before(obstacle: u32) {
    if WATCH.is_some() {
        OBSTACLE.set(obstacle);
        end_watch();
    }
}

extern "C" fn end_watch() {
    let (Some(watch), Some(channel)) = (*WATCH, fuzzer::channel()) else { return };
    WATCH.set(None);
    call!(SYS_prctl, SET_DISPATCH, 0, 0, 0, 0);
    let error = sys::errno();
    seccomp::set_trap_action(&watch.earlier_action);
    report::depot::switch(false);
    let nanoseconds = sys::monotonic_nanoseconds() - watch.began;
    channel.late_start = LateStart { nanoseconds, obstacle: *OBSTACLE };
    let words = edge_map::counters().as_chunks().0.iter().copied().enumerate();
    COUNTS.set(words.filter(|(_, word)| *word != [0; 8]).collect());
    (*SUSPEND)();
    sys::set_errno(error);
}

/// Gives a run the edges that it would have taken on its way here, and the sets that it would have made.
#[inline]
pub fn begin_run() {
    epoll::renew();
    if let Some(channel) = fuzzer::channel().filter(|_| !COUNTS.is_empty()) {
        let words = channel.counters.as_chunks_mut().0;
        COUNTS.iter().for_each(|&(number, word)| words[number] = word);
    }
}

/// The call is made once the handler has returned, so that it may change the signal mask or stack.
extern "C" fn on_call(_: c_int, _: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    IS_DISPATCHING.set(false);
    let (arguments, registers) = (seccomp::arguments(context), &mut context.uc_mcontext.gregs);
    let (number, next) = (registers[REG_RAX as usize], registers[REG_RIP as usize]);
    let effect = calls::effect(number, arguments, WATCH.and_then(|watch| watch.input));
    if effect == Effect::Harmless {
        RETURN.set(next);
        registers[REG_RIP as usize] = make_call as *const () as i64;
    } else {
        OBSTACLE.set(if effect == Effect::TouchesInput { AT_INPUT } else { number as u32 });
        // The call would overwrite this register anyway.
        registers[REG_RCX as usize] = next - SYSCALL_BYTES;
        registers[REG_RIP as usize] = suspend_before_call as *const () as i64;
    }
}

#[unsafe(naked)]
extern "C" fn make_call() {
    naked_asm!(
        "syscall",
        "mov byte ptr [rip + {is_dispatching}], 1",
        "jmp qword ptr [rip + {back}]",
        is_dispatching = sym IS_DISPATCHING,
        back = sym RETURN,
    )
}

/// Keeps all that a system call keeps, and then jumps to `rcx`.
#[unsafe(naked)]
extern "C" fn suspend_before_call() {
    naked_asm!(
        "lea rsp, [rsp - 128]", // The red zone.
        ".irp register, rcx, rax, rdi, rsi, rdx, r8, r9, r10, rbx",
        "push \\register",
        ".endr",
        "fxsave [rip + {vectors}]",
        "mov rbx, rsp",
        "and rsp, -16",
        "call {end_watch}",
        "mov rsp, rbx",
        "fxrstor [rip + {vectors}]",
        ".irp register, rbx, r10, r9, r8, rdx, rsi, rdi, rax, rcx",
        "pop \\register",
        ".endr",
        "lea rsp, [rsp + 128]",
        "jmp rcx",
        vectors = sym VECTORS,
        end_watch = sym end_watch,
    )
}
