//! The decisions of a run, in order. One run records them, and others follow the record.

use super::operands::Operands;
use crate::report::{self, Use, suppressions};
use crate::sync::Setting;
use crate::sys::{self, call, view};
use crate::unwind;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memrezz_abi::channel::MAX_BATCH;
use memrezz_abi::deep::{Check, Decision, Role};
use xxhash_rust::xxh3::xxh3_64;

/// For a whole batch. What a run decides beyond this is not compared.
const MOST_EVENTS: usize = 4 << 20;
const POPULATED_EVENTS: usize = 8 << 10;
/// The bits of a mark, above its [`Decision`].
const RESULT: u8 = 1 << 6;
/// The program differs from itself here.
const IS_NOISY: u8 = 1 << 7;

/// Shared by the processes that are compared.
#[repr(C)]
struct Record {
    values: [u64; MOST_EVENTS],
    marks: [u8; MOST_EVENTS],
    /// Where each run's events start and end.
    runs: [[usize; 2]; MAX_BATCH],
}

static RECORD: Setting<usize> = Setting::new(0);
/// [`Role::Whole`] while nothing is recorded or followed.
static ROLE: Setting<Role> = Setting::new(Role::Whole);
static RUN: Setting<usize> = Setting::new(0);
static POSITION: AtomicUsize = AtomicUsize::new(0);
/// Ends a probe: at the use that it has found, or once it has nothing left to record or follow.
pub static ON_END: Setting<Option<End>> = Setting::new(None);

type End = fn(Option<Decision>) -> !;

#[inline(always)]
fn record() -> &'static mut Record {
    // SAFETY: only a run that has begun gets here, and any bits are valid. Threads that race spoil
    // only the record.
    unsafe { &mut *(*RECORD as *mut Record) }
}

pub fn reserve() {
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let memory = sys::map(size_of::<Record>(), libc::PROT_READ | libc::PROT_WRITE, flags, -1);
    RECORD.set(memory.unwrap_or(0));
    call!(SYS_madvise, *RECORD, memory.map_or(0, |_| size_of::<Record>()), libc::MADV_DONTDUMP);
}

pub fn is_reserved() -> bool {
    *RECORD != 0
}

pub fn begin(role: Role, nth: usize) {
    if !is_reserved() {
        return;
    }
    let (runs, nth) = (&mut record().runs, nth % MAX_BATCH);
    if role == Role::Record {
        runs[nth] = [nth.checked_sub(1).map_or(0, |earlier| runs[earlier][1]); 2];
        // The fuzzer takes this for a lost run, and begins a new batch with it.
        if runs[nth][0] > MOST_EVENTS / 4 {
            sys::kill(call!(SYS_getpid) as i32, libc::SIGKILL);
        }
    }
    POSITION.store(runs[nth][0], Relaxed);
    RUN.set(nth);
    ROLE.set(role);
}

/// A child of the program would write the same record.
pub fn stop() {
    ROLE.set(Role::Whole);
}

/// How many events have passed.
pub fn position() -> usize {
    POSITION.load(Relaxed)
}

#[inline(always)]
pub fn is_on() -> bool {
    *ROLE != Role::Whole
}

#[inline(always)]
pub fn decide(decision: Decision, value: u64) {
    if is_on() {
        note(decision as u8, value, None);
    }
}

#[inline(always)]
pub fn compare(left: u64, right: u64, shape: u32) {
    if is_on() {
        let operands = Operands::new(left, right, shape);
        let mark = Decision::Comparison as u8 | if operands.result() { RESULT } else { 0 };
        note(mark, operands.difference(), Some(operands));
    }
}

#[inline(always)]
pub fn output(address: usize, size: usize) {
    if is_on() {
        note(Decision::Output as u8, xxh3_64(view(address, size)), None);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_decide(value: u64, decision: u32) {
    if is_on() {
        note(decision as u8, value, None);
    }
}

#[inline(never)]
fn note(mark: u8, value: u64, operands: Option<Operands>) {
    let (record, position) = (record(), position());
    let end = &mut record.runs[*RUN % MAX_BATCH][1];
    if position >= if *ROLE == Role::Record { MOST_EVENTS } else { MOST_EVENTS.min(*end) } {
        return give_up();
    } else if *ROLE == Role::Record {
        if position.is_multiple_of(POPULATED_EVENTS) {
            populate(&record.values[position..][..POPULATED_EVENTS]);
        }
        (record.marks[position], record.values[position], *end) = (mark, value, position + 1);
    } else if (record.marks[position], record.values[position]) != (mark, value) {
        differ(position, mark, value, operands);
    }
    POSITION.store(position + 1, Relaxed);
}

/// One call for many pages costs less than a fault for each.
#[cold]
fn populate(values: &[u64]) {
    call!(SYS_madvise, values.as_ptr(), size_of_val(values), libc::MADV_POPULATE_WRITE);
}

#[cold]
fn differ(position: usize, mark: u8, value: u64, operands: Option<Operands>) {
    let (record, decision) = (record(), Decision::from_number((mark & !RESULT).into()));
    let (recorded, changed) = (record.marks[position], record.values[position] ^ value);
    let is_turn = matches!(decision, Some(Decision::Branch | Decision::Speculation));
    let parts_ways = recorded & !IS_NOISY != mark || is_turn && changed != 0;
    if *ROLE == Role::Control {
        record.marks[position] |= IS_NOISY;
    } else if recorded & IS_NOISY == 0
        && decision != Some(Decision::Speculation)
        && (parts_ways || operands.is_none_or(|operands| operands.depend_on(changed)))
        && !suppressions::silence_here(Check::Uninit)
    {
        stop();
        ON_END.inspect(|end| end(decision));
        report::uninitialized(Use { decision, trace: unwind::here() }, None);
    }
    if parts_ways {
        if *ROLE == Role::Control {
            record.runs[*RUN % MAX_BATCH][1] = position;
        }
        give_up();
    }
}

#[cold]
fn give_up() {
    stop();
    ON_END.inspect(|end| end(None));
}
