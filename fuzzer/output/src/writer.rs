//! Writes an instance's folder. Every file in it appears whole or not at all.

use crate::closest_sites::{self, ClosestSite};
use crate::files;
use crate::history::{self, Sample};
use crate::instance::{Instance, PLOT_FILE, STATE_FILE, Subfolder};
use crate::invocation::{self, Invocation};
use crate::names::{CrashTag, GAP, OUT_OF_MEMORY, Provenance, SavedInput, why_kept};
use crate::saved_state::SavedState;
use crate::stats::{PLOT_HEADER, Stats};
use anyhow::{Context, Result, ensure};
use memrezz_fuzzer_feedback::Finds;
use memrezz_target::{Limits, Target};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Holds the paths of the seeds, with zeroes between them, until all of them have been run.
const UNFINISHED_SEEDS: &str = ".seeds";
/// More than these come from a stray file with a high number, not from replaced entries.
const MOST_GAPS: usize = 1 << 20;

pub struct InstanceWriter {
    pub instance: Instance,
    next_numbers: [u32; 3],
    _lock: File,
}

impl InstanceWriter {
    /// Whether a new campaign may use the folder. Changes nothing.
    pub fn ensure_unused(instance: &Instance) -> Result<()> {
        let is_filled = |it| files::entries(&instance.subfolder(it)).next().is_some();
        ensure!(
            !Subfolder::ALL.into_iter().any(is_filled),
            "{} holds an earlier campaign; resume it with --resume or `-i -`, or choose another folder with -o",
            instance.path().display()
        );
        Ok(())
    }

    pub fn open(instance: Instance, resumes: bool) -> Result<Self> {
        let (path, shown) = (instance.path(), instance.path().display());
        let cannot_write = || format!("cannot write to {shown}; choose another folder with -o");
        let made = path.parent().into_iter().chain([path]).try_for_each(files::create_folder);
        let lock = made.and_then(|()| File::open(path)).with_context(cannot_write)?;
        ensure!(
            !files::is_taken(&lock),
            "another campaign is using {shown}; stop it, or name this instance with -S"
        );
        if !resumes {
            Self::ensure_unused(&instance)?;
        }
        for subfolder in Subfolder::ALL {
            files::create_folder(&instance.subfolder(subfolder)).with_context(cannot_write)?;
        }
        let mut plot = files::open_lines(&path.join(PLOT_FILE)).with_context(cannot_write)?;
        if plot.metadata()?.len() == 0 {
            plot.write_all(PLOT_HEADER.as_bytes()).with_context(cannot_write)?;
        }
        let next_numbers = Subfolder::ALL.map(|subfolder| instance.next_number(subfolder));
        Ok(Self { instance, next_numbers, _lock: lock })
    }

    /// `finds` are given if it is kept for them.
    pub fn add_entry(
        &mut self,
        input: &[u8],
        from: &Provenance,
        finds: Option<&Finds>,
    ) -> Result<SavedInput> {
        let reasons = finds.map(why_kept).unwrap_or_default();
        self.add(Subfolder::Queue, &format!("{from}{reasons}"), input)
    }

    pub fn add_crash(
        &mut self,
        input: &[u8],
        from: &Provenance,
        signal: i32,
        tag: &CrashTag,
    ) -> Result<SavedInput> {
        self.add(Subfolder::Crashes, &format!("sig:{signal:02},{from},{tag}"), input)
    }

    pub fn add_hang(
        &mut self,
        input: &[u8],
        from: &Provenance,
        is_oom: bool,
    ) -> Result<SavedInput> {
        let remark = if is_oom { &format!(",{OUT_OF_MEMORY}") } else { "" };
        self.add(Subfolder::Hangs, &format!("{from}{remark}"), input)
    }

    fn add(&mut self, subfolder: Subfolder, fields: &str, input: &[u8]) -> Result<SavedInput> {
        let number = self.next_numbers[subfolder as usize];
        let path = self.instance.subfolder(subfolder).join(format!("id:{number:06},{fields}"));
        match subfolder {
            // Flushing each of thousands would slow the campaign, and it finds them again.
            Subfolder::Queue => self.write(&path, input)?,
            Subfolder::Crashes | Subfolder::Hangs => self.write_durably(&path, input)?,
        }
        self.next_numbers[subfolder as usize] += 1;
        Ok(SavedInput { number, path })
    }

