//! FuZZan's switching: of several builds of one target, use the one that suits its inputs best.
//!
//! The builds number their edges and sites alike and map the same seen features, so a switch only
//! swaps one executor for another.

mod fitness;
mod pace;
mod ranking;
mod recent_inputs;
mod sampling;

use crate::corpus::{Origin, Purpose};
use crate::evaluator::{Evaluator, SharedWatcher};
use crate::options::SwitchingRule;
use crate::stage::{Stage, Turn};
use crate::start_up::{Assignment, StartedTarget};
use anyhow::Result;
use memrezz_abi::module::Sanitizer;
use memrezz_fuzzer_feedback::scheduler::{Account, MILLISECOND, Scheduler, Terms};
use memrezz_target::executor::{ChannelExecutor, Executor, Request};
use ranking::Ranking;
use recent_inputs::RecentInputs;
use sampling::Sampling;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

const TERMS: Terms = Terms::fixed(0.01, 10 * MILLISECOND);
/// FuZZan's threshold: below this many accesses to its metadata, a run is fastest with the tree.
const FEW_ACCESSES: u32 = 1000;
/// Builds that are much alike may trade places for ever, so only the first switches get a note.
const MAX_NOTES: u64 = 5;
/// Another build may take this many times the time-out.
const PATIENCE: u32 = 4;

pub struct Switching {
    /// All but the one in use, in order.
    idle: Vec<Box<dyn Executor>>,
    /// Those of the idle builds that the statistics have.
    counted_heap_reruns: u64,
    ranking: Ranking,
    recent: Rc<RefCell<RecentInputs>>,
    /// Charged in real time, since these runs are not counted.
    account: Account,
}

impl Stage for Switching {
    fn watcher(&self) -> Option<SharedWatcher> {
        Some(self.recent.clone())
    }

    fn start(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        self.sample_if_due(evaluator)
    }

    fn perform(&mut self, _turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        self.sample_if_due(evaluator)
    }
}

impl Switching {
    /// `None` if the target is the only build.
    pub fn new(
        assignment: &Assignment,
        target: &StartedTarget,
        scheduler: &mut Scheduler,
    ) -> Result<Option<Self>> {
        let StartedTarget { executor: first, seen, survivors, .. } = target;
        let mut idle: Vec<Box<dyn Executor>> = Vec::new();
        for build in &assignment.programs.builds()[1..] {
            let other = ChannelExecutor::start(build, first.kind(), seen, None)?;
            fitness::check(first, &other)?;
            idle.push(Box::new(other));
        }
        if assignment.options.switch_by == SwitchingRule::Counts {
            fitness::check_for_counts(idle.iter().map(Box::as_ref).chain([first as _]))?;
        }
        Ok((!idle.is_empty()).then(|| Self {
            ranking: Ranking::new(1 + idle.len()),
            idle,
            counted_heap_reruns: 0,
            recent: Rc::new(RefCell::new(RecentInputs::new(survivors))),
            account: scheduler.open(TERMS),
        }))
    }

    fn sample_if_due(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        let (started, entries) = (Instant::now(), evaluator.state.corpus.edges.len());
        let flags =
            if evaluator.logging.has_budget() { 0 } else { evaluator.log_flags(Purpose::Edges) };
        let (shared, Evaluator { state, meter, .. }) = (self.recent.clone(), &mut *evaluator);
        let recent = &mut *shared.borrow_mut();
        let is_due = recent.pace.is_due(recent.started.elapsed(), entries);
        if !is_due || !meter.scheduler.allows(self.account) || meter.is_over() {
            return Ok(());
        }
        // The campaign may have fallen back to forking.
        let (active, kind) = (meter.build, meter.executor.kind());
        self.idle.iter_mut().filter(|it| it.kind() != kind).try_for_each(|it| it.restart(kind))?;
        let request =
            Request::new(flags, state.options.timeout.limit.min(PATIENCE * meter.timeout()));
        let mut executors: Vec<_> = self.idle.iter_mut().collect();
        executors.insert(active, &mut meter.executor);
        let mut sampling = Sampling { executors, request, crashes: Vec::new() };
        let sample = recent.inputs.make_contiguous();
        let (best, reason) = match state.options.switch_by {
            SwitchingRule::Time => by_time(&mut sampling, sample, active, &mut self.ranking)?,
            SwitchingRule::Counts => by_counts(&mut sampling, sample, active)?,
        };
        let crashes = sampling.crashes;
        recent.pace.note_sampling(recent.started.elapsed(), entries, best != active);
        if best != active {
            self.switch_to(best, &reason, evaluator)?;
        }
        evaluator.meter.charge_real_time(self.account, started.elapsed());
        let totals = &mut evaluator.state.stats.totals;
        totals.samplings += 1;
        totals.sampling_nanoseconds += started.elapsed().as_nanos() as u64;
        totals.heap_reruns -= self.counted_heap_reruns;
        self.counted_heap_reruns = self.idle.iter().map(|it| it.usage().heap_reruns).sum();
        totals.heap_reruns += self.counted_heap_reruns;
        crashes
            .into_iter()
            .try_for_each(|(run, build)| evaluator.save_failure(run, build, Origin::Sampled))
    }

    fn switch_to(&mut self, next: usize, reason: &str, evaluator: &mut Evaluator) -> Result<()> {
        let Evaluator { state, meter, .. } = evaluator;
        let place = |build: usize, absent: usize| build - usize::from(build > absent);
        let left =
            std::mem::replace(&mut meter.executor, self.idle.remove(place(next, meter.build)));
        self.idle.insert(place(std::mem::replace(&mut meter.build, next), next), left);
        let executor = &mut meter.executor;
        if executor.target().input_file.is_some() {
            // The runtime holds the file open, and others may have replaced it.
            executor.restart(executor.kind())?;
        }
        state.stats.totals.switches += 1;
        if state.stats.totals.switches <= MAX_NOTES {
            let (program, sanitizer) =
                (executor.target().program.display(), executor.sanitizer().name());
            state.events.note(format!("switching to {program} ({sanitizer}): {reason}"));
        }
        Ok(())
    }
}

fn by_time(
    sampling: &mut Sampling,
    sample: &[Vec<u8>],
    active: usize,
    ranking: &mut Ranking,
) -> Result<(usize, String)> {
    let rivals = ranking.rivals(active);
    ranking.update(&sampling.relative_costs(sample, active, rivals)?);
    let (best, speedup) = ranking.choose(active);
    Ok((best, format!("it is {speedup:.2} times as fast on recent inputs")))
}

fn by_counts(
    sampling: &mut Sampling,
    sample: &[Vec<u8>],
    active: usize,
) -> Result<(usize, String)> {
    let sanitizers: Vec<_> =
        sampling.executors.iter().map(|executor| executor.sanitizer()).collect();
    let find = |wanted| sanitizers.iter().position(|&sanitizer| sanitizer == wanted);
    let tree = find(Sanitizer::Tree).unwrap_or(active);
    let any_other = sanitizers.iter().position(|&sanitizer| sanitizer != Sanitizer::Tree);
    let other = find(Sanitizer::MinShadow).or(any_other).unwrap_or(active);
    let is_few = sampling.mostly_below(tree, sample, FEW_ACCESSES)?;
    let (best, amount) = if is_few { (tree, "fewer") } else { (other, "no fewer") };
    Ok((best, format!("most recent inputs make {amount} than {FEW_ACCESSES} accesses to the tree")))
}
