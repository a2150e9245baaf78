//! Hands saved crashes to triage on another thread, and labels their files with the verdict.

use crate::events::{Event, Events};
use crate::options::Options;
use crate::output::field;
use crate::stop;
use anyhow::{Context, Result};
use memrezz_triage::{Bugs, Target, confirm};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// A crash that depends on chance gets this many runs to show itself.
const ATTEMPTS: usize = 3;
/// On top of the time-out: symbolizing a large program is slow.
const REPORT_PATIENCE: Duration = Duration::from_secs(20);
/// When a campaign ends, crashes that would wait longer than this are left for a resume.
const FINAL_PATIENCE: Duration = Duration::from_secs(5);
const UNCONFIRMED: &str = "unconfirmed";

/// Whether a crash's file says that it has been confirmed. `None` if it has had no verdict.
pub fn verdict_in_name(name: &str) -> Option<bool> {
    field(name, "bug").map(|_| true).or(name.ends_with(UNCONFIRMED).then_some(false))
}

pub struct Verdict {
    pub key: u64,
    pub is_confirmed: bool,
}

pub struct Confirmer {
    crashes: Sender<(u64, PathBuf)>,
    verdicts: Receiver<Result<Verdict>>,
    deadline: Arc<OnceLock<Instant>>,
    thread: JoinHandle<()>,
}

impl Confirmer {
    /// The thread may use the cores that the caller may use now.
    pub fn start(options: &Options, target: &Target, events: &Events) -> Self {
        let judge = Judge {
            target: target.clone(),
            bugs: Bugs::within(&options.output),
            patience: options.timeout.limit + REPORT_PATIENCE,
            stops_at_bug: options.until_bug,
            events: events.clone(),
        };
        let (crashes, inbox) = mpsc::channel::<(u64, PathBuf)>();
        let (outbox, verdicts) = mpsc::channel();
        let deadline = Arc::new(OnceLock::new());
        let shared_deadline = Arc::clone(&deadline);
        let thread = std::thread::spawn(move || {
            let has_time = |_: &_| shared_deadline.get().is_none_or(|end| Instant::now() < *end);
            for (key, path) in inbox.into_iter().take_while(has_time) {
                let _ = outbox
                    .send(judge.judge(&path).map(|is_confirmed| Verdict { key, is_confirmed }));
            }
        });
        Self { crashes, verdicts, deadline, thread }
    }

    pub fn submit(&self, key: u64, crash: PathBuf) {
        // If the thread has panicked, the crash stays saved for a resume.
        let _ = self.crashes.send((key, crash));
    }

    pub fn next_verdict(&self, waits: bool) -> Result<Option<Verdict>> {
        if waits { self.verdicts.recv().ok() } else { self.verdicts.try_recv().ok() }.transpose()
    }

    pub fn finish(self) -> Result<()> {
        self.deadline.get_or_init(|| Instant::now() + FINAL_PATIENCE);
        drop(self.crashes);
        self.thread.join().ok().context("triage failed; please report this")?;
        self.verdicts.into_iter().try_for_each(|verdict| verdict.map(drop))
    }
}

struct Judge {
    target: Target,
    bugs: Bugs,
    patience: Duration,
    stops_at_bug: bool,
    events: Events,
}

impl Judge {
    fn judge(&self, crash: &Path) -> Result<bool> {
        let input =
            std::fs::read(crash).with_context(|| format!("cannot read {}", crash.display()))?;
        let started = Instant::now();
        let attempts = (0..ATTEMPTS).take_while(|_| started.elapsed() < self.patience);
        let mut reports =
            attempts.filter_map(|_| confirm(&self.target, &input, self.patience).transpose());
        let Some(report) = reports.next().transpose()? else {
            let labelled = label(crash, UNCONFIRMED)?;
            self.events
                .note(format!("a crash did not recur in a new process: {}", labelled.display()));
            return Ok(false);
        };
        let bug = self.bugs.record(&self.target, &input, report)?;
        label(crash, &format!("bug:{}", bug.id))?;
        self.events.send(Event::Bug(Box::new(bug)));
        if self.stops_at_bug {
            stop::request();
        }
        Ok(true)
    }
}

fn label(crash: &Path, label: &str) -> Result<PathBuf> {
    let mut labelled = crash.as_os_str().to_owned();
    labelled.push(format!(",{label}"));
    std::fs::rename(crash, &labelled)
        .with_context(|| format!("cannot rename {}", crash.display()))?;
    Ok(labelled.into())
}
