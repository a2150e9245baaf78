//! The files that runs create. A program that will not overwrite its output, or that takes a lock
//! file, would otherwise do its work in the first run alone.

use crate::options::OPTIONS;
use crate::output::text;
use crate::sync::Setting;
use crate::sys::{self, call};
use crate::{evidence, fuzzer};
use core::ffi::{CStr, c_int};
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::evidence::CreatedFile;

/// Profilers add each run to what these files hold.
const PROFILES: [&[u8]; 3] = [b".gcda", b".profraw", b"gmon.out"];
/// A program that loops makes its temporary files again and again, and they need one entry each.
const RECENT: usize = 16;

static IS_TRACKING: Setting<bool> = Setting::new(false);
/// How many entries are of earlier runs in this process.
static EARLIER: Setting<usize> = Setting::new(0);

/// A name as a system call takes it: relative to a folder's descriptor.
#[derive(Clone, Copy)]
pub struct Name {
    folder: c_int,
    /// The address of a C string, which only the kernel reads until it has proved valid.
    pub path: usize,
}

impl Name {
    pub fn new(path: usize) -> Self {
        Self { folder: libc::AT_FDCWD, path }
    }

    pub fn at(folder: usize, path: usize) -> Self {
        Self { folder: folder as c_int, path }
    }

    /// Its device and inode, or else the error.
    fn identity(self) -> Result<(u64, u64), c_int> {
        let mut file: libc::stat = sys::zeroed();
        let flags = libc::AT_SYMLINK_NOFOLLOW;
        match call!(SYS_newfstatat, self.folder, self.path, &raw mut file, flags) {
            0 => Ok((file.st_dev, file.st_ino)),
            error => Err(-error as c_int),
        }
    }

    /// Whether a call that succeeds in making this name will have created something.
    pub fn is_free(self) -> bool {
        *IS_TRACKING && self.identity() == Err(libc::ENOENT)
    }

    /// The same, for a call that gives this name to `old`. A file of the user's stays the user's
    /// under any name, and so does one that is replaced.
    pub fn is_new_for(self, old: Self) -> bool {
        old.entry().is_some() && (self.is_free() || self.entry().is_some())
    }

    fn entry(self) -> Option<usize> {
        let created = evidence::get().filter(|_| *IS_TRACKING)?.created();
        let identity = self.identity().ok()?;
        // An inode's number is used again once its file has gone.
        created.iter().rposition(|file| (file.device, file.inode) == identity && exists(file))
    }

    pub fn note_created(self) {
        let Some(evidence) = evidence::get().filter(|_| *IS_TRACKING) else { return };
        let Some(new) = self.describe() else { return };
        if PROFILES.iter().any(|end| new.path().to_bytes().ends_with(end)) {
            return;
        }
        let mut recent = evidence.created().iter_mut().rev().take(RECENT);
        if let Some(entry) = recent.find(|file| file.path() == new.path()) {
            *entry = new;
        } else if let Some(entry) = evidence.add_created() {
            *entry = new;
        }
    }

    /// For a process that loops, and so keeps its files: it may count on them. This one stands in
    /// the way of an exclusive `open`, so it goes if an earlier run left it.
    pub fn remove_if_left_over(self) {
        if *EARLIER > 0
            && let (Some(index), Some(evidence)) = (self.entry(), evidence::get())
            && index < *EARLIER
        {
            call!(SYS_unlinkat, self.folder, self.path, 0);
            evidence.created()[index].path[0] = 0;
        }
    }

    fn describe(self) -> Option<CreatedFile> {
        let ((device, inode), name) = (self.identity().ok()?, sys::c_string(self.path as _));
        let (mut path, name) = ([0; _], name.to_bytes_with_nul());
        let start = if name.starts_with(b"/") { 0 } else { self.write_folder(&mut path)? };
        path.get_mut(start..start + name.len())?.copy_from_slice(name);
        Some(CreatedFile { device, inode, path })
    }

    /// Returns the length, with a slash at the end.
    fn write_folder(self, path: &mut [u8]) -> Option<usize> {
        let length = if self.folder == libc::AT_FDCWD {
            call!(SYS_getcwd, path.as_mut_ptr(), path.len()) - 1
        } else {
            let link = text(format_args!("/proc/self/fd/{}\0", self.folder));
            call!(SYS_readlink, link.as_ptr(), path.as_mut_ptr(), path.len())
        };
        let length = usize::try_from(length).ok()?;
        *path.get_mut(length)? = b'/';
        Some(length + 1)
    }
}

/// Whether `open` with these flags may create a file that a later run could trip over. One that is
/// appended to is a log, which its owner wants to read.
pub fn may_create(flags: c_int) -> bool {
    flags & libc::O_CREAT != 0 && (flags & libc::O_APPEND == 0 || flags & libc::O_EXCL != 0)
}

/// At the end of start-up, whose files every run may need.
///
/// A program that `loops` may make a file once and count on it. So may its copies in other
/// instances, which must not see it go.
pub fn start_tracking(loops: bool) {
    if !OPTIONS.keep_files.unwrap_or(!fuzzer::is_present()) {
        fuzzer::provide_evidence();
        IS_TRACKING.set(true);
        let keeps = u32::from(loops && OPTIONS.shares_folder);
        evidence::get().inspect(|evidence| evidence.keeps_created.store(keeps, Relaxed));
    }
}

#[inline]
pub fn count() -> usize {
    evidence::get().map_or(0, |evidence| evidence.created().len())
}

/// Between two runs of a process that loops.
#[inline]
pub fn note_next_run() {
    EARLIER.set(count());
}

/// A folder that holds other files stays.
#[inline]
pub fn remove_all() {
    let Some(evidence) = evidence::get().filter(|it| it.created_count.load(Relaxed) > 0) else {
        return;
    };
    if evidence.keeps_created.load(Relaxed) != 0 {
        return note_next_run();
    }
    evidence.created().iter().rev().filter(|file| exists(file)).for_each(|it| remove(it.path()));
    evidence.created_count.store(0, Relaxed);
}

fn exists(file: &CreatedFile) -> bool {
    Name::new(file.path().as_ptr() as usize).identity() == Ok((file.device, file.inode))
}

fn remove(path: &CStr) {
    if call!(SYS_unlink, path.as_ptr()) != 0 {
        call!(SYS_rmdir, path.as_ptr());
    }
}
