//! The snapshot executor: one process runs the program again and again, and after each run is put
//! back as it was when the program was suspended.
//!
//! An [`Image`] restores the pages that a run wrote. [`filter`] traps each system call that would
//! leave another trace in the process, [`detours`] brings it here, and [`process`] undoes it. A call
//! that it cannot undo never happens: the worker escapes, and the server begins the run again in an
//! ordinary forked process. The usual calls on the input and the output end in [`memory_files`].

mod detours;
mod filter;
mod image;
mod memory_files;
mod process;
mod start_up_mappings;

pub use process::Outcome;

use crate::heap::POOL;
use core::ffi::{c_int, c_long};
use core::ops::Range;
use detours::Detours;
use memory_files::{Creation, MemoryFiles, Served};
use memrezz_abi::channel::{CONTROL_FD, STATUS_FD};
use memrezz_rt_core::connection::Connection;
use memrezz_rt_core::input::InputFile;
use memrezz_rt_core::snapshot::Image;
use process::Process;

/// A longer mapping of a file may hardly be read.
const LONGEST_POPULATED: usize = 1 << 20;

pub struct Snapshot {
    image: Image,
    process: Process,
    pub detours: Detours,
    /// `None` if the kernel has all the files. The filter then hides the calls that open them.
    files: Option<MemoryFiles>,
}

impl Snapshot {
    /// In the server, whose own memory and descriptors are no part of the program.
    #[inline(never)]
    pub fn take(
        own_memory: Range<usize>,
        input: Option<&InputFile>,
        on_call: detours::Handler,
    ) -> Option<Self> {
        let input = input.map_or(STATUS_FD, |file| file.descriptor);
        let process = Process::record([CONTROL_FD, STATUS_FD, input])?;
        let detours = Detours::new(on_call, &process.worker_signal_stack)?;
        Some(Self { image: image::take(own_memory)?, process, detours, files: None })
    }

    /// In a new worker. Returns false if this system cannot restore it.
    #[inline(never)]
    pub fn arm(&mut self, connection: &mut Connection, on_trap: crate::seccomp::Handler) -> bool {
        let Some(page_map) = image::watch(&mut self.image) else { return false };
        let Some(descriptors) = self.process.arm(page_map) else { return false };
        let in_memory = |file| {
            MemoryFiles::new(file, self.process.inherited(), self.process.free_descriptors())
        };
        self.files = connection.file.as_ref().and_then(in_memory);
        connection.defers_input = self.files.is_some();
        match self.files {
            Some(_) => filter::trap_all_with_files(on_trap),
            None => filter::trap_all_but_harmless(descriptors, on_trap),
        }
    }

    /// Makes a call for the program.
    pub fn perform(
        &mut self,
        number: c_long,
        mut arguments: [usize; 6],
        connection: &mut Connection,
    ) -> Outcome {
        if let Some(files) =
            self.files.as_mut().filter(|_| filter::concerns_files(number, &arguments))
        {
            let input = connection.input().unwrap_or_default();
            match files.serve(number, &arguments, input, &self.process.start_up_mappings) {
                Served::Done(result) => return Outcome::Done(result),
                Served::Elsewhere => {}
                Served::NeedsFile if self.make_files_real(connection) => {}
                Served::NeedsFile => return Outcome::CannotUndo,
            }
            if !self.process.has_changed_how_files_are_made()
                && let Some(creation) = Creation::by(number, &arguments)
            {
                let outcome = self.process.perform(number, arguments);
                if let (Some(files), &Outcome::Done(file @ 0..)) = (&mut self.files, &outcome) {
                    files.note_output(creation, file as c_int);
                }
                return outcome;
            }
        }
        let [_, size, protection, flags, ..] = &mut arguments;
        let maps_to_read = number == libc::SYS_mmap
            && *protection as c_int == libc::PROT_READ
            && *flags as c_int & libc::MAP_ANONYMOUS == 0;
        if maps_to_read && *size <= LONGEST_POPULATED {
            *flags |= libc::MAP_POPULATE as usize;
            return self.image.excuse_faults(|| self.process.perform(number, arguments));
        }
        self.process.perform(number, arguments)
    }

    /// Returns false if the run must escape.
    pub fn make_files_real(&mut self, connection: &mut Connection) -> bool {
        let Some(files) = self.files.as_mut().filter(|it| !it.is_real()) else { return true };
        connection.deliver();
        let file = connection.file.as_ref().map_or(-1, |it| it.descriptor);
        files.make_real(file, |it| _ = self.process.perform(libc::SYS_close, [it as usize; 6]))
    }

    #[inline]
    pub fn discards_output_to(&self, descriptor: c_int) -> bool {
        self.files.as_ref().is_some_and(|files| files.discards_output_to(descriptor))
    }

    /// Returns false if the next run should have a new worker.
    pub fn restore(&mut self) -> bool {
        if self.files.as_ref().is_none_or(MemoryFiles::is_real) {
            self.process.expect_new_descriptors();
        }
        let usage = POOL.lock().usage();
        let can_go_on = self.process.restore() && self.image.restore();
        if can_go_on {
            self.files.iter_mut().for_each(MemoryFiles::begin_run);
            POOL.lock().rewind(usage);
        }
        can_go_on
    }
}
