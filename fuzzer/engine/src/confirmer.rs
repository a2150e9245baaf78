//! Turns saved failures into bug folders on another thread, and labels the files of crashes.
//!
//! The report that was taken when a crash happened is the evidence. Repeating the crash in a new
//! process, alone or after the inputs that came before it, only makes its folder more useful.

use crate::client::FailedRun;
use crate::events::{Event, Events};
use crate::minimizing::{Backlog, Minimizing};
use crate::options::Options;
use crate::output::field;
use crate::programs::{Programs, TARGET};
use crate::stop::{self, End};
use anyhow::{Context, Result};
use memrezz_abi::channel::KEY_FRAMES;
use memrezz_triage::{
    Bug, Bugs, Finding, Minimizer, REPLAY_TIMEOUT, Report, Runner, Stopped, Verdict,
    deciding_frames,
};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// When a campaign ends, crashes that would wait longer than this are not run again. One that is
/// being run gets as long again.
const FINAL_PATIENCE: Duration = Duration::from_secs(5);
/// After Ctrl-C, even a run that is under way gets only this long.
const INTERRUPTED_PATIENCE: Duration = Duration::from_secs(1);
/// For leaving inputs out of a sequence. Minimising goes on with what is left.
const SEQUENCE_TIME: Duration = Duration::from_secs(3);

const UNCONFIRMED: &str = "unconfirmed";
const VAGUE: &str = "vague";
const NOT_ALONE: &str = "not-alone";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    /// It did not recur, and there is no evidence that it was the target's own doing.
    Unconfirmed,
    /// A bug, but this input alone does not repeat it.
    NotAlone,
    Confirmed,
    /// Confirmed, but so deep in a library that its key does not reach the target's own code.
    /// Every uncaught exception has the same key, for one.
    VagueKey,
}

impl Label {
    /// What a crash's file says. `None` if it has had no verdict.
    pub fn in_name(name: &str) -> Option<Self> {
        let has = |label| name.split(',').any(|part| part == label);
        match field(name, "bug") {
            Some(_) if has(NOT_ALONE) => Some(Self::NotAlone),
            Some(_) => Some(if has(VAGUE) { Self::VagueKey } else { Self::Confirmed }),
            None => has(UNCONFIRMED).then_some(Self::Unconfirmed),
        }
    }

    /// Of a crash that is a bug: the name that it had before its verdict, and its bug.
    pub fn split_bug(name: &str) -> Option<(&str, &str)> {
        let (rest, id) = name.rsplit_once(",bug:")?;
        let mut remarks = [VAGUE, NOT_ALONE].into_iter();
        Some((remarks.find_map(|it| rest.strip_suffix(it)?.strip_suffix(',')).unwrap_or(rest), id))
    }

    fn of(finding: &Finding, input: &[u8]) -> Self {
        let report = &finding.report;
        let above_own = &report.frames[..deciding_frames(report).map_or(0, |count| count - 1)];
        match above_own.iter().filter(|frame| !frame.is_in_c_library()).count() {
            _ if finding.repeats != Some(true) || finding.inputs != [input] => Self::NotAlone,
            ..KEY_FRAMES => Self::Confirmed,
            _ => Self::VagueKey,
        }
    }

    fn text(self, bug: &str) -> String {
        match self {
            Self::Unconfirmed => UNCONFIRMED.to_owned(),
            Self::NotAlone => format!("{NOT_ALONE},bug:{bug}"),
            Self::Confirmed => format!("bug:{bug}"),
            Self::VagueKey => format!("{VAGUE},bug:{bug}"),
        }
    }
}

pub struct Crash {
    pub key: u64,
    /// The number of the one that crashed.
    pub program: usize,
    pub path: PathBuf,
    /// `None` if it is from a build that is no more.
    pub evidence: Option<FailedRun>,
    /// Holds the evidence's report for a resume, until there is a verdict.
    pub evidence_path: PathBuf,
}

