//! Serves a run's input and its [`OutputFile`] from memory, and drops what it writes to `/dev/null`.
//!
//! The kernel knows nothing of the descriptors that are open on these. At the first call that is not
//! known here, the files are written and opened for real, and the rest of the run goes on with those.

mod calls;
mod output_file;

pub use calls::Served;
pub use output_file::Creation;

use crate::files;
use crate::sys::{self, call};
use arrayvec::ArrayVec;
use core::ffi::{CStr, c_int};
use libc::*;
use memrezz_rt_core::input::InputFile;
use output_file::OutputFile;

const CREATING_FLAGS: c_int = O_CREAT | O_EXCL | O_TRUNC;
const MOST_OPENED: usize = 4;
const STANDARD_STREAMS: usize = 3;
const NOWHERE: &CStr = c"/dev/null";

#[derive(Clone, Copy, PartialEq)]
enum File {
    Input,
    Output,
    Nowhere,
}

#[derive(Clone, Copy)]
struct Opened {
    file: File,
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
    output: Option<OutputFile>,
    /// Of each standard stream that leads to `/dev/null`.
    nowhere: [Option<stat>; STANDARD_STREAMS],
    /// What a run's first descriptors get.
    numbers: ArrayVec<c_int, MOST_OPENED>,
    opened: ArrayVec<Opened, MOST_OPENED>,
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
        free_numbers: impl Iterator<Item = c_int>,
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
            output: None,
            nowhere,
            numbers: free_numbers.take(MOST_OPENED).collect(),
            opened: ArrayVec::new(),
            is_real: false,
            is_closed: [false; _],
            has_moved_streams: false,
        };
        files.begin_run();
        is_plain.then_some(files)
    }

    /// Once the last run's files have been removed.
    pub fn begin_run(&mut self) {
        if let Some(output) = &mut self.output {
            output.begin_run(self.is_real);
        }
        (self.is_real, self.is_closed, self.has_moved_streams) = (false, [false; _], false);
        self.opened.clear();
        self.opened.extend(self.path.is_none().then_some(Opened {
            file: File::Input,
            descriptor: STDIN_FILENO,
            flags: 0,
            offset: 0,
        }));
    }

    pub fn is_real(&self) -> bool {
        self.is_real
    }

    #[inline]
    pub fn discards_output_to(&self, descriptor: c_int) -> bool {
        self.discarding_stream(descriptor).is_some()
    }

    #[inline]
    fn discarding_stream(&self, descriptor: c_int) -> Option<&libc::stat> {
        self.nowhere.get(descriptor as usize)?.as_ref().filter(|_| !self.has_moved_streams)
    }

    fn is_silenced(&self, descriptor: c_int) -> bool {
        self.nowhere.get(descriptor as usize).is_some_and(Option::is_some)
    }

    pub fn note_output(&mut self, creation: Creation, descriptor: c_int) {
        if let Some(output) = OutputFile::after(creation, descriptor, self.output.as_ref()) {
            self.output = Some(output);
        }
    }

    /// Gives the kernel the descriptors, once the input's file has been written. Returns false if
    /// the run cannot go on.
    pub fn make_real(&mut self, file: c_int, close: impl FnMut(c_int)) -> bool {
        if !self.output.as_mut().is_none_or(OutputFile::make_real) {
            return false;
        }
        self.written = files::status(file);
        self.is_real = true;
        (0..)
            .zip(self.is_closed)
            .filter_map(|(it, is_closed)| is_closed.then_some(it))
            .for_each(close);
        for &Opened { file, descriptor, flags, offset } in &self.opened {
            if let Some(path) = self.path_of(file)
                && let given = call!(SYS_open, path.as_ptr(), flags & !CREATING_FLAGS) as c_int
                && given != descriptor
            {
                call!(SYS_dup3, given, descriptor, flags & O_CLOEXEC);
                sys::close(given);
            }
            if offset > 0 {
                call!(SYS_lseek, descriptor, offset, SEEK_SET);
            }
        }
        true
    }

    fn path_of(&self, file: File) -> Option<&CStr> {
        match file {
            File::Input => self.path,
            File::Output => self.output.as_ref().and_then(OutputFile::path),
            File::Nowhere => self.nowhere.iter().any(Option::is_some).then_some(NOWHERE),
        }
    }
}
