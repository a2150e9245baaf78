//! Answers a system call on a file in memory as the kernel would.

use super::{CREATING_FLAGS, File, MemoryFiles, Opened, STANDARD_STREAMS};
use crate::files;
use crate::server::snapshot::start_up_mappings::StartUpMappings;
use crate::sys::{self, peek, poke, view};
use core::ffi::c_int;
use libc::*;

/// Those that change nothing about reading a file.
const PLAIN_FLAGS: c_int = O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW;

pub enum Served {
    Done(isize),
    /// The call is about another file, and needs nothing written.
    Elsewhere,
    NeedsFile,
}

impl MemoryFiles {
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
        let is_silenced = self.is_silenced(descriptor);
        self.has_moved_streams |= number == SYS_close && is_silenced
            || matches!(number, SYS_dup2 | SYS_dup3)
                && (second as c_int as usize) < STANDARD_STREAMS;
        if let Some(status) = self.discarding_stream(descriptor) {
            let result = match number {
                SYS_write => discard(second, third),
                _ if asks_terminal => Some(-ENOTTY as isize),
                _ => asks_status_at.and_then(|at| give(*status, at)),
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
        let named = |path| self.file_at(path, memory);
        let named_at =
            || named(second).filter(|&file| file != File::Output || descriptor == AT_FDCWD);
        let tell =
            |file, at| self.status(file, input).map_or(Some(-ENOENT as isize), |it| give(it, at));
        let index = self.opened.iter().position(|it| it.descriptor == descriptor);
        let result = match (number, index) {
            (SYS_open, _) if let Some(file) = named(first) => {
                self.open(file, second as c_int, third)
            }
            (SYS_openat, _) if let Some(file) = named_at() => {
                self.open(file, third as c_int, fourth)
            }
            (SYS_stat | SYS_lstat, _) if let Some(file) = named(first) => tell(file, second),
            (SYS_newfstatat, _)
                if fourth as c_int & !AT_SYMLINK_NOFOLLOW == 0
                    && let Some(file) = named_at() =>
            {
                tell(file, third)
            }
            (SYS_access, _)
                if second as c_int & !(R_OK | W_OK) == 0
                    && let Some(file) = named(first) =>
            {
                Some(self.status(file, input).map_or(-ENOENT as isize, |_| 0))
            }
            (SYS_unlink, _) if named(first) == Some(File::Output) => self.remove_output(),
            (SYS_read | SYS_write, Some(index)) => {
                let opened = self.opened[index];
                let count = match number {
                    SYS_read => self.read(opened, second, third, input, memory),
                    _ => self.write(opened, second, third, memory),
                };
                count.inspect(|&count| self.opened[index].offset += count as usize)
            }
            (SYS_pread64, Some(index)) if fourth <= c_int::MAX as usize => {
                let opened = Opened { offset: fourth, ..self.opened[index] };
                self.read(opened, second, third, input, memory)
            }
            (SYS_lseek, Some(index)) => {
                let Opened { file, offset, .. } = self.opened[index];
                let to = self.contents(file, input).and_then(|contents| {
                    let from = *[0, offset, contents.len()].get(third as c_int as usize)?;
                    from.checked_add_signed(second as isize).filter(|&it| it <= c_int::MAX as usize)
                });
                to.inspect(|&to| self.opened[index].offset = to).map(|to| to as isize)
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
            (_, Some(index)) => asks_status_at.and_then(|at| tell(self.opened[index].file, at)),
            (SYS_read | SYS_pread64 | SYS_lseek | SYS_write | SYS_writev, None) => {
                return Served::Elsewhere;
            }
            _ if asks_status_at.is_some() || asks_terminal => return Served::Elsewhere,
            _ => None,
        };
        result.map_or(Served::NeedsFile, Served::Done)
    }

    fn file_at(&self, path: usize, memory: &StartUpMappings) -> Option<File> {
        let is_there =
            |&it: &File| self.path_of(it).is_some_and(|it| memory.holds_string(path, it));
        [File::Input, File::Output, File::Nowhere].into_iter().find(is_there)
    }

    fn contents<'a>(&self, file: File, input: &'a [u8]) -> Option<&'a [u8]> {
        match file {
            File::Input => Some(input),
            File::Output => self.output.as_ref()?.contents(),
            File::Nowhere => None,
        }
    }

