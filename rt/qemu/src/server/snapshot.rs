//! Restores the guest in place, so that one QEMU serves many runs with all that it has translated.
//!
//! The plugin sees each system call before it is made. After one that cannot be undone, the run
//! simply goes on to its end, and the next gets a new worker.

use super::translations::Task;
use crate::heap::Checkpoint;
use memrezz_abi::emulation::Order;
use memrezz_rt_core::heap::space;
use memrezz_rt_core::input::set_aside;
use memrezz_rt_core::maps;
use memrezz_rt_core::snapshot::Image;
use memrezz_rt_core::sys::{self, PAGE, call, round_up};
use std::ffi::c_int;
use std::ops::Range;
use syscalls::x86_64::Sysno;

pub struct Snapshot {
    image: Box<Image>,
    /// Copies of stdin, stdout and stderr, which programs often close.
    standard: [c_int; 3],
    program_break: usize,
    traces: Traces,
}

/// What the present run has done outside its memory.
#[derive(Default)]
struct Traces {
    opened: Vec<c_int>,
    has_changed_standard: bool,
    has_moved_break: bool,
    mapped: Vec<Range<usize>>,
    /// A mask of the signals whose actions have changed, if any or the signal mask has.
    signals: Option<usize>,
}

impl Snapshot {
    /// `maps` lists the guest's mappings.
    pub fn take(maps: c_int, program_break: usize, heap: Option<&Checkpoint>) -> Option<Self> {
        let image = Image::take(|save| {
            for data in maps::list(maps, &mut [0; 1024]).filter(maps::is_private_data) {
                maps::for_each_part(data.pages, &[space::whole()], |part| {
                    save(part, data.has_file)
                });
            }
            let own = heap.into_iter().flat_map(Checkpoint::pages);
            own.for_each(|pages| save(pages, false));
            true
        })?;
        let standard = [set_aside(0)?, set_aside(1)?, set_aside(2)?];
        Some(Self { image: Box::new(image), standard, program_break, traces: Traces::default() })
    }

    /// In a new worker. Returns false if this system cannot restore it.
    pub fn arm(&mut self) -> bool {
        self.image.watch().is_some()
    }

    /// Of a system call that the guest is about to make.
    pub fn can_undo(&mut self, call: Option<Sysno>, [a, b, c, d]: [usize; 4]) -> bool {
        use Sysno::*;
        let (Some(call), traces) = (call, &mut self.traces) else { return false };
        let is_own = || maps::is_covered(a..a.saturating_add(b), &traces.mapped);
        match call {
            fcntl if b as c_int == libc::F_SETFD => traces.can_replace(a as c_int),
            // What these do to files would outlive a forked run too.
            read | write | pread64 | pwrite64 | readv | writev | lseek | ioctl | fcntl | flock
            | fstat | stat | lstat | newfstatat | statx | statfs | fstatfs | access | faccessat
            | faccessat2 | readlink | readlinkat | getdents64 | getcwd | fadvise64 | fsync
            | fdatasync | ftruncate | fallocate | unlink | unlinkat | rename | renameat
            | renameat2 | mkdir | mkdirat | rmdir | chmod | fchmod | fchmodat | fchown
            | utimensat | getxattr | lgetxattr | fgetxattr | poll | ppoll | select | pselect6 => {
                true
            }
            getpid | getppid | gettid | getuid | geteuid | getgid | getegid | getgroups | uname
            | sysinfo | getrandom | getrusage | getrlimit | times | time | gettimeofday
            | clock_gettime | clock_getres | nanosleep | clock_nanosleep | sched_yield
            | sched_getaffinity | futex | rt_sigreturn => true,
            // Their results are noted.
            open | openat | creat | dup => true,
            close => traces.can_replace(a as c_int),
            dup2 | dup3 => traces.can_replace(b as c_int),
            mmap => d as c_int & libc::MAP_FIXED == 0 || is_own(),
            munmap | madvise => is_own(),
            mprotect => {
                let exposes_heap =
                    space::contains(a) && c as c_int == libc::PROT_READ | libc::PROT_WRITE;
                exposes_heap || is_own()
            }
            rt_sigaction | rt_sigprocmask => {
                let is_action = call == rt_sigaction && b != 0 && (1..=64).contains(&a);
                *traces.signals.get_or_insert(0) |= if is_action { 1 << (a - 1) } else { 0 };
                true
            }
            brk => {
                traces.has_moved_break |= a != 0;
                a == 0 || a >= self.program_break
            }
            sigaltstack => a == 0,
            prlimit64 => c == 0,
            _ => false,
        }
    }

    /// Of a system call that has succeeded.
    pub fn note_result(&mut self, call: Sysno, [a, b, ..]: [usize; 4], result: usize) {
        use Sysno::*;
        let traces = &mut self.traces;
        let duplicates =
            call == fcntl && [libc::F_DUPFD, libc::F_DUPFD_CLOEXEC].contains(&(b as c_int));
        match call {
            _ if duplicates => traces.opened.push(result as c_int),
            open | openat | creat | dup | dup2 | dup3 => traces.opened.push(result as c_int),
            close => traces.opened.retain(|&descriptor| descriptor != a as c_int),
            mmap | munmap => {
                let start = if call == mmap { result } else { a };
                let pages = start..round_up(start + b, PAGE);
                for earlier in std::mem::take(&mut traces.mapped) {
                    let hole = std::slice::from_ref(&pages);
                    maps::for_each_part(earlier, hole, |part| traces.mapped.push(part));
                }
                traces.mapped.extend((call == mmap).then_some(pages));
            }
            _ => {}
        }
    }

    /// What the guest must undo itself, because QEMU keeps its own records of it.
    pub fn tasks(&self) -> Vec<Task> {
        let unmap = |pages: &Range<usize>| (Order::Unmap, [pages.start, pages.len()]);
        let signals = self.traces.signals.map(|mask| (Order::ResetSignals, [mask, 0]));
        let reset =
            self.traces.has_moved_break.then_some((Order::SetBreak, [self.program_break, 0]));
        self.traces.mapped.iter().map(unmap).chain(reset).chain(signals).collect()
    }

    /// Returns false if the next run should have a new worker.
    pub fn restore(&mut self) -> bool {
        let traces = std::mem::take(&mut self.traces);
        traces.opened.into_iter().for_each(sys::close);
        if traces.has_changed_standard {
            for (descriptor, copy) in self.standard.into_iter().enumerate() {
                call!(SYS_dup2, copy, descriptor);
            }
        }
        self.image.restore()
    }
}

impl Traces {
    fn can_replace(&mut self, descriptor: c_int) -> bool {
        let is_standard = (0..=libc::STDERR_FILENO).contains(&descriptor);
        self.has_changed_standard |= is_standard;
        is_standard
            || self.opened.contains(&descriptor)
            || call!(SYS_fcntl, descriptor, libc::F_GETFD) < 0
    }
}
