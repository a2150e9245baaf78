//! Saves the crashes, hangs and runs over the memory limit that differ from earlier ones.

use super::Campaign;
use super::entry::Origin;
use crate::client::{FailedRun, Failure, Run, hash_of_stack};
use crate::confirmer::{Confirmer, Crash, Label};
use crate::cost::{Allowance, MILLISECOND};
use crate::output::{Shelf, field};
use crate::programs::TARGET;
use crate::stats::time_of_day;
use anyhow::{Context, Result};
use memrezz_abi::evidence::kind;
use memrezz_abi::signal::Signals;
use memrezz_triage::{Bugs, Report};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use xxhash_rust::xxh3::xxh3_128;

/// A crash that does not recur alone may only have come from a poor example.
const MAX_UNCONFIRMED_PER_KEY: u32 = 4;
/// For running inputs that timed out up to the full limit.
const HANG_ALLOWANCE: Allowance = Allowance::new(0.05, 100 * MILLISECOND);
const OUT_OF_MEMORY: &str = "oom";
const FOUND_BY: &str = "by";
/// So many frames outside the C library are searched for a caller that is new.
const CALLER_FRAMES: usize = 10;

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

    fn note(&mut self, label: Label) {
        self.is_taken = matches!(label, Label::Confirmed | Label::VagueKey);
        self.unconfirmed += u32::from(!self.is_taken);
        self.is_vague |= label == Label::VagueKey;
    }
}

/// The calls through which each failing instruction has been reached. Counting calls, and not
/// whole stacks, keeps a recursive parser from having thousands.
#[derive(Default)]
struct SeenCallers {
    calls: HashSet<(u64, Option<u64>)>,
    /// Those of the saved crashes, which is all that a resume knows.
    stacks: HashSet<u32>,
}

impl SeenCallers {
    fn hash(report: &Report) -> u32 {
        hash_of_stack(report, CALLER_FRAMES) as u32
    }

    /// Returns whether anything was new.
    fn learn(&mut self, report: &Report) -> bool {
        let (top, known) = (hash_of_stack(report, 1), self.calls.len());
        let frames = report.frames.iter().filter(|frame| !frame.is_in_c_library());
        // An exhausted stack ends anywhere.
        let depth = if report.kind == "stack-overflow" { 0 } else { CALLER_FRAMES };
        self.calls.extend(frames.take(depth).map(|frame| (top, frame.offset)));
        self.calls.len() > known && !self.stacks.contains(&Self::hash(report))
    }
}

