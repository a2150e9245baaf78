//! Clears up after a command, however it ends, even by `kill -9`.
//!
//! Each target carries this process's mark in its environment, and each temporary file in its name.
//! A second process, named `warden`, waits for this one to end and then removes all that has the mark.

use crate::stop;
use anyhow::{Context, Result};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};
use procfs::process::{Process, all_processes};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use tempfile::TempDir;

pub(crate) const MARK_VARIABLE: &str = "__MEMREZZ_MARK";
/// A file that is rewritten for every run belongs in memory.
const TMPFS: &str = "/dev/shm";
/// A process may make another just as it is killed.
const MOST_SWEEPS: usize = 1000;

/// Of one length always, so that the target's stack lies where it did last time.
pub(crate) static MARK: LazyLock<String> =
    LazyLock::new(|| format!("memrezz-{:016x}-", RandomState::new().hash_one(0)));

/// Dropping it waits until all is cleared up.
pub struct Cleanup {
    lifeline: Option<PipeWriter>,
    process: Pid,
}

impl Cleanup {
    /// No thread may have been started. `output` is where a [`draft`] may be left. What the user has
    /// under the name `input_file` is moved aside until the end. From here on, a signal only
    /// requests a [`stop`].
    pub fn start(output: Option<&Path>, input_file: Option<&Path>) -> Result<Self> {
        LazyLock::force(&MARK);
        let (watched, lifeline) = io::pipe()?;
        let borrowed = input_file.map(BorrowedName::take).transpose()?.flatten();
        // SAFETY: with one thread, the child may do all that the parent could.
        let forked =
            unsafe { fork() }.inspect_err(|_| borrowed.iter().for_each(BorrowedName::give_back));
        match forked.context("cannot start a process; check `ulimit -u`")? {
            ForkResult::Parent { child } => {
                let cleanup = Self { lifeline: Some(lifeline), process: child };
                Ok(stop::request_on_signals().map(|()| cleanup)?)
            }
            ForkResult::Child => {
                drop(lifeline);
                keep_watch(watched, output);
                borrowed.iter().for_each(BorrowedName::give_back);
                std::process::exit(0)
            }
        }
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        self.lifeline = None;
        let _ = waitpid(self.process, None);
    }
}

/// The name that `-f` gives, which each run's input is written to.
struct BorrowedName {
    path: PathBuf,
    /// Where the user's own file is meanwhile. It is in plain sight, in case of a power cut.
    saved: Option<PathBuf>,
}

impl BorrowedName {
    /// `None` for a device or a pipe, which holds nothing to lose.
    fn take(path: &Path) -> Result<Option<Self>> {
        if path.metadata().is_ok_and(|file| !file.is_file()) {
            return Ok(None);
        }
        if path.symlink_metadata().is_err() {
            return Ok(Some(Self { path: path.to_owned(), saved: None }));
        }
        let mut names =
            (1..).map(|number| path.with_added_extension(format!("memrezz-saved.{number}")));
        let saved = names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
        match fs::rename(path, &saved) {
            Err(_) if path.metadata().is_ok_and(|file| file.len() == 0) => Ok(None),
            moved => moved.map(|()| Some(Self { path: path.to_owned(), saved: Some(saved) })),
        }
        .with_context(|| {
            format!(
                "-f would overwrite {}, which cannot be moved aside; empty it first",
                path.display()
            )
        })
    }

    fn give_back(&self) {
        let _ = match &self.saved {
            Some(saved) => fs::rename(saved, &self.path),
            None => fs::remove_file(&self.path),
        };
    }
}

/// A temporary folder that only this user can enter, in memory where possible.
pub fn private_folder() -> Result<TempDir> {
    private_folder_in(Path::new(TMPFS)).or_else(|_| roomy_folder())
}

/// The same, for more than a container's shared memory may hold.
pub fn roomy_folder() -> Result<TempDir> {
    private_folder_in(&std::env::temp_dir())
        .context("cannot create a temporary folder; check TMPDIR")
}

fn private_folder_in(parent: &Path) -> io::Result<TempDir> {
    let permissions = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix(MARK.as_str()).permissions(permissions).tempdir_in(parent)
}

/// Makes a hidden file or folder, which [`Cleanup`] removes if it is left in its `output`.
pub fn draft() -> tempfile::Builder<'static, 'static> {
    static PREFIX: LazyLock<String> = LazyLock::new(|| format!(".{}", *MARK));
    let mut builder = tempfile::Builder::new();
    builder.prefix(PREFIX.as_str());
    builder
}

/// Nobody is left to hear of a failure, so each step is only tried.
fn keep_watch(mut lifeline: PipeReader, output: Option<&Path>) {
    // Signals for the command, its group or its name are not meant for this process.
    let _ = (setsid(), SigSet::all().thread_block(), prctl::set_name(c"warden"));
    if let Ok(nothing) = File::options().read(true).write(true).open("/dev/null") {
        let _ = (dup2_stdin(&nothing), dup2_stdout(&nothing), dup2_stderr(&nothing));
    }
    let _ = lifeline.read_to_end(&mut Vec::new());

    let _ = (0..MOST_SWEEPS).find(|_| kill_marked_processes() == 0);
    let folders = [PathBuf::from(TMPFS), std::env::temp_dir()];
    for folder in folders.iter().map(PathBuf::as_path).chain(output) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_name().to_string_lossy().contains(&*MARK)) {
            let _ = fs::remove_dir_all(entry.path()).or_else(|_| fs::remove_file(entry.path()));
        }
    }
}

/// Returns how many there were.
fn kill_marked_processes() -> usize {
    let is_marked = |process: &Process| {
        let variables = process.environ().unwrap_or_default();
        variables.get(OsStr::new(MARK_VARIABLE)).is_some_and(|mark| mark == MARK.as_str())
    };
    let marked = all_processes().into_iter().flatten().flatten().filter(is_marked);
    marked.filter(|process| kill(Pid::from_raw(process.pid), Signal::SIGKILL).is_ok()).count()
}
