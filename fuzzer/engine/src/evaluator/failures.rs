//! Saves the crashes, hangs and runs over the memory limit that differ from earlier ones.

use super::seen_failures::{KeyState, SeenCallers, SeenEdges};
use crate::corpus::Origin;
use crate::meter::Meter;
use crate::programs::TARGET;
use crate::state::State;
use crate::triage::{Confirmer, Crash, Job};
use anyhow::Result;
use memrezz_abi::evidence::kind;
use memrezz_fuzzer_feedback::scheduler::{Account, MILLISECOND, Scheduler, Terms, worth};
use memrezz_output::Subfolder;
use memrezz_output::bugs::State as BugState;
use memrezz_output::names::{CrashTag, SavedInput};
use memrezz_target::executor::{FailedRun, Failure, Request};
use memrezz_target::stop;
use memrezz_target::verdict::Report;
use memrezz_target::wall_clock::time_of_day;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use xxhash_rust::xxh3::xxh3_128;

/// For running inputs that timed out up to the full limit.
const HANG_CHECKS: Terms = Terms::fixed(0.05, 100 * MILLISECOND);

pub struct Failed<'a> {
    pub run: FailedRun,
    /// The number of the one that it ran in.
    pub program: usize,
    pub origin: Origin<'a>,
}

impl<'a> Failed<'a> {
    fn last(origin: Origin<'a>, meter: &mut Meter) -> Option<Self> {
        Some(Self { run: meter.executor.failed_runs().take_last()?, program: meter.build, origin })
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
    hang_checks: Account,
    /// As opposed to those of the campaign that is resumed.
    pub has_new_crash: bool,
}

impl<'a> Failures<'a> {
    pub fn new(confirmer: &'a Confirmer, scheduler: &mut Scheduler) -> Self {
        let (keys, callers, slow_runs, saved_inputs) = Default::default();
        let hang_checks = scheduler.open(HANG_CHECKS);
        Self {
            confirmer,
            keys,
            callers,
            awaited_verdicts: 0,
            slow_runs,
            saved_inputs,
            hang_checks,
            has_new_crash: false,
        }
    }

    /// `has_edges` says that it is the meter's last run.
    pub fn add_crash(
        &mut self,
        failed: Failed,
        has_edges: bool,
        state: &mut State,
        meter: &mut Meter,
    ) -> Result<()> {
        state.stats.totals.crashes += 1;
        let Failed { mut run, program, origin } = failed;
        let key = self.keys.entry(run.key).or_default();
        // A seed cannot wait to learn whether its key is vague: it will not come again.
        let goes_by_edges = has_edges && (run.key == 0 || key.is_vague || origin.is_seed());
        let is_new =
            if goes_by_edges { key.edges.learn(&meter.last.run) } else { key.needs_example() };
        if !(self.callers.learn(&run.report) || is_new) {
            return Ok(());
        }
        if has_edges {
            run.earlier = meter.executor.failed_runs().earlier_inputs();
            meter.scheduler.note_find(worth::CRASH);
        }
        let found_by = (program != TARGET).then(|| state.programs.label(program));
        let tag = CrashTag { key: run.key, stack: Some(SeenCallers::hash(&run.report)), found_by };
        let from = state.provenance(origin, meter);
        let file = state.folder.add_crash(&run.input, &from, run.signal, &tag)?;
        let follows_bypass = !run.earlier.is_empty() && meter.failure_follows_bypass();
        if !run.was_logged && !follows_bypass {
            state.folder.write_durably(&file.evidence_path(), run.report.text.as_bytes())?;
        }
        self.has_new_crash = true;
        let stats = &mut state.stats;
        stats.saved_crashes += 1;
        (stats.totals.last_crash, stats.totals.runs_at_last_crash) = (time_of_day(), from.runs);
        self.submit(Job::Crash(Crash {
            key: run.key,
            program,
            file,
            evidence: Some(run),
            follows_bypass,
        }));
        self.await_verdicts(state, meter)
    }

    /// How many instructions have failed. One of them may have many saved crashes.
    pub fn places(&self) -> usize {
        self.callers.places.len()
    }

    /// Or a run over the memory limit.
    pub fn add_hang(&mut self, failed: Failed, state: &mut State, meter: &mut Meter) -> Result<()> {
        let Failed { run, program, origin } = failed;
        if !self.saved_inputs.insert(xxh3_128(&run.input)) {
            return Ok(());
        }
        let is_oom = run.report.kind == kind::OUT_OF_MEMORY;
        if is_oom {
            state.stats.saved_ooms += 1;
        } else {
            state.stats.saved_hangs += 1;
            state.stats.totals.last_hang = time_of_day();
        }
        state.folder.add_hang(&run.input, &state.provenance(origin, meter), is_oom)?;
        self.submit(Job::Hang(run, program));
        self.await_verdicts(state, meter)
    }

    fn submit(&mut self, job: Job) {
        if let Job::Crash(crash) = &job {
            self.keys.entry(crash.key).or_default().is_taken = true;
        }
        self.confirmer.submit(job);
        self.awaited_verdicts += 1;
    }

