//! Runs each seed once, whole, as `memrezz replay` would.

use super::replay::{COUNTED_COST, Replayer, TERMS, note_unreplayed};
use crate::corpus::Origin;
use crate::evaluator::Evaluator;
use anyhow::Result;
use memrezz_abi::evidence::kind;
use memrezz_fuzzer_feedback::scheduler::{Scheduler, Terms};
use memrezz_target::process::REPLAY_TIMEOUT;
use memrezz_target::terminal::counted;
use memrezz_target::{inputs, stop};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A slow seed is run once the campaign can afford all of its time-out.
const SLOW_TERMS: Terms = Terms::fixed(0.25, 0);

struct Queue {
    seeds: VecDeque<PathBuf>,
    replayer: Replayer,
}

pub struct SeedReplays {
    quick: Queue,
    /// Those that did not finish within the campaign's time-out.
    slow: Queue,
    has_unloaded_seeds: bool,
}

impl SeedReplays {
    pub fn new(scheduler: &mut Scheduler) -> Self {
        let queue = |(terms, cost)| Queue {
            seeds: VecDeque::new(),
            replayer: Replayer::new(terms, cost, scheduler),
        };
        let slow = (SLOW_TERMS, REPLAY_TIMEOUT.as_nanos() as u64);
        let [quick, slow] = [(TERMS, COUNTED_COST), slow].map(queue);
        Self { quick, slow, has_unloaded_seeds: false }
    }

    pub fn add(&mut self, path: &Path, is_slow: bool) {
        // Seeds come smallest first, and the campaign has seen least of the largest.
        if is_slow { &mut self.slow } else { &mut self.quick }.seeds.push_front(path.to_owned());
    }

    /// For one that the campaign has had no time to load. Another instance may replay it.
    pub fn add_unloaded(&mut self, path: &Path, is_own: bool) {
        self.has_unloaded_seeds = true;
        if is_own {
            self.add(path, false);
        }
    }

    /// Once a resume would have no use for the seeds.
    pub fn forget_if_done(&self, evaluator: &Evaluator) {
        if self.waiting() == 0 && !self.has_unloaded_seeds {
            evaluator.state.folder.note_finished_seeds();
        }
    }

    pub fn replay_if_due(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        let saved = evaluator.meter.scheduler.left(self.slow.replayer.account);
        if u128::from(saved) >= patience(evaluator).as_nanos() {
            self.replay_next(true, evaluator)?;
        }
        let is_due = self.quick.replayer.is_due(evaluator);
        while is_due
            && self.quick.replayer.may_go_on(evaluator)
            && self.replay_next(false, evaluator)?
        {}
        Ok(())
    }

    pub fn finish(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        self.quick.replayer.must_stop = stop::is_interrupted;
        self.slow.replayer.must_stop = stop::is_interrupted;
        if (!self.slow.seeds.is_empty() || self.waiting() > 1000) && !evaluator.is_settled() {
            let seeds = counted(self.waiting(), "seed");
            evaluator.state.events.note(format!("replaying {seeds} before the end"));
        }
        while !evaluator.is_settled() && self.replay_next(false, evaluator)? {}
        // One that hangs takes long, and the status of a campaign with a crash is settled.
        while !evaluator.is_settled()
            && !evaluator.has_failing_crash()
            && self.replay_next(true, evaluator)?
        {}
        note_unreplayed(self.waiting(), "seed", "the seeds", evaluator);
        Ok(())
    }

    fn waiting(&self) -> usize {
        self.quick.seeds.len() + self.slow.seeds.len()
    }

    /// Returns false if none was waiting.
    fn replay_next(&mut self, is_slow: bool, evaluator: &mut Evaluator) -> Result<bool> {
        let queue = if is_slow { &mut self.slow } else { &mut self.quick };
        let Some(path) = queue.seeds.pop_front() else { return Ok(false) };
        let patience = patience(evaluator);
        let timeout = if is_slow { patience } else { evaluator.state.options.timeout.limit };
        let options = &evaluator.state.options;
        let longest = if options.libfuzzer.is_some() { options.max_len } else { usize::MAX };
        // One that cannot be read has had its note.
        let Ok(input) = inputs::read(&path, longest) else { return Ok(true) };
        match queue.replayer.run(&input, timeout, evaluator)? {
            Some(run) if timeout < patience && run.report.kind == kind::TIMEOUT => {
                self.slow.seeds.push_back(path)
            }
            Some(run) => {
                let name = &path.file_name().unwrap_or_default().to_string_lossy();
                evaluator.save_failure(run, evaluator.meter.build, Origin::Seed { name })?;
            }
            None if (queue.replayer.must_stop)() => self.add(&path, is_slow),
            None => {}
        }
        self.forget_if_done(evaluator);
        Ok(true)
    }
}

fn patience(evaluator: &Evaluator) -> Duration {
    evaluator.state.options.timeout.limit.max(REPLAY_TIMEOUT)
}
