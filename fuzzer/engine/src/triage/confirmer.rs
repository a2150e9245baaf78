//! Turns saved failures into bug folders on another thread, and labels the files of crashes.
//!
//! The report that was taken when a crash happened is the evidence. Repeating the crash in a new
//! process, alone or after the inputs that came before it, only makes its folder more useful.

use super::context::Context;
use super::minimizer;
use crate::events::{Event, Events};
use crate::options::Options;
use crate::programs::{Programs, TARGET};
use anyhow::{Context as _, Result};
use memrezz_abi::channel::KEY_FRAMES;
use memrezz_output::bugs::{Bug, Finding};
use memrezz_output::names::{Label, SavedInput};
use memrezz_target::executor::FailedRun;
use memrezz_target::process::{Minimizer, Runner};
use memrezz_target::stop::{self, Stopped};
use memrezz_target::verdict::{Report, Verdict, deciding_frames};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// When a campaign ends, crashes that would wait longer than this are not run again. One that is
/// being run gets as long again.
const FINAL_PATIENCE: Duration = Duration::from_secs(5);
/// After Ctrl-C, even a run that is under way gets only this long.
const INTERRUPTED_PATIENCE: Duration = Duration::from_secs(1);
/// For leaving inputs out of a sequence. Minimising goes on with what is left.
const SEQUENCE_TIME: Duration = Duration::from_secs(3);

pub struct Crash {
    pub key: u64,
    /// The number of the one that crashed.
    pub program: usize,
    pub file: SavedInput,
    /// `None` if it is from a build that is no more.
    pub evidence: Option<FailedRun>,
    /// Its process had run inputs with checksums bypassed, so it counts only if it repeats.
    pub follows_bypass: bool,
}

pub enum Job {
    Crash(Crash),
    /// Or a run over the memory limit, with the number of its program.
    Hang(FailedRun, usize),
    /// For the bugs that an earlier campaign had no time for.
    ResumeMinimizing,
}

/// For a crash, its key and its label.
type Answer = Result<Option<(u64, Label)>>;

pub struct Confirmer {
    jobs: Sender<Job>,
    answers: Receiver<Answer>,
    context: Arc<Context>,
    threads: [JoinHandle<()>; 2],
}

impl Confirmer {
    /// The threads may use the cores that the caller may use now.
    pub fn start(options: &Arc<Options>, programs: &Arc<Programs>, events: &Events) -> Self {
        let (options, programs, events) = (options.clone(), programs.clone(), events.clone());
        let ((jobs, inbox), (outbox, answers)) = (mpsc::channel(), mpsc::channel());
        let (to_minimize, ids) = mpsc::channel();
        let context = Arc::new(Context { options, programs, events, end: OnceLock::new() });
        let worker = Worker { context: context.clone(), to_minimize, interrupted: OnceLock::new() };
        let for_minimizer = context.clone();
        let threads = [
            std::thread::spawn(move || worker.serve(&inbox, &outbox)),
            std::thread::spawn(move || minimizer::serve(&for_minimizer, &ids)),
        ];
        Self { jobs, answers, context, threads }
    }

    pub fn submit(&self, job: Job) {
        // If the thread has panicked, the failure stays saved for a resume.
        let _ = self.jobs.send(job);
    }

    /// There is one for each submission.
    pub fn next_answer(&self, waits: bool) -> Option<Answer> {
        if waits { self.answers.recv().ok() } else { self.answers.try_recv().ok() }
    }

    /// The campaign's own target must have ended.
    pub fn finish(self) -> Result<()> {
        self.context.end.get_or_init(Instant::now);
        drop(self.jobs);
        let joined = self.threads.into_iter().try_for_each(JoinHandle::join);
        joined.ok().context("triage failed; please report this")?;
        self.answers.into_iter().try_for_each(|answer| answer.map(drop))
    }
}

struct Worker {
    context: Arc<Context>,
    to_minimize: Sender<String>,
    interrupted: OnceLock<Instant>,
}

impl Worker {
    fn serve(&self, inbox: &Receiver<Job>, outbox: &Sender<Answer>) {
        let mut untried = 0;
        for job in inbox {
            let answer = match job {
                Job::Hang(run, program) => self.group(run, program).map(|()| None),
                Job::ResumeMinimizing => {
                    let ids = self.context.options.output().bugs().unminimized();
                    ids.into_iter().for_each(|id| _ = self.to_minimize.send(id));
                    Ok(None)
                }
                Job::Crash(mut crash) => self.judge(&mut crash).map(|label| {
                    untried += usize::from(label.is_none());
                    label.map(|label| (crash.key, label))
                }),
            };
            let _ = outbox.send(answer);
        }
        if untried > 0 {
            self.context
                .events
                .note("there was no time to run some crashes again; resume with `-i -`");
        }
    }

    fn must_stop(&self) -> bool {
        self.context.has_ended_for(2 * FINAL_PATIENCE)
            || stop::is_interrupted()
                && self.interrupted.get_or_init(Instant::now).elapsed() > INTERRUPTED_PATIENCE
    }

    fn with_runner<R>(&self, program: usize, work: impl FnOnce(Runner) -> R) -> R {
        work(self.context.runner(program, &|| self.must_stop()))
    }

