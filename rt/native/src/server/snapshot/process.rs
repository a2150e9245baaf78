//! The kernel's side of a worker: descriptors, mappings, signals, timers and the working directory.

use super::filter;
use super::start_up_mappings::StartUpMappings;
use crate::linkage::is_runtime_code;
use crate::maps::{for_each_part, is_covered};
use crate::readable::is_readable;
use crate::report::caught_signals;
use crate::sys::{self, MASK_BYTES, PAGE, call, peek, poke, round_up};
use arrayvec::ArrayVec;
use core::ffi::c_int;
use core::ops::Range;
use libc::*;
use memrezz_rt_core::input::{open_aside, set_aside};

/// Start-up's descriptors are looked for below this number.
const DESCRIPTORS: c_int = 1024;
const SIGNALS: usize = 64;
/// With this signal blocked, a trapped call would kill the worker.
const TRAP_SIGNAL: u64 = 1 << (SIGSYS - 1);
/// Traps run on the signal stack, perhaps below a handler of the program's.
const SIGNAL_STACK_BYTES: usize = 128 << 10;

pub enum Outcome {
    Done(isize),
    /// Done, and the input file may need opening again.
    ChangedFiles(isize),
    Exit(u8),
    CannotUndo,
}

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

struct Inherited {
    descriptor: c_int,
    backup: c_int,
    closes_on_exec: bool,
    is_disturbed: bool,
}

#[derive(Default)]
struct Changes {
    /// A bit for each signal.
    actions: u64,
    mask: bool,
    descriptors: bool,
    timers: bool,
    directory: bool,
    umask: Option<isize>,
}

pub struct Process {
    inherited: ArrayVec<Inherited, 64>,
    own: ArrayVec<c_int, 72>,
    /// The runs of descriptor numbers that neither of those two uses.
    gaps: ArrayVec<Range<c_int>, 140>,
    directory: c_int,
    actions: [Action; SIGNALS],
    /// Handlers that the kernel removes when they run.
    one_shot_actions: u64,
    /// Whether any is the program's. A run that leaves a handler has changed the mask without a call.
    has_handlers: bool,
    mask: u64,
    /// The one that the program knows of.
    signal_stack: stack_t,
    pub worker_signal_stack: stack_t,
    /// What the run has mapped.
    mappings: ArrayVec<Range<usize>, 256>,
    pub start_up_mappings: StartUpMappings,
    changes: Changes,
}

impl Process {
    pub fn record(own: [c_int; 3]) -> Option<Self> {
        (call!(SYS_close_range, u32::MAX, u32::MAX, 0) == 0).then_some(())?;
        let flags = |descriptor| call!(SYS_fcntl, descriptor, F_GETFD);
        let mut inherited = ArrayVec::<Inherited, _>::new();
        for descriptor in (0..DESCRIPTORS)
            .filter(|descriptor| !own.contains(descriptor) && flags(*descriptor) >= 0)
        {
            let closes_on_exec = flags(descriptor) == FD_CLOEXEC as isize;
            inherited
                .try_push(Inherited { descriptor, backup: -1, closes_on_exec, is_disturbed: false })
                .ok()?;
        }
        for each in &mut inherited {
            each.backup = set_aside(each.descriptor)?;
        }
        let directory = open_aside(c".", O_PATH)?;
        let own = own
            .into_iter()
            .chain(inherited.iter().map(|each| each.backup))
            .chain([directory])
            .collect();
        let (mut actions, mut one_shot_actions, mut mask) =
            ([sys::zeroed::<Action>(); SIGNALS], 0, 0);
        for (index, action) in actions.iter_mut().enumerate() {
            call!(SYS_rt_sigaction, index + 1, 0, &raw mut *action, MASK_BYTES);
            one_shot_actions |= u64::from(action.flags as c_int & SA_RESETHAND != 0) << index;
        }
        call!(SYS_rt_sigprocmask, SIG_BLOCK, 0, &raw mut mask, MASK_BYTES);
        let mut signal_stack: stack_t = sys::zeroed();
        call!(SYS_sigaltstack, 0, &raw mut signal_stack);
        let worker_signal_stack = match signal_stack.ss_size {
            SIGNAL_STACK_BYTES.. => stack_t { ss_flags: 0, ..signal_stack },
            _ => stack_t {
                ss_sp: sys::reserve(SIGNAL_STACK_BYTES)? as *mut c_void,
                ss_flags: 0,
                ss_size: SIGNAL_STACK_BYTES,
            },
        };
        let (gaps, mappings, changes) = Default::default();
        Some(Self {
            inherited,
            own,
            gaps,
            directory,
            actions,
            one_shot_actions,
            has_handlers: actions
                .iter()
                .any(|it| it.handler > SIG_IGN && !is_runtime_code(it.handler)),
            mask: mask & !TRAP_SIGNAL,
            signal_stack,
            worker_signal_stack,
            mappings,
            start_up_mappings: StartUpMappings::record()?,
            changes,
        })
    }

