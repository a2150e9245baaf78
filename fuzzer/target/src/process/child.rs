//! Sees a run's process to its end, within the limits on its time and its memory.

use crate::memory::{MemoryLimit, resident_bytes};
use crate::stop::Stopped;
use crate::verdict::{End, EvidenceFile};
use anyhow::{Result, bail};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, getpgid};
use std::io::Read;
use std::os::fd::AsFd;
use std::process::{Child, ChildStderr};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// A report comes last, so of a flood on stderr only the end is kept.
const STDERR_TAIL_BYTES: usize = 1 << 20;
const LONGEST_WAIT: Duration = Duration::from_millis(10);
const SHORTEST_WAIT: Duration = Duration::from_micros(50);
/// As in a campaign, start-up is no part of a run's time, but has this much.
const START_PATIENCE: Duration = Duration::from_secs(10);
/// For the processes that outlive the first, as that of a daemon does.
const CHILD_PATIENCE: Duration = Duration::from_millis(200);

pub struct Limits<'a> {
    pub timeout: Duration,
    pub memory: MemoryLimit,
    pub must_stop: &'a dyn Fn() -> bool,
}

pub struct Process {
    child: Child,
    /// `None` once it has been closed.
    stderr: Option<ChildStderr>,
    tail: Vec<u8>,
    pause: Duration,
}

impl Process {
    pub fn new(mut child: Child) -> Self {
        Self { stderr: child.stderr.take(), child, tail: Vec::new(), pause: SHORTEST_WAIT }
    }

    /// Returns how it ended, and the end of its stderr. Nothing is left of its group.
    pub fn finish(mut self, limits: &Limits, evidence: &EvidenceFile) -> Result<(End, String)> {
        let cut_short = self.wait(limits, evidence);
        match cut_short {
            Ok(Some(_)) => evidence.sample(self.program(evidence), || !self.is_running()),
            Ok(None) => {
                let ended = Instant::now();
                while evidence.is_in_use() && ended.elapsed() < CHILD_PATIENCE {
                    self.rest();
                }
            }
            Err(_) => {}
        }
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
        Ok((cut_short?.unwrap_or(status.into()), String::from_utf8_lossy(&self.tail).into_owned()))
    }

    /// Returns the limit that it has passed, or `None` if it has ended by itself.
    fn wait(&mut self, limits: &Limits, evidence: &EvidenceFile) -> Result<Option<End>> {
        let (started, mut ready) = (Instant::now(), None);
        let is_starting = || {
            let evidence = evidence.get();
            evidence.process.load(Relaxed) != 0 && evidence.is_ready.load(Relaxed) == 0
        };
        while self.is_running() {
            if (limits.must_stop)() {
                bail!(Stopped);
            }
            let resident = resident_bytes(self.program(evidence));
            if ready.is_none() || is_starting() && started.elapsed() < START_PATIENCE {
                ready = Some((Instant::now(), resident));
            }
            let (since, at_start) = ready.unwrap_or((started, 0));
            if since.elapsed() >= limits.timeout {
                return Ok(Some(End::Overdue));
            }
            if limits.memory.is_passed_by(resident.saturating_sub(at_start)) {
                return Ok(Some(End::Oversized));
            }
            self.rest();
        }
        Ok(None)
    }

    fn rest(&mut self) {
        if self.stderr.is_some() {
            self.read(LONGEST_WAIT);
        } else {
            // A process that has closed its stderr is usually about to end.
            std::thread::sleep(self.pause);
            self.pause = LONGEST_WAIT.min(2 * self.pause);
        }
    }

    /// The process with the runtime, which a script may have started, or else the first.
    fn program(&self, evidence: &EvidenceFile) -> Pid {
        let named = i32::try_from(evidence.get().process.load(Relaxed)).ok().filter(|&id| id > 0);
        // The number comes from the target, so it counts only within the target's group.
        let is_own = |process: &Pid| getpgid(Some(*process)) == Ok(self.pid());
        named.map(Pid::from_raw).filter(is_own).unwrap_or(self.pid())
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

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }
}
