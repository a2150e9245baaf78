//! Saves the crashes, hangs and runs over the memory limit that differ from earlier ones.

use super::Campaign;
use super::entry::Origin;
use crate::client::{Failure, Run};
use crate::confirmer::{Confirmer, Crash, Verdict};
use crate::cost::{Allowance, MILLISECOND};
use crate::output::{Shelf, field};
use crate::programs::TARGET;
use crate::stats::time_of_day;
use anyhow::{Context, Result};
use memrezz_abi::signal::Signals;
use memrezz_triage::Bugs;
use std::collections::{HashMap, HashSet};

/// A crash that does not recur may only have come from a poor example.
const MAX_UNCONFIRMED_PER_KEY: u32 = 4;
/// For running inputs that timed out up to the full limit.
const HANG_ALLOWANCE: Allowance = Allowance::new(0.05, 100 * MILLISECOND);
const OUT_OF_MEMORY: &str = "oom";
const FOUND_BY: &str = "by";

/// The edges that some kind of failure has taken.
#[derive(Default)]
struct SeenEdges(HashSet<u32>);

impl SeenEdges {
    fn lacks(&self, run: &Run) -> bool {
        self.0.is_empty() || run.hits.iter().any(|hit| !self.0.contains(&hit.edge))
    }

    /// Returns whether anything was new. The first run is, even if it took no edge.
    fn learn(&mut self, run: &Run) -> bool {
        let is_new = self.lacks(run);
        self.0.extend(run.hits.iter().map(|hit| hit.edge).chain([u32::MAX]));
        is_new
    }
}

#[derive(Default)]
struct KeyState {
    /// Being confirmed, or confirmed.
    is_taken: bool,
    unconfirmed: u32,
    /// Several bugs may have this key, so only their edges tell them apart.
    is_vague: bool,
    edges: SeenEdges,
}

impl KeyState {
    fn needs_example(&self) -> bool {
        !self.is_taken && self.unconfirmed < MAX_UNCONFIRMED_PER_KEY
    }

    fn note(&mut self, verdict: Verdict) {
        self.is_taken = verdict != Verdict::Unconfirmed;
        self.unconfirmed += u32::from(verdict == Verdict::Unconfirmed);
        self.is_vague |= verdict == Verdict::VagueKey;
    }
}

/// How a run died.
#[derive(Clone, Copy)]
pub struct Death {
    /// The number of the one that ran.
    pub program: usize,
    pub signal: i32,
    pub key: u64,
}

pub struct Failures<'a> {
    confirmer: &'a Confirmer,
    keys: HashMap<u64, KeyState>,
    awaited_verdicts: usize,
    slow_runs: SeenEdges,
    ooms: SeenEdges,
    hang_allowance: Allowance,
    pub saved_crashes: u64,
    pub saved_hangs: u64,
    pub saved_ooms: u64,
}

impl<'a> Failures<'a> {
    pub fn new(confirmer: &'a Confirmer) -> Self {
        Self {
            confirmer,
            keys: HashMap::new(),
            awaited_verdicts: 0,
            slow_runs: SeenEdges::default(),
            ooms: SeenEdges::default(),
            hang_allowance: HANG_ALLOWANCE,
            saved_crashes: 0,
            saved_hangs: 0,
            saved_ooms: 0,
        }
    }
}