    /// In a new worker. Returns the numbers that a run's own descriptors get first.
    pub fn arm(&mut self, page_map: c_int) -> Option<Range<c_int>> {
        (call!(SYS_sigaltstack, &raw const self.worker_signal_stack, 0) == 0).then_some(())?;
        self.own.push(page_map);
        let kept =
            self.own.iter().copied().chain(self.inherited.iter().map(|each| each.descriptor));
        let kept: ArrayVec<_, 140> =
            kept.map(|descriptor| descriptor as usize..descriptor as usize + 1).collect();
        for_each_part(0..c_int::MAX as usize, &kept, |gap| {
            self.gaps.push(gap.start as c_int..gap.end as c_int)
        });
        call!(SYS_rt_sigprocmask, SIG_SETMASK, &raw const self.mask, 0, MASK_BYTES);
        Some(self.gaps[0].clone())
    }

    pub fn inherited(&self) -> impl Iterator<Item = c_int> {
        self.inherited.iter().map(|each| each.descriptor)
    }

    pub fn free_descriptors(&self) -> impl Iterator<Item = c_int> {
        self.gaps.iter().cloned().flatten()
    }

    pub fn expect_new_descriptors(&mut self) {
        self.changes.descriptors = true;
    }

    pub fn has_changed_how_files_are_made(&self) -> bool {
        self.changes.directory || self.changes.umask.is_some()
    }

    /// Makes a trapped call for the program, if it can be undone.
    #[inline(never)]
    pub fn perform(&mut self, number: c_long, arguments: [usize; 6]) -> Outcome {
        let [first, second, third, fourth, ..] = arguments;
        // SAFETY: these are the program's own arguments.
        let run = || unsafe { sys::syscall(number, arguments) };
        let pages = || first..first.saturating_add(round_up(second.min(1 << 60), PAGE));
        let is_own = || is_covered(pages(), &self.mappings);
        #[allow(non_upper_case_globals)]
        match number {
            _ if filter::is_harmless(number, first, &self.gaps[0]) => {}
            SYS_exit_group => return Outcome::Exit(first as u8),
            SYS_unlink | SYS_unlinkat | SYS_rename | SYS_renameat | SYS_renameat2 | SYS_chmod
            | SYS_fchmod | SYS_fchmodat => {
                return Outcome::ChangedFiles(run());
            }
            SYS_close | SYS_fcntl if self.own.contains(&(first as c_int)) => {
                return Outcome::Done(-EBADF as isize);
            }
            SYS_dup2 | SYS_dup3 if self.own.contains(&(second as c_int)) => {
                return Outcome::CannotUndo;
            }
            SYS_fcntl
                if matches!(second as c_int, F_GETFD | F_GETFL | F_DUPFD | F_DUPFD_CLOEXEC) => {}
            SYS_fcntl => {
                self.disturb(first);
                return Outcome::ChangedFiles(run());
            }
            SYS_close => self.disturb(first),
            SYS_dup2 | SYS_dup3 => self.disturb(second),
            SYS_mmap if fourth as c_int & MAP_FIXED == 0 => return self.add_mapping(run(), second),
            SYS_mmap | SYS_mprotect | SYS_madvise if is_own() => {}
            SYS_madvise
                if matches!(
                    third as c_int,
                    MADV_NORMAL | MADV_RANDOM | MADV_SEQUENTIAL | MADV_WILLNEED
                ) => {}
            SYS_munmap if is_own() => {
                return self
                    .remove_mapping(run(), pages())
                    .map_or(Outcome::CannotUndo, Outcome::Done);
            }
            SYS_munmap if self.start_up_mappings.hide(pages()) => return Outcome::Done(0),
            SYS_mremap if fourth as c_int & !MREMAP_MAYMOVE == 0 && is_own() => {
                return self
                    .remove_mapping(run(), pages())
                    .map_or(Outcome::CannotUndo, |moved| self.add_mapping(moved, third));
            }
            SYS_rt_sigaction if second == 0 => {}
            SYS_rt_sigaction => return self.set_action(arguments),
            SYS_rt_sigprocmask if second == 0 || !is_readable(second) => {}
            SYS_rt_sigprocmask => return self.set_mask(arguments),
            SYS_sigaltstack if first == 0 && second == 0 => {}
            SYS_sigaltstack if first == 0 => {
                poke(second, self.known_signal_stack());
                return Outcome::Done(0);
            }
            SYS_prlimit64 if third == 0 => {}
            SYS_alarm | SYS_setitimer => self.changes.timers = true,
            SYS_chdir | SYS_fchdir => self.changes.directory = true,
            SYS_umask => {
                let before = run();
                self.changes.umask.get_or_insert(before);
                return Outcome::Done(before);
            }
            _ => return Outcome::CannotUndo,
        }
        Outcome::Done(run())
    }

