//! How each kind of error is worded.

use super::describe::{allocator, deallocator};
use super::trace::Trace;
use super::writer::{Details, Process, Registers, Report};
use crate::heap::slot::Family;
use crate::options::OPTIONS;
use crate::output::{self, say};
use crate::sys::{PAGE, call};
use core::ffi::{CStr, c_int};
use core::fmt::Arguments;
use core::ops::Range;
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
use memrezz_abi::evidence::kind;

#[derive(Clone, Copy)]
pub struct Access {
    /// The library function that makes the access, if the program's own code does not.
    pub function: Option<&'static CStr>,
    pub address: usize,
    pub size: usize,
    pub is_store: bool,
}

pub enum FreeError {
    NotAllocated,
    AlreadyFreed,
    WrongFamily(Family),
    WrongSize {
        allocated: usize,
        deallocated: usize,
    },
    /// 1 stands for none.
    WrongAlignment {
        allocated: usize,
        deallocated: usize,
    },
    /// Unchecked code has overwritten this byte of a redzone.
    Damaged(usize),
}

/// A signal that ends the program.
#[derive(Clone, Copy)]
pub struct Signal {
    pub number: c_int,
    /// Its `si_code`.
    pub code: c_int,
    /// 0 for a signal that was sent.
    pub address: usize,
    pub registers: Registers,
    /// `None` if the processor does not tell.
    pub is_store: Option<bool>,
    /// There is no code at `pc`.
    pub is_jump: bool,
}

impl Signal {
    pub fn is_access(&self) -> bool {
        matches!(self.number, SIGSEGV | SIGBUS) && self.code > 0
    }

    pub fn is_stack_overflow(&self) -> bool {
        let sp = self.registers.sp;
        self.is_access()
            && (sp.saturating_sub(PAGE)..sp.saturating_add(64 << 10)).contains(&self.address)
    }

    fn kind(&self) -> &'static str {
        match self.number {
            _ if self.is_stack_overflow() => "stack-overflow",
            SIGSEGV => "SEGV",
            SIGBUS => "BUS",
            SIGFPE => "FPE",
            SIGILL => "ILL",
            SIGTRAP => "TRAP",
            _ => "ABRT",
        }
    }
}

impl<P: Process> Report<P> {
    /// The headline and the stack for an access whose first bad byte is at `address`.
    pub fn access(&mut self, access: Access, address: usize, registers: Registers) {
        let (kind, Registers { pc, bp, sp }) = (self.kind, registers);
        self.details = Details { registers, address, size: access.size, is_store: access.is_store };
        self.headline(format_args!(
            "{kind} on address {address:#014x} at pc {pc:#014x} bp {bp:#014x} sp {sp:#014x}"
        ));
        let (Access { address, size, .. }, thread) = (access, P::thread());
        let verb = verb(access.is_store);
        say!(self.out, "{verb} of size {size} at {address:#014x} thread T{thread}");
        self.stack();
    }

    #[cold]
    pub fn negative_size(access: Access) -> ! {
        let trace = || Trace { function: access.function, ..P::call_trace() };
        let mut report = Self::begin(format_args!("negative-size-param"), trace, SIGABRT);
        report.headline(format_args!("negative-size-param: (size={})", access.size as isize));
        report.finish_at(access.address)
    }

    /// For an error that one sentence and a stack describe.
    pub fn plain(kind: &str, sentence: Arguments, trace: impl FnOnce() -> Trace) -> ! {
        let mut report = Self::begin(format_args!("{kind}"), trace, SIGABRT);
        report.headline(format_args!("{kind}: {sentence}"));
        report.stack();
        report.finish()
    }

    #[cold]
    pub fn out_of_memory(size: usize) -> ! {
        let limit = OPTIONS.malloc_limit_mb;
        let sentence = format_args!("{size} more bytes take the run over the limit of {limit} MB");
        Self::plain(kind::OUT_OF_MEMORY, sentence, P::call_trace)
    }

    #[cold]
    pub fn overlap(function: &'static CStr, to: Range<usize>, from: Range<usize>) -> ! {
        let name =
            function.to_str().unwrap_or_default().trim_start_matches("__").trim_end_matches("_chk");
        let trace = || P::call_trace().within(function);
        let mut report = Self::begin(format_args!("{name}-param-overlap"), trace, SIGABRT);
        report.headline(format_args!(
            "{name}-param-overlap: memory ranges [{:#014x},{:#014x}) and [{:#014x}, {:#014x}) overlap",
            to.start, to.end, from.start, from.end
        ));
        report.finish_at(to.start)
    }