    /// AFL++ reads a peer's queue on from the number that it expects next. If no file has that
    /// number, it never reads the queue again. It passes over empty files.
    pub fn fill_gaps_in_queue(&self) -> Result<()> {
        let taken = self.instance.inputs_and_gaps(Subfolder::Queue);
        let end = taken.last().map_or(0, |input| input.number);
        if end as usize > taken.len() + MOST_GAPS {
            return Ok(());
        }
        let is_free = |number: &u32| taken.binary_search_by_key(number, |it| it.number).is_err();
        let queue = self.instance.subfolder(Subfolder::Queue);
        let mut gaps = (0..end).filter(is_free);
        gaps.try_for_each(|number| self.write(&queue.join(format!("id:{number:06},{GAP}")), b""))
    }

    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        files::write_whole(self.instance.path(), path, bytes).with_context(|| disk_is_full(path))
    }

    pub fn write_durably(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        files::write_durably(self.instance.path(), path, bytes).with_context(|| disk_is_full(path))
    }

    pub fn note_invocation(&self, target: &Target, limits: Limits) -> Result<()> {
        self.write(
            &self.file(invocation::FILE_NAME),
            &Invocation::to_json(target, limits).unwrap_or_default(),
        )
    }

    pub fn note_unfinished_seeds(&self, paths: &[PathBuf]) -> Result<()> {
        let paths: Vec<_> = paths.iter().map(|path| path.as_os_str().as_bytes()).collect();
        match paths.is_empty() {
            true => Ok(()),
            false => self.write(&self.file(UNFINISHED_SEEDS), &paths.join(&0)),
        }
    }

    pub fn unfinished_seeds(&self) -> Vec<PathBuf> {
        let list = fs::read(self.file(UNFINISHED_SEEDS)).unwrap_or_default();
        let paths = list.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        paths.map(|path| OsStr::from_bytes(path).into()).collect()
    }

    pub fn note_finished_seeds(&self) {
        // There is none if the campaign had no seeds.
        let _ = fs::remove_file(self.file(UNFINISHED_SEEDS));
    }

    /// `None` if the state is missing or damaged, which loses only counters.
    pub fn load_state(&self) -> Result<Option<SavedState>> {
        let path = self.file(STATE_FILE);
        let bytes = fs::read(&path).unwrap_or_default();
        ensure!(
            !SavedState::is_of_other_version(&bytes),
            "{} is from another version of MemRezz; delete it to resume without the counters",
            path.display()
        );
        Ok(SavedState::parse(&bytes))
    }

    pub fn save(&self, stats: &Stats) -> Result<()> {
        let state = SavedState::new(stats.totals.clone(), stats.sync_cursors.clone());
        self.write(&self.file(STATE_FILE), &serde_json::to_vec_pretty(&state)?)?;
        // A recent `afl-whatsup` finds instances by this file.
        let setup = self.file("fuzzer_setup");
        if !setup.exists() {
            self.write(&setup, b"# The command line is in fuzzer_stats.\n")?;
        }
        self.write(&self.instance.stats_path(), stats.to_fuzzer_stats().as_bytes())
    }

    pub fn save_closest_sites(&self, sites: Vec<ClosestSite>) -> Result<()> {
        self.write(&self.file(closest_sites::FILE_NAME), &closest_sites::to_json(sites)?)
    }

    pub fn extend_plot(&self, stats: &Stats) -> Result<()> {
        self.extend(PLOT_FILE, &stats.to_plot_line())
    }

    pub fn extend_history(&self, stats: &Stats) -> Result<()> {
        self.extend(history::FILE_NAME, &(serde_json::to_string(&Sample::of(stats))? + "\n"))
    }

    fn extend(&self, name: &str, line: &str) -> Result<()> {
        let path = self.file(name);
        let written = files::open_lines(&path).and_then(|mut it| it.write_all(line.as_bytes()));
        written.with_context(|| disk_is_full(&path))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.instance.path().join(name)
    }
}

fn disk_is_full(path: &Path) -> String {
    format!("cannot write {}; make room on its disk, then resume with `-i -`", path.display())
}
