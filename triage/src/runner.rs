//! Runs an input in an ordinary new process, which has a new nonce and no history.

use crate::report::Report;
use crate::target::{Target, report_variables};
use crate::warden::private_folder;
use anyhow::{Context, Result, bail};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ChildStderr, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// The report comes last, so of a flood on stderr only the end is kept.
const STDERR_TAIL_BYTES: usize = 1 << 20;
const LONGEST_WAIT: Duration = Duration::from_millis(10);
const SHORTEST_WAIT: Duration = Duration::from_micros(50);
/// On top of the time-out: symbolizing a large program is slow.
const SYMBOLIZER_PATIENCE: Duration = Duration::from_secs(20);
/// A crash that depends on chance gets this many runs to show itself.
pub const ATTEMPTS: usize = 3;
/// The status with which the loader, or a shell, gives up.
const CANNOT_EXECUTE: i32 = 127;

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub target: &'a Target,
    pub timeout: Duration,
    /// Once it holds, runs are ended and fail with [`Stopped`].
    pub must_stop: &'a (dyn Fn() -> bool + Sync),
}

/// How a run ended. `C` is what is known about a crash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending<C> {
    /// With any exit status: parsers fail on bad input all the time.
    Exited,
    Crashed(C),
    TimedOut,
    /// By others, as when the system runs out of memory.
    Killed,
}

#[derive(Debug)]
pub struct Stopped;

impl std::fmt::Display for Stopped {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("interrupted")
    }
}

impl std::error::Error for Stopped {}

impl Runner<'_> {
    /// The symbolized report of the crash that `input` causes in one of a few runs.
    pub fn confirm(&self, input: &[u8]) -> Result<Option<Report>> {
        for _ in 0..ATTEMPTS {
            match self.execute(input, true)? {
                Ending::Crashed(report) => return Ok(Some(report)),
                Ending::Exited => {}
                Ending::TimedOut | Ending::Killed => break,
            }
        }
        Ok(None)
    }

    /// Tens of times as fast as [`Self::confirm`] on a crash, whose frames stay bare addresses.
    pub fn run(&self, input: &[u8]) -> Result<Ending<Report>> {
        self.execute(input, false)
    }

    fn execute(&self, input: &[u8], symbolizes: bool) -> Result<Ending<Report>> {
        if (self.must_stop)() {
            bail!(Stopped);
        }
        let (target, program) = (self.target, self.target.program.display());
        // The target gets a copy, since it may change or remove what it reads.
        let folder = private_folder()?;
        let private = || folder.path().join(target.input_name());
        let path = target.fixed_input_file().map_or_else(private, Path::to_owned);
        fs::write(&path, input).with_context(|| format!("cannot write {}", path.display()))?;

        let child = target
            .command(&path)
            .envs(report_variables(symbolizes))
            .stdin(if target.reads_stdin() { File::open(&path)?.into() } else { Stdio::null() })
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {program}; check that it runs by hand"))?;
        let patience = self.timeout + if symbolizes { SYMBOLIZER_PATIENCE } else { Duration::ZERO };
        let mut process = Process::new(child);
        let has_ended = process.wait(patience, self.must_stop);
        let (status, stderr) = process.end()?;
        if !has_ended && (self.must_stop)() {
            bail!(Stopped);
        }
        if status.code() == Some(CANNOT_EXECUTE) && stderr.contains("error while loading shared") {
            bail!("cannot start {program}; check LD_LIBRARY_PATH. It printed: {}", stderr.trim());
        }
        Ok(ending(has_ended.then_some(status), &stderr))
    }
}

/// A run without a status was overdue.
fn ending(status: Option<ExitStatus>, stderr: &str) -> Ending<Report> {
    if status.is_some_and(|status| status.success()) {
        return Ending::Exited;
    }
    match (Report::parse(stderr), status.map(|status| status.signal())) {
        (Some(report), _) => Ending::Crashed(report),
        (None, None) => Ending::TimedOut,
        (None, Some(None)) => Ending::Exited,
        (None, Some(Some(signal))) if signal == Signal::SIGKILL as i32 => Ending::Killed,
        (None, Some(Some(signal))) => Ending::Crashed(Report::of_signal(signal)),
    }
}