pub struct Failures<'a> {
    confirmer: &'a Confirmer,
    keys: HashMap<u64, KeyState>,
    callers: SeenCallers,
    awaited_verdicts: usize,
    slow_runs: SeenEdges,
    /// Of the hangs and the runs over the memory limit that have been saved.
    saved_inputs: HashSet<u128>,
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
            callers: SeenCallers::default(),
            awaited_verdicts: 0,
            slow_runs: SeenEdges::default(),
            saved_inputs: HashSet::new(),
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
        let Some(run) = self.executor.client.take_failed_run() else { return Ok(()) };
        match failure {
            Failure::Crash { .. } => self.handle_crash(run, origin),
            Failure::Timeout => self.handle_timeout(input, origin),
            Failure::OutOfMemory => {
                self.totals.ooms += 1;
                let is_new =
                    self.failures.callers.learn(&run.report) || self.failures.saved_ooms == 0;
                if is_new { self.save_hang(run, origin) } else { Ok(()) }
            }
            Failure::Lost => Ok(()),
        }
    }

    fn handle_crash(&mut self, mut run: FailedRun, origin: Origin) -> Result<()> {
        self.totals.crashes += 1;
        let state = self.failures.keys.entry(run.key).or_default();
        // A seed cannot wait to learn whether its key is vague: it will not come again.
        let goes_by_edges = run.key == 0 || state.is_vague || matches!(origin, Origin::Seed { .. });
        let is_new = if goes_by_edges {
            state.edges.learn(self.executor.run())
        } else {
            state.needs_example()
        };
        if !(self.failures.callers.learn(&run.report) || is_new) {
            return Ok(());
        }
        run.earlier = self.executor.client.earlier_inputs();
        self.save_crash(run, self.builds.active, origin)
    }

    /// For one whose edges are not at hand, as in a program other than the executor's.
    pub(super) fn handle_other_crash(
        &mut self,
        run: FailedRun,
        program: usize,
        origin: Origin,
    ) -> Result<()> {
        self.totals.crashes += 1;
        let is_new = self.failures.keys.entry(run.key).or_default().needs_example();
        match self.failures.callers.learn(&run.report) || is_new {
            true => self.save_crash(run, program, origin),
            false => Ok(()),
        }
    }

    fn save_crash(&mut self, run: FailedRun, program: usize, origin: Origin) -> Result<()> {
        let (FailedRun { signal, key, .. }, stack) = (&run, SeenCallers::hash(&run.report));
        let origin = self.describe(origin);
        let mut description = format!("sig:{signal:02},{origin},key:{key:016x},stack:{stack:08x}");
        if program != TARGET {
            description += &format!(",{FOUND_BY}:{}", self.programs.label(program));
        }
        let (number, name) = self.folder.add(Shelf::Crashes, &description, &run.input)?;
        if !run.was_logged {
            self.folder
                .write_durably(&self.folder.evidence_path(number), run.report.text.as_bytes())?;
        }
        self.failures.saved_crashes += 1;
        self.totals.last_crash = time_of_day();
        self.totals.runs_at_last_crash = self.totals.runs + self.executor.runs;
        self.submit_crash(run.key, program, (number, &name), Some(run))
    }

    fn submit_crash(
        &mut self,
        key: u64,
        program: usize,
        (number, name): (u32, &str),
        evidence: Option<FailedRun>,
    ) -> Result<()> {
        self.failures.keys.entry(key).or_default().is_taken = true;
        let (path, evidence_path) =
            (self.folder.path(Shelf::Crashes, name), self.folder.evidence_path(number));
        self.failures.confirmer.submit(Crash { key, program, path, evidence, evidence_path });
        self.failures.awaited_verdicts += 1;
        self.await_verdicts()
    }

    /// Or a run over the memory limit.
    pub(super) fn save_hang(&mut self, run: FailedRun, origin: Origin) -> Result<()> {
        if !self.failures.saved_inputs.insert(xxh3_128(&run.input)) {
            return Ok(());
        }
        let mut description = self.describe(origin);
        if run.report.kind == kind::OUT_OF_MEMORY {
            description += &format!(",{OUT_OF_MEMORY}");
            self.failures.saved_ooms += 1;
        } else {
            self.failures.saved_hangs += 1;
            self.totals.last_hang = time_of_day();
        }
        self.folder.add(Shelf::Hangs, &description, &run.input)?;
        self.failures.confirmer.submit_hang(run, self.builds.active);
        self.failures.awaited_verdicts += 1;
        self.await_verdicts()
    }

    /// Also takes up the crashes of runs that were made for another purpose.
    pub(super) fn collect_verdicts(&mut self) -> Result<()> {
        for run in self.executor.client.take_unclaimed_crashes() {
            self.handle_other_crash(run, self.builds.active, Origin::Sampled)?;
        }
        self.await_verdicts()
    }

    /// Fuzzing waits for triage only if they would use one file, or if it must be repeatable.
    fn await_verdicts(&mut self) -> Result<()> {
        while self.failures.awaited_verdicts > 0
            && let waits = (self.programs.runs_share_files() || self.options.is_repeatable())
            && let Some(answer) = self.failures.confirmer.next_answer(waits)
        {
            self.failures.awaited_verdicts -= 1;
            if let Some((key, label)) = answer? {
                self.failures.keys.entry(key).or_default().note(label);
            }
            self.take_input_file_back()?;
        }
        Ok(())
    }

    /// After a run outside the campaign. The runtime may assume that only it writes the file.
    pub(super) fn take_input_file_back(&mut self) -> Result<()> {
        let client = &mut self.executor.client;
        match client.target().fixed_input_file() {
            Some(_) => client.restart(client.executor()),
            None => Ok(()),
        }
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
        self.executor.client.samples_hangs = true;
        let failure = self.executor.inspect(input, 0)?;
        self.executor.client.samples_hangs = false;
        self.executor.timeout = timeout;
        self.failures.hang_allowance.spend(self.now() - started);
        if failure.is_some() || u128::from(self.executor.cost) > timeout.as_nanos() / 2 {
            self.failures.slow_runs.learn(&cut_short);
        }
        match failure {
            Some(Failure::Timeout) => {
                self.failures.slow_runs.learn(self.executor.run());
                let run = self.executor.client.take_failed_run();
                run.map_or(Ok(()), |run| self.save_hang(run, origin))
            }
            Some(failure) => self.handle_failure(input, origin, failure),
            None => self.consider_last_run(input, origin, Signals::EDGE),
        }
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
        for (number, name) in self.folder.files(Shelf::Crashes) {
            self.failures.saved_crashes += 1;
            let stack = field(&name, "stack").and_then(|stack| u32::from_str_radix(stack, 16).ok());
            self.failures.callers.stacks.extend(stack);
            let key =
                field(&name, "key").and_then(|key| u64::from_str_radix(key, 16).ok()).unwrap_or(0);
            let program =
                field(&name, FOUND_BY).map_or(Some(TARGET), |by| self.programs.with_label(by));
            let name = if program.is_some() { self.reopen_if_bug_is_gone(name)? } else { name };
            match (Label::in_name(&name), program) {
                (Some(label), _) => self.failures.keys.entry(key).or_default().note(label),
                (None, Some(program)) => {
                    let evidence = self.saved_evidence(number, program);
                    self.submit_crash(key, program, (number, &name), evidence)?;
                }
                (None, None) => self.events.note(format!(
                    "the crash {name} has no verdict; resume with the -w or --build that found it"
                )),
            }
        }
        Ok(())
    }

    /// Its addresses mean nothing in a program that has been built since.
    fn saved_evidence(&self, number: u32, program: usize) -> Option<FailedRun> {
        let path = self.folder.evidence_path(number);
        let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let is_current = modified(&self.programs.standalone[program].program)? <= modified(&path)?;
        let report = Report::parse(&std::fs::read_to_string(path).ok()?).filter(|_| is_current)?;
        Some(FailedRun::new(&[], report, 0))
    }

    /// Takes the verdict off a crash whose bug's folder has been removed, and returns its name.
    /// Otherwise its key would keep the bug from ever being reported again.
    fn reopen_if_bug_is_gone(&self, name: String) -> Result<String> {
        let bugs = Bugs::within(&self.options.output);
        let Some((reopened, _)) = Label::split_bug(&name).filter(|(_, id)| !bugs.has(id)) else {
            return Ok(name);
        };
        let [from, to] = [&*name, reopened].map(|name| self.folder.path(Shelf::Crashes, name));
        std::fs::rename(&from, to).with_context(|| format!("cannot rename {}", from.display()))?;
        Ok(reopened.to_owned())
    }
}
