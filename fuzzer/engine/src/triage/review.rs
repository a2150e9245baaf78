//! Before a campaign begins, runs the stored and the known bugs on its builds.

use crate::events::Events;
use crate::options::Options;
use crate::programs::{Programs, TARGET};
use anyhow::Result;
use memrezz_output::bugs::{Description, Known};
use memrezz_target::stop;

/// The first instance to come here does it, and the others wait.
pub fn review(options: &Options, programs: &Programs, events: &Events) -> Result<()> {
    let mut is_done = programs.is_reviewed.lock().expect("no holder panics");
    if std::mem::replace(&mut is_done, true) {
        return Ok(());
    }
    let runner_for = |bug: &Description| {
        // A target may be renamed, but a named instance may share its folder with other programs.
        let is_targets = !options.is_named() && bug.report.is_by_memrezz();
        let number = programs.finder_of(bug).or(is_targets.then_some(TARGET))?;
        Some(programs.runner(number, options.timeout_for(&bug.report), &stop::is_requested))
    };
    let known = Known::locate(&options.read_known()?, options.knows_own_store, runner_for)?;
    options.known.get_or_init(|| known);
    if options.may_resume() {
        options.output().review(runner_for, |text| events.note(text))?;
        let strangers = options.output().bugs().descriptions().into_iter();
        for bug in strangers
            .filter(|bug| bug.is_open() && !options.is_named() && runner_for(bug).is_none())
        {
            let program = bug.command.first().map_or("", String::as_str);
            events.note(format!(
                "still open: {}\n  to run it again, resume with -w {program}",
                bug.summary
            ));
        }
    }
    Ok(())
}
