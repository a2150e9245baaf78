//! Gives a campaign its first entries: from seeds, from its own queue, or from nothing.

use super::Campaign;
use super::entry::Origin;
use crate::client::{Client, Failure, Run};
use crate::inputs::{self, Listing};
use crate::options::Options;
use crate::output::{Shelf, numbered_files};
use crate::stop;
use anyhow::{Result, bail, ensure};
use libafl_bolts::rands::{Rand, StdRand};
use memrezz_abi::signal::Signals;
use memrezz_triage::{Stopped, symbolize};
use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_128;

/// Before a campaign starts, this many of its inputs are tried, to choose the executor by.
const SAMPLE_SIZE: usize = 16;
/// Each takes the whole time-out, so few are waited for.
const MAX_TIMEOUTS: usize = 2;
/// After this many notes about single seeds, the rest are only counted.
const MAX_NOTES: usize = 20;

/// Holds the path of the seeds until all of them have been run.
const UNFINISHED_SEEDS: &str = ".seeds";
const BLANK_INPUTS: usize = 3;
const RANDOM_INPUTS: usize = 64;

/// Inputs to start from when no seed is usable: blank ones, then ever longer random ones.
fn made_up_inputs(max_len: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut rand = StdRand::with_seed(0);
    let blank: [Vec<u8>; BLANK_INPUTS] = [vec![b'0'; 4], vec![0; 32], Vec::new()];
    let random = (1..=RANDOM_INPUTS).map(move |n| (0..n * n).map(|_| rand.next() as u8).collect());
    blank.into_iter().chain(random).map(move |input| input[..input.len().min(max_len)].to_vec())
}

