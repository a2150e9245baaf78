//! Runs an input in an ordinary new process, which has a new nonce and no history.

use super::child::{Limits, Process};
use crate::cleanup::private_folder;
use crate::stop::Stopped;
use crate::target::{Target, os_name};
use crate::verdict::{EvidenceFile, Facts, Report, Verdict, judge, symbolize};
use anyhow::{Context, Result, bail};
use memrezz_abi::deep::Checks;
use memrezz_abi::evidence::{EARLIER_VARIABLE, INPUT_VARIABLE};
use std::fs::{self, File, FileTimes};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

/// A crash that depends on chance gets this many runs to show itself.
pub const ATTEMPTS: usize = 3;
/// The time-out of `memrezz replay` and its kin.
pub const REPLAY_TIMEOUT: Duration = Duration::from_secs(10);
/// The search for an uninitialised value makes some 30 runs, each ten times as slow as a plain one.
const DEEP_SLOWDOWN: u32 = 500;
const LAST_WORDS_BYTES: usize = 600;

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub target: &'a Target,
    pub timeout: Duration,
    /// Once it holds, runs are ended and fail with [`Stopped`].
    pub must_stop: &'a (dyn Fn() -> bool + Sync),
    pub signs: &'a SharedSigns,
    /// For inputs that pass a plain run.
    pub deep_checks: Checks,
}

/// What the runs so far have shown of the target, apart from their verdicts.
#[derive(Default)]
pub struct Signs {
    /// False only on proof: the system keeps access times, and no input's has moved.
    pub may_read_input: bool,
    pub has_runtime: bool,
    pub has_checks: bool,
    /// Runs create files where other runs could meet them, and so must not overlap.
    pub shares_files: bool,
    pub unfinished_deep_runs: usize,
    pub libraries: Vec<PathBuf>,
    /// The end of the last run's stderr.
    pub last_words: String,
}

#[derive(Default)]
pub struct SharedSigns(Mutex<Signs>);

impl SharedSigns {
    pub fn get(&self) -> MutexGuard<'_, Signs> {
        self.0.lock().expect("no holder panics")
    }
}

impl Runner<'_> {
    /// The verdict of the first of a few runs that does not pass.
    pub fn repeat(&self, inputs: &[impl AsRef<[u8]>]) -> Result<Verdict> {
        for _ in 0..ATTEMPTS {
            match self.run(inputs)? {
                Verdict::Passed => {}
                verdict => return Ok(verdict),
            }
        }
        Ok(Verdict::Passed)
    }

    /// Runs `inputs` one after the other in one process, which takes a program that loops unless
    /// there is only one. A report is symbolized.
    pub fn run(&self, inputs: &[impl AsRef<[u8]>]) -> Result<Verdict> {
        Ok(match self.run_bare(inputs)? {
            Verdict::Failed(bare) => Verdict::Failed(self.symbolize(&bare)),
            verdict => verdict,
        })
    }

    pub fn symbolize(&self, bare: &Report) -> Report {
        symbolize(bare, self.must_stop)
    }

    /// The same, but frames stay bare addresses.
    pub fn run_bare(&self, inputs: &[impl AsRef<[u8]>]) -> Result<Verdict> {
        let started = Instant::now();
        let (plain, can_check_deeply) = self.run_with(Checks::NONE, inputs)?;
        if !can_check_deeply || plain != Verdict::Passed {
            return Ok(plain);
        }
        let patient =
            Self { timeout: self.timeout.max(DEEP_SLOWDOWN * started.elapsed()), ..*self };
        for checks in self.deep_checks.in_turn() {
            match patient.run_with(checks, inputs)?.0 {
                Verdict::Passed => {}
                Verdict::Failed(report) if report.deep_check().is_some() => {
                    return Ok(Verdict::Failed(report));
                }
                // The checks themselves take time and stack, and move frames.
                _ => self.signs.get().unfinished_deep_runs += 1,
            }
        }
        Ok(plain)
    }

    /// With only the deep check, if any, that it takes to get `report` again.
    pub fn for_report(self, report: &Report) -> Self {
        Self { deep_checks: report.deep_checks(), ..self }
    }

    /// Also returns whether the target can make deep checks.
    fn run_with(&self, checks: Checks, inputs: &[impl AsRef<[u8]>]) -> Result<(Verdict, bool)> {
        if (self.must_stop)() {
            bail!(Stopped);
        }
        let (target, program) = (self.target, self.target.program.display());
        let (input, earlier) = inputs.split_last().context("there is no input to run")?;
        // The target gets a copy, since it may change or remove what it reads.
        let (folder, mut evidence) = (private_folder()?, EvidenceFile::new()?);
        let private = || folder.path().join(target.input_name());
        let path = target.fixed_input_file().map_or_else(private, Path::to_owned);
        let file = write_unread(&path, input.as_ref())
            .with_context(|| format!("cannot write {}", path.display()))?;

        let mut command = target.command(&path);
        command
            .envs(target.report_variables(&evidence, checks))
            .env(os_name(INPUT_VARIABLE), &path);
        let earlier_folder = (!earlier.is_empty()).then(private_folder).transpose()?;
        if let Some(folder) = &earlier_folder {
            write_sequence(folder.path(), earlier).context("cannot write the earlier inputs")?;
            command.env(os_name(EARLIER_VARIABLE), folder.path());
        }
        let child = command
            .stdin(if target.reads_stdin() { File::open(&path)?.into() } else { Stdio::null() })
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {program}; check that it runs by hand"))?;
        let (timeout, memory, must_stop) = (self.timeout, target.memory_limit, self.must_stop);
        let limits = Limits { timeout, memory, must_stop };
        let (end, stderr) = Process::new(child).finish(&limits, &evidence)?;
        let recorded = evidence.take();

        let mut signs = self.signs.get();
        // A deep run reads its input to put it back.
        signs.may_read_input |= checks == Checks::NONE && may_have_been_read(file);
        signs.has_runtime |= recorded.has_runtime;
        let has_checks = evidence.get().has_checks.load(Relaxed) != 0;
        signs.has_checks |= has_checks;
        signs.shares_files |= evidence.has_shared_files(folder.path());
        if signs.libraries.is_empty() {
            signs.libraries = evidence.libraries();
        }
        signs.last_words = stderr
            [stderr.ceil_char_boundary(stderr.len().saturating_sub(LAST_WORDS_BYTES))..]
            .trim()
            .to_owned();
        drop(signs);
        let error_statuses = target.error_statuses;
        let verdict = judge(&Facts { end, recorded: &recorded, stderr: &stderr, error_statuses })
            .with_context(|| format!("cannot run {program}"))?;
        Ok((verdict, has_checks && !target.is_emulated()))
    }
}

