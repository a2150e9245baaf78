//! An evaluator with a fake executor and an output folder of its own.

use super::fake::{FakeExecutor, Program};
use crate::corpus::{EntryId, Origin, Purpose};
use crate::evaluator::Evaluator;
use crate::events::{Event, Events};
use crate::instance::open_state;
use crate::meter::Meter;
use crate::mutate::Dictionary;
use crate::options::Options;
use crate::programs::Programs;
use crate::stage::{Stage, Turn};
use crate::start_up::Assignment;
use crate::triage::Confirmer;
use clap::Parser;
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::scheduler::Scheduler;
use memrezz_output::Subfolder;
use memrezz_target::Target;
use memrezz_target::executor::Shared;
use memrezz_target::inputs::Listing;
use memrezz_target::site_table::SiteTable;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use tempfile::TempDir;

pub struct Rig {
    pub folder: TempDir,
    options: Arc<Options>,
    programs: Arc<Programs>,
    events: Events,
    notes: Receiver<(usize, Event)>,
    confirmer: Confirmer,
}

impl Rig {
    /// Triage runs `true`, so it goes by a failure's first report.
    pub fn new(flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let output = folder.path().join("out");
        let runs: &[&str] = if flags.contains(&"-E") { &[] } else { &["-E", "1000000"] };
        let line =
            [&["memrezz-fuzz", "-s", "1", "-o", output.to_str().unwrap()], runs, flags, &["true"]];
        let options = Arc::new(Options::parse_from(line.concat()));
        let programs =
            Arc::new(Programs::new(&Target::new(&["true"]).unwrap(), &options, b"").unwrap());
        let (sender, notes) = mpsc::channel();
        let events = Events { instance: 0, sender };
        let confirmer = Confirmer::start(&options, &programs, &events);
        Self { folder, options, programs, events, notes, confirmer }
    }

    pub fn evaluator(&self, program: Program) -> Evaluator<'_> {
        let Self { options, programs, .. } = self;
        let (seeds, dictionary) = (&Listing::default(), &Dictionary::default());
        let assignment = Assignment {
            options,
            programs,
            seeds,
            dictionary,
            changes: None,
            events: self.events.clone(),
        };
        let seen = Shared::zeroed().unwrap();
        let executor = FakeExecutor::new(program, programs.builds()[0].clone(), &seen);
        let meter = Meter::new(Box::new(executor), Scheduler::default(), options);
        Evaluator::new(
            open_state(&assignment, seen).unwrap(),
            meter,
            &self.confirmer,
            SiteTable::default(),
        )
    }

    pub fn notes(&self) -> String {
        let text =
            |(_, event)| if let Event::Note(text) = event { text + "\n" } else { String::new() };
        self.notes.try_iter().map(text).collect()
    }

    /// The name and the bytes of each file.
    pub fn saved(&self, subfolder: Subfolder) -> Vec<(String, Vec<u8>)> {
        let files = self.options.output().instance("default").inputs(subfolder);
        files.iter().map(|it| (it.name().to_owned(), std::fs::read(&it.path).unwrap())).collect()
    }

    pub fn inputs(&self, subfolder: Subfolder) -> Vec<Vec<u8>> {
        self.saved(subfolder).into_iter().map(|(_, input)| input).collect()
    }
}

pub fn seed(input: &[u8], evaluator: &mut Evaluator) {
    evaluator.consider(input, Origin::Seed { name: "seed" }, Signals::EDGE).unwrap();
}

/// As a mutant of the first entry, in which anything may be new.
pub fn offer(input: &[u8], evaluator: &mut Evaluator) {
    let origin = Origin::Mutant { parent: 0, operation: "test" };
    evaluator.consider(input, origin, Signals::EDGE | Signals::STORE | Signals::LOAD).unwrap();
}

pub fn perform(stage: &mut dyn Stage, id: EntryId, purpose: Purpose, evaluator: &mut Evaluator) {
    turn(id, purpose, evaluator).pass_through(stage, evaluator).unwrap();
}

pub fn turn(id: EntryId, purpose: Purpose, evaluator: &Evaluator) -> Turn {
    let entry = &evaluator.state.corpus.entries[id];
    let parent = entry.input_for(purpose).to_vec();
    Turn {
        id,
        purpose,
        parent,
        cost: entry.cost,
        memory_share: 0.0,
        started: 0,
        budget: 1 << 40,
        is_idle: false,
        has_hit: false,
    }
}
