//! Starts a target, and explains why when that fails.

use super::afl_build::{AflBuild, SANITIZER_OPTIONS};
use super::heap_size::HeapSize;
use super::input_file::InputFile;
use super::interface::ExecutorKind;
use super::server::{Reply, Server};
use super::shared::Shared;
use crate::foreign::{binds_early, error_statuses, is_foreign};
use crate::sanitizers::with_defaults;
use crate::stop::{self, Stopped};
use crate::target::{OPTIONS_VARIABLE, Target, os_name};
use crate::terminal::printable;
use crate::verdict::{EvidenceFile, Report, symbolize};
use anyhow::{Context, Result, bail};
use memrezz_abi::channel::{CHANNEL_VARIABLE, Channel, start};
use memrezz_abi::deep::Checks;
use memrezz_abi::libfuzzer::OUTPUT_VARIABLE;
use memrezz_abi::seen::SeenFeatures;
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// With this variable set, the runtime leaves the program's stdout and stderr alone.
const DEBUG_VARIABLE: &str = "MEMREZZ_DEBUG";
const PATIENCE_VARIABLE: &str = "MEMREZZ_START_SECONDS";
const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);
const SHOWN_STDERR_BYTES: u64 = 4096;
const REBUILD: &str = "rebuild it with CC=memrezz-cc and CXX=memrezz-c++";

/// All that is kept when a target is started again.
pub struct Launcher {
    pub target: Target,
    pub kind: ExecutorKind,
    pub heap: HeapSize,
    pub input_file: InputFile,
    /// `None` for a target with MemRezz's runtime.
    pub afl_build: Option<AflBuild>,
    pub evidence: EvidenceFile,
    binds_early: bool,
    seen: File,
    output: Option<File>,
}

impl Launcher {
    pub fn new(
        target: &Target,
        kind: ExecutorKind,
        seen: &Shared<SeenFeatures>,
        output: Option<File>,
    ) -> Result<Self> {
        Target::check_descriptor_limit()?;
        let program = std::fs::read(&target.program).unwrap_or_default();
        let foreign = is_foreign(target, &program).then_some(&program[..]);
        let shown = target.program.display();
        let recognize = |file| {
            AflBuild::recognize(file, seen)?.with_context(|| {
                format!(
                    "the target {shown} is not instrumented; {REBUILD}, or add -Q to emulate it"
                )
            })
        };
        let afl_build = foreign.map(recognize).transpose()?;
        Ok(Self {
            target: Target {
                error_statuses: foreign.map_or(&[], error_statuses),
                ..target.clone()
            },
            kind,
            heap: HeapSize::default(),
            input_file: InputFile::for_target(target)?,
            evidence: EvidenceFile::new()?,
            binds_early: (foreign.is_some() || target.is_emulated()) && binds_early(&program),
            afl_build,
            seen: seen.file().try_clone()?,
            output,
        })
    }

    /// Start-up too may need more than the heap's present size.
    pub fn launch(&mut self, channel: &mut Shared<Channel>, start: u32) -> Result<Server> {
        channel.setup.start = start;
        loop {
            match self.launch_once(channel) {
                Err(_) if start == start::USUAL && self.grows_heap(channel) => {}
                launched => return launched,
            }
        }
    }

    /// Whether the target has asked for a larger heap, and gets one at its next launch.
    pub fn grows_heap(&mut self, channel: &Channel) -> bool {
        channel.progress.needs_larger_heap.load(Relaxed) != 0 && self.heap.grow()
    }

    fn launch_once(&mut self, channel: &mut Shared<Channel>) -> Result<Server> {
        channel.progress.needs_larger_heap.store(0, Relaxed);
        channel.setup.heap_gib = self.heap.gib();
        if channel.setup.start == start::USUAL {
            (channel.hello.version, channel.hello.can_start_late) = (0, 0);
            channel.hello.dictionary.clear();
            channel.hello.modules.clear();
        }
        channel.setup.version = memrezz_abi::VERSION;
        channel.setup.executor = self.kind as u32;
        self.evidence.take();
        self.evidence.remove_created_files();
        let stdin = self.input_file.prepare(&mut channel.setup)?;
        let stderr = File::from(memfd_create(c"memrezz-stderr", MFdFlags::MFD_CLOEXEC)?);

        let mut command = self.command(&stdin, &stderr)?;
        if let Some(build) = &mut self.afl_build {
            build.prepare(&mut command, self.kind, &stdin)?;
        }
        let program = self.target.program.display();
        let mut server = Server::spawn(command, channel.file(), &self.seen).with_context(|| {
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
                "the target {program} died at start ({}); check that it runs {how}{}{}",
                server.stop().map_or("status unknown".to_owned(), |status| status.to_string()),
                last_words(&stderr),
                last_report(&mut self.evidence)
            ),
        }
    }

    fn command(&self, stdin: &File, stderr: &File) -> Result<Command> {
        let mut command = self.target.command(self.input_file.path());
        let mut variables = self.target.report_variables(&self.evidence, Checks::NONE);
        let sanitizers = ["ASAN_OPTIONS", "MSAN_OPTIONS", "UBSAN_OPTIONS"];
        if self.afl_build.is_some() {
            variables = with_defaults(variables, &sanitizers, SANITIZER_OPTIONS);
            variables = with_defaults(variables, &["ASAN_OPTIONS"], "detect_leaks=0");
        } else {
            // A run that only exits would not be looked at.
            variables = with_defaults(variables, &["UBSAN_OPTIONS"], "abort_on_error=1");
            // Enough to tell leaks apart. A replay gets the whole stack.
            variables = with_defaults(variables, &[OPTIONS_VARIABLE], "malloc_context_size=4");
        }
        command.envs(variables).env(os_name(CHANNEL_VARIABLE), "1").stdin(stdin.try_clone()?);
        command.envs(self.binds_early.then_some(("LD_BIND_NOW", "1")));
        if let Some(output) = &self.output {
            command
                .env(DEBUG_VARIABLE, "1")
                .stdout(output.try_clone()?)
                .stderr(output.try_clone()?);
        } else if self.target.shows_output.contains(&true) {
            let [stdout, stderr] = self
                .target
                .shows_output
                .map(|it| if it { Stdio::inherit() } else { Stdio::null() });
            command.env(os_name(OUTPUT_VARIABLE), "1").stdout(stdout).stderr(stderr);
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

/// Of a target that has died at start.
pub fn last_report(evidence: &mut EvidenceFile) -> String {
    let recorded = evidence.take();
    let report = Report::parse(&(recorded.logs + &recorded.text));
    report
        .map_or(String::new(), |bare| format!("\n{}", symbolize(&bare, &stop::is_interrupted).text))
}

pub fn last_words(stderr: &File) -> String {
    match tail(stderr, SHOWN_STDERR_BYTES).unwrap_or_default().trim_end() {
        "" => String::new(),
        words => format!(". It printed:\n{}", printable(words)),
    }
}

pub fn tail(file: &File, bytes: u64) -> std::io::Result<String> {
    let len = file.metadata()?.len();
    let mut tail = vec![0; len.min(bytes) as usize];
    let count = file.read_at(&mut tail, len.saturating_sub(bytes))?;
    Ok(String::from_utf8_lossy(&tail[..count]).into_owned())
}
