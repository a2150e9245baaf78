//! Starting other programs: in a known environment, on a chosen core, for a limited time.

use crate::files;
use anyhow::{Context, Result, bail, ensure};
use memrezz_target::cores;
use memrezz_target::stop::{self, Stopped};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};
use wait4::Wait4;
use which::{which, which_in};

/// A command that inherits no `CFLAGS`, `ASAN_OPTIONS` or the like, which no cache key would see.
pub fn clean_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::null());
    for name in ["PATH", "HOME", "TMPDIR", "XDG_CACHE_HOME"] {
        command.envs(env::var_os(name).map(|value| (name, value)));
    }
    command
}

/// Finds a program by its path, or else next to this executable, or else in `PATH`.
pub fn find_program(name: &str) -> Result<PathBuf> {
    let found = which_in(name, env::current_exe()?.parent(), ".").or_else(|_| which(name));
    let found = found.with_context(|| format!("cannot find `{name}`; build or install it"))?;
    Ok(std::path::absolute(found)?)
}

/// Sends both outputs of `command` to a new file.
pub fn log_to(command: &mut Command, log: &Path) -> Result<()> {
    let file = File::create(log).with_context(|| format!("cannot create {}", log.display()))?;
    command.stdout(file.try_clone()?).stderr(file);
    Ok(())
}

pub fn log_tail(log: &Path) -> String {
    let text = files::read_text(log).unwrap_or_default();
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(15)..].join("\n")
}

/// Runs `command` to a successful end, and returns the CPU seconds of it and its children.
pub fn run_logged(command: &mut Command, log: &Path) -> Result<f64> {
    log_to(command, log)?;
    let ended = spawn(command)?.wait4()?;
    if !ended.status.success() {
        bail!("{}; the end of {}:\n{}", ended.status, log.display(), log_tail(log));
    }
    Ok((ended.rusage.utime + ended.rusage.stime).as_secs_f64())
}

/// A shell script that stops at its first failing command.
pub fn script(text: &str, folder: &Path, jobs: usize) -> Command {
    let mut command = clean_command("sh");
    command.args(["-euxc", text]).current_dir(folder);
    command.env("MAKEFLAGS", format!("-j{jobs}")).env("CTEST_PARALLEL_LEVEL", jobs.to_string());
    command
}

fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))
}

/// A child process that is ended when dropped.
pub struct Running {
    child: Child,
}

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        Ok(Self { child: spawn(command)? })
    }

    /// Starts `command` so that it and all its children stay on `core`.
    pub fn start_on(core: usize, command: &mut Command) -> Result<Self> {
        let before = cores::allowed();
        cores::bind_to(&[core]).with_context(|| format!("cannot use core {core}"))?;
        let running = Self::start(command);
        cores::bind_to(&before)?;
        running
    }

    /// It ends by itself if this process is killed.
    pub fn busy_loop_on(core: usize) -> Result<Self> {
        let script = "while kill -0 $PPID; do :; done 2>/dev/null";
        Self::start_on(core, clean_command("sh").args(["-c", script]))
    }

    pub fn id(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// The exit status, or `None` if the process still runs after `limit`. An interruption is an
    /// error, since what it cut short must not count.
    pub fn wait_for(&mut self, limit: Duration) -> Result<Option<ExitStatus>> {
        let status = self.wait_until(|waited| waited >= limit || stop::is_requested())?;
        ensure!(!stop::is_requested(), Stopped);
        Ok(status)
    }

    fn wait_until(&mut self, gives_up: impl Fn(Duration) -> bool) -> Result<Option<ExitStatus>> {
        let start = Instant::now();
        loop {
            let status = self.child.try_wait()?;
            if status.is_some() || gives_up(start.elapsed()) {
                return Ok(status);
            }
            // A twentieth of the time so far: prompt for short runs, and quiet during long ones.
            let pause = start.elapsed() / 20;
            thread::sleep(pause.clamp(Duration::from_micros(200), Duration::from_millis(5)));
        }
    }

    /// Asks the process to end, so that a fuzzer can stop its target, and then insists.
    pub fn stop(&mut self) -> Result<ExitStatus> {
        if self.child.try_wait()?.is_none() {
            kill(self.id(), Signal::SIGINT)?;
            if self.wait_until(|waited| waited >= Duration::from_secs(5))?.is_none() {
                self.child.kill()?;
            }
        }
        Ok(self.child.wait()?)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It can only fail if the process is already gone.
        let _ = self.stop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pinned_child_sees_one_core_and_the_parent_keeps_all() {
        let before = cores::allowed();
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = clean_command("nproc");
        log_to(&mut command, log.path()).unwrap();
        let mut running = Running::start_on(before[0], &mut command).unwrap();
        running.wait_for(Duration::from_secs(30)).unwrap();
        assert_eq!(log_tail(log.path()), "1");
        assert_eq!(cores::allowed(), before);
    }

    #[test]
    fn a_failing_script_stops_and_shows_its_output() {
        let folder = tempfile::tempdir().unwrap();
        let mut command = script("echo reason; false; touch after", folder.path(), 1);
        let error = run_logged(&mut command, &folder.path().join("log")).unwrap_err();
        assert!(error.to_string().contains("\nreason\n"), "{error}");
        assert!(!folder.path().join("after").exists());
    }
}