    /// `None` if there is no such file.
    fn status(&self, file: File, input: &[u8]) -> Option<stat> {
        match file {
            File::Input => Some(files::with_size(self.input_status, input.len())),
            File::Output => self.output.as_ref()?.status(),
            File::Nowhere => self.nowhere.iter().find_map(|it| *it),
        }
    }

    fn read(
        &self,
        Opened { file, flags, offset, .. }: Opened,
        to: usize,
        size: usize,
        input: &[u8],
        memory: &StartUpMappings,
    ) -> Option<isize> {
        let rest = self.contents(file, input)?.get(offset..).unwrap_or_default();
        let count = rest.len().min(size);
        let is_sound = flags & O_ACCMODE != O_WRONLY
            && size <= c_int::MAX as usize
            && (count == 0 || memory.allows(to, count, PROT_WRITE));
        is_sound.then(|| sys::copy(to, rest.as_ptr() as usize, count)).map(|()| count as isize)
    }

    fn write(
        &mut self,
        Opened { file, flags, offset, .. }: Opened,
        from: usize,
        size: usize,
        memory: &StartUpMappings,
    ) -> Option<isize> {
        match file {
            _ if flags & O_ACCMODE == O_RDONLY => None,
            File::Nowhere => discard(from, size),
            File::Output if size > 0 && memory.allows(from, size, PROT_READ) => {
                self.output.as_mut()?.write(offset, view(from, size)).map(|()| size as isize)
            }
            _ => None,
        }
    }

    /// A file that is open would outlive its name.
    fn remove_output(&mut self) -> Option<isize> {
        self.opened.iter().all(|it| it.file != File::Output).then_some(())?;
        Some(if self.output.as_mut()?.remove() { 0 } else { -ENOENT as isize })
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
        if result == 0 {
            let mut status = peek::<stat>(at);
            if self.written.is_some_and(|it| version(&it) == version(&status)) {
                let real = core::mem::replace(&mut status, self.input_status);
                (status.st_size, status.st_blocks) = (real.st_size, real.st_blocks);
            }
            self.output.iter().for_each(|output| output.keep_identity(&mut status));
            poke(at, status);
        }
        Some(result)
    }

    fn open(&mut self, file: File, flags: c_int, mode: usize) -> Option<isize> {
        let mut free = self
            .numbers
            .iter()
            .copied()
            .filter(|&number| self.opened.iter().all(|it| it.descriptor != number));
        let known_flags = match file {
            File::Input => 0,
            File::Output => O_ACCMODE | CREATING_FLAGS,
            File::Nowhere => O_ACCMODE | O_CREAT | O_TRUNC | O_APPEND,
        };
        // A closed stream's number would come first.
        let is_plain = flags & !(PLAIN_FLAGS | known_flags) == 0
            && flags & O_ACCMODE != O_ACCMODE
            && !self.is_closed.contains(&true)
            && !self.opened.is_full();
        let descriptor = free.next().filter(|_| is_plain)?;
        if file == File::Output
            && let Err(error) = self.output.as_mut()?.open(flags, mode)?
        {
            return Some(-error as isize);
        }
        self.opened.push(Opened { file, descriptor, flags, offset: 0 });
        Some(descriptor as isize)
    }
}

/// What a `write` to `/dev/null` returns, unless the kernel might refuse it.
fn discard(from: usize, size: usize) -> Option<isize> {
    (size <= c_int::MAX as usize / 2 && from < 1 << 47).then_some(size as isize)
}