impl Campaign<'_> {
    /// The executor must still hold the run that failed.
    pub(super) fn handle_failure(
        &mut self,
        input: &[u8],
        origin: Origin,
        failure: Failure,
    ) -> Result<()> {
        match failure {
            Failure::Crash { signal, key } => {
                self.handle_crash(input, origin, Death { program: self.builds.active, signal, key })
            }
            Failure::Timeout => self.handle_timeout(input, origin),
            Failure::OutOfMemory => self.handle_oom(input, origin),
            Failure::Lost => Ok(()),
        }
    }

    fn handle_crash(&mut self, input: &[u8], origin: Origin, death: Death) -> Result<()> {
        let state = self.failures.keys.entry(death.key).or_default();
        // A seed cannot wait to learn whether its key is vague: it will not come again.
        if death.key != 0 && !state.is_vague && !matches!(origin, Origin::Seed { .. }) {
            return self.handle_keyed_crash(input, origin, death);
        }
        self.totals.crashes += 1;
        let is_new = state.edges.learn(self.executor.run());
        if is_new { self.save_crash(input, origin, death) } else { Ok(()) }
    }

    /// Goes by the key alone, so it also suits a program other than the executor's.
    pub(super) fn handle_keyed_crash(
        &mut self,
        input: &[u8],
        origin: Origin,
        death: Death,
    ) -> Result<()> {
        self.totals.crashes += 1;
        let is_new = self.failures.keys.entry(death.key).or_default().needs_example();
        if is_new { self.save_crash(input, origin, death) } else { Ok(()) }
    }

    fn save_crash(&mut self, input: &[u8], origin: Origin, death: Death) -> Result<()> {
        let Death { program, signal, key } = death;
        let mut description = format!("sig:{signal:02},{},key:{key:016x}", self.describe(origin));
        if program != TARGET {
            description += &format!(",{FOUND_BY}:{}", self.programs.label(program));
        }
        let (_, name) = self.folder.add(Shelf::Crashes, &description, input)?;
        self.failures.saved_crashes += 1;
        self.totals.last_crash = time_of_day();
        self.totals.runs_at_last_crash = self.totals.runs + self.executor.runs;
        self.submit_crash(key, program, &name)
    }

    fn submit_crash(&mut self, key: u64, program: usize, name: &str) -> Result<()> {
        self.failures.keys.entry(key).or_default().is_taken = true;
        self.failures.confirmer.submit(Crash {
            key,
            program,
            path: self.folder.path(Shelf::Crashes, name),
        });
        self.failures.awaited_verdicts += 1;
        self.collect_verdicts()
    }

    /// Fuzzing waits for triage only if they would use one file, or if it must be repeatable.
    pub(super) fn collect_verdicts(&mut self) -> Result<()> {
        let client = &mut self.executor.client;
        let shares_file = client.target().fixed_input_file().is_some();
        let failures = &mut self.failures;
        while failures.awaited_verdicts > 0
            && let Some((key, verdict)) =
                failures.confirmer.next_verdict(shares_file || self.options.is_repeatable())?
        {
            failures.awaited_verdicts -= 1;
            failures.keys.entry(key).or_default().note(verdict);
            if shares_file {
                // The runtime may assume that only it writes the file.
                client.restart(client.executor())?;
            }
        }
        Ok(())
    }

    /// A time-out may be a hang, a slow input that is worth having, or only a busy machine.
    fn handle_timeout(&mut self, input: &[u8], origin: Origin) -> Result<()> {
        self.totals.timeouts += 1;
        let started = self.now();
        if !self.failures.slow_runs.lacks(self.executor.run())
            || !self.failures.hang_allowance.allows(started)
        {
            return Ok(());
        }
        let cut_short = self.executor.run().clone();
        let timeout = std::mem::replace(&mut self.executor.timeout, self.options.timeout.limit);
        let failure = self.executor.inspect(input, 0)?;
        self.executor.timeout = timeout;
        self.failures.hang_allowance.spend(self.now() - started);
        if failure.is_some() || u128::from(self.executor.cost) > timeout.as_nanos() / 2 {
            self.failures.slow_runs.learn(&cut_short);
        }
        match failure {
            Some(Failure::Timeout) => {
                self.failures.slow_runs.learn(self.executor.run());
                self.folder.add(Shelf::Hangs, &self.describe(origin), input)?;
                self.failures.saved_hangs += 1;
                self.totals.last_hang = time_of_day();
                Ok(())
            }
            Some(failure) => self.handle_failure(input, origin, failure),
            None => self.consider_last_run(input, origin, Signals::EDGE),
        }
    }

    fn handle_oom(&mut self, input: &[u8], origin: Origin) -> Result<()> {
        self.totals.ooms += 1;
        if self.failures.ooms.learn(self.executor.run()) {
            self.folder.add(
                Shelf::Hangs,
                &format!("{},{OUT_OF_MEMORY}", self.describe(origin)),
                input,
            )?;
            self.failures.saved_ooms += 1;
        }
        Ok(())
    }

    /// Takes up the saved failures of an earlier campaign, and confirms those that it did not.
    pub(super) fn resume_failures(&mut self) -> Result<()> {
        if self.options.resumes() && self.events.instance == 0 {
            self.failures.confirmer.resume_minimizing();
        }
        for (_, name) in self.folder.files(Shelf::Hangs) {
            let is_oom = name.rsplit(',').next() == Some(OUT_OF_MEMORY);
            self.failures.saved_ooms += u64::from(is_oom);
            self.failures.saved_hangs += u64::from(!is_oom);
        }
        for (_, name) in self.folder.files(Shelf::Crashes) {
            self.failures.saved_crashes += 1;
            let key =
                field(&name, "key").and_then(|key| u64::from_str_radix(key, 16).ok()).unwrap_or(0);
            let program =
                field(&name, FOUND_BY).map_or(Some(TARGET), |by| self.programs.with_label(by));
            let name = if program.is_some() { self.reopen_if_bug_is_gone(name)? } else { name };
            match (Verdict::in_name(&name), program) {
                (Some(verdict), _) => self.failures.keys.entry(key).or_default().note(verdict),
                (None, Some(program)) => self.submit_crash(key, program, &name)?,
                (None, None) => self.events.note(format!(
                    "the crash {name} has no verdict; resume with the -w or --build that found it"
                )),
            }
        }
        Ok(())
    }

    /// Takes the verdict off a crash whose bug's folder has been removed, and returns its name.
    /// Otherwise its key would keep the bug from ever being reported again.
    fn reopen_if_bug_is_gone(&self, name: String) -> Result<String> {
        let bugs = Bugs::within(&self.options.output);
        let Some((reopened, _)) = Verdict::split_bug(&name).filter(|(_, id)| !bugs.has(id)) else {
            return Ok(name);
        };
        let [from, to] = [&*name, reopened].map(|name| self.folder.path(Shelf::Crashes, name));
        std::fs::rename(&from, to).with_context(|| format!("cannot rename {}", from.display()))?;
        Ok(reopened.to_owned())
    }
}
