//! Runs an input in an ordinary new process, which has a new nonce and no history.

use crate::report::Report;
use crate::target::{OPTIONS_VARIABLE, Target, runtime_options};
use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// The report comes last, so of a flood on stderr only the end is read.
const STDERR_TAIL_BYTES: u64 = 1 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// The report of the crash that `input` causes, or `None` if it causes none within `patience`.
pub fn confirm(target: &Target, input: &[u8], patience: Duration) -> Result<Option<Report>> {
    let folder = tempfile::Builder::new().prefix("memrezz-").tempdir();
    let folder = folder.context("cannot create a temporary folder; check TMPDIR")?;
    // The name is kept because some targets go by its extension.
    let name = target.input_file.as_deref().and_then(Path::file_name).unwrap_or("input".as_ref());
    let path = target.fixed_input_file().map_or_else(|| folder.path().join(name), Path::to_owned);
    fs::write(&path, input).with_context(|| format!("cannot write {}", path.display()))?;

    let mut stderr = tempfile::tempfile_in(&folder)?;
    let child = target
        .command(&path)
        .env(OPTIONS_VARIABLE, runtime_options(&[]))
        .stdin(if target.reads_stdin() { File::open(&path)?.into() } else { Stdio::null() })
        .stdout(Stdio::null())
        .stderr(stderr.try_clone()?)
        .spawn()
        .with_context(|| format!("cannot start {}", target.program.display()))?;
    let status = finish(child, patience)?;
    if status.is_some_and(|status| status.success()) {
        return Ok(None);
    }
    let signal = status.and_then(|status| status.signal()).filter(|&n| n != Signal::SIGKILL as i32);
    Ok(Report::parse(&read_tail(&mut stderr)?).or(signal.map(Report::of_signal)))
}

/// Waits for `child`, then ends whatever is left of its process group. `None` is a time-out.
fn finish(mut child: Child, patience: Duration) -> Result<Option<ExitStatus>> {
    let started = Instant::now();
    let mut status = child.try_wait()?;
    while status.is_none() && started.elapsed() < patience {
        std::thread::sleep(POLL_INTERVAL);
        status = child.try_wait()?;
    }
    // It fails when the group is already empty.
    let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
    let _ = child.kill();
    child.wait()?;
    Ok(status)
}

fn read_tail(file: &mut File) -> Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(STDERR_TAIL_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(STDERR_TAIL_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn confirm_script(script: &str, input: &str) -> Option<Report> {
        let target = Target::new(&["sh", "-c", script]).unwrap();
        confirm(&target, input.as_bytes(), Duration::from_secs(1)).unwrap()
    }

    #[test]
    fn a_report_counts_only_when_the_run_fails() {
        let report = "==1==ERROR: MemRezz: double-free on 0x10\n";
        assert_eq!(confirm_script("cat >&2; exit 1", report).unwrap().kind, "double-free");
        assert!(confirm_script("cat @@ >&2", report).is_none());
    }

    #[test]
    fn a_fatal_signal_is_a_crash_but_an_exit_or_a_hang_is_not() {
        assert_eq!(confirm_script("kill -TRAP $$", "").unwrap().kind, "TRAP");
        assert!(confirm_script("exit 1", "").is_none());
        assert!(confirm_script("sleep 100", "").is_none());
    }
}
