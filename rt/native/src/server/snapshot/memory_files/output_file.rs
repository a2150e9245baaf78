//! Keeps in memory the file that each run creates, which would only be removed again.
//!
//! A run that creates it for real shows that its name is free and can be had. Later runs of the
//! worker rely on that.

use crate::files;
use crate::sys::{self, call, view};
use arrayvec::ArrayVec;
use core::ffi::{CStr, c_int, c_long};
use libc::*;
use memrezz_rt_core::created_files::{self, Name};

const CAPACITY: usize = 1 << 20;
const MOST_PATH_BYTES: usize = 256;
const READ_AND_WRITE: mode_t = S_IRUSR | S_IWUSR;

/// A call that is about to create a run's first file.
pub struct Creation {
    path: ArrayVec<u8, MOST_PATH_BYTES>,
    mode: mode_t,
}

impl Creation {
    #[expect(non_upper_case_globals, reason = "the C library's names")]
    pub fn by(number: c_long, arguments: &[usize; 6]) -> Option<Self> {
        let (path, flags, mode) = match (number, *arguments) {
            (SYS_open, [path, flags, mode, ..]) => (path, flags, mode),
            (SYS_openat, [folder, path, flags, mode, ..]) if folder as c_int == AT_FDCWD => {
                (path, flags, mode)
            }
            _ => return None,
        };
        let creates = flags as c_int & (O_CREAT | O_APPEND) == O_CREAT;
        (creates && created_files::count() == 0 && Name::new(path).is_free()).then_some(())?;
        let path = sys::c_string(path as _).to_bytes_with_nul().try_into().ok()?;
        Some(Self { path, mode: mode as mode_t })
    }
}

pub struct OutputFile {
    creation: Creation,
    is_free: bool,
    status: stat,
    bytes: usize,
    /// `None` while the run has no such file.
    len: Option<usize>,
    /// Whether the call that made it would have overwritten an older file.
    overwrites: bool,
    /// The inode that it has got, if this run has gone over to a real file.
    real_inode: Option<ino_t>,
}

impl OutputFile {
    /// `descriptor` is what the call returned. The memory of an `earlier` file is used again.
    pub fn after(creation: Creation, descriptor: c_int, earlier: Option<&Self>) -> Option<Self> {
        let status = files::status(descriptor)?;
        (status.st_mode & READ_AND_WRITE == READ_AND_WRITE).then_some(())?;
        let bytes = earlier.map(|it| it.bytes).or_else(|| sys::reserve(CAPACITY))?;
        Some(Self {
            creation,
            is_free: true,
            status,
            bytes,
            len: None,
            overwrites: false,
            real_inode: None,
        })
    }

    /// `None` if something has taken the name.
    pub fn path(&self) -> Option<&CStr> {
        self.is_free.then(|| sys::c_string(self.creation.path.as_ptr().cast()))
    }

    fn name(&self) -> Name {
        Name::new(self.creation.path.as_ptr() as usize)
    }

    /// A run that `had_real_files` may have left one there, of a kind that is not removed.
    pub fn begin_run(&mut self, had_real_files: bool) {
        (self.len, self.real_inode) = (None, None);
        self.is_free &= !had_real_files || self.name().is_free();
    }

    pub fn contents(&self) -> Option<&'static [u8]> {
        self.len.map(|len| view(self.bytes, len))
    }

    pub fn status(&self) -> Option<stat> {
        self.len.map(|len| files::with_size(self.status, len))
    }

    /// Does to the file what `open` would. `None` leaves the call to the kernel.
    pub fn open(&mut self, flags: c_int, mode: usize) -> Option<Result<(), c_int>> {
        if self.len.is_none() {
            self.overwrites = flags & (O_TRUNC | O_EXCL) == O_TRUNC;
        }
        self.len = match (self.len, flags & O_CREAT != 0) {
            (None, false) => return Some(Err(ENOENT)),
            (None, true) => Some((mode as mode_t == self.creation.mode).then_some(0)?),
            (Some(_), true) if flags & O_EXCL != 0 => return Some(Err(EEXIST)),
            (Some(_), _) if flags & O_TRUNC != 0 => Some(0),
            (len, _) => len,
        };
        Some(Ok(()))
    }

    /// Returns whether there was a file.
    pub fn remove(&mut self) -> bool {
        self.len.take().is_some()
    }

    /// `None` if the bytes do not fit.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) -> Option<()> {
        let (len, end) = (self.len?, Some(offset + bytes.len()).filter(|&it| it <= CAPACITY)?);
        sys::zero(self.bytes + len.min(offset)..self.bytes + offset);
        sys::copy(self.bytes + offset, bytes.as_ptr() as usize, bytes.len());
        self.len = Some(len.max(end));
        Some(())
    }

    /// Returns false if that fails, as when someone else has made a file that the run would have spared.
    pub fn make_real(&mut self) -> bool {
        let (Some(contents), name) = (self.contents(), self.name()) else { return true };
        let (is_new, mode) = (name.is_free(), self.creation.mode);
        let flags = O_WRONLY | O_CREAT | if self.overwrites { O_TRUNC } else { O_EXCL };
        let file @ 0.. = call!(SYS_open, name.path, flags, mode) as c_int else { return false };
        let written = call!(SYS_write, file, contents.as_ptr(), contents.len());
        self.real_inode = files::status(file).map(|it| it.st_ino);
        sys::close(file);
        if is_new {
            name.note_created();
        }
        written == contents.len() as isize
    }

    /// The program may check that a name still leads to the file that it has opened.
    pub fn keep_identity(&self, real: &mut stat) {
        if real.st_dev == self.status.st_dev && Some(real.st_ino) == self.real_inode {
            real.st_ino = self.status.st_ino;
        }
    }
}
