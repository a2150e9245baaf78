//! Runs given inputs one after the other in one process, as libFuzzer does.

use crate::Job;
use crate::finding::Finding;
use anyhow::{Result, bail, ensure};
use memrezz_abi::deep::Checks;
use memrezz_fuzzer_feedback::Run;
use memrezz_target::Target;
use memrezz_target::executor::{ChannelExecutor, Executor, ExecutorKind, FailedRun, Request};
use memrezz_target::process::{Runner, SharedSigns};
use memrezz_target::stop::{self, Stopped};
use memrezz_target::tool::DeepOptions;
use memrezz_target::verdict::Verdict;

/// Gives each input a process of its own, and a whole report.
pub struct Judge<'a> {
    job: &'a Job,
    target: Target,
    signs: SharedSigns,
}

impl<'a> Judge<'a> {
    pub fn new(job: &'a Job) -> Result<Self> {
        Ok(Self { job, target: job.harness.target(&job.flags)?, signs: SharedSigns::default() })
    }

    pub fn runner(&self) -> Runner<'_> {
        let (timeout, deep_checks) = (self.job.flags.timeout(), DeepOptions::default().checks());
        let (target, signs) = (&self.target, &self.signs);
        Runner { target, timeout, must_stop: &stop::is_interrupted, signs, deep_checks }
    }

    /// An executor's report lacks the stacks of allocations, so a crash is run again for those.
    pub fn explain(&self, run: &FailedRun) -> Finding {
        let runner = Runner { deep_checks: Checks::NONE, ..self.runner() };
        let again =
            run.report.is_crash().then(|| runner.run(&[&run.input]).ok()?.crash()).flatten();
        let report = again.unwrap_or_else(|| runner.symbolize(&run.report));
        Finding { inputs: vec![run.input.clone()], report }
    }

    /// For an input that has passed an executor's run.
    pub fn check_deeply(&self, input: &[u8]) -> Result<Option<Finding>> {
        let report = self.runner().run(&[input]).map(Verdict::crash)?;
        let report = report.filter(|report| report.deep_check().is_some());
        Ok(report.map(|report| Finding { inputs: vec![input.to_vec()], report }))
    }
}

pub struct Replayer<'a> {
    pub judge: Judge<'a>,
    executor: ChannelExecutor,
    /// The edges of the last run, or none if the harness has rejected it.
    pub last: Run,
}

impl<'a> Replayer<'a> {
    pub fn start(job: &'a Job) -> Result<Self> {
        let judge = Judge::new(job)?;
        let executor = ChannelExecutor::alone(&judge.target, ExecutorKind::Persistent)?;
        Ok(Self { judge, executor, last: Run::default() })
    }

    pub fn run(&mut self, input: &[u8], looks_for_leaks: bool) -> Result<Option<Finding>> {
        let request = Request {
            leak_checks: looks_for_leaks.into(),
            samples_hangs: true,
            ..Request::new(
                memrezz_abi::channel::flags::LONG_QUARANTINE,
                self.judge.job.flags.timeout(),
            )
        };
        let outcome = self.executor.inspect(input, request, &mut self.last)?;
        ensure!(!stop::is_interrupted(), Stopped);
        if outcome.slot.rejected != 0 {
            self.last.hits.clear();
        }
        match (outcome.failure, self.executor.failed_runs().take_last()) {
            (None, _) => Ok(None),
            (_, Some(run)) => Ok(Some(self.judge.explain(&run))),
            (_, None) => {
                bail!("another process has killed the harness; the system may be short of memory")
            }
        }
    }
}
