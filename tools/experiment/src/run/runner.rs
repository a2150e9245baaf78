//! Running an experiment: build everything, then run the trials that are still missing.

use super::pool;
use crate::cache::{self, Cache};
use crate::fuzzer::{self, Setup};
use crate::plan::{Contestant, Entry, Plan, Replay};
use crate::store::{Record, Series, Store};
use crate::subject::{Builder, Target, Toolchain};
use crate::trial::arena::Arena;
use crate::trial::campaign::Campaign;
use crate::{digest, files};
use anyhow::{Context, Result, ensure};
use memrezz_target::stop::{self, Stopped};
use std::collections::{BTreeMap, btree_map};
use std::path::PathBuf;

const NEUTRAL_TOOLCHAIN: &str = "neutral";
const JUDGE_TOOLCHAIN: &str = "judge";

/// No trial has this number, so no contestant has fuzzed its way to the fixed corpus.
const FIXED_CORPUS_RANDOM_SEED: u32 = 0xFFFF;

pub struct Runner<'a> {
    cache: &'a Cache,
    plan: &'a Plan,
    pairs: Vec<(&'a Entry, &'a Contestant)>,
    toolchains: BTreeMap<String, Toolchain>,
}

/// One contestant on one program.
struct Cell<'a> {
    arena: &'a Arena<'a>,
    setup: Setup<'a>,
    fingerprint: String,
    series: Series,
}

/// One that is still to be run.
pub struct Trial<'a> {
    cell: &'a Cell<'a>,
    pub number: u32,
    /// When its earlier attempt began, if one failed.
    failed_at: Option<u64>,
}

impl<'a> Runner<'a> {
    pub fn new(
        cache: &'a Cache,
        plan: &'a Plan,
        pairs: Vec<(&'a Entry, &'a Contestant)>,
    ) -> Result<Self> {
        let mut toolchains = BTreeMap::new();
        for (_, contestant) in &pairs {
            for name in toolchains_for(plan, contestant)? {
                if !toolchains.contains_key(name) {
                    toolchains.insert(name.to_owned(), plan.catalog.resolve(name, cache)?);
                }
            }
        }
        Ok(Self { cache, plan, pairs, toolchains })
    }

    pub fn build(&self, cores: &[usize]) -> Result<()> {
        // One task for all programs of a subject, since they share a build.
        let mut builds: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for &(entry, contestant) in &self.pairs {
            for toolchain in toolchains_for(self.plan, contestant)? {
                builds
                    .entry((toolchain, &entry.recipe.name))
                    .or_default()
                    .insert(&entry.program, entry);
            }
        }
        let tasks: Vec<_> = builds.into_iter().collect();
        pool::for_each(&tasks, cores, |((toolchain, _), entries), _| {
            entries.values().try_for_each(|entry| self.target(entry, toolchain).map(drop))
        })
    }

    /// Hands `run` the trials that `place`, a machine or a cluster, has yet to make. Returns how
    /// many of the chosen trials have failed, now or before. Fixed corpora grow on `core`.
    pub fn with_pending(
        &self,
        store: &Store,
        place: &str,
        core: usize,
        retry_failed: bool,
        run: impl FnOnce(&[Trial]) -> Result<usize>,
    ) -> Result<usize> {
        let mut arenas = BTreeMap::new();
        for &(entry, _) in &self.pairs {
            if let btree_map::Entry::Vacant(vacant) = arenas.entry(entry.name()) {
                vacant.insert(self.arena(store, entry, core)?);
            }
        }
        let cells = self
            .pairs
            .iter()
            .map(|(entry, who)| self.cell(store, &arenas[&entry.name()], who, place));
        let cells = cells.collect::<Result<Vec<_>>>()?;
        cells.iter().try_for_each(|cell| cell.series.make_current())?;

        // Round by round, so that a change in the machine's speed touches all contestants alike.
        let (mut pending, mut failed_before) = (Vec::new(), 0);
        for trial in 1..=self.plan.settings.trials {
            for cell in
                cells.iter().filter(|cell| trial <= self.plan.trials_of(cell.setup.contestant))
            {
                match cell.series.load(trial)? {
                    Some(Record { failure: None, .. }) => {}
                    Some(_) if !retry_failed => failed_before += 1,
                    failed => {
                        let failed_at = failed.map(|record| record.started_unix_time);
                        pending.push(Trial { cell, number: trial, failed_at });
                    }
                }
            }
        }
        Ok(failed_before + run(&pending)?)
    }

    /// Hands `run` one trial of the only pair. It does not choose the series that reports read, which
    /// is left to the command that submitted it.
    pub fn with_submitted(
        &self,
        store: &Store,
        place: &str,
        core: usize,
        number: u32,
        run: impl FnOnce(&Trial) -> Result<()>,
    ) -> Result<()> {
        let (entry, contestant) = self.pairs[0];
        let arena = self.arena(store, entry, core)?;
        run(&Trial { cell: &self.cell(store, &arena, contestant, place)?, number, failed_at: None })
    }