enum Job {
    Crash(Crash),
    /// Or a run over the memory limit, with the number of its program.
    Hang(FailedRun, usize),
}

/// For a crash, its key and its label.
type Answer = Result<Option<(u64, Label)>>;

pub struct Confirmer {
    jobs: Sender<Job>,
    answers: Receiver<Answer>,
    end: End,
    thread: JoinHandle<()>,
    bugs: Bugs,
    minimizing: Minimizing,
}

impl Confirmer {
    /// The threads may use the cores that the caller may use now.
    pub fn start(options: &Options, programs: &Programs, events: &Events) -> Self {
        let (minimizing, end) = (Minimizing::start(options, programs, events), End::default());
        let worker = Worker {
            programs: programs.clone(),
            output: options.output.clone(),
            timeout: options.timeout.limit,
            final_kinds: options.until_bug.then(|| options.failing_kinds()),
            events: events.clone(),
            to_minimize: minimizing.backlog(),
            end: end.clone(),
            interrupted: OnceLock::new(),
        };
        let (jobs, inbox) = mpsc::channel();
        let (outbox, answers) = mpsc::channel();
        let thread = std::thread::spawn(move || worker.serve(&inbox, &outbox));
        Self { jobs, answers, end, thread, bugs: Bugs::within(&options.output), minimizing }
    }

    pub fn submit(&self, crash: Crash) {
        // If the thread has panicked, the crash stays saved for a resume.
        let _ = self.jobs.send(Job::Crash(crash));
    }

    pub fn submit_hang(&self, run: FailedRun, program: usize) {
        let _ = self.jobs.send(Job::Hang(run, program));
    }

    /// Takes up the bugs that an earlier campaign had no time for.
    pub fn resume_minimizing(&self) {
        let backlog = self.minimizing.backlog();
        self.bugs.unminimized().into_iter().for_each(|id| backlog.add(id));
    }

    /// There is one for each submission.
    pub fn next_answer(&self, waits: bool) -> Option<Answer> {
        if waits { self.answers.recv().ok() } else { self.answers.try_recv().ok() }
    }

    /// The campaign's own target must have ended.
    pub fn finish(self) -> Result<()> {
        self.end.mark();
        drop(self.jobs);
        self.thread.join().ok().context("triage failed; please report this")?;
        self.minimizing.finish()?;
        self.answers.into_iter().try_for_each(|answer| answer.map(drop))
    }
}

struct Worker {
    programs: Programs,
    output: PathBuf,
    timeout: Duration,
    /// With `--until-bug`: the kinds that end the campaign, as every crash does.
    final_kinds: Option<Vec<&'static str>>,
    events: Events,
    to_minimize: Backlog,
    end: End,
    interrupted: OnceLock<Instant>,
}

impl Worker {
    fn serve(&self, inbox: &Receiver<Job>, outbox: &Sender<Answer>) {
        let mut untried = 0;
        for job in inbox {
            let answer = match job {
                Job::Hang(run, program) => self.group(run, program).map(|()| None),
                Job::Crash(crash) => self.judge(&crash).map(|label| {
                    untried += usize::from(label.is_none());
                    label.map(|label| (crash.key, label))
                }),
            };
            let _ = outbox.send(answer);
        }
        if untried > 0 {
            self.events.note("there was no time to run some crashes again; resume with `-i -`");
        }
    }

    fn must_stop(&self) -> bool {
        self.end.is_past_by(2 * FINAL_PATIENCE)
            || stop::is_interrupted()
                && self.interrupted.get_or_init(Instant::now).elapsed() > INTERRUPTED_PATIENCE
    }

    fn with_runner<R>(&self, program: usize, work: impl FnOnce(Runner) -> R) -> R {
        let timeout = self.timeout.max(REPLAY_TIMEOUT);
        work(self.programs.runner(program, timeout, &|| self.must_stop()))
    }

