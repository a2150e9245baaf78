//! Programs that loop over their inputs: libFuzzer harnesses, and users of `__AFL_LOOP`.

mod custom_mutator;
pub mod exits;
pub mod extra_counters;
mod handover;
mod mutations;
pub mod replay;
mod selective_coverage;

use crate::environment::{Strings, strings};
use crate::heap::{self, MIN_ALIGNMENT, POOL};
use crate::options::OPTIONS;
use crate::report::{self, caught_signals};
use crate::sync::Setting;
use crate::sys::{self, call, view};
use crate::{edge_map, fuzzer, leaks, output, program, server, test_case};
use alloc::vec::Vec;
use core::ffi::{c_int, c_uint};
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::channel::{executor, flags};
use memrezz_rt_core::heap::slot::Family;
use memrezz_rt_core::report::die_if_failed;
use memrezz_rt_core::{created_files, evidence};

/// Freed memory that waits on from one run to the next, for a stale pointer that outlives its run.
/// More would not stay in the cache. Even this costs the fastest harnesses 4%, so it is only for
/// the first runs of each worker.
const QUARANTINE_BETWEEN_RUNS: usize = 32 << 10;
const RUNS_WITH_QUARANTINE: u32 = 25_000;

/// `LLVMFuzzerTestOneInput`, or what stands for it.
type Test = extern "C" fn(usize, usize) -> c_int;

/// The process that calls the harness, and whether it is doing so now.
static TESTER: Setting<isize> = Setting::new(0);
static IS_TESTING: Setting<bool> = Setting::new(false);
/// How often `__AFL_LOOP` has returned true in this process.
static LOOPS: Setting<c_uint> = Setting::new(0);

/// Call before `main`.
pub fn starts_server_itself() -> bool {
    if program::uses_afl_buffer() {
        test_case::reserve();
    }
    program::is_harness() || program::uses_afl_init()
}

/// The end of start-up, however often it is called.
pub fn start_server() {
    if server::start() {
        selective_coverage::begin_run();
    }
}

/// Whether this process is within `LLVMFuzzerTestOneInput`. A child of it is free to exit.
fn is_testing() -> bool {
    *IS_TESTING && *TESTER == call!(SYS_getpid)
}

/// Ends this run and begins the next. Returns false where the process serves no more.
fn next_run(is_last: bool) -> bool {
    let Some(runs) = server::runs().filter(|_| is_persistent()) else { return false };
    caught_signals::report_hidden();
    die_if_failed();
    let is_young = runs.connection.runs_of_worker < RUNS_WITH_QUARANTINE;
    POOL.lock().shrink_quarantine(if is_young { QUARANTINE_BETWEEN_RUNS } else { 0 });
    between_inputs();
    selective_coverage::end_run();
    if fuzzer::keeps_output() && runs.connection.is_last_of_batch() {
        server::flush_output();
    }
    runs.finish(0);
    if is_last {
        return false;
    }
    // What runs leave allocated adds up, and a new worker is rid of it.
    if POOL.lock().live_bytes().saturating_sub(*server::START_UP_BYTES) > OPTIONS.memory_limit() {
        sys::exit(0);
    }
    runs.connection.input_file_is_stale = true;
    runs.begin_next_in_worker();
    selective_coverage::begin_run();
    true
}

fn is_persistent() -> bool {
    server::worker() == Some(executor::PERSISTENT)
}

#[inline]
fn between_inputs() {
    POOL.lock().limit_growth(OPTIONS.memory_limit());
    created_files::note_next_run();
}

