//! Leak detection: an object is leaked if no pointer to it can be reached from outside the heap.

use crate::heap::POOL;
use crate::maps::{self, PageMap};
use crate::options::OPTIONS;
use crate::report::{self, Leak, depot, suppressions};
use crate::sync::Setting;
use crate::sys::{self, PAGE, call, peek};
use crate::{fuzzer, output, program, threads};
use alloc::vec::Vec;
use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};
use memrezz_abi::token::WORD;
use memrezz_rt_core::heap::slot::{Family, Slot, State};
use memrezz_rt_core::heap::space;

/// A live slot's link is 0 until it is marked, and then this or the next slot to scan.
const SCANNED: u32 = u32::MAX;
/// Leaked, but only because what points to it is.
const INDIRECT: u32 = u32::MAX - 1;
const DIRECT: u32 = u32::MAX - 2;

static IS_WANTED: Setting<bool> = Setting::new(false);
/// The program has had the check at its exit made earlier.
pub static HAS_HAD_LAST_CHECK: Setting<bool> = Setting::new(false);

/// A link with `-fsanitize=address` or `leak` asks for checks. AFL++ turns ASan's off, and so these.
pub fn initialize() {
    extern "C" fn at_exit(_: i32, _: usize) {
        if !*HAS_HAD_LAST_CHECK {
            check_if_affordable();
        }
    }
    let asks_under_afl = weak_symbol!("__memrezz_uses_afl_leak_check") != 0;
    let is_expected = program::expects_asan() && (asks_under_afl || !fuzzer::is_afl());
    IS_WANTED.set(OPTIONS.detect_leaks.unwrap_or(is_expected));
    if *IS_WANTED && OPTIONS.leak_check_at_exit {
        sys::on_exit(at_exit, 0);
    }
}

#[inline]
pub fn is_wanted() -> bool {
    *IS_WANTED
}

/// A search takes as long as hundreds of runs, so a campaign allows only so many.
pub fn check_if_affordable() {
    if is_wanted() && spend_check() {
        check_and_die();
    }
}

/// Returns whether the run may search. The search's time is not the input's.
fn spend_check() -> bool {
    fuzzer::channel().filter(|_| fuzzer::is_served()).is_none_or(|channel| {
        let Some(left) = channel.request.leak_checks.checked_sub(1) else { return false };
        channel.request.leak_checks = left;
        fuzzer::restart_clock(fuzzer::EXCUSED_NANOSECONDS);
        true
    })
}

pub fn check_and_die() {
    if check() {
        // SAFETY: a null stream means all of them. The program's output must not be lost.
        unsafe { libc::fflush(core::ptr::null_mut()) };
        report::die();
    }
}

/// An object with no history is never reported, and keeps alive what it points to.
pub fn ignore(address: usize) {
    let _pool = POOL.lock();
    if let Some(slot) = live_slot_at(address) {
        slot.update(|record| record.history = 0);
    }
}

/// Reports the leaks, and says whether there were any.
#[inline(never)]
pub fn check() -> bool {
    let is_turned_off = hook!("__lsan_is_turned_off" as fn() -> c_int);
    if !is_wanted() || is_turned_off.is_some_and(|is_off| is_off() != 0) {
        return false;
    }
    let mut registers: libc::ucontext_t = sys::zeroed();
    // SAFETY: fills in `registers`, which puts the pointers that they hold on the stack.
    unsafe { libc::getcontext(&mut registers) };
    let has_leaks = search_and_report(sys::stack_pointer());
    core::hint::black_box(&registers);
    has_leaks
}

/// Its frame is long, and lies below `stack_pointer`: what earlier calls left there is no root.
#[inline(never)]
fn search_and_report(stack_pointer: usize) -> bool {
    let has_searched = mark_reachable(stack_pointer);
    let mut leaks = collect_and_unmark();
    if has_searched && ignore_suppressed(&leaks) {
        mark_reachable(stack_pointer);
        leaks = collect_and_unmark();
    }
    if !has_searched {
        output::warn(format_args!("cannot look for leaks without /proc"));
    }
    let has_leaks = has_searched && !leaks.is_empty();
    if has_leaks {
        report::leaks(&leaks);
    }
    has_leaks
}

