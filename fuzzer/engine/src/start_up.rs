//! Starts the target, sees that it can be fuzzed, and settles on an executor.

use crate::events::Events;
use crate::mutate::Dictionary;
use crate::options::Options;
use crate::programs::{Programs, TARGET};
use crate::triage;
use anyhow::{Result, bail, ensure};
use libafl_bolts::rands::{Rand, StdRand};
use memrezz_abi::module::Feedback;
use memrezz_abi::seen::SeenFeatures;
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::Run;
use memrezz_output::Subfolder;
use memrezz_target::changes::Changes;
use memrezz_target::checks::stability;
use memrezz_target::executor::{
    ChannelExecutor, Executor, ExecutorKind, FailedRun, Failure, Request, Shared, selection::Choice,
};
use memrezz_target::inputs::{self, Listing};
use memrezz_target::stop::{self, Stopped};
use memrezz_target::verdict::symbolize;
use std::path::PathBuf;
use std::sync::Arc;

/// Before a campaign starts, this many of its inputs are tried, to choose the executor by.
const SAMPLE_SIZE: usize = 16;
/// Each takes the whole time-out, so few are waited for.
const MAX_TIMEOUTS: usize = 2;
pub const BLANK_INPUTS: usize = 3;
const RANDOM_INPUTS: usize = 64;

/// Inputs to start from when no seed is usable: blank ones, then ever longer random ones. A harness
/// with its own mutator is owed none but those that libFuzzer starts from.
pub fn made_up_inputs(
    options: &Options,
    executor: &dyn Executor,
) -> impl Iterator<Item = Vec<u8>> + use<> {
    let (mut rand, max_len) = (StdRand::with_seed(0), options.max_len);
    let (blank, count) = match executor.hello().can_mutate != 0 || options.libfuzzer.is_some() {
        true => (vec![Vec::new(), b"\n".into()], 0),
        false => (vec![vec![b'0'; 4], vec![0; 32], Vec::new()], RANDOM_INPUTS),
    };
    let random = (1..=count).map(move |n| (0..n * n).map(|_| rand.next() as u8).collect());
    blank
        .into_iter()
        .chain(random)
        .map(move |input: Vec<u8>| input[..input.len().min(max_len)].to_vec())
}

/// Under libFuzzer's rules, a target that fails before the campaign has begun has a finding.
#[derive(thiserror::Error, Debug)]
#[error("the target fails at once")]
pub struct FailedAtStart(pub FailedRun);

/// What the session gives each instance.
pub struct Assignment<'a> {
    pub options: &'a Arc<Options>,
    pub programs: &'a Arc<Programs>,
    pub seeds: &'a Listing,
    pub dictionary: &'a Dictionary,
    pub changes: Option<&'a Changes>,
    pub events: Events,
}

pub struct StartedTarget {
    pub executor: ChannelExecutor,
    pub seen: Shared<SeenFeatures>,
    /// Some inputs that it finishes.
    pub survivors: Vec<Vec<u8>>,
    /// See [`Choice`].
    pub forks_for_speed: bool,
}

pub fn start_target(assignment: &Assignment) -> Result<StartedTarget> {
    let Assignment { options, programs, events, .. } = assignment;
    let (target, timeout) = (&programs.builds()[TARGET], options.timeout.limit);
    let (kind, seen) = (options.executor.fixed().unwrap_or(ExecutorKind::Fork), Shared::zeroed()?);
    let mut executor = ChannelExecutor::start(target, kind, &seen, None)?;
    options.executor.check(&executor)?;
    let survivors = find_survivors(&mut executor, assignment)?;
    if !options.run.allow_untested {
        programs.ensure_tested(&survivors, timeout)?;
    }
    // Only now: on a target that tests nothing, every bug would seem fixed.
    triage::review(options, programs, events)?;
    if target.input_file.is_some() {
        executor.restart(kind)?;
    }
    let Choice { reason, start, forks_for_speed } =
        options.executor.apply(&mut executor, &survivors, timeout, !options.is_repeatable())?;
    events.note(format!("using the {} executor: {reason}", executor.kind().name()));
    start.into_iter().for_each(|start| events.note_once(start));
    if events.instance == 0
        && let Some(warning) = stability::check(&mut executor, &survivors, timeout)?
    {
        events.note(format!("warning: {warning}"));
    }
    check_feedback(&executor, assignment)?;
    Ok(StartedTarget { executor, seen, survivors, forks_for_speed })
}

