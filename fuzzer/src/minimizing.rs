//! Shrinks the inputs of a campaign's bugs on a thread of its own, which nothing waits for.

use crate::events::Events;
use crate::options::Options;
use crate::programs::TARGET;
use crate::stop;
use anyhow::{Context, Result};
use memrezz_triage::{Bugs, Classifier, Minimizer, Runner, Stopped, Target};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const TIME_PER_BUG: Duration = Duration::from_secs(10);
/// For all that is left when the campaign ends.
const FINAL_TIME: Duration = Duration::from_secs(2);
/// A campaign that must repeat should leave the same inputs on a busy machine too.
const FINAL_TIME_IF_REPEATABLE: Duration = Duration::from_secs(30);
/// After the final time, for the report of the best input so far.
const REPORT_TIME: Duration = Duration::from_secs(2);
/// On top of the time-out, which does not count the target's start.
const START_PATIENCE: Duration = Duration::from_secs(10);

/// The bugs that wait their turn.
#[derive(Clone)]
pub struct Backlog(Sender<String>);

impl Backlog {
    pub fn add(&self, id: String) {
        // If the thread has panicked, the bug keeps its whole input.
        let _ = self.0.send(id);
    }
}

pub struct Minimizing {
    backlog: Backlog,
    ended: Arc<OnceLock<Instant>>,
    thread: JoinHandle<()>,
}

impl Minimizing {
    pub fn start(options: &Options, programs: &[Target], events: &Events) -> Self {
        let (sender, ids) = mpsc::channel::<String>();
        let ended = Arc::new(OnceLock::new());
        let worker = Worker {
            programs: programs.to_vec(),
            bugs: Bugs::within(&options.output),
            classifier: Classifier::default(),
            timeout: options.timeout.limit + START_PATIENCE,
            final_time: if options.is_repeatable() { FINAL_TIME_IF_REPEATABLE } else { FINAL_TIME },
            ended: Arc::clone(&ended),
        };
        let events = events.clone();
        let thread = std::thread::spawn(move || {
            if worker.programs[TARGET].fixed_input_file().is_some() {
                // The campaign needs that file for as long as it runs.
                worker.ended.wait();
            }
            for id in ids {
                match worker.minimize(&id) {
                    Err(error) if !error.is::<Stopped>() => {
                        events.note(format!("the input of {id} was not minimised: {error:#}"));
                    }
                    _ => {}
                }
            }
        });
        Self { backlog: Backlog(sender), ended, thread }
    }

    pub fn backlog(&self) -> Backlog {
        self.backlog.clone()
    }

    /// Every other handle on the backlog must be gone.
    pub fn finish(self) -> Result<()> {
        self.ended.get_or_init(Instant::now);
        drop(self.backlog);
        self.thread.join().ok().context("minimising failed; please report this")
    }
}

struct Worker {
    programs: Vec<Target>,
    bugs: Bugs,
    classifier: Classifier,
    timeout: Duration,
    final_time: Duration,
    ended: Arc<OnceLock<Instant>>,
}

impl Worker {
    fn minimize(&self, id: &str) -> Result<()> {
        if self.has_ended_for(self.final_time) {
            return Ok(());
        }
        let started = Instant::now();
        let must_stop =
            || stop::is_interrupted() || self.has_ended_for(self.final_time + REPORT_TIME);
        let finder = self.programs.iter().find(|program| self.bugs.was_found_by(id, program));
        let target = finder.unwrap_or(&self.programs[TARGET]);
        let minimizer = Minimizer {
            runner: Runner { target, timeout: self.timeout, must_stop: &must_stop },
            classifier: &self.classifier,
            jobs: 1,
            is_out_of_time: &|| {
                started.elapsed() > TIME_PER_BUG.max(self.final_time)
                    || self.has_ended_for(self.final_time)
            },
            on_progress: &|_| {},
        };
        self.bugs.minimize(id, &minimizer)
    }

    fn has_ended_for(&self, time: Duration) -> bool {
        self.ended.get().is_some_and(|end| end.elapsed() > time)
    }
}
