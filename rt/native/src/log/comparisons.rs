//! Finds the operands of the comparisons that instrumented code and the C library make.

use crate::deep::uninit::trace;
use crate::sys::{peek, view};
use crate::{metadata, threads};
use memrezz_abi::channel::flags::LOG_COMPARISONS;
use memrezz_abi::deep::Decision;
use memrezz_abi::deep::comparison::{DECIDES, IS_LOGGED, bits};
use memrezz_rt_core::heap::space;
use memrezz_rt_core::log::{Logger, prefix_length, wanting};

/// Exports a function that passes its return address, the site, as a fourth argument.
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

with_site!("__memrezz_log_comparison", log_comparison => integers);
with_site!("__memrezz_log_switch", log_switch => switch);

pub extern "C" fn integers(left: u64, right: u64, shape: u32, site: usize) {
    let [left, right] = [left, right].map(|it| it & u64::MAX >> (bits(shape).wrapping_neg() % 64));
    if shape & DECIDES != 0 {
        trace::compare(left, right, shape);
    }
    if let Some(logger) = wanting(LOG_COMPARISONS)
        && shape & IS_LOGGED != 0
        && left != right
        && logger.admits(site)
    {
        logger.list_integers(site, left, right, bytes_of(shape));
    }
}

fn bytes_of(shape: u32) -> u32 {
    bits(shape).div_ceil(8).next_power_of_two()
}

extern "C" fn switch(value: u64, table: usize, shape: u32, site: usize) {
    if shape & DECIDES != 0 {
        trace::decide(Decision::Branch, value);
    }
    cases(value, view(table + size_of::<u64>(), peek(table)), shape, site);
}

/// A switch lists a few of its cases each time, starting from a place that its value picks.
#[inline(always)]
pub fn cases(value: u64, cases: &[u64], shape: u32, site: usize) {
    const MOST_CASES: usize = 16;
    if let Some(logger) = wanting(LOG_COMPARISONS)
        && logger.admits(site)
    {
        let rotated = cases
            .iter()
            .cycle()
            .skip(value as usize % cases.len().max(1))
            .take(cases.len().min(MOST_CASES));
        rotated
            .filter(|&&case| case != value)
            .for_each(|&case| logger.list_integers(site, value, case, bytes_of(shape)));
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
    if logger.admits(site) {
        logger.list(site, true, [view(left.0, left.1), view(right.0, right.1)]);
    }
}