fn check_feedback(
    executor: &dyn Executor,
    Assignment { options, events, .. }: &Assignment,
) -> Result<()> {
    let strategy = options.strategy(events.instance);
    if executor.feedback() == Feedback::None && strategy.log_flags() != 0 {
        let how = if executor.is_afl_build() {
            "by AFL++'s compiler"
        } else {
            "with MEMREZZ_FEEDBACK=none"
        };
        let cause = format!("{} was built {how}", executor.target().program.display());
        ensure!(
            strategy.accepts(Signals::EDGE),
            "{cause}, so the strategy {strategy} can never hold; rebuild it, or use --strategy e"
        );
        events.note_once(format!("{cause}, so only edges guide this campaign"));
    }
    Ok(())
}

/// It is an error if there seem to be none.
fn find_survivors(executor: &mut dyn Executor, assignment: &Assignment) -> Result<Vec<Vec<u8>>> {
    let Assignment { options, seeds, events, .. } = assignment;
    let folder = options.output().instance(&options.instance_name(events.instance));
    let resumed = folder.inputs(Subfolder::Queue).into_iter().map(|file| file.path);
    let paths: Vec<PathBuf> =
        seeds.files.iter().map(|(_, path)| path.clone()).chain(resumed).collect();
    let sample = paths.iter().step_by(paths.len().div_ceil(SAMPLE_SIZE).max(1));
    let mut given = sample.filter_map(|path| inputs::read(path, options.max_len).ok());
    let mut all_given = paths.iter().filter_map(|path| inputs::read(path, options.max_len).ok());
    let sources: [&mut dyn Iterator<Item = Vec<u8>>; 3] =
        [&mut given, &mut made_up_inputs(options, executor), &mut all_given];

    let (mut survivors, mut last_failure) = (Vec::new(), Failure::Lost);
    let request = Request {
        samples_hangs: options.libfuzzer.is_some(),
        ..Request::new(0, options.timeout.limit)
    };
    for source in sources {
        let mut timeouts = 0;
        while survivors.len() < SAMPLE_SIZE
            && timeouts < MAX_TIMEOUTS
            && let Some(input) = source.next()
        {
            match executor.inspect(&input, request, &mut Run::default())?.failure {
                None => survivors.push(input),
                Some(failure) => {
                    timeouts += usize::from(failure == Failure::Timeout);
                    last_failure = failure;
                    if options.libfuzzer.is_some()
                        && let Some(run) =
                            executor.failed_runs().take_last_if(|run| options.ends_at(&run.report))
                    {
                        bail!(FailedAtStart(run));
                    }
                }
            }
            ensure!(!stop::is_requested(), Stopped);
        }
        if !survivors.is_empty() {
            return Ok(survivors);
        }
    }
    let report =
        executor.failed_runs().take_last().map(|run| symbolize(&run.report, &stop::is_interrupted));
    let report = report.map_or(String::new(), |report| format!("\n{}", report.text));
    let program = executor.target().program.display();
    match last_failure {
        Failure::Timeout => bail!(
            "the target {program} hangs on every input tried: none finished within {} ms; raise the \
             time-out with -t, or check that it waits for nothing but its input{}",
            options.timeout.limit.as_millis(),
            if executor.target().uses_socket { "" } else { "; a server needs --socket" }
        ),
        Failure::OutOfMemory => {
            bail!(
                "the target {program} passes the memory limit on every input tried; raise it with -m"
            )
        }
        Failure::Crash { .. } | Failure::Lost => bail!(
            "the target {program} dies on every input tried; check its arguments, or give it a \
             seed that it survives{report}"
        ),
    }
}
