//! The judge's end of [`memrezz_abi::evidence`], and the logs that clang's sanitizers write beside it.

use crate::cleanup::private_folder;
use anyhow::{Context, Result};
use memmap2::MmapRaw;
use memrezz_abi::evidence::{CreatedFile, Evidence, finding};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tempfile::TempDir;

const FILE: &str = "evidence";
/// Each process adds its id to this name.
const LOG: &str = "log";
const MOST_LOG_BYTES: u64 = 1 << 20;

const SAMPLES: u32 = 12;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(1);
/// For all samples together. A process that blocks the signal gives none.
const SAMPLE_PATIENCE: Duration = Duration::from_millis(500);

/// What a run has left in the evidence.
#[derive(Default)]
pub struct Recorded {
    /// Whether any process of the run had MemRezz's runtime.
    pub has_runtime: bool,
    pub finding: u32,
    pub kind: String,
    /// The error's report, the cause of a refusal, or the stacks of an overdue run.
    pub text: String,
    pub is_in_harness: bool,
    /// What clang's sanitizers wrote.
    pub logs: String,
}

/// Dropping it removes the files that runs have created.
pub struct EvidenceFile {
    memory: MmapRaw,
    file: File,
    folder: TempDir,
}

impl EvidenceFile {
    pub fn new() -> Result<Self> {
        let folder = private_folder()?;
        let map = || {
            let file = File::create_new(folder.path().join(FILE))?;
            file.set_len(size_of::<Evidence>() as u64)?;
            anyhow::Ok((MmapRaw::map_raw(&file)?, file))
        };
        let (memory, file) =
            map().context("cannot create shared memory; check `ulimit -v`, `-f` and `-n`")?;
        Ok(Self { memory, file, folder })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(FILE)
    }

    /// For the `log_path` of clang's sanitizers.
    pub fn log_path(&self) -> PathBuf {
        self.folder.path().join(LOG)
    }

    pub fn get(&self) -> &Evidence {
        // SAFETY: the mapping lives as long as `self`, and is valid whatever a target writes.
        unsafe { &*self.memory.as_ptr().cast() }
    }

    fn get_mut(&mut self) -> &mut Evidence {
        // SAFETY: as for `get`.
        unsafe { &mut *self.memory.as_mut_ptr().cast() }
    }

    /// Leaves the evidence ready for another run.
    pub fn take(&mut self) -> Recorded {
        let (logs, evidence) = (self.take_logs(), self.get_mut());
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let recorded = Recorded {
            has_runtime: evidence.process.load(Relaxed) != 0,
            finding: evidence.finding.load(Relaxed),
            kind: text(evidence.kind.as_slice()),
            text: text(evidence.report.as_slice()),
            is_in_harness: evidence.is_in_harness.load(Relaxed) != 0,
            logs,
        };
        evidence.clear_finding();
        recorded
    }

    /// The oldest comes last, where a report is looked for first.
    fn take_logs(&self) -> String {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut logs: Vec<_> = entries.filter(|entry| entry.file_name() != FILE).collect();
        logs.sort_by_cached_key(|log| log.metadata().and_then(|file| file.modified()).ok());
        let mut bytes = Vec::new();
        for path in logs.iter().rev().map(fs::DirEntry::path) {
            let _ =
                File::open(&path).and_then(|log| log.take(MOST_LOG_BYTES).read_to_end(&mut bytes));
            // A process that has only warned of something keeps its log open.
            let is_in_use = path.extension().is_some_and(|id| Path::new("/proc").join(id).exists());
            let _ = if is_in_use { fs::write(&path, "") } else { fs::remove_file(&path) };
        }
        bytes.retain(|&byte| byte != 0);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Asks `process`, which is overdue, where it is. MemRezz's runtime answers each time, and
    /// other sanitizers answer once, by ending the process.
    pub fn sample(&self, process: Pid, has_ended: impl Fn() -> bool) {
        let (evidence, started) = (self.get(), Instant::now());
        evidence.wants_samples.store(1, Relaxed);
        let is_over = || has_ended() || started.elapsed() > SAMPLE_PATIENCE;
        for taken in 0..SAMPLES {
            if is_over()
                || evidence.finding.load(Relaxed) != finding::NONE
                || kill(process, Signal::SIGABRT).is_err()
            {
                return;
            }
            std::thread::sleep(SAMPLE_INTERVAL);
            while evidence.samples.load(Relaxed) <= taken && !is_over() {
                std::thread::sleep(SAMPLE_INTERVAL);
            }
        }
    }

    /// Whether some process with MemRezz's runtime is still there.
    pub(crate) fn is_in_use(&self) -> bool {
        self.file.try_lock().is_err_and(|error| matches!(error, fs::TryLockError::WouldBlock))
    }

    /// The libraries that start-up has loaded.
    pub(crate) fn libraries(&self) -> Vec<PathBuf> {
        let names = self.get().libraries.as_slice().split(|&byte| byte == 0);
        names.filter(|name| !name.is_empty()).map(|name| OsStr::from_bytes(name).into()).collect()
    }

    /// Whether a run has created a file outside `private`, where other runs could meet it.
    pub(crate) fn has_shared_files(&mut self, private: &Path) -> bool {
        self.get_mut().created().iter().any(|file| !path_of(file).starts_with(private))
    }

    /// For when the target's processes have ended. A folder that holds other files stays.
    pub fn remove_created_files(&mut self) {
        let evidence = self.get_mut();
        if evidence.keeps_created.load(Relaxed) != 0 {
            return;
        }
        for file in evidence.created().iter().rev() {
            let path = path_of(file);
            let is_same = |now: fs::Metadata| (now.dev(), now.ino()) == (file.device, file.inode);
            if path.symlink_metadata().is_ok_and(is_same) {
                let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
            }
        }
        evidence.created_count.store(0, Relaxed);
    }
}

impl Drop for EvidenceFile {
    fn drop(&mut self) {
        self.remove_created_files();
    }
}

fn path_of(file: &CreatedFile) -> &Path {
    Path::new(OsStr::from_bytes(file.path().to_bytes()))
}
