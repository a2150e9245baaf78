//! Gives a campaign its first entries: from its own queue, from seeds, or from nothing.

use super::replay::needs_replays;
use super::seed_replays::SeedReplays;
use crate::corpus::Origin;
use crate::evaluator::Evaluator;
use crate::stage::{Stage, Turn};
use crate::start_up::{BLANK_INPUTS, made_up_inputs};
use anyhow::{Result, ensure};
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::scheduler::Scheduler;
use memrezz_output::Subfolder;
use memrezz_target::executor::Failure;
use memrezz_target::inputs::{self, Listing};
use memrezz_target::{seed_archive, stop};
use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;
use xxhash_rust::xxh3::xxh3_128;

/// After this many notes about single seeds, the rest are only counted.
const MAX_NOTES: usize = 20;

pub struct Seeds<'a> {
    listing: &'a Listing,
    /// Those of the campaign that is resumed, whose files the replays may need.
    unfinished: Rc<[Listing]>,
    replays: SeedReplays,
}

impl Stage for Seeds<'_> {
    fn start(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        self.unfinished = unfinished_seeds(evaluator).into();
        let queued = load_queue(evaluator)?;
        self.unfinished
            .clone()
            .iter()
            .try_for_each(|seeds| self.load(seeds, &queued, evaluator).map(drop))?;
        let used = self.load(self.listing, &queued, evaluator)?;
        if !evaluator.state.options.seed_paths().is_empty() {
            evaluator
                .state
                .events
                .note_once(format!("using {used} of {} seeds", self.listing.files.len()));
        }
        self.replays.forget_if_done(evaluator);
        if evaluator.state.corpus.count() == 0 && !stop::is_requested() {
            start_from_nothing(evaluator)?;
        }
        Ok(())
    }

    fn perform(&mut self, _turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        self.replays.replay_if_due(evaluator)
    }

    fn finish(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        self.replays.finish(evaluator)
    }
}

impl<'a> Seeds<'a> {
    pub fn new(listing: &'a Listing, scheduler: &mut Scheduler) -> Self {
        Self { listing, unfinished: Rc::new([]), replays: SeedReplays::new(scheduler) }
    }

    /// Returns how many are in the queue.
    fn load(
        &mut self,
        seeds: &Listing,
        queued: &HashSet<u128>,
        evaluator: &mut Evaluator,
    ) -> Result<usize> {
        let (options, events) = (evaluator.state.options.clone(), evaluator.state.events.clone());
        let mut notes: Vec<_> =
            seeds.problems.iter().map(|it| format!("skipped a seed: {it}")).collect();
        let (mut seen, mut used) = (HashSet::new(), 0);
        for (index, (size, path)) in seeds.files.iter().enumerate() {
            let is_own = index % options.jobs == events.instance;
            if stop::is_requested() {
                self.replays.add_unloaded(path, is_own);
                continue;
            }
            let (is_cut, mut failure) = (*size > options.max_len as u64, None);
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let remark = match inputs::read(path, options.max_len) {
                Err(error) => Some(format!("cannot be read ({error}); skipped")),
                Ok(input) if queued.contains(&xxh3_128(&input)) => {
                    used += 1;
                    None
                }
                Ok(input) if !seen.insert(xxh3_128(&input)) => {
                    Some("is a duplicate; skipped".to_owned())
                }
                Ok(input) if load_input(&input, Origin::Seed { name: &name }, evaluator)? => {
                    used += 1;
                    is_cut.then(|| {
                        let flag = if options.libfuzzer.is_some() { "-max_len" } else { "-G" };
                        format!("is too long; using its first {} bytes (see {flag})", input.len())
                    })
                }
                Ok(_) => {
                    failure = evaluator.meter.last.outcome.failure;
                    Some(format!("{}; skipped", fault(failure)))
                }
            };
            let needs_replay = match failure {
                None => needs_replays(&*evaluator.meter.executor),
                Some(Failure::Crash { .. }) => false,
                Some(_) => true,
            };
            if is_own && (needs_replay || is_cut) {
                self.replays.add(path, failure == Some(Failure::Timeout));
            }
            notes.extend(remark.map(|remark| format!("the seed {} {remark}", path.display())));
        }
        notes.iter().take(MAX_NOTES).for_each(|note| events.note_once(note));
        if notes.len() > MAX_NOTES {
            events.note_once(format!("and {} more notes like these", notes.len() - MAX_NOTES));
        }
        Ok(used)
    }
}

