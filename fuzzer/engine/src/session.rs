//! Runs the instances of a campaign, each on a thread of its own, and shows their progress.

use crate::display::Display;
use crate::events::{Event, Events};
use crate::instance;
use crate::mutate::Dictionary;
use crate::options::Options;
use crate::programs::Programs;
use crate::start_up::Assignment;
use anyhow::{Context, Result, anyhow, ensure};
use memrezz_output::InstanceWriter;
use memrezz_sync::HostSync;
use memrezz_target::cleanup::Cleanup;
use memrezz_target::stop::{self, Stopped};
use memrezz_target::{Target, inputs};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// Returns how many bugs the output folder holds at the end, with what else `--fail-on` names.
pub fn run(options: Options, companion_server: &'static [u8]) -> Result<usize> {
    let options = &Arc::new(options);
    options.check()?;
    let mut target = Target::new(&options.command)?;
    target.input_file = options.input_file.as_deref().map(std::path::absolute).transpose()?;
    options.run.apply(&mut target, options.jobs);
    target.shares_folder = options.has_siblings();
    let programs = Arc::new(Programs::new(&target, options, companion_server)?);
    let mut dictionary = Dictionary::default();
    options.dictionaries.iter().try_for_each(|path| dictionary.load(path))?;
    let seeds = options.seed_folder().map(|folder| {
        inputs::list(folder).with_context(|| {
            let folder = folder.display();
            format!("cannot read the seed folder {folder}; check it, or leave out -i to start from nothing")
        })
    });
    let seeds = seeds.transpose()?.unwrap_or_default();
    for folder in &options.foreign_folders {
        std::fs::read_dir(folder).with_context(|| {
            format!("cannot read {}; check the folder after -F", folder.display())
        })?;
    }
    let output = options.output();
    let folder_of = |instance| output.instance(&options.instance_name(instance));
    if options.resumes() {
        // A resume may add instances, which start from what the first one has.
        ensure!(
            folder_of(0).path().is_dir(),
            "{} holds no campaign to resume; check -o, or start one with -i SEEDS",
            folder_of(0).path().display()
        );
    } else {
        (0..options.jobs).map(folder_of).try_for_each(|it| InstanceWriter::ensure_unused(&it))?;
    }
    inputs::ensure_spared(&target, seeds.files.iter().map(|(_, path)| path))?;
    let _cleanup = Cleanup::start(Some(output.path()), target.input_file.as_deref())?;
    let hosts = HostSync::start(&options.hosts, output, &options.instance_name(0))?;

    let (sender, receiver) = mpsc::channel();
    let mut display = Display::new(options, &target);
    std::thread::scope(|scope| {
        let start = |instance| {
            let events = Events { instance, sender: sender.clone() };
            let assignment = Assignment {
                options,
                programs: &programs,
                seeds: &seeds,
                dictionary: &dictionary,
                events,
            };
            scope.spawn(|| instance::run(assignment).inspect_err(|_| stop::request()))
        };
        let instances: Vec<_> = (0..options.jobs).map(start).collect();
        drop(sender);
        let duration = options.seconds.map(Duration::from_secs);
        let has_begun = watch(&receiver, hosts.as_ref(), &mut display, duration);
        let join = |instance: std::thread::ScopedJoinHandle<Result<()>>| {
            instance
                .join()
                .unwrap_or_else(|_| Err(anyhow!("an instance failed; please report this")))
        };
        outcome(instances.into_iter().map(join).collect(), has_begun)
    })?;
    for note in hosts.into_iter().flat_map(HostSync::finish) {
        display.show(0, Event::Note(note));
    }
    display.finish();
    Ok(options.failures())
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
    hosts: Option<&HostSync>,
    display: &mut Display,
    duration: Option<Duration>,
) -> bool {
    let mut started: Option<Instant> = None;
    loop {
        hosts
            .into_iter()
            .flat_map(HostSync::notes)
            .for_each(|note| display.show(0, Event::Note(note)));
        let left =
            started.zip(duration).map(|(start, duration)| duration.saturating_sub(start.elapsed()));
        if left == Some(Duration::ZERO) {
            stop::request();
        }
        match events.recv_timeout(left.filter(|left| !left.is_zero()).unwrap_or(Duration::MAX)) {
            Ok((instance, event)) => {
                if matches!(event, Event::Stats(_)) {
                    started.get_or_insert_with(Instant::now);
                }
                display.show(instance, event);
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
