//! The stages of a campaign, one to a file.

mod backlog;
mod changes;
pub mod checksums;
pub mod companions;
pub mod deep_checks;
pub mod executor_check;
mod fleet_bugs;
mod focus;
pub mod fragments;
pub mod havoc;
mod hints;
pub mod input_to_state;
pub mod operands;
pub mod replay;
mod screen;
pub mod search;
mod seed_replays;
pub mod seeds;
pub mod sizes;
pub mod speed_trim;
pub mod sync;
pub mod trim;

use crate::baselines::switching::Switching;
use crate::corpus::Purpose;
use crate::options::Technique;
use crate::stage::Stage;
use crate::start_up::{Assignment, StartedTarget};
use anyhow::Result;
use libafl_bolts::rands::Rand;
use memrezz_abi::module::Feedback;
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::scheduler::Scheduler;
use memrezz_fuzzer_feedback::search::spelling::Spelling;
use memrezz_fuzzer_feedback::search::{
    AIMING, SPELLING, STRINGS, Search, TABLES, all as all_searches,
};
use memrezz_target::blocks::Graph;
use memrezz_target::executor::Executor;

/// In the order in which they start, perform and finish.
pub fn all<'a>(
    assignment: &Assignment<'a>,
    target: &StartedTarget,
    scheduler: &mut Scheduler,
) -> Result<Vec<Box<dyn Stage + 'a>>> {
    let Assignment { options, seeds, events, .. } = assignment;
    // A harness with its own mutator may rely on the form that it gives to every input.
    let edits_bytes = target.executor.hello().can_mutate == 0;
    let uses = |technique| edits_bytes && options.uses(technique);
    let (executor, strategy) = (&target.executor, options.strategy(events.instance));
    let measures = executor.feedback() == Feedback::Tuned && !executor.target().is_emulated();
    let stages = [
        changes::ChangesStage::new(assignment, &target.executor).and_then(stage),
        stage(fleet_bugs::FleetBugs::new()).filter(|_| events.instance == 0),
        stage(trim::Trim(Purpose::Edges)).filter(|_| edits_bytes),
        stage(trim::Trim(Purpose::Memory)).filter(|_| edits_bytes),
        stage(speed_trim::SpeedTrim).filter(|_| edits_bytes && !options.only_ascii()),
        stage(checksums::ChecksumStage::default())
            .filter(|_| uses(Technique::Checksums) && !options.only_ascii()),
        stage(input_to_state::InputToState::new(uses(Technique::Encodings)))
            .filter(|_| uses(Technique::InputToState)),
        (uses(Technique::Operands).then(|| Graph::read(&target.executor)))
            .and_then(operands::OperandStage::new)
            .and_then(stage),
        stage(sizes::Sizes::default()).filter(|_| uses(Technique::Sizes)),
        stage(fragments::Fragments).filter(|_| uses(Technique::Fragments)),
        stage(havoc::HavocStage::new(options.max_len, options.uses(Technique::SlowGrowth))),
        // After havoc, or it would be paid for the easy finds of each new entry.
        stage(focus::Focus::new())
            .filter(|_| uses(Technique::Focus) && measures && strategy.uses(Signals::LOAD)),
        // Before the seeds, since entries keep the costs that they are loaded with.
        Switching::new(assignment, target, scheduler)?.and_then(stage),
        stage(seeds::Seeds::new(seeds, scheduler)),
        stage(replay::Replay::new(scheduler)),
        deep_checks::DeepChecks::for_target(assignment, &target.executor, scheduler)
            .and_then(stage),
        companions::Companions::new(assignment, &target.executor, scheduler)?.and_then(stage),
        stage(executor_check::ExecutorCheck::new(target.forks_for_speed)),
        stage(sync::SyncStage::new(options, events.instance)),
    ];
    let seed = options.rand(events.instance).next();
    let searches = all_searches(strategy, measures, seed)
        .into_iter()
        .chain([Box::new(Spelling::new(seed)) as Box<dyn Search>])
        .filter(|search| match search.name() {
            AIMING => uses(Technique::Aiming),
            SPELLING => uses(Technique::Spelling),
            TABLES => uses(Technique::Tables),
            STRINGS => uses(Technique::Strings),
            _ => uses(Technique::Blind),
        })
        .map(search::SearchStage::new);
    Ok(stages.into_iter().chain(searches.map(stage)).flatten().collect())
}

fn stage<'a>(stage: impl Stage + 'a) -> Option<Box<dyn Stage + 'a>> {
    Some(Box::new(stage))
}