struct Process {
    child: Child,
    /// `None` once it has been closed.
    stderr: Option<ChildStderr>,
    tail: Vec<u8>,
}

impl Process {
    fn new(mut child: Child) -> Self {
        Self { stderr: child.stderr.take(), child, tail: Vec::new() }
    }

    /// Returns whether the process ended by itself.
    fn wait(&mut self, patience: Duration, must_stop: &dyn Fn() -> bool) -> bool {
        let (started, mut pause) = (Instant::now(), SHORTEST_WAIT);
        while self.is_running() {
            if started.elapsed() >= patience || must_stop() {
                return false;
            }
            if self.stderr.is_some() {
                self.read(LONGEST_WAIT);
            } else {
                // A process that has closed its stderr is usually about to end.
                std::thread::sleep(pause);
                pause = LONGEST_WAIT.min(2 * pause);
            }
        }
        true
    }

    /// Leaves the process unreaped, so that the number of its group stays its own.
    fn is_running(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(self.pid()), flags) == Ok(WaitStatus::StillAlive)
    }

    /// Returns how many bytes came.
    fn read(&mut self, patience: Duration) -> usize {
        let Some(stderr) = &mut self.stderr else { return 0 };
        let mut pipes = [PollFd::new(stderr.as_fd(), PollFlags::POLLIN)];
        if ppoll(&mut pipes, Some(patience.into()), None) != Ok(1) {
            return 0;
        }
        let mut chunk = [0; 1 << 14];
        let count = stderr.read(&mut chunk).unwrap_or(0);
        if count == 0 {
            self.stderr = None;
        }
        self.tail.extend_from_slice(&chunk[..count]);
        if self.tail.len() > 2 * STDERR_TAIL_BYTES {
            self.tail.drain(..STDERR_TAIL_BYTES);
        }
        count
    }

    /// Ends whatever is left of the process group.
    fn end(mut self) -> Result<(ExitStatus, String)> {
        let _ = killpg(self.pid(), Signal::SIGKILL);
        let _ = self.child.kill();
        let status = self.child.wait()?;
        // A child that has left the group could go on writing for ever.
        let mut left = STDERR_TAIL_BYTES;
        while left > 0
            && let count @ 1.. = self.read(Duration::ZERO)
        {
            left = left.saturating_sub(count);
        }
        Ok((status, String::from_utf8_lossy(&self.tail).into_owned()))
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPORT: &str = "==1==ERROR: MemRezz: double-free on 0x10\n";

    fn run_script(script: &str, seconds: u64) -> Ending<Report> {
        let target = &Target::new(&["sh", "-c", script]).unwrap();
        let runner = Runner { target, timeout: Duration::from_secs(seconds), must_stop: &|| false };
        runner.run(REPORT.as_bytes()).unwrap()
    }

    fn kind(script: &str) -> String {
        let Ending::Crashed(report) = run_script(script, 60) else { panic!("no crash") };
        report.kind
    }

    #[test]
    fn a_report_counts_only_when_the_run_fails() {
        assert_eq!(kind("cat >&2; exit 1"), "double-free");
        assert_eq!(run_script("cat @@ >&2", 60), Ending::Exited);
    }

    #[test]
    fn a_report_is_found_after_a_flood() {
        assert_eq!(kind("head -c 9000000 /dev/zero >&2; cat >&2; exit 1"), "double-free");
    }

    #[test]
    fn a_fatal_signal_is_a_crash_but_an_exit_or_a_hang_is_not() {
        assert_eq!(kind("kill -TRAP $$"), "TRAP");
        assert_eq!(run_script("exit 1", 60), Ending::Exited);
        assert_eq!(run_script("kill -KILL $$", 60), Ending::Killed);
        assert_eq!(run_script("sleep 100", 1), Ending::TimedOut);
    }
}