    /// A hang is run again only for a stack that the campaign's run did not give.
    fn group(&self, run: FailedRun, program: usize) -> Result<()> {
        let inputs = vec![run.input];
        let (report, repeats) = self.with_runner(program, |runner| {
            let runner = Runner { timeout: self.timeout, ..runner };
            let needs_stack = run.report.frames.is_empty() && !self.end.is_past_by(FINAL_PATIENCE);
            match needs_stack.then(|| runner.run(&inputs)) {
                Some(Ok(Verdict::Failed(again))) => (again, Some(true)),
                _ => (runner.symbolize(&run.report), None),
            }
        });
        self.record(program, &Finding { inputs, report, repeats, first_report: None }).map(drop)
    }

    /// `None` if there was no time to run it again.
    fn judge(&self, crash: &Crash) -> Result<Option<Label>> {
        let path = &crash.path;
        let input =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let is_late = self.end.is_past_by(FINAL_PATIENCE);
        let repeated = if is_late { Err(Stopped.into()) } else { self.repeat(crash, &input) };
        self.programs.stamps.check()?;
        let (found, was_tried) = match repeated {
            Err(error) if error.is::<Stopped>() => (None, false),
            repeated => (repeated?, true),
        };
        let from_evidence = || {
            let report = self.evidence_of(crash)?;
            let (inputs, repeats) = (vec![input.clone()], was_tried.then_some(false));
            Some((crash.program, Finding { inputs, report, repeats, first_report: None }))
        };
        let (label, bug) = match found.or_else(from_evidence) {
            Some((program, finding)) => {
                (Label::of(&finding, &input), self.record(program, &finding)?)
            }
            None => (Label::Unconfirmed, String::new()),
        };
        if !was_tried {
            return Ok(None);
        }
        let labelled = add_label(path, &label.text(&bug))?;
        let _ = std::fs::remove_file(&crash.evidence_path);
        if label == Label::Unconfirmed {
            self.events
                .note(format!("a crash did not recur in a new process: {}", labelled.display()));
        }
        Ok(Some(label))
    }

    /// The target comes first, so that a bug which it has too is reported as its own.
    fn repeat(&self, crash: &Crash, input: &[u8]) -> Result<Option<(usize, Finding)>> {
        for program in
            [TARGET].into_iter().chain((crash.program != TARGET).then_some(crash.program))
        {
            if let Some(report) =
                self.with_runner(program, |runner| runner.repeat(&[input]))?.crash()
            {
                return Ok(Some((program, Finding::repeated(vec![input.to_vec()], report))));
            }
        }
        let (Some(run), Some(first)) = (&crash.evidence, self.evidence_of(crash)) else {
            return Ok(None);
        };
        if run.earlier.is_empty() || Bugs::within(&self.output).can_repeat(&first) {
            return Ok(None);
        }
        let (history, started) = ([&run.earlier[..], &[input.to_vec()]].concat(), Instant::now());
        let is_out_of_time = &|| started.elapsed() > SEQUENCE_TIME;
        let sequence = self.with_runner(crash.program, |runner| {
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
        let (report, bugs) = (&finding.report, Bugs::for_report(&self.output, &finding.report));
        let bug: Bug = self.with_runner(program, |runner| bugs.record(&runner, finding))?;
        let id = bug.id.clone();
        if report.is_crash() && (bug.is_new || bug.is_improved) && finding.repeats == Some(true) {
            self.to_minimize.add(id.clone());
        }
        let is_final = |kinds: &Vec<&str>| report.is_crash() || kinds.contains(&&*report.kind);
        let is_final = self.final_kinds.as_ref().is_some_and(is_final);
        self.events.send(Event::Bug { bug: Box::new(bug), is_final });
        if is_final {
            stop::request();
        }
        Ok(id)
    }
}

fn add_label(crash: &Path, label: &str) -> Result<PathBuf> {
    let mut labelled = crash.as_os_str().to_owned();
    labelled.push(format!(",{label}"));
    std::fs::rename(crash, &labelled)
        .with_context(|| format!("cannot rename {}", crash.display()))?;
    Ok(labelled.into())
}