/// Some inputs that the target finishes. It is an error if there seem to be none.
pub fn find_survivors(
    client: &mut Client,
    options: &Options,
    seeds: &Listing,
    instance: usize,
) -> Result<Vec<Vec<u8>>> {
    let queue = options.output.join(options.instance_name(instance)).join(Shelf::Queue.name());
    let resumed = numbered_files(&queue).into_iter().map(|(_, name)| queue.join(name));
    let paths: Vec<PathBuf> =
        seeds.files.iter().map(|(_, path)| path.clone()).chain(resumed).collect();
    let sample = paths.iter().step_by(paths.len().div_ceil(SAMPLE_SIZE).max(1));
    let mut given = sample.filter_map(|path| inputs::read(path, options.max_len).ok());
    let mut all_given = paths.iter().filter_map(|path| inputs::read(path, options.max_len).ok());
    let sources: [&mut dyn Iterator<Item = Vec<u8>>; 3] =
        [&mut given, &mut made_up_inputs(options.max_len), &mut all_given];

    let (mut survivors, mut last_failure) = (Vec::new(), Failure::Lost);
    for source in sources {
        let mut timeouts = 0;
        while survivors.len() < SAMPLE_SIZE
            && timeouts < MAX_TIMEOUTS
            && let Some(input) = source.next()
        {
            match client.inspect(&input, 0, options.timeout.limit, &mut Run::default())?.failure {
                None => survivors.push(input),
                Some(failure) => {
                    timeouts += usize::from(failure == Failure::Timeout);
                    last_failure = failure;
                }
            }
            ensure!(!stop::is_requested(), Stopped);
        }
        if !survivors.is_empty() {
            return Ok(survivors);
        }
    }
    let report = client.take_failed_run().map(|run| symbolize(&run.report, &stop::is_interrupted));
    let report = report.map_or(String::new(), |report| format!("\n{}", report.text));
    let program = client.target().program.display();
    match last_failure {
        Failure::Timeout => bail!(
            "the target {program} hangs on every input tried: none finished within {} ms; raise the \
             time-out with -t, or check that it waits for nothing but its input",
            options.timeout.limit.as_millis()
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

impl Campaign<'_> {
    pub(super) fn load(&mut self, seeds: &Listing) -> Result<()> {
        let reminder = self.folder.root().join(UNFINISHED_SEEDS);
        if let Some(folder) = self.options.seed_folder() {
            self.folder.write(&reminder, std::path::absolute(folder)?.as_os_str().as_bytes())?;
        }
        let unfinished = self.options.resumes().then(|| self.unfinished_seeds(&reminder)).flatten();
        self.report_if_due()?;
        self.resume_failures()?;
        // Entries keep the costs that they are loaded with.
        self.switch_if_due()?;
        let queued = self.load_queue()?;
        self.load_seeds(unfinished.as_ref().unwrap_or(seeds), &queued)?;
        self.forget_seeds_if_done();
        if self.entries.is_empty() && !stop::is_requested() {
            self.start_from_nothing()?;
        }
        Ok(())
    }

    pub(super) fn forget_seeds_if_done(&self) {
        if self.replays.is_done_with_seeds() {
            // There is none if the campaign had no seeds.
            let _ = std::fs::remove_file(self.folder.root().join(UNFINISHED_SEEDS));
        }
    }

    fn unfinished_seeds(&self, reminder: &Path) -> Option<Listing> {
        let folder = PathBuf::from(OsString::from_vec(std::fs::read(reminder).ok()?));
        let listing = inputs::list(&folder);
        let fate = if listing.is_ok() { "loading the rest" } else { "they can no longer be read" };
        let folder = folder.display();
        self.events.note_once(format!("not all seeds in {folder} had been run; {fate}"));
        listing.ok()
    }

    /// Running the queue again rebuilds the feedback's state, and suits a rebuilt target too.
    /// Returns the hashes of its inputs.
    fn load_queue(&mut self) -> Result<HashSet<u128>> {
        let mut hashes = HashSet::new();
        for (number, name) in self.folder.files(Shelf::Queue) {
            if stop::is_requested() {
                break;
            }
            match inputs::read(&self.folder.path(Shelf::Queue, &name), self.options.max_len) {
                Ok(input) => {
                    hashes.insert(xxh3_128(&input));
                    self.load_input(&input, Origin::Resumed { number, name: &name })?;
                }
                Err(error) => self.events.note(format!("skipped {name} in the queue: {error}")),
            }
        }
        if self.options.resumes() {
            self.events.note(format!("resumed with {} inputs", self.entries.len()));
        }
        Ok(hashes)
    }

    fn load_seeds(&mut self, seeds: &Listing, queued: &HashSet<u128>) -> Result<()> {
        let mut notes = seeds
            .problems
            .iter()
            .map(|problem| format!("skipped a seed: {problem}"))
            .collect::<Vec<_>>();
        let mut seen = HashSet::new();
        for (index, (size, path)) in seeds.files.iter().enumerate() {
            let is_own = index % self.options.jobs == self.events.instance;
            if stop::is_requested() {
                self.replays.add_unloaded_seed(path, is_own);
                continue;
            }
            let (is_cut, mut failure) = (*size > self.options.max_len as u64, None);
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let remark = match inputs::read(path, self.options.max_len) {
                Err(error) => Some(format!("cannot be read ({error}); skipped")),
                Ok(input) if queued.contains(&xxh3_128(&input)) => None,
                Ok(input) if !seen.insert(xxh3_128(&input)) => {
                    Some("is a duplicate; skipped".to_owned())
                }
                Ok(input) => match self.load_input(&input, Origin::Seed { name: &name })? {
                    Some((own, fault)) => {
                        failure = own;
                        Some(format!("{fault}; skipped"))
                    }
                    None => is_cut.then(|| {
                        format!("is too long; using its first {} bytes (see -G)", input.len())
                    }),
                },
            };
            let needs_replay = match failure {
                None => self.needs_replays(),
                Some(Failure::Crash { .. }) => false,
                Some(_) => true,
            };
            if is_own && (needs_replay || is_cut) {
                self.replays.add_seed(path, failure == Some(Failure::Timeout));
            }
            notes.extend(remark.map(|remark| format!("the seed {} {remark}", path.display())));
        }
        notes.iter().take(MAX_NOTES).for_each(|note| self.events.note_once(note));
        if notes.len() > MAX_NOTES {
            self.events.note_once(format!("and {} more notes like these", notes.len() - MAX_NOTES));
        }
        if self.options.seed_folder().is_some() {
            self.events.note_once(format!(
                "using {} of {} seeds",
                self.entries.len(),
                seeds.files.len()
            ));
        }
        Ok(())
    }

    fn start_from_nothing(&mut self) -> Result<()> {
        self.events.note_once("starting from nothing");
        for (index, input) in made_up_inputs(self.options.max_len).enumerate() {
            if stop::is_requested() || index >= BLANK_INPUTS && !self.entries.is_empty() {
                return Ok(());
            }
            self.load_input(&input, Origin::Seed { name: "made-up" })?;
        }
        ensure!(
            !self.entries.is_empty(),
            "the target {} rejects or fails on every input tried; give it a valid seed with -i",
            self.executor.client.target().program.display()
        );
        Ok(())
    }

    /// Returns what is wrong with the input, if it was not kept.
    fn load_input(
        &mut self,
        input: &[u8],
        origin: Origin,
    ) -> Result<Option<(Option<Failure>, &'static str)>> {
        let entries = self.entries.len();
        self.consider(input, origin, Signals::EDGE)?;
        let failure = self.executor.outcome.failure;
        let fault = match failure {
            _ if self.entries.len() > entries => None,
            Some(Failure::Crash { .. }) => Some("crashes"),
            Some(Failure::Timeout) => Some("hangs"),
            Some(Failure::OutOfMemory) => Some("passes the memory limit"),
            Some(Failure::Lost) => Some("did not finish"),
            None => Some("is rejected by the harness"),
        };
        self.report_if_due()?;
        Ok(fault.map(|fault| (failure, fault)))
    }
}