    fn cell<'c>(
        &'c self,
        store: &Store,
        arena: &'c Arena<'c>,
        contestant: &'c Contestant,
        place: &str,
    ) -> Result<Cell<'c>> {
        let setup = fuzzer::set_up(self.cache, &self.toolchains, arena.entry, contestant)?;
        let fingerprint = arena.fingerprint(&setup, place)?;
        let series = store.series(arena.entry, contestant, &fingerprint);
        Ok(Cell { arena, setup, fingerprint, series })
    }

    fn target(&self, entry: &Entry, toolchain: &str) -> Result<Target> {
        Builder::new(self.cache, &entry.recipe, &self.toolchains[toolchain], 1)
            .program(&entry.program)
    }

    fn arena(&self, store: &Store, entry: &'a Entry, core: usize) -> Result<Arena<'a>> {
        let settings = &self.plan.settings;
        let build_if = |wanted: bool, name| wanted.then(|| self.target(entry, name)).transpose();
        let mut arena = Arena {
            settings,
            entry,
            seeds: if settings.from_nothing {
                Vec::new()
            } else {
                entry.recipe.seeds(self.cache, Some(&entry.program))?
            },
            fixed_corpus: None,
            neutral: build_if(settings.count_edges, NEUTRAL_TOOLCHAIN)?,
            judge: build_if(settings.needs_judge(), JUDGE_TOOLCHAIN)?,
        };
        if let Some(replay) = &settings.replay {
            let corpus = self.fixed_corpus(store, &arena, replay, core);
            let failure = || format!("cannot grow the fixed corpus of {}", entry.name());
            arena.fixed_corpus = Some(corpus.with_context(failure)?);
        }
        Ok(arena)
    }

    /// Grown once and kept, even if the fuzzer that grew it changes.
    fn fixed_corpus(
        &self,
        store: &Store,
        arena: &Arena,
        replay: &Replay,
        core: usize,
    ) -> Result<PathBuf> {
        let grower = self.plan.contestant(replay.corpus_from.get_ref())?;
        let limits = (replay.corpus_seconds, arena.settings.max_input_bytes);
        let key = digest::key(&(grower.name(), arena.seeds_key()?, limits));
        let folder = store.program_folder(arena.entry).join(format!("_corpus-{key}"));
        cache::fill_once(&folder, || {
            eprintln!("growing the fixed corpus of {}", arena.entry.name());
            let setup = fuzzer::set_up(self.cache, &self.toolchains, arena.entry, grower)?;
            let campaign = arena.campaign(&setup, FIXED_CORPUS_RANDOM_SEED, core);
            let outcome =
                Campaign { seconds: replay.corpus_seconds, runs: None, judge: None, ..campaign }
                    .run()?;
            files::copy_into(&setup.fuzzer.corpus(&outcome.workspace)?, &folder)
        })?;
        Ok(folder)
    }
}

/// The toolchains that a trial of `contestant` depends on.
fn toolchains_for<'a>(plan: &'a Plan, contestant: &'a Contestant) -> Result<Vec<&'a str>> {
    let settings = &plan.settings;
    let grower =
        settings.replay.as_ref().map(|replay| plan.contestant(replay.corpus_from.get_ref()));
    let contestants = grower.transpose()?.into_iter().chain([contestant]);
    let own = contestants.flat_map(Contestant::toolchains);
    let mut names: Vec<_> = own.map(|name| name.get_ref().as_str()).collect();
    names.extend(settings.count_edges.then_some(NEUTRAL_TOOLCHAIN));
    names.extend(settings.needs_judge().then_some(JUDGE_TOOLCHAIN));
    Ok(names)
}

impl Trial<'_> {
    pub fn program(&self) -> String {
        self.cell.arena.entry.name()
    }

    pub fn contestant(&self) -> &str {
        self.cell.setup.contestant.name()
    }

    pub fn fingerprint(&self) -> &str {
        &self.cell.fingerprint
    }

    /// Runs it here, and saves it unless it is interrupted.
    pub fn run(&self, core: usize) -> Result<Record> {
        let Cell { arena, setup, fingerprint, series } = self.cell;
        let record = arena.run_trial(setup, fingerprint, self.number, core);
        ensure!(!stop::is_requested(), Stopped);
        series.save(&record).and(Ok(record))
    }

    /// What another process has saved since the trial was found missing or failed.
    pub fn new_record(&self) -> Result<Option<Record>> {
        let record = self.cell.series.load(self.number)?;
        Ok(record.filter(|record| Some(record.started_unix_time) != self.failed_at))
    }
}