    #[cold]
    pub fn bad_free(address: usize, family: Family, error: FreeError) -> ! {
        let kind = match error {
            FreeError::NotAllocated => "bad-free",
            FreeError::AlreadyFreed => "double-free",
            FreeError::WrongFamily(_) => "alloc-dealloc-mismatch",
            FreeError::WrongSize { .. } | FreeError::WrongAlignment { .. } => {
                "new-delete-type-mismatch"
            }
            FreeError::Damaged(_) => "heap-buffer-overflow",
        };
        let trace = || P::call_trace().within(deallocator(family));
        let mut report = Self::begin(format_args!("{kind}"), trace, SIGABRT);
        report.details.address = address;
        let (at, thread) = (format_args!("{address:#014x}"), P::thread());
        match error {
            FreeError::NotAllocated => report.headline(format_args!(
                "attempting free on address which was not malloc()-ed: {at} in thread T{thread}"
            )),
            FreeError::AlreadyFreed => {
                report.headline(format_args!("attempting double-free on {at} in thread T{thread}:"))
            }
            FreeError::WrongFamily(own) => {
                let [made, ended] = [allocator(own), deallocator(family)].map(output::lossy);
                report.headline(format_args!("{kind} ({made} vs {ended}) on {at}"));
            }
            FreeError::WrongSize { allocated, deallocated } => {
                report.headline(format_args!("{kind} on {at} in thread T{thread}:"));
                say!(report.out, "  object passed to delete has wrong type:");
                say!(report.out, "  size of the allocated type:   {allocated} bytes;");
                say!(report.out, "  size of the deallocated type: {deallocated} bytes.");
            }
            FreeError::WrongAlignment { allocated, deallocated } => {
                report.headline(format_args!("{kind} on {at} in thread T{thread}:"));
                say!(report.out, "  object passed to delete has wrong type:");
                for (side, alignment) in [("allocated", allocated), ("deallocated", deallocated)] {
                    match alignment {
                        1 => say!(report.out, "  alignment of the {side} type: default-aligned."),
                        _ => say!(report.out, "  alignment of the {side} type: {alignment} bytes."),
                    }
                }
            }
            FreeError::Damaged(byte) => {
                report.headline(format_args!(
                    "{kind} on address {byte:#014x}, by code that is not instrumented"
                ));
                say!(
                    report.out,
                    "WRITE of size 1 at {byte:#014x} thread T{thread}, noticed when the object was freed"
                );
                report.stack();
                report.describe_nearest(byte, address);
                report.finish();
            }
        }
        report.finish_at(address)
    }

    pub fn signal(signal: &Signal, trace: impl FnOnce() -> Trace) -> ! {
        let (kind, address, Registers { pc, bp, sp }) =
            (signal.kind(), signal.address, signal.registers);
        let mut report = Self::begin(format_args!("{kind}"), trace, signal.number);
        let (registers, is_store) = (signal.registers, signal.is_store == Some(true));
        report.details = Details { registers, address, size: 0, is_store };
        let unknown = if signal.is_stack_overflow() { "" } else { "unknown " };
        report.headline(format_args!(
            "{kind} on {unknown}address {address:#014x} (pc {pc:#014x} bp {bp:#014x} sp {sp:#014x} T{})",
            P::thread()
        ));
        if signal.is_access() && !signal.is_stack_overflow() {
            let (id, verb) = (call!(SYS_getpid), signal.is_store.map_or("UNKNOWN", verb));
            say!(report.out, "=={id}==The signal is caused by a {verb} memory access.");
            if signal.code == libc::SI_KERNEL {
                say!(
                    report.out,
                    "=={id}==Hint: the address is too high to be valid, so the processor does not tell it."
                );
            } else if signal.is_jump {
                say!(report.out, "=={id}==Hint: the program jumped to this address.");
            } else if address < PAGE {
                say!(report.out, "=={id}==Hint: address points to the zero page.");
            }
        }
        report.stack();
        report.finish()
    }
}

fn verb(is_store: bool) -> &'static str {
    if is_store { "WRITE" } else { "READ" }
}
