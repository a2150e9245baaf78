//! Runs the bugs of other hosts on this one's builds, so that its `bugs` folder has them all.

use crate::evaluator::Evaluator;
use crate::events::Event;
use crate::programs::TARGET;
use crate::stage::{Stage, Turn};
use crate::state::State;
use anyhow::Result;
use memrezz_output::Inbox;
use memrezz_output::bugs::{Adoption, BugFolder, Bugs};
use memrezz_sync::rest_after_listing;
use memrezz_target::stop::{self, Stopped};
use memrezz_target::terminal::shown;
use std::collections::HashSet;
use std::time::{Duration, Instant, SystemTime};

pub struct FleetBugs {
    /// With the time of each copy, since a later one may have other inputs.
    tried: HashSet<(String, Option<SystemTime>)>,
    next: Instant,
}

impl Stage for FleetBugs {
    /// Before the seeds, so that a bug whose line has moved keeps its id.
    fn start(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        self.adopt_new(evaluator)
    }

    fn perform(&mut self, _turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        if Instant::now() < self.next { Ok(()) } else { self.adopt_new(evaluator) }
    }

    fn finish(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        self.adopt_new(evaluator)
    }
}

impl FleetBugs {
    pub fn new() -> Self {
        Self { tried: HashSet::new(), next: Instant::now() }
    }

    fn adopt_new(&mut self, Evaluator { state, meter, .. }: &mut Evaluator) -> Result<()> {
        let (started, options) = (Instant::now(), &state.options);
        let findings = Inbox::findings_in(&options.output(), options.family().as_deref());
        let mut imported: Vec<_> = findings.bugs_and_hangs().iter().flat_map(Bugs::all).collect();
        let written =
            |it: &BugFolder| it.description_path().metadata().and_then(|it| it.modified()).ok();
        imported.retain(|folder| self.tried.insert((folder.id(), written(folder))));
        let rest = rest_after_listing(started.elapsed(), Duration::from_nanos(meter.clock.now()));
        for folder in &imported {
            match adopt(folder, state) {
                Err(error) if error.is::<Stopped>() => return Ok(()),
                // It has left the store meanwhile.
                Err(_) if !folder.0.exists() => meter.take_input_file_back()?,
                adopted => adopted.and_then(|()| meter.take_input_file_back())?,
            }
        }
        self.next = Instant::now() + rest;
        Ok(())
    }
}

fn adopt(folder: &BugFolder, State { options, programs, events, .. }: &State) -> Result<()> {
    let Some(bug) = folder.description() else { return Ok(()) };
    let (title, bugs) = (bug.summary.clone(), options.output().place_for(&bug.report));
    let Some(program) = programs.finder_of(&bug).or(bug.report.is_by_memrezz().then_some(TARGET))
    else {
        if bug.is_open() && bugs.state(&bug.id).is_none() {
            let report = shown(&folder.report_path());
            events.note(format!(
                "found on another host, by a build that this one lacks: {title}\n  report: {report}"
            ));
        }
        return Ok(());
    };
    let runner = programs.runner(program, options.timeout_for(&bug.report), &stop::is_interrupted);
    let (adoption, others) = bugs.adopt(folder, bug, &runner)?;
    for finding in others {
        let (bug, is_final) = (
            Box::new(options.output().bugs().record(&runner, &finding)?),
            options.ends_at(&finding.report),
        );
        events.send(Event::Bug { bug, inputs: finding.inputs, is_final });
        if is_final {
            stop::request();
        }
    }
    adoption.announcement(options.known.get()).into_iter().for_each(|text| events.note(text));
    if let Adoption::Open { bug, .. } = adoption
        && options.ends_at(&bug.report)
        && !options.known.get().is_some_and(|known| known.excuses(&bug))
    {
        stop::request();
    }
    Ok(())
}
