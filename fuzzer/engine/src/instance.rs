//! Puts one instance's campaign together, and runs it.

use crate::campaign::Campaign;
use crate::corpus::Corpus;
use crate::evaluator::Evaluator;
use crate::meter::Meter;
use crate::programs::TARGET;
use crate::stages;
use crate::start_up::{Assignment, StartedTarget, start_target};
use crate::state::State;
use crate::triage::Confirmer;
use anyhow::Result;
use memrezz_abi::seen::SeenFeatures;
use memrezz_fuzzer_feedback::FeatureSet;
use memrezz_fuzzer_feedback::scheduler::Scheduler;
use memrezz_output::stats::Stats;
use memrezz_output::{InstanceWriter, SavedState};
use memrezz_target::cores;
use memrezz_target::executor::{Executor, Shared};
use memrezz_target::site_table::SiteTable;
use memrezz_target::wall_clock::time_of_day;

pub fn run(assignment: Assignment) -> Result<()> {
    let Assignment { options, programs, events, .. } = &assignment;
    // Triage starts first, so that it is not bound to the campaign's core.
    let confirmer = Confirmer::start(options, programs, events);
    let core = cores::bind_to_free_core();
    if core.is_none() {
        events.note("no core is free, so this instance is not bound to one and will be slower");
    }
    let result = assemble(&assignment, &confirmer).and_then(|mut campaign| {
        campaign.evaluator.state.stats.core = core.as_ref().map(|core| core.number);
        campaign.run()
    });
    result.and(confirmer.finish())
}

/// The output folder is not touched until every program has shown that it can run.
fn assemble<'a>(assignment: &Assignment<'a>, confirmer: &'a Confirmer) -> Result<Campaign<'a>> {
    let (target, mut scheduler) = (start_target(assignment)?, Scheduler::default());
    let stages = stages::all(assignment, &target, &mut scheduler)?;
    let StartedTarget { executor, seen, .. } = target;
    let (mut state, sites) = (open_state(assignment, seen)?, SiteTable::read(&executor));
    state.dictionary.add_compiled(executor.hello().dictionary.as_slice());
    let meter = Meter::new(Box::new(executor), scheduler, assignment.options);
    Ok(Campaign::new(Evaluator::new(state, meter, confirmer, sites), stages))
}

pub fn open_state(assignment: &Assignment, seen: Shared<SeenFeatures>) -> Result<State> {
    let Assignment { options, programs, dictionary, events, .. } = assignment;
    let instance = options.output().instance(&options.instance_name(events.instance));
    let folder = InstanceWriter::open(instance, options.resumes())?;
    programs.save_for_replays(&folder)?;
    folder.note_invocation(&programs.builds()[TARGET], options.limits())?;
    let mut unfinished = if options.resumes() { folder.unfinished_seeds() } else { Vec::new() };
    for path in options.seed_paths() {
        unfinished.push(std::path::absolute(path)?);
    }
    unfinished.sort();
    unfinished.dedup();
    folder.note_unfinished_seeds(&unfinished)?;
    let saved = if options.resumes() { folder.load_state()? } else { Some(SavedState::default()) };
    let SavedState { totals, peers: sync_cursors, .. } = saved.unwrap_or_else(|| {
        events.note("the saved state is missing or damaged, so the counters start from zero");
        SavedState::default()
    });
    let target = programs.builds()[TARGET].program.display().to_string();
    Ok(State {
        options: (*options).clone(),
        programs: (*programs).clone(),
        events: events.clone(),
        folder,
        corpus: Corpus::default(),
        features: FeatureSet::new(seen, options.strategy(events.instance).clone()),
        dictionary: (*dictionary).clone(),
        rand: options.rand(events.instance),
        stats: Stats {
            totals,
            sync_cursors,
            start_time: time_of_day(),
            target,
            ..Stats::default()
        },
    })
}