/// Under names that sort in their order.
pub fn write_sequence(folder: &Path, inputs: &[impl AsRef<[u8]>]) -> io::Result<()> {
    let mut numbered = inputs.iter().zip(1..);
    numbered.try_for_each(|(input, number)| fs::write(folder.join(format!("{number:06}")), input))
}

/// The file's access time will tell whether it is read, even through `mmap`.
fn write_unread(path: &Path, input: &[u8]) -> io::Result<File> {
    fs::write(path, input)?;
    let file = File::open(path)?;
    // The file may be a device, or another user's. It then counts as read.
    let _ = file.set_times(FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH));
    Ok(file)
}

fn may_have_been_read(mut file: File) -> bool {
    let is_unread = |file: &File| {
        file.metadata().and_then(|it| it.accessed()).is_ok_and(|at| at == SystemTime::UNIX_EPOCH)
    };
    // Where this read does not move the time either, it proves nothing.
    !is_unread(&file) || file.read(&mut [0]).is_err() || is_unread(&file)
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPORT: &str = "==1==ERROR: MemRezz: double-free on 0x10\n";

    fn run_script(script: &str, seconds: u64) -> (String, bool) {
        let (target, signs) = (&Target::new(&["sh", "-c", script]).unwrap(), &Default::default());
        let timeout = Duration::from_secs(seconds);
        let verdict = match (Runner {
            target,
            timeout,
            must_stop: &|| false,
            signs,
            deep_checks: Checks::ALL,
        })
        .run(&[REPORT])
        {
            Ok(Verdict::Failed(report)) => report.kind,
            verdict => format!("{:?}", verdict.unwrap()),
        };
        (verdict, signs.get().may_read_input)
    }

    #[test]
    fn a_report_is_found_after_a_flood() {
        let flood = "head -c 9000000 /dev/zero >&2; cat >&2; exit 1";
        assert_eq!(run_script(flood, 60).0, "double-free");
    }

    #[test]
    fn a_process_that_ends_or_is_ended_has_its_verdict() {
        assert_eq!(run_script("kill -TRAP $$", 60).0, "TRAP");
        assert_eq!(run_script("kill -KILL $$", 60).0, "Killed");
        assert_eq!(run_script("sleep 100", 1).0, "timeout");
    }

    #[test]
    fn an_input_that_is_read_is_told_from_one_that_is_not() {
        assert_eq!(run_script("cat @@ >&2", 60), ("Passed".into(), true));
        assert_eq!(run_script("test -s @@", 60), ("Passed".into(), false));
    }
}