/// Those of the campaign that is resumed, if it had not run them all and they are not given again.
fn unfinished_seeds(Evaluator { state, .. }: &Evaluator) -> Vec<Listing> {
    let given: Vec<_> =
        state.options.seed_paths().into_iter().flat_map(std::path::absolute).collect();
    let paths = state.folder.unfinished_seeds().into_iter();
    let list = |path: PathBuf| {
        let listing = seed_archive::list(&[&path]);
        let fate = if listing.is_ok() { "loading the rest" } else { "they can no longer be read" };
        state.events.note_once(format!("not all seeds in {} had been run; {fate}", path.display()));
        listing.ok()
    };
    paths.filter(|path| state.options.resumes() && !given.contains(path)).filter_map(list).collect()
}

/// Running the queue again rebuilds the feedback's state, and suits a rebuilt target too.
/// Returns the hashes of its inputs.
fn load_queue(evaluator: &mut Evaluator) -> Result<HashSet<u128>> {
    let (mut hashes, events) = (HashSet::new(), evaluator.state.events.clone());
    let queue = evaluator.state.folder.instance.inputs(Subfolder::Queue);
    for file in queue.iter().take_while(|_| !stop::is_requested()) {
        match inputs::read(&file.path, evaluator.state.options.max_len) {
            Ok(input) => {
                hashes.insert(xxh3_128(&input));
                load_input(&input, Origin::Resumed(file), evaluator)?;
            }
            Err(error) => events.note(format!("skipped {} in the queue: {error}", file.name())),
        }
    }
    if evaluator.state.options.resumes() {
        events.note(format!("resumed with {} inputs", evaluator.state.corpus.count()));
    }
    Ok(hashes)
}

fn start_from_nothing(evaluator: &mut Evaluator) -> Result<()> {
    evaluator.state.events.note_once("starting from nothing");
    let mut has_entry = false;
    for (index, input) in
        made_up_inputs(&evaluator.state.options, &*evaluator.meter.executor).enumerate()
    {
        if stop::is_requested() || index >= BLANK_INPUTS && has_entry {
            return Ok(());
        }
        has_entry |= load_input(&input, Origin::Seed { name: "made-up" }, evaluator)?;
    }
    // A harness that returns -1 for all of these may yet take a mutant of one.
    if !has_entry
        && (evaluator.state.options.libfuzzer.is_some()
            || evaluator.meter.executor.hello().can_mutate != 0)
    {
        evaluator.keeps_rejected = true;
        has_entry = load_input(b"\n", Origin::Seed { name: "made-up" }, evaluator)?;
        evaluator.keeps_rejected = false;
    }
    ensure!(
        has_entry,
        "the target {} rejects or fails on every input tried; give it a valid seed with -i",
        evaluator.meter.executor.target().program.display()
    );
    Ok(())
}

/// Returns whether it was kept.
fn load_input(input: &[u8], origin: Origin, evaluator: &mut Evaluator) -> Result<bool> {
    let entries = evaluator.state.corpus.entries.len();
    evaluator.consider(input, origin, Signals::EDGE)?;
    evaluator.report_if_due()?;
    Ok(evaluator.state.corpus.entries.len() > entries)
}

fn fault(failure: Option<Failure>) -> &'static str {
    match failure {
        Some(Failure::Crash { .. }) => "crashes",
        Some(Failure::Timeout) => "hangs",
        Some(Failure::OutOfMemory) => "passes the memory limit",
        Some(Failure::Lost) => "did not finish",
        None => "is rejected by the harness",
    }
}
