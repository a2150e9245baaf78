//! The snapshot executor: one process runs the program again and again, and after each run is put
//! back as it was when the program was suspended.
//!
//! An [`Image`] restores the pages that a run wrote. [`filter`] traps each system call that would
//! leave another trace in the process, and [`process`] undoes it. A call that it cannot undo never
//! happens: the worker escapes, and the server begins the run again in an ordinary forked process.

mod filter;
mod image;
mod process;
mod start_up_mappings;

pub use process::Outcome;

use crate::heap::POOL;
use core::ops::Range;
use memrezz_abi::channel::{CONTROL_FD, STATUS_FD};
use memrezz_rt_core::input::InputFile;
use memrezz_rt_core::snapshot::Image;
use process::Process;

pub struct Snapshot {
    image: Image,
    pub process: Process,
}

impl Snapshot {
    /// In the server, whose own memory and descriptors are no part of the program.
    #[inline(never)]
    pub fn take(own_memory: Range<usize>, input: Option<&InputFile>) -> Option<Self> {
        let input = input.map_or(STATUS_FD, |file| file.descriptor);
        let process = Process::record([CONTROL_FD, STATUS_FD, input])?;
        Some(Self { image: image::take(own_memory)?, process })
    }

    /// In a new worker. Returns false if this system cannot restore it.
    #[inline(never)]
    pub fn arm(&mut self, on_trap: crate::seccomp::Handler) -> bool {
        let Some(page_map) = image::watch(&mut self.image) else { return false };
        self.process.arm(page_map).is_some_and(|descriptors| filter::install(descriptors, on_trap))
    }

    /// Returns false if the next run should have a new worker.
    pub fn restore(&mut self) -> bool {
        let usage = POOL.lock().usage();
        let can_go_on = self.process.restore() && self.image.restore();
        if can_go_on {
            POOL.lock().rewind(usage);
        }
        can_go_on
    }
}
