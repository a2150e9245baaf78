//! Serves a run's input from memory, and drops what it writes to `/dev/null`.
//!
//! The kernel knows nothing of the descriptors that are open on the input. At the first call that is
//! not known here, the file is written and opened for real, and the rest of the run goes on with that.

use super::start_up_mappings::StartUpMappings;
use crate::files;
use crate::sys::{self, call, peek, poke};
use arrayvec::ArrayVec;
use core::ffi::{CStr, c_int};
use core::ops::Range;
use libc::*;
use memrezz_rt_core::input::InputFile;

/// Those that change nothing about reading a file.
const PLAIN_FLAGS: c_int = O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW;
const STANDARD_STREAMS: usize = 3;

pub enum Served {
    Done(isize),
    /// The call is about another file, and needs nothing written.
    Elsewhere,
    NeedsFile,
}

struct Opened {
    descriptor: c_int,
    flags: c_int,
    offset: usize,
}

pub struct MemoryFiles {
    /// `None` for standard input.
    path: Option<&'static CStr>,
    input_status: stat,
    /// That of the real file, when this run wrote it.
    written: Option<stat>,
    /// Of each standard stream that leads to `/dev/null`.
    nowhere: [Option<stat>; STANDARD_STREAMS],
    /// What a run's first descriptors get.
    numbers: Range<c_int>,
    opened: ArrayVec<Opened, 4>,
    /// Whether this run has gone over to the real file.
    is_real: bool,
    /// For each standard stream. The kernel does not know that yet.
    is_closed: [bool; STANDARD_STREAMS],
    /// Whether it may have put something else under a standard stream's number.
    has_moved_streams: bool,
}

impl MemoryFiles {
    /// `None` if start-up has left another descriptor of the input among the `inherited` ones.
    pub fn new(
        file: &InputFile,
        mut inherited: impl Iterator<Item = c_int>,
        numbers: Range<c_int>,
    ) -> Option<Self> {
        let (path, input_status) = (file.path(), files::status(file.descriptor)?);
        let is_input = |it: c_int| {
            files::status(it).is_some_and(|it| {
                (it.st_dev, it.st_ino) == (input_status.st_dev, input_status.st_ino)
            })
        };
        let is_plain = input_status.st_mode & S_IFMT == S_IFREG
            && inherited.all(|it| is_input(it) == (it == STDIN_FILENO && path.is_none()))
            && (path.is_some() || is_input(STDIN_FILENO));
        let nowhere = core::array::from_fn(|stream| {
            let is_written = call!(SYS_fcntl, stream, F_GETFL) as c_int & O_ACCMODE != O_RDONLY;
            let is_null = |it: &stat| it.st_mode & S_IFMT == S_IFCHR && it.st_rdev == makedev(1, 3);
            files::status(stream as c_int).filter(|it| is_written && is_null(it))
        });
        let mut files = Self {
            path,
            input_status,
            written: None,
            nowhere,
            numbers,
            opened: ArrayVec::new(),
            is_real: false,
            is_closed: [false; _],
            has_moved_streams: false,
        };
        files.begin_run();
        is_plain.then_some(files)
    }

    pub fn begin_run(&mut self) {
        (self.is_real, self.is_closed, self.has_moved_streams) = (false, [false; _], false);
        self.opened.clear();
        self.opened.extend(self.path.is_none().then_some(Opened {
            descriptor: STDIN_FILENO,
            flags: 0,
            offset: 0,
        }));
    }

    pub fn is_real(&self) -> bool {
        self.is_real
    }

    /// Gives the kernel the descriptors, once the file has been written.
    pub fn make_real(&mut self, file: c_int, close: impl FnMut(c_int)) {
        self.written = files::status(file);
        self.is_real = true;
        (0..)
            .zip(self.is_closed)
            .filter_map(|(it, is_closed)| is_closed.then_some(it))
            .for_each(close);
        for &Opened { descriptor, flags, offset } in &self.opened {
            if let Some(path) = self.path
                && let given = call!(SYS_open, path.as_ptr(), flags) as c_int
                && given != descriptor
            {
                call!(SYS_dup3, given, descriptor, flags & O_CLOEXEC);
                sys::close(given);
            }
            if offset > 0 {
                call!(SYS_lseek, descriptor, offset, SEEK_SET);
            }
        }
    }

