//! The fuzzer's end of [`memrezz_abi::companion`]: runs inputs in a build with another sanitizer.

use super::failed_run::FailedRun;
use super::input_file::{InputFile, refill};
use super::launch::{await_hello, last_report, last_words, start_patience, tail};
use super::server::{Reply, Server};
use crate::foreign::{binds_early, has_engine, preload, standalone};
use crate::loaded;
use crate::sanitizers::{Sanitizer, with_defaults};
use crate::stop::{self, Stopped};
use crate::target::Target;
use crate::verdict::{End, EvidenceFile, Facts, judge};
use anyhow::{Context, Result, bail};
use memrezz_abi::companion::{CONTROL_FD, INPUT_FD, LIBRARY_FD, LIBRARY_PATH, Plan, STATUS_FD};
use memrezz_abi::deep::Checks;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::Signal;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// A persistent worker is replaced after this many runs, before its leaks and state pile up.
const RUNS_PER_WORKER: i32 = 10_000;
/// The report comes last, so of a flood on stderr only the end is read.
const STDERR_TAIL_BYTES: u64 = 1 << 18;
/// A few frames tell leaks apart, and triage gets the rest. GCC's ASan objects to any preloaded library.
const ASAN_OPTIONS: &str = "malloc_context_size=4:verify_asan_link_order=0";
/// As in the target, so that both take the same path.
const ALLOCATOR_OPTIONS: &str = "allocator_may_return_null=1";

pub struct Companion {
    server: Server,
    setup: Setup,
    pub sanitizer: Option<Sanitizer>,
    pub timeouts: u64,
}

/// All that stays the same when a companion is started again.
struct Setup {
    target: Target,
    plan: Plan,
    library: File,
    /// A harness's input, or a program's stdin.
    input: File,
    input_file: InputFile,
    stderr: File,
    evidence: EvidenceFile,
}

impl Companion {
    /// `library` is the fork server. Unless `may_persist`, a harness gets a process for each run.
    pub fn start(target: &Target, library: &[u8], may_persist: bool) -> Result<Self> {
        let program = std::fs::read(&target.program)
            .with_context(|| format!("cannot read {}", target.program.display()))?;
        let find =
            |name| loaded::distance_from_entry(&program, name).filter(|_| has_engine(&program));
        let plan = Plan {
            test: find("LLVMFuzzerTestOneInput").unwrap_or(0),
            initialize: find("LLVMFuzzerInitialize").unwrap_or(0),
            runs_per_worker: if may_persist { RUNS_PER_WORKER } else { 1 },
        };
        // Without symbols, a harness runs through its engine's `main`, which takes a file.
        let mut target = standalone(target, &program);
        preload(&mut target, LIBRARY_PATH.into());
        target.variables.extend(binds_early(&program).then(|| ("LD_BIND_NOW", "1".into())));
        let memory_file = |name| memfd_create(name, MFdFlags::MFD_CLOEXEC).map(File::from);
        let mut setup = Setup {
            input_file: InputFile::for_target(&target)?,
            target,
            plan,
            library: memory_file(c"memrezz-companion-server")?,
            input: memory_file(c"memrezz-input")?,
            stderr: memory_file(c"memrezz-stderr")?,
            evidence: EvidenceFile::new()?,
        };
        setup.library.write_all(library)?;
        fcntl(&setup.stderr, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
        Ok(Self { server: setup.launch()?, setup, sanitizer: Sanitizer::of(&program), timeouts: 0 })
    }

    /// A run that takes longer than `timeout` shows nothing.
    pub fn run(&mut self, input: &[u8], timeout: Duration) -> Result<Option<FailedRun>> {
        // A persistent worker that died between runs has left an answer that nobody asked for.
        if !matches!(self.server.reply(Duration::ZERO), Reply::NotYet) {
            self.restart()?;
        }
        self.setup.deliver(input).context("cannot write a companion's input")?;
        self.setup.stderr.set_len(0)?;
        self.server.send(input.len() as u32);
        let deadline = Instant::now() + timeout;
        loop {
            let patience = deadline.saturating_duration_since(Instant::now());
            match self.server.reply(patience.min(stop::LATENCY)) {
                Reply::Word(status) => {
                    return self.crash(input, ExitStatus::from_raw(status as i32).into());
                }
                Reply::NotYet if stop::is_interrupted() => return Ok(None),
                Reply::NotYet if !patience.is_zero() => {}
                reply => {
                    self.timeouts += u64::from(matches!(reply, Reply::NotYet));
                    return self.restart().map(|()| None);
                }
            }
        }
    }

    pub fn target(&self) -> &Target {
        &self.setup.target
    }

    pub fn is_persistent(&self) -> bool {
        self.setup.plan.test != 0 && self.setup.plan.runs_per_worker > 1
    }

    pub fn loaded_files(&self) -> Vec<PathBuf> {
        loaded::files(self.server.pid())
    }

    fn restart(&mut self) -> Result<()> {
        self.server.kill();
        self.server = self.setup.launch()?;
        Ok(())
    }

    /// The target has the say on hangs and on memory.
    fn crash(&mut self, input: &[u8], end: End) -> Result<Option<FailedRun>> {
        let Setup { target, stderr, evidence, .. } = &mut self.setup;
        let (recorded, stderr) = (&evidence.take(), &tail(stderr, STDERR_TAIL_BYTES)?);
        let verdict =
            judge(&Facts { end, recorded, stderr, error_statuses: target.error_statuses })
                .with_context(|| format!("cannot run {}", target.program.display()))?;
        let signal = if let End::Signalled(signal) = end { signal } else { Signal::SIGABRT as i32 };
        Ok(verdict.crash().map(|report| FailedRun::new(input, report, signal)))
    }
}

impl Setup {
    fn launch(&mut self) -> Result<Server> {
        self.deliver(&[]).context("cannot write a companion's input")?;
        let mut command = self.target.command(self.input_file.path());
        let variables = self.target.report_variables(&self.evidence, Checks::NONE);
        let variables = with_defaults(variables, &["ASAN_OPTIONS"], ASAN_OPTIONS);
        command.envs(with_defaults(
            variables,
            &["ASAN_OPTIONS", "MSAN_OPTIONS"],
            ALLOCATOR_OPTIONS,
        ));
        let stdin =
            if self.target.reads_stdin() { self.input.try_clone()?.into() } else { Stdio::null() };
        command.stdin(stdin).stdout(Stdio::null()).stderr(self.stderr.try_clone()?);

        let program = self.target.program.display();
        let files = [(&self.input, INPUT_FD), (&self.library, LIBRARY_FD)];
        let mut server = Server::spawn_with(command, [CONTROL_FD, STATUS_FD], files)
            .with_context(|| format!("cannot start the companion {program}"))?;
        self.plan.words().into_iter().for_each(|word| _ = server.send(word));
        let fault = match await_hello(&mut server, start_patience()) {
            Reply::Word(_) => return Ok(server),
            Reply::NotYet if stop::is_interrupted() => bail!(Stopped),
            Reply::NotYet => "hangs",
            Reply::Gone => "died",
        };
        bail!(
            "the companion {program} {fault} at start; check that it runs by hand, and that it \
             links the C library dynamically{}{}",
            last_words(&self.stderr),
            last_report(&mut self.evidence)
        )
    }

    fn deliver(&mut self, input: &[u8]) -> std::io::Result<()> {
        if self.plan.test == 0 && !self.target.reads_stdin() {
            return std::fs::write(self.input_file.path(), input);
        }
        refill(&self.input, input)
    }
}
