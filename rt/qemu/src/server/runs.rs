//! What the plugin adds to the [`Connection`]'s greeting, and to the start and end of each run.

use super::clock::Clock;
use crate::feedback::{comparisons, edges};
use crate::heap;
use crate::settings::{self, SETTINGS};
use memrezz_abi::channel::{FAILED, flags};
use memrezz_abi::emulation::Depth;
use memrezz_abi::module::Sanitizer;
use memrezz_rt_core::connection::{Connection, Phase};
use memrezz_rt_core::fuzzer::channel;
use memrezz_rt_core::{created_files, evidence, sys};
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

pub struct Runs {
    pub connection: Connection,
    clock: &'static mut Clock,
}

pub fn request_flags() -> u32 {
    channel().map_or(0, |channel| channel.request.flags)
}

impl Runs {
    pub fn greet() -> Self {
        let connection = Connection::greet(true, |channel| {
            let has_checks = SETTINGS.depth == Depth::Checks;
            let sanitizer = if has_checks { Sanitizer::default() } else { Sanitizer::None };
            channel.hello.sanitizer = sanitizer as u32;
            channel.hello.feedback = settings::feedback() as u32;
            channel.hello.edges = edges::count_into(&mut channel.counters) as u32;
        });
        Self { connection, clock: Clock::share() }
    }

    pub fn begin(&mut self) {
        // Nothing watches what the guest does to the file.
        self.connection.input_file_is_stale = true;
        self.connection.begin_run(request_flags());
        self.clock.begin_run();
        heap::begin_run(request_flags() & flags::LONG_QUARANTINE != 0);
        edges::begin_run();
        comparisons::begin_run();
    }

    pub fn finish(&mut self, exit_code: u8) {
        let (Some(channel), Some((slot, _))) = (channel(), self.connection.slot()) else { return };
        let is_done = self.connection.finish_run(exit_code);
        self.clock.correct(&mut slot.nanoseconds);
        if is_done {
            channel.progress.peak_resident.fetch_max(sys::usage().ru_maxrss as u32, Relaxed);
            self.connection.answer(0);
        }
    }

    /// Returns when the worker has ended, and so has the run that it was in.
    pub fn await_worker(&mut self, worker: c_int) {
        let status = self.connection.await_worker(worker);
        created_files::remove_all();
        match self.connection.shared().phase {
            Phase::Running if libc::WIFEXITED(status) && !evidence::shows_failure() => {
                self.finish(libc::WEXITSTATUS(status) as u8)
            }
            Phase::Running => self.connection.answer(status | FAILED),
            Phase::Unanswered => self.connection.answer(0),
            _ => {}
        }
    }
}
