//! The snapshot executor: one process runs the program again and again, and after each run is put
//! back as it was when the program was suspended.
//!
//! An [`Image`] restores the pages that a run wrote. [`filter`] traps each system call that would
//! leave another trace in the process, and [`process`] undoes it. A call that it cannot undo never
//! happens: the worker escapes, and the server begins the run again in an ordinary forked process.

mod filter;
mod image;
mod process;

use crate::heap::POOL;
use core::ffi::c_int;
use core::ops::Range;
use memrezz_rt_core::snapshot::Image;
use process::{Outcome, Process};

pub struct Snapshot {
    image: Image,
    process: Process,
}

impl Snapshot {
    /// In the server, whose own memory and descriptors are no part of the program.
    #[inline(never)]
    pub fn take(own_memory: Range<usize>, own_descriptors: [c_int; 3]) -> Option<Self> {
        let process = Process::record(own_descriptors)?;
        Some(Self { image: image::take(own_memory)?, process })
    }

    /// In a new worker. Returns false if this system cannot restore it.
    #[inline(never)]
    pub fn arm(&mut self) -> bool {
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

extern "C" fn on_trap(_: c_int, _: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RSI};
    let Some(server) = super::server() else { return };
    let Some(snapshot) = &mut server.snapshot else { return };
    let registers = &context.uc_mcontext.gregs;
    let number = registers[REG_RAX as usize];
    let arguments = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9]
        .map(|name| registers[name as usize] as usize);
    let outcome = snapshot.process.perform(number, arguments, context);
    let registers = &mut context.uc_mcontext.gregs;
    match outcome {
        Outcome::Done(result) => registers[REG_RAX as usize] = result as i64,
        Outcome::ChangedFiles(result) => {
            server.peer.input_file_is_stale = true;
            registers[REG_RAX as usize] = result as i64;
        }
        Outcome::Exit(code) => super::end_snapshot_run(code),
        Outcome::CannotUndo => server.peer.escape(number as u32),
    }
}