    /// For a call that concerns files. One with a bad address is left to the kernel.
    #[expect(non_upper_case_globals, reason = "the C library's names")]
    pub fn serve(
        &mut self,
        number: c_long,
        arguments: &[usize; 6],
        input: &[u8],
        memory: &StartUpMappings,
    ) -> Served {
        let [first, second, third, fourth, ..] = *arguments;
        let (descriptor, is_empty) = (first as c_int, |path| memory.holds_string(path, c""));
        let asks_status_at = match number {
            SYS_fstat => Some(second),
            SYS_newfstatat if fourth as c_int == AT_EMPTY_PATH && is_empty(second) => Some(third),
            _ => None,
        };
        let give = |status: stat, at: usize| {
            memory.allows(at, size_of::<stat>(), PROT_WRITE).then(|| poke(at, status)).map(|()| 0)
        };
        let asks_terminal = number == SYS_ioctl && [TCGETS, TIOCGWINSZ].contains(&(second as _));
        let is_silenced = self.nowhere.get(descriptor as usize).is_some_and(Option::is_some);
        self.has_moved_streams |= number == SYS_close && is_silenced
            || matches!(number, SYS_dup2 | SYS_dup3)
                && (second as c_int as usize) < STANDARD_STREAMS;
        if let Some(&Some(status)) =
            self.nowhere.get(descriptor as usize).filter(|_| !self.has_moved_streams)
        {
            let result = match number {
                SYS_write if third <= c_int::MAX as usize / 2 && second < 1 << 47 => {
                    Some(third as isize)
                }
                _ if asks_terminal => Some(-ENOTTY as isize),
                _ => asks_status_at.and_then(|at| give(status, at)),
            };
            if let Some(result) = result {
                return Served::Done(result);
            }
        }
        if self.is_real {
            return self
                .status_as_before(number, arguments)
                .map_or(Served::Elsewhere, Served::Done);
        }
        if self.is_closed.get(descriptor as usize) == Some(&true) {
            return Served::NeedsFile;
        }
        let blocks = input.len().div_ceil(sys::PAGE) * (sys::PAGE / 512);
        let mut status = self.input_status;
        (status.st_size, status.st_blocks) = (input.len() as i64, blocks as i64);
        let is_input = |path| self.path.is_some_and(|own| memory.holds_string(path, own));
        let read = |to: usize, size: usize, offset: usize| {
            let rest = input.get(offset..).unwrap_or_default();
            let count = rest.len().min(size);
            let is_sound =
                size <= c_int::MAX as usize && (count == 0 || memory.allows(to, count, PROT_WRITE));
            is_sound.then(|| sys::copy(to, rest.as_ptr() as usize, count)).map(|()| count as isize)
        };
        let index = self.opened.iter().position(|it| it.descriptor == descriptor);
        let result = match (number, index) {
            (SYS_open, _) if is_input(first) => self.open(second as c_int),
            (SYS_openat, _) if is_input(second) => self.open(third as c_int),
            (SYS_stat | SYS_lstat, _) if is_input(first) => give(status, second),
            (SYS_newfstatat, _)
                if is_input(second) && fourth as c_int & !AT_SYMLINK_NOFOLLOW == 0 =>
            {
                give(status, third)
            }
            (SYS_access, _) if is_input(first) && second as c_int & !(R_OK | W_OK) == 0 => Some(0),
            (SYS_read, Some(index)) => {
                let offset = &mut self.opened[index].offset;
                read(second, third, *offset).inspect(|&count| *offset += count as usize)
            }
            (SYS_pread64, Some(_)) if fourth <= c_int::MAX as usize => read(second, third, fourth),
            (SYS_lseek, Some(index)) => {
                let offset = &mut self.opened[index].offset;
                let from = [0, *offset, input.len()].get(third as c_int as usize).copied();
                let to = from
                    .and_then(|it| it.checked_add_signed(second as isize))
                    .filter(|&it| it <= c_int::MAX as usize);
                to.inspect(|&to| *offset = to).map(|to| to as isize)
            }
            (SYS_close, Some(index)) => {
                self.is_closed[0] |= self.opened.remove(index).descriptor == STDIN_FILENO;
                Some(0)
            }
            // Many programs do so at their end, to learn of errors in writing.
            (SYS_close, None) if is_silenced => {
                self.is_closed[descriptor as usize] = true;
                Some(0)
            }
            (SYS_fadvise64, Some(_)) => Some(0),
            (_, Some(_)) if asks_terminal => Some(-ENOTTY as isize),
            (_, Some(_)) => asks_status_at.and_then(|at| give(status, at)),
            (SYS_read | SYS_pread64 | SYS_lseek | SYS_write | SYS_writev, None) => {
                return Served::Elsewhere;
            }
            _ if asks_status_at.is_some() || asks_terminal => return Served::Elsewhere,
            _ => None,
        };
        result.map_or(Served::NeedsFile, Served::Done)
    }

    /// Writing the file has changed its times, and a program may check that they stay.
    #[expect(non_upper_case_globals, reason = "the C library's names")]
    fn status_as_before(&self, number: c_long, arguments: &[usize; 6]) -> Option<isize> {
        let at = match number {
            SYS_stat | SYS_lstat | SYS_fstat => arguments[1],
            SYS_newfstatat => arguments[2],
            _ => return None,
        };
        // SAFETY: these are the program's own arguments.
        let result = unsafe { sys::syscall(number, *arguments) };
        let version = |it: &stat| (it.st_dev, it.st_ino, it.st_ctime, it.st_ctime_nsec);
        if result == 0
            && let real = peek::<stat>(at)
            && self.written.is_some_and(|it| version(&it) == version(&real))
        {
            let mut status = self.input_status;
            (status.st_size, status.st_blocks) = (real.st_size, real.st_blocks);
            poke(at, status);
        }
        Some(result)
    }

    fn open(&mut self, flags: c_int) -> Option<isize> {
        let mut free = self
            .numbers
            .clone()
            .filter(|&number| self.opened.iter().all(|it| it.descriptor != number));
        // A closed stream's number would come first.
        let is_plain = flags & !PLAIN_FLAGS == O_RDONLY && !self.is_closed.contains(&true);
        let descriptor = free.next().filter(|_| is_plain)?;
        self.opened.try_push(Opened { descriptor, flags, offset: 0 }).ok()?;
        Some(descriptor as isize)
    }
}