/// Only the first run of a persistent worker would have the edges that lead to its loop.
fn forget_edges_before_loop() {
    if is_persistent() {
        edge_map::counters().fill(0);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_afl_init() {
    start_server();
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_afl_loop(most_runs: c_uint) -> c_int {
    LOOPS.set(LOOPS.saturating_add(1));
    start_server();
    if !fuzzer::is_served() {
        between_inputs();
        return replay::deliver(*LOOPS as usize - 1).into();
    }
    if *LOOPS > 1 {
        return next_run(*LOOPS > most_runs && most_runs != 0).into();
    }
    forget_edges_before_loop();
    1
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_afl_leak_check() {
    leaks::check_if_affordable();
}

/// `__AFL_FUZZ_TESTCASE_LEN`, which also fills the buffer.
#[unsafe(no_mangle)]
extern "C" fn __memrezz_afl_length() -> c_uint {
    static FILLED: Setting<Option<(c_uint, usize)>> = Setting::new(None);
    if let Some((loops, length)) = *FILLED
        && loops == *LOOPS
    {
        return length as c_uint;
    }
    start_server();
    let length = with_input(test_case::fill);
    FILLED.set(Some((*LOOPS, length)));
    length as c_uint
}

/// The input comes from memory if the fuzzer put it there.
fn with_input<R>(take: impl FnOnce(&[u8]) -> R) -> R {
    match server::runs().and_then(|runs| runs.input()) {
        Some(input) => take(input),
        None => take(&replay::only_input()),
    }
}

/// A link with `-fsanitize=fuzzer` has a `main` that jumps here.
#[unsafe(no_mangle)]
extern "C" fn __memrezz_harness_main(mut count: c_int, mut arguments: Strings) -> c_int {
    let Some(test) = hook!("LLVMFuzzerTestOneInput" as fn(usize, usize) -> c_int) else {
        output::fatal(format_args!(
            "this program was linked as a harness, but has no LLVMFuzzerTestOneInput"
        ));
    };
    drive(&mut count, &mut arguments, test, false);
    0
}

/// `LLVMFuzzerRunDriver` jumps here. As libFuzzer's, it does not return.
#[unsafe(no_mangle)]
extern "C" fn __memrezz_run_driver(count: &mut c_int, arguments: &mut Strings, test: Test) -> ! {
    drive(count, arguments, test, true);
    // SAFETY: takes a number.
    unsafe { libc::exit(0) }
}

fn drive(count: &mut c_int, arguments: &mut Strings, test: Test, has_own_main: bool) {
    let initialize =
        weak_function!("LLVMFuzzerInitialize" as fn(*mut c_int, *mut Strings) -> c_int);
    initialize.inspect(|initialize| _ = initialize(count, arguments));
    // It may have lowered the count, and left no null pointer after the list.
    let arguments: Vec<_> = strings(*arguments).take((*count).max(0) as usize).skip(1).collect();
    handover::if_asked(&arguments, has_own_main || initialize.is_some());
    start_server();
    forget_edges_before_loop();
    TESTER.set(call!(SYS_getpid));
    loop {
        if server::runs().is_some_and(|runs| runs.input().is_some()) {
            custom_mutator::apply();
            with_input(|input| test_one_input(test, input));
        } else {
            replay::inputs(&arguments, &|input| {
                test_one_input(test, input);
                between_inputs();
            });
        }
        selective_coverage::end_run();
        let has_own_process =
            || server::runs().is_some_and(|it| it.flags() & flags::OWN_PROCESS != 0);
        match server::worker() {
            None => return,
            Some(executor::FORK) if has_own_process() => return,
            Some(executor::SNAPSHOT) => server::end_snapshot_run(0),
            _ if next_run(false) => {}
            _ => sys::exit(0),
        }
    }
}

/// The copy has the input's exact size, so that reading past its end is caught.
fn test_one_input(test: Test, input: &[u8]) {
    let live_bytes = POOL.lock().live_bytes();
    let Some(copy) = heap::allocate(input.len(), MIN_ALIGNMENT, Family::Malloc) else {
        report::out_of_memory(input.len())
    };
    sys::copy(copy, input.as_ptr() as usize, input.len());
    note_testing(true);
    let is_rejected = extra_counters::around(|| test(copy, input.len())) == -1;
    note_testing(false);
    caught_signals::report_hidden();
    if view::<u8>(copy, input.len()) != input {
        report_change(test as usize, copy, input);
    }
    heap::malloc::free(copy);
    if is_rejected && let Some(runs) = server::runs() {
        runs.reject_input();
    }
    if leaks::is_wanted() && fuzzer::is_served() && POOL.lock().live_bytes() > live_bytes {
        leaks::check_if_affordable();
    }
}

/// The evidence tells of an exit that no stand-in sees, as by a bare system call.
#[inline]
fn note_testing(is_testing: bool) {
    IS_TESTING.set(is_testing);
    evidence::get().inspect(|evidence| evidence.is_in_harness.store(is_testing.into(), Relaxed));
}

/// Freeing the copy or poisoning it changes its bytes too, but is no write.
#[cold]
fn report_change(harness: usize, copy: usize, input: &[u8]) {
    let mut pairs = view::<u8>(copy, input.len()).iter().zip(input);
    let offset = pairs.position(|(now, before)| now != before).unwrap_or(0);
    if crate::check::find_fault_in_buffer(copy, input.len()).is_none() {
        report::overwritten_input(harness, offset);
    }
}
