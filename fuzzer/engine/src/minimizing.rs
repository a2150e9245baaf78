//! Shrinks the inputs of a campaign's bugs on a thread of its own, which nothing waits for.

use crate::events::Events;
use crate::options::Options;
use crate::programs::{Programs, TARGET};
use crate::stop::{self, End};
use anyhow::{Context, Result};
use memrezz_triage::{Bugs, Minimizer, REPLAY_TIMEOUT, Stopped};
use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const TIME_PER_BUG: Duration = Duration::from_secs(10);
/// The time for each of the bugs that are postponed is then 2% of the campaign at most.
const POSTPONEMENT: Duration = TIME_PER_BUG.saturating_mul(50);
/// For all that is left when the campaign ends.
const FINAL_TIME: Duration = Duration::from_secs(2);
/// A campaign that must repeat should leave the same inputs on a busy machine too.
const FINAL_TIME_IF_REPEATABLE: Duration = Duration::from_secs(30);
/// After the final time, for the report of the best input so far.
const REPORT_TIME: Duration = Duration::from_secs(2);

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
    end: End,
    thread: JoinHandle<()>,
}

impl Minimizing {
    pub fn start(options: &Options, programs: &Programs, events: &Events) -> Self {
        let (sender, ids) = mpsc::channel::<String>();
        let end = End::default();
        let worker = Worker {
            programs: programs.clone(),
            has_spare_core: std::thread::available_parallelism()
                .is_ok_and(|cores| cores.get() > options.jobs),
            bugs: Bugs::within(&options.output),
            timeout: options.timeout.limit.max(REPLAY_TIMEOUT),
            final_time: if options.is_repeatable() { FINAL_TIME_IF_REPEATABLE } else { FINAL_TIME },
            end: end.clone(),
        };
        let events = events.clone();
        let thread = std::thread::spawn(move || worker.serve(&ids, &events));
        Self { backlog: Backlog(sender), end, thread }
    }

    pub fn backlog(&self) -> Backlog {
        self.backlog.clone()
    }

    /// Every other handle on the backlog must be gone.
    pub fn finish(self) -> Result<()> {
        self.end.mark();
        drop(self.backlog);
        self.thread.join().ok().context("minimising failed; please report this")
    }
}

struct Worker {
    programs: Programs,
    has_spare_core: bool,
    bugs: Bugs,
    timeout: Duration,
    final_time: Duration,
    end: End,
}

impl Worker {
    /// With no core to spare, minimising takes its time from fuzzing. A companion's bugs then
    /// wait until the campaign can afford them, or has ended.
    fn serve(&self, ids: &Receiver<String>, events: &Events) {
        let minimize = |id: String| match self.minimize(&id) {
            Err(error) if !error.is::<Stopped>() => {
                events.note(format!("the input of {id} was not minimised: {error:#}"));
            }
            _ => {}
        };
        let (mut postponed, mut next_turn) = (VecDeque::new(), Instant::now() + POSTPONEMENT);
        loop {
            let wait = next_turn.saturating_duration_since(Instant::now());
            match ids.recv_timeout(if postponed.is_empty() { Duration::MAX } else { wait }) {
                Ok(id)
                    if !self.has_spare_core
                        && self.finder_of(&id) >= self.programs.builds().len() =>
                {
                    postponed.push_back(id)
                }
                Ok(id) => minimize(id),
                Err(RecvTimeoutError::Timeout) => {
                    postponed.pop_front().into_iter().for_each(minimize);
                    next_turn = Instant::now() + POSTPONEMENT;
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return postponed.into_iter().for_each(minimize);
                }
            }
        }
    }

    fn finder_of(&self, id: &str) -> usize {
        let finder =
            self.programs.standalone.iter().position(|program| self.bugs.was_found_by(id, program));
        finder.unwrap_or(TARGET)
    }

    fn minimize(&self, id: &str) -> Result<()> {
        if self.programs.runs_share_files() {
            // The campaign needs those files for as long as it runs.
            self.end.wait();
        }
        if self.end.is_past_by(self.final_time) {
            return Ok(());
        }
        let started = Instant::now();
        let must_stop =
            || stop::is_interrupted() || self.end.is_past_by(self.final_time + REPORT_TIME);
        let minimizer = Minimizer {
            runner: self.programs.runner(self.finder_of(id), self.timeout, &must_stop),
            jobs: 1,
            is_out_of_time: &|| {
                started.elapsed() > TIME_PER_BUG.max(self.final_time)
                    || self.end.is_past_by(self.final_time)
            },
            on_progress: &|_| {},
        };
        self.bugs.minimize(id, &minimizer)
    }
}