    /// Fuzzing waits for triage only if they would use one file, if it must be repeatable, or if
    /// its runs print and may be about to end.
    pub fn await_verdicts(&mut self, state: &State, meter: &mut Meter) -> Result<()> {
        while self.awaited_verdicts > 0
            && let waits = (state.programs.runs_share_files()
                || state.options.is_repeatable()
                || state.options.libfuzzer.is_some() && state.options.until_bug)
            && let Some(answer) = self.confirmer.next_answer(waits)
        {
            self.awaited_verdicts -= 1;
            if let Some((key, label)) = answer? {
                self.keys.entry(key).or_default().note(label);
            }
            meter.take_input_file_back()?;
        }
        Ok(())
    }

    /// For the meter's last run. Returns true if that was only slow, and has now finished.
    pub fn handle(
        &mut self,
        failure: Failure,
        origin: Origin,
        state: &mut State,
        meter: &mut Meter,
    ) -> Result<bool> {
        let Some(failed) = Failed::last(origin, meter) else { return Ok(false) };
        match failure {
            Failure::Crash { .. } => self.add_crash(failed, true, state, meter)?,
            Failure::Timeout => return self.retry(failed, state, meter),
            Failure::OutOfMemory => {
                state.stats.totals.ooms += 1;
                if self.callers.learn(&failed.run.report) || state.stats.saved_ooms == 0 {
                    self.add_hang(failed, state, meter)?;
                }
            }
            Failure::Lost => {}
        }
        Ok(false)
    }

    /// A time-out may be a hang, a slow input that is worth having, or only a busy machine.
    fn retry(&mut self, failed: Failed, state: &mut State, meter: &mut Meter) -> Result<bool> {
        let (input, origin) = (&failed.run.input, failed.origin);
        state.stats.totals.timeouts += 1;
        let started = meter.now();
        let is_affordable =
            state.options.libfuzzer.is_some() || meter.scheduler.allows(self.hang_checks);
        if !self.slow_runs.lacks(&meter.last.run) || !is_affordable {
            return Ok(false);
        }
        let cut_short = meter.last.run.clone();
        let must_stop = if state.options.libfuzzer.is_some() {
            stop::is_interrupted
        } else {
            stop::is_requested
        };
        let failure = meter
            .inspect_as(input, Request { samples_hangs: true, must_stop, ..meter.patiently(0) })?;
        meter.charge_since(self.hang_checks, started);
        if failure.is_some() || u128::from(meter.last.cost) > meter.timeout().as_nanos() / 2 {
            self.slow_runs.learn(&cut_short);
        }
        match failure {
            Some(Failure::Timeout) => {
                self.slow_runs.learn(&meter.last.run);
                let again = Failed::last(origin, meter);
                again.map_or(Ok(()), |hang| self.add_hang(hang, state, meter)).and(Ok(false))
            }
            Some(failure) => self.handle(failure, origin, state, meter),
            None => Ok(true),
        }
    }

    /// Takes up the saved failures of an earlier campaign, and confirms those that it did not.
    pub fn resume(&mut self, state: &mut State, meter: &mut Meter) -> Result<()> {
        if state.options.resumes() && state.events.instance == 0 {
            self.submit(Job::ResumeMinimizing);
        }
        for hang in state.folder.instance.inputs(Subfolder::Hangs) {
            state.stats.saved_ooms += u64::from(hang.is_out_of_memory());
            state.stats.saved_hangs += u64::from(!hang.is_out_of_memory());
        }
        let (bugs, programs) = (state.options.output().bugs(), &state.programs);
        for mut file in state.folder.instance.inputs(Subfolder::Crashes) {
            state.stats.saved_crashes += 1;
            let CrashTag { key, stack, found_by } = file.crash_tag();
            let bug_state = file.bug().map(|id| bugs.state(id));
            // Should a fixed bug come back, its key and its stack must be news.
            if bug_state == Some(Some(BugState::Fixed)) {
                continue;
            }
            self.callers.stacks.extend(stack);
            let program = found_by.map_or(Some(TARGET), |label| programs.with_label(&label));
            // Otherwise its key would keep a bug whose folder is gone from being reported again.
            if program.is_some() && bug_state == Some(None) {
                file.remove_label()?;
            }
            match (file.label(), program) {
                (Some(label), _) => self.keys.entry(key).or_default().note(label),
                (None, Some(program)) => {
                    let evidence = saved_evidence(&file, &programs.standalone[program].program);
                    self.submit(Job::Crash(Crash {
                        key,
                        program,
                        file,
                        evidence,
                        follows_bypass: false,
                    }));
                    self.await_verdicts(state, meter)?;
                }
                (None, None) => state.events.note(format!(
                    "the crash {} has no verdict; resume with the -w or --build that found it",
                    file.name()
                )),
            }
        }
        Ok(())
    }
}

/// Its addresses mean nothing in a program that has been built since.
fn saved_evidence(crash: &SavedInput, program: &Path) -> Option<FailedRun> {
    let path = crash.evidence_path();
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let is_current = modified(program)? <= modified(&path)?;
    let report = Report::parse(&std::fs::read_to_string(path).ok()?).filter(|_| is_current)?;
    Some(FailedRun::new(&[], report, 0))
}
