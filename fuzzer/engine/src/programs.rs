//! The programs of a campaign: the target, its other builds, and its companions.

use crate::options::Options;
use anyhow::{Context, Result, anyhow, bail, ensure};
use memrezz_abi::deep::Checks;
use memrezz_output::InstanceWriter;
use memrezz_output::bugs::Description;
use memrezz_output::names::field_value;
use memrezz_target::foreign::{hides_input_from_msan, preload, standalone};
use memrezz_target::process::{Runner, SharedSigns};
use memrezz_target::stop::{self, Stopped};
use memrezz_target::{Target, checks};
use std::hash::{Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, SystemTime};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

/// The number of the program that follows `--`.
pub const TARGET: usize = 0;

const SERVER_FILE: &str = "memrezz-companion-server.so";

type Stamp = Option<(u64, u64, SystemTime)>;

/// A program goes by its number: first the builds, then the companions.
pub struct Programs {
    all: Vec<Target>,
    /// By number: the command lines that run one input with no fuzzer.
    pub standalone: Vec<Target>,
    /// The library that is preloaded into companions.
    pub companion_server: &'static [u8],
    /// Where it is saved, if some companion needs it to replay an input.
    saved_server: Option<PathBuf>,
    builds: usize,
    stamps: Vec<Stamp>,
    signs: SharedSigns,
    /// Why the campaign is refused, once one instance has looked.
    refusal: OnceLock<Option<String>>,
    /// Whether the stored bugs have been run on them.
    pub is_reviewed: Mutex<bool>,
}

impl Programs {
    /// Each gets the target's arguments.
    pub fn new(
        target: &Target,
        options: &Options,
        companion_server: &'static [u8],
    ) -> Result<Self> {
        let like_target = |option: &str, path: &PathBuf| {
            let mut command_line = options.command.clone();
            // AFL++ users name a file in the working directory as it is.
            let is_here = path.is_relative() && path.is_file();
            command_line[0] =
                if is_here { PathBuf::from(".").join(path) } else { path.clone() }.into();
            target.with_program(&command_line).with_context(|| format!("after {option}"))
        };
        let builds = options.builds.iter().map(|path| like_target("--build", path));
        let companions = options.companions.iter().map(|path| like_target("-w", path));
        let mut first = target.clone();
        options.emulation.apply(&mut first)?;
        ensure!(
            !first.is_emulated() || options.builds.is_empty(),
            "--build names other builds by memrezz-cc, which cannot go with -Q; leave one out"
        );
        let all = [Ok(first)].into_iter().chain(builds).chain(companions);
        let all: Vec<Target> = all.collect::<Result<_>>()?;
        let (builds, output) =
            (1 + options.builds.len(), std::path::absolute(options.output().path())?);
        let mut saved_server = None;
        let prepare = |(number, target): (usize, &Target)| {
            let program = std::fs::read(&target.program).unwrap_or_default();
            let mut target = standalone(target, &program);
            if number >= builds && hides_input_from_msan(&program) {
                preload_server(&mut target, &output);
                saved_server = Some(output.join(SERVER_FILE));
            }
            target
        };
        Ok(Self {
            standalone: all.iter().enumerate().map(prepare).collect(),
            stamps: all.iter().map(stamp).collect(),
            all,
            companion_server,
            saved_server,
            builds,
            signs: SharedSigns::default(),
            refusal: OnceLock::new(),
            is_reviewed: Mutex::new(false),
        })
    }

    pub fn runner<'a>(
        &'a self,
        number: usize,
        timeout: Duration,
        must_stop: &'a (dyn Fn() -> bool + Sync),
    ) -> Runner<'a> {
        let (target, signs) = (&self.standalone[number], &self.signs);
        Runner { target, timeout, must_stop, signs, deep_checks: Checks::NONE }
    }

    /// Changes when one of these programs is rebuilt or replaced.
    pub fn identity(&self, numbers: impl Iterator<Item = usize>) -> u64 {
        let mut identity = Xxh3::new();
        for number in numbers {
            let file = self.stamps[number].map(|(_, len, modified)| (len, modified));
            file.inspect(|(len, modified)| {
                (&self.all[number].program, len, modified).hash(&mut identity)
            });
        }
        identity.finish()
    }

    /// Whether a run outside the campaign would get in the way of the campaign's own.
    pub fn runs_share_files(&self) -> bool {
        self.all[TARGET].fixed_input_file().is_some() || self.signs.get().shares_files
    }

    /// The target finishes each of `samples`.
    pub fn ensure_tested(&self, samples: &[Vec<u8>], timeout: Duration) -> Result<()> {
        let refusal = self.refusal.get_or_init(|| {
            let runner = self.runner(TARGET, timeout, &stop::is_interrupted);
            checks::ensure_tested(&runner, samples).err().map(|error| format!("{error:#}"))
        });
        ensure!(!stop::is_interrupted(), Stopped);
        refusal.clone().map_or(Ok(()), |refusal| Err(anyhow!(refusal)))
    }

    /// What was learnt from a program would mislead once it has been rebuilt, and its crashes would
    /// not recur.
    pub fn ensure_unchanged(&self) -> Result<()> {
        let mut all = self.all.iter().zip(&self.stamps);
        let Some((changed, _)) = all.find(|(it, earlier)| stamp(it) != **earlier) else {
            return Ok(());
        };
        let path = changed.program.display();
        bail!(
            "{path} has changed since the campaign began; resume with `-i -` to fuzz the new build"
        )
    }

    pub fn builds(&self) -> &[Target] {
        &self.all[..self.builds]
    }

    /// With their numbers.
    pub fn companions(&self) -> impl Iterator<Item = (usize, &Target)> {
        self.all.iter().enumerate().skip(self.builds)
    }

    /// Leaves in the output folder what [`Self::standalone`] needs there.
    pub fn save_for_replays(&self, folder: &InstanceWriter) -> Result<()> {
        self.saved_server.iter().try_for_each(|path| folder.write(path, self.companion_server))
    }

    /// What stands for a program in a crash's name. Builds in several folders share a file name.
    pub fn label(&self, number: usize) -> String {
        const MAX_NAME_BYTES: usize = 24;
        let path = &self.all[number].program;
        let name = field_value(&path.file_name().unwrap_or_default().to_string_lossy());
        format!("{name:.MAX_NAME_BYTES$}-{:04x}", xxh3_64(path.as_os_str().as_bytes()) as u16)
    }

    /// By its path, or else by its name, since a checkout may be anywhere.
    pub fn finder_of(&self, bug: &Description) -> Option<usize> {
        let finder = Path::new(bug.command.first()?);
        let by_name = || self.all.iter().position(|it| bug.was_found_by(&it.program));
        self.all.iter().position(|it| it.program == finder).or_else(by_name)
    }

    pub fn with_label(&self, label: &str) -> Option<usize> {
        (0..self.all.len()).find(|&number| self.label(number) == label)
    }
}

/// `LD_PRELOAD` cannot name a path with spaces, so the loader is told where to search instead.
fn preload_server(target: &mut Target, folder: &Path) {
    let mut folders = folder.as_os_str().to_owned();
    folders.extend(target.library_path.take().into_iter().flat_map(|rest| [":".into(), rest]));
    target.library_path = Some(folders);
    preload(target, SERVER_FILE.into());
}

fn stamp(target: &Target) -> Stamp {
    let file = target.program.metadata().ok()?;
    Some((file.ino(), file.len(), file.modified().ok()?))
}