    /// A hang is run again only for a stack that the campaign's run did not give.
    fn group(&self, run: FailedRun, program: usize) -> Result<()> {
        let inputs = vec![run.input];
        let (report, repeats) = self.with_runner(program, |runner| {
            let runner = Runner { timeout: self.context.options.timeout.limit, ..runner };
            let needs_stack =
                run.report.frames.is_empty() && !self.context.has_ended_for(FINAL_PATIENCE);
            match needs_stack.then(|| runner.run(&inputs)) {
                Some(Ok(Verdict::Failed(again))) => (again, Some(true)),
                _ => (runner.symbolize(&run.report), None),
            }
        });
        self.record(program, &Finding::new(inputs, report, repeats)).map(drop)
    }

    /// `None` if there was no time to run it again.
    fn judge(&self, crash: &mut Crash) -> Result<Option<Label>> {
        let path = &crash.file.path;
        let input =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let is_late = self.context.has_ended_for(FINAL_PATIENCE);
        let repeated = if is_late { Err(Stopped.into()) } else { self.repeat(crash, &input) };
        self.context.programs.ensure_unchanged()?;
        let (found, was_tried) = match repeated {
            Err(error) if error.is::<Stopped>() => (None, false),
            repeated => (repeated?, true),
        };
        let from_evidence = || {
            let report = self.evidence_of(crash).filter(|_| !crash.follows_bypass)?;
            let (inputs, repeats) = (vec![input.clone()], was_tried.then_some(false));
            Some((crash.program, Finding::new(inputs, report, repeats)))
        };
        let (label, bug) = match found.or_else(from_evidence) {
            Some((program, mut finding)) => {
                let signals = crash.file.ancestry().signals().into_iter();
                finding.memory_ancestry = Some(signals.map(str::to_owned).collect());
                (label_of(&finding, &input), self.record(program, &finding)?)
            }
            None => (Label::Unconfirmed, String::new()),
        };
        if !was_tried {
            return Ok(None);
        }
        crash.file.add_label(label, &bug)?;
        if label == Label::Unconfirmed {
            self.context.events.note(format!(
                "a crash did not recur in a new process: {}",
                crash.file.path.display()
            ));
        }
        Ok(Some(label))
    }

    /// The target comes first, so that a bug which it has too is reported as its own.
    fn repeat(&self, crash: &Crash, input: &[u8]) -> Result<Option<(usize, Finding)>> {
        // A deep check's finding must not take the place of a crash that fails to recur.
        let wanted = self.context.options.deep.checks();
        let deep_checks = crash.evidence.as_ref().map_or(wanted, |run| run.report.deep_checks());
        for program in
            [TARGET].into_iter().chain((crash.program != TARGET).then_some(crash.program))
        {
            if let Some(report) = self
                .with_runner(program, |runner| Runner { deep_checks, ..runner }.repeat(&[input]))?
                .crash()
            {
                return Ok(Some((program, Finding::repeated(vec![input.to_vec()], report))));
            }
        }
        let (Some(run), Some(first)) = (&crash.evidence, self.evidence_of(crash)) else {
            return Ok(None);
        };
        if run.earlier.is_empty() || self.context.options.output().bugs().can_repeat(&first) {
            return Ok(None);
        }
        let (history, started) = ([&run.earlier[..], &[input.to_vec()]].concat(), Instant::now());
        let is_out_of_time = &|| started.elapsed() > SEQUENCE_TIME;
        let sequence = self.with_runner(crash.program, |runner| {
            let runner = Runner { deep_checks, ..runner };
            Minimizer { runner, jobs: 1, is_out_of_time, on_progress: &|_| {} }
                .find_sequence(&history)
        })?;
        Ok(sequence.map(|found| {
            let finding = Finding::repeated(found.inputs, found.report);
            (crash.program, Finding { first_report: Some(first.text), ..finding })
        }))
    }

    /// The symbolized report from when it happened, unless that may not be the target's doing.
    fn evidence_of(&self, crash: &Crash) -> Option<Report> {
        let FailedRun { report, was_logged, .. } = crash.evidence.as_ref()?;
        let is_from_outside = ["TERM", "INT", "HUP", "QUIT"].contains(&report.kind.as_str());
        let is_of_logging = *was_logged && report.kind == "stack-overflow";
        (!is_from_outside && !is_of_logging)
            .then(|| self.with_runner(crash.program, |runner| runner.symbolize(report)))
    }

    /// Returns the bug's id.
    fn record(&self, program: usize, finding: &Finding) -> Result<String> {
        let (report, bugs) =
            (&finding.report, self.context.options.output().place_for(&finding.report));
        let bug: Bug = self.with_runner(program, |runner| bugs.record(&runner, finding))?;
        let id = bug.id.clone();
        if report.is_crash() && (bug.is_new || bug.is_improved) && finding.repeats == Some(true) {
            // If that thread has panicked, the bug keeps its whole input.
            let _ = self.to_minimize.send(id.clone());
        }
        let (is_final, inputs) = (self.context.options.ends_at(report), finding.inputs.clone());
        self.context.events.send(Event::Bug { bug: Box::new(bug), inputs, is_final });
        if is_final {
            stop::request();
        }
        Ok(id)
    }
}

fn label_of(finding: &Finding, input: &[u8]) -> Label {
    let report = &finding.report;
    let above_own = &report.frames[..deciding_frames(report).map_or(0, |count| count - 1)];
    match above_own.iter().filter(|frame| !frame.is_in_c_library()).count() {
        _ if finding.repeats != Some(true) || finding.inputs != [input] => Label::NotAlone,
        ..KEY_FRAMES => Label::Confirmed,
        _ => Label::VagueKey,
    }
}
