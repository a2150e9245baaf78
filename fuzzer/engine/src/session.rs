//! Runs the instances of a campaign, each on a thread of its own, and shows their progress.

use crate::events::{Audience, Event, Events};
use crate::instance;
use crate::mutate::Dictionary;
use crate::options::Options;
use crate::programs::Programs;
use crate::start_up::Assignment;
use anyhow::{Context, Result, anyhow, ensure};
use memrezz_output::InstanceWriter;
use memrezz_sync::{Fleet, Member};
use memrezz_target::Target;
use memrezz_target::changes::Changes;
use memrezz_target::cleanup::Cleanup;
use memrezz_target::inputs::{self, Listing};
use memrezz_target::stop::{self, Stopped};
use nix::sys::resource::{Resource, getrlimit};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// Entries come in bursts, and waking up for each would take the core from the instances.
const GATHERING_ENTRIES: Duration = Duration::from_millis(10);

/// `companion_server` is the library to preload into companions. No thread may have been started.
pub fn run(
    options: &Arc<Options>,
    target: &Target,
    seeds: &Listing,
    companion_server: &'static [u8],
    audience: &mut dyn Audience,
) -> Result<()> {
    if getrlimit(Resource::RLIMIT_AS).is_ok_and(|(limit, _)| limit != nix::libc::RLIM_INFINITY) {
        // SAFETY: takes constants. Each thread's own arena would take 64 MiB of the limit.
        unsafe { nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1) };
    }
    let programs = Arc::new(Programs::new(target, options, companion_server)?);
    let mut dictionary = Dictionary::default();
    options.dictionaries.iter().try_for_each(|path| dictionary.load(path))?;
    for folder in &options.foreign_folders {
        std::fs::read_dir(folder).with_context(|| {
            format!("cannot read {}; check the folder after -F", folder.display())
        })?;
    }
    let changes = options.changed.as_deref().map(Changes::since).transpose()?;
    let output = options.output();
    let folder_of = |instance| output.instance(&options.instance_name(instance));
    options.read_known()?;
    if options.must_resume() {
        // A resume may add instances, which start from what the first one has.
        ensure!(
            folder_of(0).path().is_dir(),
            "{} holds no campaign to resume; check -o, or start one with -i SEEDS",
            folder_of(0).path().display()
        );
    } else if !options.resumes() {
        (0..options.jobs).map(folder_of).try_for_each(|it| InstanceWriter::ensure_unused(&it))?;
    }
    inputs::ensure_spared(target, seeds.files.iter().map(|(_, path)| path))?;
    let _cleanup = Cleanup::start(Some(output.path()), target.input_file.as_deref())?;
    let member = Member { program: target.program.clone(), instance: options.instance_name(0) };
    let mut fleet = Fleet::join(&options.hosts, &output, &[member], false)?;
    show_notes(fleet.as_ref(), audience);

    let (sender, receiver) = mpsc::channel();

    let fuzzed = std::thread::scope(|scope| {
        let start = |instance| {
            let events = Events { instance, sender: sender.clone() };
            let assignment = Assignment {
                options,
                programs: &programs,
                seeds,
                dictionary: &dictionary,
                changes: changes.as_ref(),
                events,
            };
            scope.spawn(|| instance::run(assignment).inspect_err(|_| stop::request()))
        };
        let instances: Vec<_> = (0..options.jobs).map(start).collect();
        drop(sender);
        let duration = options.seconds.map(Duration::from_secs);
        let has_begun = watch(&receiver, fleet.as_ref(), audience, duration);
        let join = |instance: std::thread::ScopedJoinHandle<Result<()>>| {
            instance
                .join()
                .unwrap_or_else(|_| Err(anyhow!("an instance failed; please report this")))
        };
        outcome(instances.into_iter().map(join).collect(), has_begun)
    });
    // A refusal is why the instances have stopped.
    let shared = fleet.as_mut().map_or(Ok(()), Fleet::end);
    show_notes(fleet.as_ref(), audience);
    shared.and(fuzzed)
}

fn show_notes(fleet: Option<&Fleet>, audience: &mut dyn Audience) {
    fleet.into_iter().flat_map(Fleet::notes).for_each(|note| audience.show(0, Event::Note(note)));
}

/// An instance that was stopped while it started a target has not failed: another has met an
/// error or a bug, or the time is up.
fn outcome(instances: Vec<Result<()>>, has_begun: bool) -> Result<()> {
    let mut errors = instances.into_iter().filter_map(Result::err);
    errors.find(|error| !error.is::<Stopped>()).map_or(Ok(()), Err)?;
    ensure!(has_begun, "interrupted before the campaign began");
    Ok(())
}

/// Waits for every instance to end, and returns whether any got under way. `duration` counts
/// from the first that does.
fn watch(
    events: &Receiver<(usize, Event)>,
    fleet: Option<&Fleet>,
    audience: &mut dyn Audience,
    duration: Option<Duration>,
) -> bool {
    let mut started: Option<Instant> = None;
    loop {
        show_notes(fleet, audience);
        let left =
            started.zip(duration).map(|(start, duration)| duration.saturating_sub(start.elapsed()));
        if left == Some(Duration::ZERO) {
            stop::request();
        }
        match events.recv_timeout(left.filter(|left| !left.is_zero()).unwrap_or(Duration::MAX)) {
            Ok(first) => {
                if matches!(first.1, Event::Entry { .. }) {
                    std::thread::sleep(GATHERING_ENTRIES);
                }
                let waiting: Vec<_> = events.try_iter().collect();
                for (instance, event) in [first].into_iter().chain(waiting) {
                    if matches!(event, Event::Stats(_)) {
                        started.get_or_insert_with(Instant::now);
                    }
                    audience.show(instance, event);
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return started.is_some(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stopped_instance_hides_neither_a_result_nor_an_error() {
        let stopped = || Err(Stopped.into());
        assert!(outcome(vec![Ok(()), stopped()], true).is_ok());
        let failed = outcome(vec![stopped(), Err(anyhow!("the cause"))], false);
        assert_eq!(failed.unwrap_err().to_string(), "the cause");
        assert!(outcome(vec![stopped()], false).is_err());
    }
}