/// Returns whether there were any. What only they point to is then no leak either.
fn ignore_suppressed(leaks: &[Leak]) -> bool {
    let is_allowed = |&history: &u32| {
        depot::entry(history).is_some_and(|it| suppressions::allow_leak(&it.trace))
    };
    let allowed: Vec<_> = leaks.iter().map(|leak| leak.history).filter(is_allowed).collect();
    let _pool = POOL.lock();
    let slots = live_slots().filter(|slot| allowed.contains(&slot.record().history));
    slots.for_each(|slot| slot.update(|record| record.history = 0));
    !allowed.is_empty()
}

pub fn live_slots() -> impl Iterator<Item = Slot> {
    space::slots().filter(|slot| slot.record().state == State::Live)
}

pub fn live_slot_at(address: usize) -> Option<Slot> {
    space::find(address).filter(|slot| {
        // `new T[0]` returns the end of its object, just past the count of elements.
        let (object, record) = (slot.object(), slot.record());
        let is_empty_array =
            record.family == Family::NewArray && object.len() == WORD && address == object.end;
        record.state == State::Live
            && (object.contains(&address) || object.start == address || is_empty_array)
    })
}

fn unmarked_targets(bytes: Range<usize>) -> impl Iterator<Item = Slot> {
    let step = if OPTIONS.use_unaligned { 1 } else { WORD };
    let words =
        (sys::round_up(bytes.start, step)..bytes.end.saturating_sub(WORD - 1)).step_by(step);
    words.filter_map(|word| live_slot_at(peek(word))).filter(|slot| slot.record().link == 0)
}

/// Every writable mapping is a root, which covers globals, thread-locals and all stacks.
#[inline(never)]
fn mark_reachable(stack_pointer: usize) -> bool {
    let _pool = POOL.lock();
    let Some(page_map) = PageMap::open() else { return false };
    let _others = Parked::other_threads();
    let mut pending = SCANNED;
    let mut mark = |slot: Slot| {
        slot.update(|record| record.link = core::mem::replace(&mut pending, space::handle(slot)));
        while pending != SCANNED
            && let Some(slot) = space::from_handle(pending)
        {
            slot.update(|record| pending = core::mem::replace(&mut record.link, SCANNED));
            for target in unmarked_targets(slot.object()) {
                target.update(|record| {
                    record.link = core::mem::replace(&mut pending, space::handle(target))
                });
            }
        }
    };
    live_slots()
        .filter(|slot| slot.record().history == 0 && slot.record().link == 0)
        .for_each(&mut mark);
    let dead_stack = if threads::is_main_stack(stack_pointer) {
        threads::main_stack().start..stack_pointer
    } else {
        0..0
    };
    // The allocator's own variables point into the heap, but keep nothing alive.
    let allocator = &raw const POOL as usize..&raw const POOL as usize + size_of_val(&POOL);
    let has_searched = maps::for_each_writable(|mapping| {
        maps::for_each_part(mapping.pages, &[space::whole()], |pages| {
            page_map.for_each(pages, |page, state| {
                if state.was_touched() && sys::is_readable(page) {
                    let holes = [dead_stack.clone(), allocator.clone()];
                    maps::for_each_part(page..page + PAGE, &holes, |bytes| {
                        unmarked_targets(bytes).for_each(&mut mark)
                    });
                }
            });
        });
    });
    for leaked in live_slots().filter(|slot| matches!(slot.record().link, 0 | INDIRECT)) {
        let others =
            unmarked_targets(leaked.object()).filter(|target| target.start != leaked.start);
        others.for_each(|target| target.update(|record| record.link = INDIRECT));
    }
    // What is allocated from now on is unmarked too, and must not look leaked.
    live_slots()
        .filter(|slot| slot.record().link == 0)
        .for_each(|slot| slot.update(|record| record.link = DIRECT));
    has_searched
}

/// While this lives, the other threads wait in a signal handler. So their registers lie on their
/// stacks, and no pointer moves from where the search has yet to look to where it has been.
struct Parked {
    /// The program's own handling of the signal, if it is to be put back.
    previous: Option<libc::sigaction>,
}

static IS_SEARCHING: AtomicU32 = AtomicU32::new(0);
static PARKED: AtomicU32 = AtomicU32::new(0);

