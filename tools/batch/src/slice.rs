//! One run of `memrezz-fuzz` on one harness.

use crate::harness::Harness;
use crate::shares::Turn;
use anyhow::{Context, Result};
use memrezz_output::{Instance, Output};
use memrezz_target::stop;
use memrezz_target::terminal::shown;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const FUZZER: &str = "memrezz-fuzz";

/// An input of the queue is run twice, alone, and perhaps logged.
const RUNS_TO_LOAD: u64 = 8;

pub struct Slice {
    fuzzer: Child,
    /// Its stdout and its stderr.
    logs: [File; 2],
    instance: Instance,
    earlier_finds: u64,
    started: Instant,
    is_told_to_stop: bool,
}

pub struct End {
    pub printed: String,
    /// Or why it could not run.
    pub finds_per_second: Result<f64, String>,
}

impl Slice {
    pub fn start(
        harness: &Harness,
        turn: &Turn,
        changed: Option<&str>,
        output: &Output,
    ) -> Result<Self> {
        let (program, instance) =
            (std::env::current_exe()?.with_file_name(FUZZER), output.instance(&harness.name));
        let (logs, earlier_finds) =
            ([tempfile::tempfile()?, tempfile::tempfile()?], finds(&instance));
        let seeds = harness.seeds.iter().filter(|_| turn.is_first);
        let fuzzer = Command::new(&program)
            .args(["--resume", "--apart", &format!("-S{}", harness.name)])
            .args([format!("-V{}", turn.seconds), format!("-j{}", turn.cores)])
            .args(seeds.flat_map(|path| ["-i".as_ref(), path.as_os_str()]))
            .args(&harness.settings.flags)
            .args(harness.settings.max_len.map(|bytes| format!("-G{bytes}")))
            .args(changed.map(|revision| format!("--changed={revision}")))
            .arg(OsString::from_iter(["-o=".as_ref(), output.path().as_os_str()]))
            .arg("--")
            .arg(&harness.program)
            .envs(&harness.settings.variables)
            .stdin(Stdio::null())
            .stdout(logs[0].try_clone()?)
            .stderr(logs[1].try_clone()?)
            .spawn()
            .with_context(|| format!("cannot start {}", shown(&program)))?;
        Ok(Self {
            fuzzer,
            logs,
            instance,
            earlier_finds,
            started: Instant::now(),
            is_told_to_stop: false,
        })
    }

    pub fn poll(&mut self) -> Result<Option<End>> {
        let Some(status) = self.fuzzer.try_wait()? else {
            if stop::is_requested() {
                self.tell_to_stop();
            }
            return Ok(None);
        };
        let [printed, complaint] = self.logs.each_mut().map(|log| {
            let mut bytes = Vec::new();
            log.rewind().and_then(|()| log.read_to_end(&mut bytes))?;
            std::io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
        });
        let printed = printed?.replace("resume with `-i -`", "run the batch again");
        let complaint = complaint?.replace(&format!("{FUZZER}: "), "");
        let found = finds(&self.instance).saturating_sub(self.earlier_finds) as f64;
        Ok(Some(match status.code() {
            Some(0 | 1) => End {
                printed: printed + &complaint,
                finds_per_second: Ok(found / self.started.elapsed().as_secs_f64()),
            },
            Some(_) => End { printed, finds_per_second: Err(complaint.trim().to_owned()) },
            None => {
                End { printed, finds_per_second: Err(format!("the fuzzer ended with {status}")) }
            }
        }))
    }

    fn tell_to_stop(&mut self) {
        if !std::mem::replace(&mut self.is_told_to_stop, true) {
            // It has not been waited for, so the number is still its own.
            let _ = kill(Pid::from_raw(self.fuzzer.id() as i32), Signal::SIGTERM);
        }
    }
}

impl Drop for Slice {
    fn drop(&mut self) {
        if matches!(self.fuzzer.try_wait(), Ok(None)) {
            self.tell_to_stop();
            let _ = self.fuzzer.wait();
        }
    }
}

fn finds(instance: &Instance) -> u64 {
    instance.status().map_or(0, |status| status.figures.edge_finds + status.figures.crashes)
}

/// About how long a slice takes to run its queue again.
pub fn loading_time(instance: &Instance) -> Duration {
    let figures = instance.status().map(|status| status.figures).unwrap_or_default();
    Duration::from_millis(1000 * RUNS_TO_LOAD * figures.corpus / figures.runs_per_second.max(1))
}
