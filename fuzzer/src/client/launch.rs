//! Starts a target, and explains why when that fails.

use super::afl_build::AflBuild;
use super::input_file::InputFile;
use super::server::{Reply, Server};
use super::{Settings, Shared, is_foreign};
use crate::stop;
use anyhow::{Context, Result, bail};
use memrezz_abi::channel::{CHANNEL_VARIABLE, Channel};
use memrezz_triage::{OPTIONS_VARIABLE, Stopped, Target, printable, runtime_options};
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::{ffi::OsStrExt, fs::FileExt};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// With this variable set, the runtime leaves the program's stdout and stderr alone.
const DEBUG_VARIABLE: &str = "MEMREZZ_DEBUG";
const PATIENCE_VARIABLE: &str = "MEMREZZ_START_SECONDS";
const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);
const SHOWN_STDERR_BYTES: u64 = 4096;
const REBUILD: &str = "rebuild it with CC=memrezz-cc and CXX=memrezz-c++";

/// All that stays the same when a target is started again.
pub struct Launcher {
    pub target: Target,
    pub settings: Settings,
    pub input_file: InputFile,
    /// `None` for a target with MemRezz's runtime.
    pub afl_build: Option<AflBuild>,
    knowledge: File,
}

impl Launcher {
    pub fn new(target: &Target, settings: Settings, knowledge: File) -> Result<Self> {
        let foreign = std::fs::read(&target.program).ok().filter(|file| is_foreign(target, file));
        let shown = target.program.display();
        let recognize = |file: Vec<u8>| {
            AflBuild::recognize(&file, &knowledge)?.with_context(|| {
                format!(
                    "the target {shown} is not instrumented; {REBUILD}, or add -Q to emulate it"
                )
            })
        };
        let afl_build = foreign.map(recognize).transpose()?;
        let input_file = InputFile::for_target(target)?;
        Ok(Self { target: target.clone(), settings, input_file, afl_build, knowledge })
    }

    pub fn launch(&mut self, channel: &mut Shared<Channel>) -> Result<Server> {
        channel.hello.version = 0;
        channel.hello.dictionary.clear();
        channel.hello.site_ranges.clear();
        channel.setup.version = memrezz_abi::VERSION;
        channel.setup.executor = self.settings.executor as u32;
        channel.setup.memory_limit = self.settings.memory_limit;
        let stdin = self.input_file.prepare(&mut channel.setup)?;
        let stderr = File::from(memfd_create(c"memrezz-stderr", MFdFlags::MFD_CLOEXEC)?);

        let mut command = self.command(&stdin, &stderr)?;
        if let Some(build) = &mut self.afl_build {
            build.prepare(&mut command, &self.settings, &stdin)?;
        }
        let program = self.target.program.display();
        let mut server =
            Server::spawn(command, channel.file(), &self.knowledge).with_context(|| {
                format!("cannot start the target {program}; check that it runs by hand")
            })?;
        let how = match self.target.is_emulated() {
            true => "under `memrezz emulate`",
            false => "by hand and was built with memrezz-cc",
        };
        let patience = start_patience();
        match await_hello(&mut server, patience) {
            Reply::Word(word) if let Some(build) = &mut self.afl_build => {
                build.greet(word, &mut server, channel).and(Ok(server))
            }
            Reply::Word(_) if channel.hello.version == memrezz_abi::VERSION => Ok(server),
            Reply::Word(_) => {
                bail!("the target {program} was not built by this version of MemRezz; {REBUILD}")
            }
            Reply::NotYet if stop::is_interrupted() => bail!(Stopped),
            Reply::NotYet => bail!(
                "the target {program} hangs at start: it was not ready within {} s; check that it \
                 runs by hand, or raise {PATIENCE_VARIABLE}{}",
                patience.as_secs(),
                last_words(&stderr)
            ),
            Reply::Gone => bail!(
                "the target {program} died at start ({}); check that it runs {how}{}",
                server.stop().map_or("status unknown".to_owned(), |status| status.to_string()),
                last_words(&stderr)
            ),
        }
    }

    fn command(&self, stdin: &File, stderr: &File) -> Result<Command> {
        let mut command = self.target.command(self.input_file.path());
        command.env(OsStr::from_bytes(CHANNEL_VARIABLE.to_bytes()), "1");
        // Otherwise every new worker would resolve the same symbols again.
        command.env("LD_BIND_NOW", "1");
        command.env(OPTIONS_VARIABLE, runtime_options(&["symbolize=0"])).stdin(stdin.try_clone()?);
        if let Some(output) = &self.settings.output {
            command
                .env(DEBUG_VARIABLE, "1")
                .stdout(output.try_clone()?)
                .stderr(output.try_clone()?);
        } else if std::env::var_os(DEBUG_VARIABLE).is_none() {
            // Only MemRezz's runtime stops using stderr once it has started.
            let stderr =
                if self.afl_build.is_some() { Stdio::null() } else { stderr.try_clone()?.into() };
            command.stdout(Stdio::null()).stderr(stderr);
        }
        Ok(command)
    }
}

pub fn start_patience() -> Duration {
    let seconds = std::env::var(PATIENCE_VARIABLE).ok().and_then(|text| text.parse().ok());
    seconds.map_or(DEFAULT_PATIENCE, Duration::from_secs)
}

pub fn await_hello(server: &mut Server, patience: Duration) -> Reply {
    let started = Instant::now();
    loop {
        match server.reply(stop::LATENCY) {
            Reply::NotYet if started.elapsed() < patience && !stop::is_interrupted() => {}
            reply => return reply,
        }
    }
}

pub fn last_words(stderr: &File) -> String {
    let len = stderr.metadata().map_or(0, |metadata| metadata.len());
    let mut bytes = vec![0; len.min(SHOWN_STDERR_BYTES) as usize];
    match stderr.read_exact_at(&mut bytes, len.saturating_sub(SHOWN_STDERR_BYTES)) {
        Ok(()) if len > 0 => {
            format!(". It printed:\n{}", printable(String::from_utf8_lossy(&bytes).trim_end()))
        }
        _ => String::new(),
    }
}
