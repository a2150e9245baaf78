//! Hands saved crashes to triage on another thread, and labels their files with the verdict.

use crate::events::{Event, Events};
use crate::minimizing::{Backlog, Minimizing};
use crate::options::Options;
use crate::output::field;
use crate::programs::{Programs, TARGET};
use crate::stamps::Stamps;
use crate::stop::{self, End};
use anyhow::{Context, Result};
use memrezz_abi::channel::KEY_FRAMES;
use memrezz_triage::{Bugs, Report, Runner, Stopped, Target, deciding_frames};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// When a campaign ends, crashes that would wait longer than this are left for a resume. One
/// that is being confirmed gets as long again.
const FINAL_PATIENCE: Duration = Duration::from_secs(5);
/// After Ctrl-C, even a run that is under way gets only this long.
const INTERRUPTED_PATIENCE: Duration = Duration::from_secs(1);

const UNCONFIRMED: &str = "unconfirmed";
const VAGUE: &str = "vague";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Unconfirmed,
    Confirmed,
    /// Confirmed, but so deep in a library that its key does not reach the target's own code.
    /// Every uncaught exception has the same key, for one.
    VagueKey,
}

impl Verdict {
    /// What a crash's file says. `None` if it has had no verdict.
    pub fn in_name(name: &str) -> Option<Self> {
        let has = |label| name.split(',').any(|part| part == label);
        match field(name, "bug") {
            Some(_) => Some(if has(VAGUE) { Self::VagueKey } else { Self::Confirmed }),
            None => has(UNCONFIRMED).then_some(Self::Unconfirmed),
        }
    }

    /// Of a confirmed crash: the name that it had before its verdict, and its bug.
    pub fn split_bug(name: &str) -> Option<(&str, &str)> {
        let (rest, id) = name.rsplit_once(",bug:")?;
        Some((rest.strip_suffix(&format!(",{VAGUE}")).unwrap_or(rest), id))
    }

    fn of(report: &Report) -> Self {
        let above_own = &report.frames[..deciding_frames(report).map_or(0, |count| count - 1)];
        let in_key = above_own.iter().filter(|frame| !frame.is_in_c_library());
        if in_key.count() < KEY_FRAMES { Self::Confirmed } else { Self::VagueKey }
    }
}

pub struct Crash {
    pub key: u64,
    /// The number of the one that crashed.
    pub program: usize,
    pub path: PathBuf,
}

pub struct Confirmer {
    crashes: Sender<Crash>,
    verdicts: Receiver<Result<(u64, Verdict)>>,
    end: End,
    thread: JoinHandle<()>,
    bugs: Bugs,
    minimizing: Minimizing,
}

impl Confirmer {
    /// The threads may use the cores that the caller may use now.
    pub fn start(options: &Options, programs: &Programs, events: &Events) -> Self {
        let minimizing = Minimizing::start(options, programs, events);
        let (stamps, programs) = (programs.stamps.clone(), programs.standalone.clone());
        let (bugs, end) = (Bugs::within(&options.output), End::default());
        let judge = Judge {
            programs,
            stamps,
            bugs: bugs.clone(),
            timeout: options.timeout.limit,
            stops_at_bug: options.until_bug,
            events: events.clone(),
            to_minimize: minimizing.backlog(),
            end: end.clone(),
            interrupted: OnceLock::new(),
        };
        let (crashes, inbox) = mpsc::channel();
        let (outbox, verdicts) = mpsc::channel();
        let thread = std::thread::spawn(move || judge.serve(&inbox, &outbox));
        Self { crashes, verdicts, end, thread, bugs, minimizing }
    }

    pub fn submit(&self, crash: Crash) {
        // If the thread has ended, the crash stays saved for a resume.
        let _ = self.crashes.send(crash);
    }

    /// Takes up the bugs that an earlier campaign had no time for.
    pub fn resume_minimizing(&self) {
        let backlog = self.minimizing.backlog();
        self.bugs.unminimized().into_iter().for_each(|id| backlog.add(id));
    }

    /// With the key of its crash.
    pub fn next_verdict(&self, waits: bool) -> Result<Option<(u64, Verdict)>> {
        if waits { self.verdicts.recv().ok() } else { self.verdicts.try_recv().ok() }.transpose()
    }

    /// The campaign's own target must have ended.
    pub fn finish(self) -> Result<()> {
        self.end.mark();
        drop(self.crashes);
        self.thread.join().ok().context("triage failed; please report this")?;
        self.minimizing.finish()?;
        self.verdicts.into_iter().try_for_each(|verdict| verdict.map(drop))
    }
}

struct Judge {
    programs: Vec<Target>,
    stamps: Stamps,
    bugs: Bugs,
    timeout: Duration,
    stops_at_bug: bool,
    events: Events,
    to_minimize: Backlog,
    end: End,
    interrupted: OnceLock<Instant>,
}

impl Judge {
    fn serve(&self, inbox: &Receiver<Crash>, outbox: &Sender<Result<(u64, Verdict)>>) {
        for Crash { key, program, path } in inbox {
            let is_late = self.end.is_past_by(FINAL_PATIENCE);
            let verdict = if is_late { Err(Stopped.into()) } else { self.judge(&path, program) };
            if verdict.as_ref().is_err_and(|error| error.is::<Stopped>()) {
                return self.events.note("some crashes have had no verdict; resume with `-i -`");
            }
            let _ = outbox.send(verdict.map(|verdict| (key, verdict)));
        }
    }

    fn must_stop(&self) -> bool {
        self.end.is_past_by(2 * FINAL_PATIENCE)
            || stop::is_interrupted()
                && self.interrupted.get_or_init(Instant::now).elapsed() > INTERRUPTED_PATIENCE
    }

    /// The target comes first, so that a bug which it has too is reported as its own.
    fn confirm(&self, input: &[u8], program: usize) -> Result<Option<(&Target, Report)>> {
        for program in [TARGET].into_iter().chain((program != TARGET).then_some(program)) {
            let target = &self.programs[program];
            let runner = Runner { target, timeout: self.timeout, must_stop: &|| self.must_stop() };
            if let Some(report) = runner.confirm(input)? {
                return Ok(Some((target, report)));
            }
        }
        Ok(None)
    }

    fn judge(&self, crash: &Path, program: usize) -> Result<Verdict> {
        let input =
            std::fs::read(crash).with_context(|| format!("cannot read {}", crash.display()))?;
        let confirmed = self.confirm(&input, program);
        self.stamps.check()?;
        let Some((target, report)) = confirmed? else {
            let labelled = label(crash, UNCONFIRMED)?;
            self.events
                .note(format!("a crash did not recur in a new process: {}", labelled.display()));
            return Ok(Verdict::Unconfirmed);
        };
        let verdict = Verdict::of(&report);
        let bug = self.bugs.record(target, &input, report)?;
        let remark = if verdict == Verdict::VagueKey { format!("{VAGUE},") } else { String::new() };
        label(crash, &format!("{remark}bug:{}", bug.id))?;
        if bug.is_new {
            self.to_minimize.add(bug.id.clone());
        }
        self.events.send(Event::Bug(Box::new(bug)));
        if self.stops_at_bug {
            stop::request();
        }
        Ok(verdict)
    }
}

fn label(crash: &Path, label: &str) -> Result<PathBuf> {
    let mut labelled = crash.as_os_str().to_owned();
    labelled.push(format!(",{label}"));
    std::fs::rename(crash, &labelled)
        .with_context(|| format!("cannot rename {}", crash.display()))?;
    Ok(labelled.into())
}
