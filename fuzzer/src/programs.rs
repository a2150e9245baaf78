//! The programs of a campaign: the target, its other builds, and its companions.

use crate::client::{Target, hides_input_from_msan, preload, standalone};
use crate::options::Options;
use crate::output::{InstanceFolder, field_value};
use crate::stamps::Stamps;
use anyhow::{Context, Result, ensure};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use xxhash_rust::xxh3::xxh3_64;

/// The number of the program that follows `--`.
pub const TARGET: usize = 0;

const SERVER_FILE: &str = "memrezz-companion-server.so";

/// A program goes by its number: first the builds, then the companions.
#[derive(Clone)]
pub struct Programs {
    all: Vec<Target>,
    /// The library that is preloaded into companions.
    pub companion_server: &'static [u8],
    output: PathBuf,
    builds: usize,
    pub stamps: Stamps,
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
            let found = Target::new(&command_line).with_context(|| format!("after {option}"))?;
            anyhow::Ok(Target { input_file: target.input_file.clone(), ..found })
        };
        let builds = options.switching.builds.iter().map(|path| like_target("--build", path));
        let companions = options.companions.paths.iter().map(|path| like_target("-w", path));
        let mut first = target.clone();
        options.emulation.apply(&mut first)?;
        ensure!(
            !first.is_emulated() || options.switching.builds.is_empty(),
            "--build names other builds by memrezz-cc, which cannot go with -Q; leave one out"
        );
        let all = [Ok(first)].into_iter().chain(builds).chain(companions);
        let all: Vec<Target> = all.collect::<Result<_>>()?;
        Ok(Self {
            stamps: Stamps::of(all.iter().map(|target| &target.program)),
            all,
            companion_server,
            output: std::path::absolute(&options.output)?,
            builds: 1 + options.switching.builds.len(),
        })
    }

    pub fn builds(&self) -> &[Target] {
        &self.all[..self.builds]
    }

    /// With their numbers.
    pub fn companions(&self) -> impl Iterator<Item = (usize, &Target)> {
        self.all.iter().enumerate().skip(self.builds)
    }

    /// By number: the command lines that run one input with no fuzzer.
    pub fn standalone(&self) -> Vec<Target> {
        let prepare = |(number, target)| {
            let mut target = standalone(target);
            if number >= self.builds && needs_server_to_replay(&target) {
                // `LD_PRELOAD` cannot name a path with spaces.
                let mut folders = self.output.clone().into_os_string();
                folders.extend(
                    target.library_path.take().into_iter().flat_map(|rest| [":".into(), rest]),
                );
                target.library_path = Some(folders);
                preload(&mut target, SERVER_FILE.into());
            }
            target
        };
        self.all.iter().enumerate().map(prepare).collect()
    }

    /// Leaves in the output folder what [`Self::standalone`] needs there.
    pub fn save_for_replays(&self, folder: &InstanceFolder) -> Result<()> {
        if self.companions().any(|(_, companion)| needs_server_to_replay(companion)) {
            folder.write(&self.output.join(SERVER_FILE), self.companion_server)?;
        }
        Ok(())
    }

    /// What stands for a program in a crash's name. Builds in several folders share a file name.
    pub fn label(&self, number: usize) -> String {
        const MAX_NAME_BYTES: usize = 24;
        let path = &self.all[number].program;
        let name = field_value(&path.file_name().unwrap_or_default().to_string_lossy());
        format!("{name:.MAX_NAME_BYTES$}-{:04x}", xxh3_64(path.as_os_str().as_bytes()) as u16)
    }

    pub fn with_label(&self, label: &str) -> Option<usize> {
        (0..self.all.len()).find(|&number| self.label(number) == label)
    }
}

fn needs_server_to_replay(companion: &Target) -> bool {
    std::fs::read(&companion.program).is_ok_and(|program| hides_input_from_msan(&program))
}