impl Parked {
    /// Programs seldom use it, and it is ignored by default, so a late one does no harm.
    const SIGNAL: i32 = libc::SIGURG;
    /// A thread that blocks the signal never answers, and is searched as it runs.
    const PATIENCE_NANOSECONDS: u64 = 250_000_000;

    fn other_threads() -> Self {
        let (process, own) = (call!(SYS_getpid), call!(SYS_gettid));
        let (mut previous, mut asked) = (None, 0);
        PARKED.store(0, SeqCst);
        IS_SEARCHING.store(1, SeqCst);
        for_each_thread(|thread| {
            if thread != own {
                previous.get_or_insert_with(Self::take_over_signal);
                asked += u32::from(call!(SYS_tgkill, process, thread, Self::SIGNAL) == 0);
            }
        });
        let deadline = sys::monotonic_nanoseconds() + Self::PATIENCE_NANOSECONDS;
        while PARKED.load(SeqCst) < asked && sys::monotonic_nanoseconds() < deadline {
            call!(SYS_sched_yield);
        }
        Self { previous }
    }

    fn take_over_signal() -> libc::sigaction {
        extern "C" fn wait(_: i32) {
            PARKED.fetch_add(1, SeqCst);
            while IS_SEARCHING.load(SeqCst) == 1 {
                call!(SYS_futex, IS_SEARCHING.as_ptr(), libc::FUTEX_WAIT, 1, 0);
            }
        }
        let (mut action, mut previous): (libc::sigaction, _) = sys::zeroed();
        action.sa_sigaction = wait as *const () as usize;
        action.sa_flags = libc::SA_RESTART | libc::SA_ONSTACK;
        // SAFETY: the handler has the plain signature, and makes only system calls.
        unsafe { libc::sigaction(Self::SIGNAL, &action, &mut previous) };
        previous
    }
}

impl Drop for Parked {
    fn drop(&mut self) {
        IS_SEARCHING.store(0, SeqCst);
        if let Some(previous) = &self.previous {
            call!(SYS_futex, IS_SEARCHING.as_ptr(), libc::FUTEX_WAKE, i32::MAX);
            // SAFETY: puts back what the same function gave.
            unsafe { libc::sigaction(Self::SIGNAL, previous, core::ptr::null_mut()) };
        }
    }
}

/// The heap is locked, so this cannot use `opendir`.
fn for_each_thread(mut visit: impl FnMut(isize)) {
    use core::mem::offset_of;
    let Some(folder) = sys::open(c"/proc/self/task", libc::O_DIRECTORY) else { return };
    let mut buffer = [0u64; 128];
    let (size, start) = (size_of_val(&buffer), buffer.as_mut_ptr() as usize);
    while let filled @ 1.. = call!(SYS_getdents64, folder, start, size) {
        let mut entry = start;
        while entry < start + filled as usize {
            let name = sys::c_string((entry + offset_of!(libc::dirent64, d_name)) as *const _);
            if let Some(thread) = name.to_str().ok().and_then(|name| name.parse().ok()) {
                visit(thread);
            }
            entry += usize::from(peek::<u16>(entry + offset_of!(libc::dirent64, d_reclen)));
        }
    }
    sys::close(folder);
}

/// One entry for each place that leaked: direct leaks first, then the largest.
fn collect_and_unmark() -> Vec<Leak> {
    let mut leaks = alloc::collections::BTreeMap::new();
    for slot in live_slots() {
        let record = slot.record();
        if matches!(record.link, DIRECT | INDIRECT) {
            let (is_direct, history, family) =
                (record.link == DIRECT, record.history, record.family);
            let first = Leak { is_direct, history, family, bytes: 0, objects: 0 };
            let leak = leaks.entry((is_direct, history)).or_insert(first);
            leak.bytes += record.size();
            leak.objects += 1;
        }
        let _pool = POOL.lock();
        if slot.record().state == State::Live {
            slot.update(|record| record.link = 0);
        }
    }
    let mut leaks: Vec<_> = leaks.into_values().collect();
    leaks.sort_unstable_by_key(|leak| (!leak.is_direct, usize::MAX - leak.bytes));
    leaks
}
