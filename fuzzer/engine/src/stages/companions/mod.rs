//! Companions: builds with another sanitizer, which see what the target's cannot. They are far
//! slower than the target, so they get a share of the time, and the inputs most likely to repay it.

mod warnings;

use super::backlog::{Backlog, Candidate, Lanes};
use crate::corpus::{Arrival, EntryId, Origin};
use crate::evaluator::{Evaluator, Screened, SharedWatcher, Watcher};
use crate::stage::{Stage, Turn, final_time};
use crate::start_up::Assignment;
use crate::state::State;
use anyhow::Result;
use memrezz_fuzzer_feedback::scheduler::{Account, MILLISECOND, Scheduler, Terms};
use memrezz_target::executor::{ChannelExecutor, Companion, ExecutorKind};
use memrezz_target::stop;
use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Enough for the seeds of a short campaign.
const ADVANCE: u64 = 30 * MILLISECOND;
/// Companions run in bursts, because they and the target push each other out of the caches.
const LEAST_BURST: Duration = Duration::from_millis(5);
/// A mutant may take this many times as long as in the target, and a little more.
const SLOWDOWN: u64 = 20;
const START_PATIENCE: Duration = Duration::from_millis(200);

pub struct Companions {
    /// With their numbers among the programs.
    all: Vec<(usize, Companion)>,
    backlog: Rc<RefCell<Backlog>>,
    /// Charged in real time, since their runs cannot be counted.
    account: Account,
}

impl Watcher for Backlog {
    fn batch_flags(&self) -> u32 {
        self.wanted_flags()
    }

    fn see_mutants(&mut self, mutants: &Screened, state: &mut State) {
        state.stats.totals.patterns += self.add_mutants(mutants) as u64;
    }

    fn see_entry(&mut self, id: EntryId, arrival: &Arrival, state: &mut State) {
        self.add_arrival(
            id,
            arrival,
            state,
            state.stats.totals.checked_entries.below(self.identity),
        );
        state.stats.companion_backlog = Some(self.waiting_entries());
    }
}

impl Stage for Companions {
    fn watcher(&self) -> Option<SharedWatcher> {
        Some(self.backlog.clone())
    }

    fn start(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        self.run_if_due(evaluator)
    }

    fn perform(&mut self, _turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        self.run_if_due(evaluator)
    }

    fn finish(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        self.backlog.borrow_mut().drop_mutants();
        self.run(final_time(evaluator), |evaluator| evaluator.is_settled(), evaluator)?;
        let waiting = self.backlog.borrow().waiting_entries();
        if waiting > 0 && !evaluator.state.options.until_bug {
            evaluator.state.events.note(format!(
                "the companions had no time for {waiting} inputs of the queue; resume with `-i -`, \
                 raise --companion-share, or give the queue to `memrezz replay`"
            ));
        }
        Ok(())
    }
}

impl Companions {
    /// `None` if there are none.
    pub fn new(
        assignment: &Assignment,
        target: &ChannelExecutor,
        scheduler: &mut Scheduler,
    ) -> Result<Option<Self>> {
        let Assignment { options, programs, events, .. } = assignment;
        let may_persist = options.executor.fixed().is_none_or(|it| it == ExecutorKind::Persistent);
        let (mut all, identity) =
            (Vec::new(), programs.identity(programs.companions().map(|it| it.0)));
        for (number, build) in programs.companions() {
            let companion = Companion::start(build, programs.companion_server, may_persist)?;
            let sanitizer = companion.sanitizer.map_or("no sanitizer", |own| own.name());
            let executor = if companion.is_persistent() { "persistent" } else { "fork" };
            let program = build.program.display();
            events.note_once(format!("companion: {program} ({sanitizer}, {executor})"));
            for warning in warnings::check(&companion, target) {
                events.note_once(format!("warning: {warning}"));
            }
            all.push((number, companion));
        }
        let share = f64::from(options.companion_share) / 100.0;
        Ok((!all.is_empty()).then(|| Self {
            all,
            backlog: Rc::new(RefCell::new(Backlog::new(identity))),
            account: scheduler.open(Terms::fixed(share, ADVANCE)),
        }))
    }

    fn run_if_due(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        let (meter, started) = (&evaluator.meter, Instant::now());
        let burst =
            Duration::from_nanos(meter.scheduler.left(self.account)).div_f64(meter.clock.rate());
        if burst >= LEAST_BURST {
            self.run(burst, |_| stop::is_requested(), evaluator)?;
            evaluator.meter.charge_real_time(self.account, started.elapsed());
            evaluator.state.stats.totals.companion_nanoseconds +=
                started.elapsed().as_nanos() as u64;
        }
        Ok(())
    }

    fn run(
        &mut self,
        time: Duration,
        must_stop: fn(&Evaluator) -> bool,
        evaluator: &mut Evaluator,
    ) -> Result<()> {
        let (started, file) = (Instant::now(), chosen_file(evaluator));
        let take = || self.backlog.borrow_mut().take(Lanes::All);
        while started.elapsed() < time
            && !must_stop(evaluator)
            && let Some(candidate) = take()
        {
            let patience = patience_for(&candidate, evaluator.state.options.timeout.limit);
            for (program, companion) in &mut self.all {
                let earlier = companion.timeouts;
                let finding = companion.run(&candidate.input, patience)?;
                if earlier == 0 && companion.timeouts > 0 && candidate.number.is_some() {
                    evaluator.state.events.note(format!(
                        "warning: {} did not finish an input of the queue within {} ms; check that it runs by hand, or raise -t",
                        companion.target().program.display(),
                        patience.as_millis()
                    ));
                }
                if let Some(run) = finding {
                    let Candidate { source: parent, operation, .. } = candidate;
                    evaluator.save_failure(run, *program, Origin::Mutant { parent, operation })?;
                }
            }
            evaluator.state.stats.totals.companion_runs += 1;
            if stop::is_interrupted() {
                self.backlog.borrow_mut().add_entry(candidate, None);
            }
        }
        if chosen_file(evaluator) != file {
            // The runtime holds the file open, and a companion has replaced it.
            evaluator.meter.executor.restart(evaluator.meter.executor.kind())?;
        }
        let (backlog, stats) = (self.backlog.borrow(), &mut evaluator.state.stats);
        stats.totals.checked_entries.advance(backlog.identity, backlog.first_waiting_number());
        stats.companion_backlog = Some(backlog.waiting_entries());
        Ok(())
    }
}

/// An entry is offered only once, so it must not be lost to a busy machine.
fn patience_for(candidate: &Candidate, limit: Duration) -> Duration {
    let least = if candidate.number.is_some() { limit } else { Duration::ZERO };
    least
        + START_PATIENCE
        + Duration::from_nanos(candidate.cost.saturating_mul(SLOWDOWN)).min(limit)
}

/// The inode of the file that `-f` names.
fn chosen_file(evaluator: &Evaluator) -> Option<u64> {
    Some(evaluator.meter.executor.target().input_file.as_ref()?.metadata().ok()?.ino())
}
