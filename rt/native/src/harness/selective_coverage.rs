//! AFL++'s `__AFL_COVERAGE` macros, by which a program leaves parts of a run out of its feedback.
//!
//! The code keeps counting. So the counters are set aside at "off", and put back at "on".

use crate::sync::{Lock, Setting};
use crate::{edge_map, program, server};
use alloc::vec::Vec;
use memrezz_abi::channel::flags;
use memrezz_rt_core::log;

/// While coverage is off: what the log is to go on with.
static PAUSED: Setting<Option<u8>> = Setting::new(None);
/// Empty stands for zeroes.
static SET_ASIDE: Lock<Vec<u8>> = Lock::new(Vec::new());

#[inline]
pub fn begin_run() {
    if weak_symbol!("__memrezz_afl_starts_off") != 0 {
        SET_ASIDE.lock().clear();
        PAUSED.set(PAUSED.or(Some(log::pause())));
    }
}

#[inline]
pub fn end_run() {
    if let Some(wanted) = *PAUSED {
        put_back(wanted);
    }
}

#[cold]
fn put_back(wanted: u8) {
    let (counters, set_aside) = (edge_map::counters(), SET_ASIDE.lock());
    let (known, later) = counters.split_at_mut(set_aside.len().min(counters.len()));
    known.copy_from_slice(&set_aside[..known.len()]);
    later.fill(0);
    PAUSED.set(None);
    log::resume(wanted);
}

export! {
    fn __afl_coverage_on() {
        end_run();
    }

    fn __afl_coverage_off() {
        // What is logged depends on the run.
        server::late::start_before(memrezz_abi::channel::AT_INPUT);
        if PAUSED.is_none() {
            let mut set_aside = SET_ASIDE.lock();
            set_aside.clear();
            set_aside.extend_from_slice(edge_map::counters());
            PAUSED.set(Some(log::pause()));
        }
    }

    fn __afl_coverage_discard() {
        edge_map::counters().fill(0);
        SET_ASIDE.lock().clear();
        if let Some(runs) = server::runs().filter(|runs| runs.flags() & flags::LOGS != 0) {
            runs.connection.restart_logging(runs.flags());
            PAUSED.set(PAUSED.map(|_| log::pause()));
        }
    }

    /// As under AFL++, only a program that loops goes on.
    fn __afl_coverage_skip() {
        server::runs().into_iter().for_each(|runs| runs.reject_input());
        if !program::can_persist() {
            // SAFETY: takes a number.
            unsafe { libc::exit(0) };
        }
    }

    fn __afl_coverage_interesting(value: u8, edge: u32) {
        let counters = edge_map::counters();
        if let Some(index) = (edge as usize).checked_rem(counters.len()) {
            counters[index] = value;
        }
    }
}
