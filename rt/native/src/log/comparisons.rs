//! Finds the operands of the comparisons that instrumented code and the C library make.

use crate::deep::uninit::trace;
use crate::sys::{peek, view};
use crate::{metadata, threads};
use memrezz_abi::channel::flags::{COUNT_STEPS, LOG_COMPARISONS};
use memrezz_abi::comparison::shape::{DECIDES, IS_CASE, IS_LOGGED, bits};
use memrezz_abi::deep::Decision;
use memrezz_abi::symbols::unpack_sited;
use memrezz_rt_core::heap::space;
use memrezz_rt_core::log::{Logger, count_step, prefix_length, wanting};

/// Exports a function that passes its return address as a fourth argument.
macro_rules! with_site {
    ($symbol:expr, $name:ident => $function:ident) => {
        #[unsafe(export_name = $symbol)]
        #[unsafe(naked)]
        extern "C" fn $name() {
            core::arch::naked_asm!("mov rcx, [rsp]", "jmp {}", sym $function)
        }
    };
}
pub(crate) use with_site;

with_site!("__memrezz_log_comparison", log_comparison => numbers);
with_site!("__memrezz_log_switch", log_switch => switch);

/// The caller stands for a site that the compiler has not named.
fn site_or(named: u32, caller: usize) -> usize {
    if named == 0 { caller } else { named as usize }
}

/// Each rare path is a last call, so that the common one saves no registers.
pub extern "C" fn numbers(left: u64, right: u64, sited: u64, caller: usize) {
    #[inline(never)]
    fn traced(left: u64, right: u64, sited: u64, caller: usize) {
        let shape = unpack_sited(sited).0;
        if shape & DECIDES != 0 {
            trace::compare(left, right, shape);
        }
        count_step();
        list_numbers(left, right, sited, caller);
    }
    let mask = u64::MAX >> (bits(unpack_sited(sited).0).wrapping_neg() % 64);
    match trace::is_on() || wanting(COUNT_STEPS).is_some() {
        true => traced(left & mask, right & mask, sited, caller),
        false => list_numbers(left & mask, right & mask, sited, caller),
    }
}

#[inline(always)]
fn list_numbers(left: u64, right: u64, sited: u64, caller: usize) {
    let Some(logger) = wanting(LOG_COMPARISONS) else { return };
    let (shape, named) = unpack_sited(sited);
    let site = site_or(named, caller);
    if logger.is_watching() {
        logger.list_if_watched(named, left, right, shape);
    } else if shape & IS_LOGGED != 0 && left != right && logger.admits(site) {
        logger.list_numbers(site, left, right, shape);
    }
}

extern "C" fn switch(value: u64, table: usize, sited: u64, caller: usize) {
    if unpack_sited(sited).0 & DECIDES != 0 {
        trace::decide(Decision::Branch, value);
    }
    cases(value, view(table + size_of::<u64>(), peek(table)), sited, caller);
}

/// A switch lists a few of its cases each time, starting from a place that its value picks.
#[inline(always)]
pub fn cases(value: u64, cases: &[u64], sited: u64, caller: usize) {
    const MOST_CASES: usize = 16;
    let Some(logger) = wanting(LOG_COMPARISONS) else { return };
    let (shape, named) = unpack_sited(sited);
    let site = site_or(named, caller);
    let list = |&case: &u64| logger.list_numbers(site, value, case, shape | IS_CASE);
    if logger.is_watching() {
        // Each case keeps its place in the list, whatever the value. Such a list counts four times.
        if logger.channel().watched.contains(named) && (0..4).all(|_| logger.admits(site)) {
            cases.iter().take(4 * MOST_CASES).for_each(list);
        }
    } else if logger.admits(site) {
        let rotated = cases
            .iter()
            .cycle()
            .skip(value as usize % cases.len().max(1))
            .take(cases.len().min(MOST_CASES));
        rotated.filter(|&&case| case != value).for_each(list);
    }
}

/// Each side is an address and a size.
#[inline(always)]
pub fn bytes(left: (usize, usize), right: (usize, usize)) {
    if let Some(logger) = wanting(LOG_COMPARISONS) {
        list_bytes(logger, left, right);
    }
}

#[inline(always)]
pub fn strings(left: usize, right: usize, limit: usize) {
    if let Some(logger) = wanting(LOG_COMPARISONS) {
        let side = |string| (string, prefix_length(string, limit, metadata::is_suspect));
        list_bytes(logger, side(left), side(right));
    }
}

/// A library function is one site for all its callers, so the constant operand stands in for it.
#[inline(never)]
fn list_bytes(logger: &Logger, left: (usize, usize), right: (usize, usize)) {
    let site =
        if space::contains(right.0) || threads::is_main_stack(right.0) { left.0 } else { right.0 };
    if logger.is_watching() || logger.admits(site) {
        logger.list_bytes(site, [view(left.0, left.1), view(right.0, right.1)]);
    }
}