    /// The worker may have a larger one.
    fn known_signal_stack(&self) -> stack_t {
        let (mut known, mut real) = (self.signal_stack, self.signal_stack);
        call!(SYS_sigaltstack, 0, &raw mut real);
        if known.ss_size != 0 {
            known.ss_flags |= real.ss_flags & SS_ONSTACK;
        }
        known
    }

    fn disturb(&mut self, descriptor: usize) {
        let same = self.inherited.iter_mut().filter(|each| each.descriptor == descriptor as c_int);
        same.for_each(|each| each.is_disturbed = true);
    }

    fn add_mapping(&mut self, result: isize, size: usize) -> Outcome {
        let start = result as usize;
        if result > 0 && self.mappings.try_push(start..start + round_up(size, PAGE)).is_err() {
            return Outcome::CannotUndo;
        }
        Outcome::Done(result)
    }

    /// Passes the call's result on, unless there is no room for what is left.
    fn remove_mapping(&mut self, result: isize, pages: Range<usize>) -> Option<isize> {
        if result >= 0 {
            let after = self
                .mappings
                .iter()
                .find(|each| each.start < pages.end && pages.end < each.end)
                .map(|each| pages.end..each.end);
            self.mappings.retain(|each| {
                if each.start < pages.end && pages.start < each.end {
                    each.end = pages.start;
                }
                each.start < each.end
            });
            after.map_or(Ok(()), |after| self.mappings.try_push(after)).ok()?;
        }
        Some(result)
    }

    fn set_action(&mut self, [signal, new, old, size, ..]: [usize; 6]) -> Outcome {
        let index = (signal as c_int as usize).wrapping_sub(1);
        if signal as c_int == SIGSYS || index >= SIGNALS {
            return Outcome::CannotUndo;
        }
        self.changes.actions |= 1 << index;
        let mut action: Action = peek(new);
        action.mask &= !TRAP_SIGNAL;
        Outcome::Done(call!(SYS_rt_sigaction, signal, &raw const action, old, size))
    }

    fn set_mask(&mut self, [how, new, old, size, ..]: [usize; 6]) -> Outcome {
        let signals = peek::<u64>(new) & !TRAP_SIGNAL;
        self.changes.mask = true;
        Outcome::Done(call!(SYS_rt_sigprocmask, how, &raw const signals, old, size))
    }

    /// Returns false if the run has left a signal pending, or the kernel refuses.
    pub fn restore(&mut self) -> bool {
        let changes = core::mem::take(&mut self.changes);
        if changes.timers {
            let stopped: itimerval = sys::zeroed();
            for timer in [ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF] {
                call!(SYS_setitimer, timer, &raw const stopped, 0);
            }
        }
        let (mut mask, mut pending) = (self.mask, 0u64);
        if changes.mask
            || changes.actions != 0
            || self.has_handlers
            || caught_signals::has_run_handler()
        {
            call!(SYS_rt_sigprocmask, SIG_BLOCK, 0, &raw mut mask, MASK_BYTES);
        }
        if mask != 0 {
            call!(SYS_rt_sigpending, &raw mut pending, MASK_BYTES);
        }
        if pending != 0 {
            return false;
        }
        let changed_actions = changes.actions | self.one_shot_actions;
        for index in (0..SIGNALS)
            .take_while(|index| changed_actions >> index != 0)
            .filter(|index| changed_actions >> index & 1 != 0)
        {
            call!(SYS_rt_sigaction, index + 1, &raw const self.actions[index], 0, MASK_BYTES);
        }
        if mask != self.mask {
            call!(SYS_rt_sigprocmask, SIG_SETMASK, &raw const self.mask, 0, MASK_BYTES);
        }
        for gap in self.gaps.iter().filter(|_| changes.descriptors) {
            call!(SYS_close_range, gap.start, gap.end - 1, 0);
        }
        for each in self.inherited.iter_mut().filter(|each| each.is_disturbed) {
            let flags = if each.closes_on_exec { O_CLOEXEC } else { 0 };
            call!(SYS_dup3, each.backup, each.descriptor, flags);
            each.is_disturbed = false;
        }
        for pages in self.mappings.drain(..) {
            call!(SYS_munmap, pages.start, pages.len());
        }
        if changes.directory {
            call!(SYS_fchdir, self.directory);
        }
        if let Some(umask) = changes.umask {
            call!(SYS_umask, umask);
        }
        self.start_up_mappings.restore()
    }
}
