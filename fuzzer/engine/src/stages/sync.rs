//! Takes the finds of other instances and other fuzzers.

use crate::corpus::Origin;
use crate::evaluator::Evaluator;
use crate::meter::Expectation;
use crate::options::Options;
use crate::stage::{Stage, Turn};
use anyhow::Result;
use memrezz_abi::signal::Signals;
use memrezz_output::Instance;
use memrezz_sync::{LocalSync, rest_after_listing};
use memrezz_target::{inputs, stop};
use std::time::{Duration, Instant};

pub struct SyncStage {
    sync: LocalSync,
    next: Instant,
}

impl Stage for SyncStage {
    fn start(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        if evaluator.meter.is_over() { Ok(()) } else { self.import(evaluator) }
    }

    fn perform(&mut self, _turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        if Instant::now() < self.next { Ok(()) } else { self.import(evaluator) }
    }
}

impl SyncStage {
    pub fn new(options: &Options, instance: usize) -> Self {
        let (name, folders) = (options.instance_name(instance), options.foreign_folders.clone());
        let mut sync = LocalSync::new(options.output(), name, folders);
        sync.family = options.family();
        Self { sync, next: Instant::now() }
    }

    fn import(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        let (started, state) = (Instant::now(), &evaluator.state);
        let offers = self.sync.offers(&state.stats.sync_cursors);
        if state.options.output().members().iter().any(Instance::is_syncing_afl) {
            state.folder.fill_gaps_in_queue()?;
        }
        let interval = rest_after_listing(
            started.elapsed(),
            Duration::from_nanos(evaluator.meter.clock.now()),
        );
        for offer in offers {
            let Evaluator { state, meter, .. } = evaluator;
            if meter.is_over() {
                break;
            }
            meter.expected =
                Expectation { cost: Some(state.corpus.edges.usual_cost()), loop_cost: 0 };
            // A peer removes an input that has been replaced. A shared folder offers this campaign's own.
            if let Ok(input) = inputs::read(&offer.path, state.options.max_len)
                && !state.corpus.has_had(&input)
            {
                let memory = if evaluator.may_log() {
                    Signals::LOAD | Signals::STORE
                } else {
                    Signals::NONE
                };
                evaluator.consider(&input, Origin::Imported(&offer), Signals::EDGE | memory)?;
            }
            // Its run may have been cut short, so a resume must try it again.
            if stop::is_requested() {
                break;
            }
            evaluator
                .state
                .stats
                .sync_cursors
                .extend(offer.number.map(|number| (offer.peer, number + 1)));
            evaluator.report_if_due()?;
        }
        self.next = Instant::now() + interval;
        Ok(())
    }
}
