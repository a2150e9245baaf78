//! Shrinks the inputs of a campaign's bugs on a thread of its own, which nothing waits for.

use super::context::Context;
use crate::programs::TARGET;
use anyhow::Result;
use memrezz_target::process::Minimizer;
use memrezz_target::stop::{self, Stopped};
use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const TIME_PER_BUG: Duration = Duration::from_secs(10);
/// Enough for most inputs. One that exhausts the stack would take all of the other.
const FIRST_TIME_ON_SHARED_CORE: Duration = Duration::from_millis(200);
/// The time for each of the bugs that are postponed is then 2% of the campaign at most.
const POSTPONEMENT: Duration = TIME_PER_BUG.saturating_mul(50);
/// For all that is left when the campaign ends.
const FINAL_TIME: Duration = Duration::from_secs(2);
/// A campaign that must repeat should leave the same inputs on a busy machine too.
const FINAL_TIME_IF_REPEATABLE: Duration = Duration::from_secs(30);
/// After the final time, for the report of the best input so far.
const REPORT_TIME: Duration = Duration::from_secs(2);

/// With no core to spare, minimising takes its time from fuzzing. A companion's bugs, and those
/// that are not done at once, then wait until the campaign can afford them, or has ended.
pub fn serve(context: &Context, ids: &Receiver<String>) {
    let minimize = |id: &str, time| match minimize(context, id, time) {
        Err(error) if !error.is::<Stopped>() => {
            context.events.note(format!("the input of {id} was not minimised: {error:#}"));
        }
        _ => {}
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let shares_core = cores <= context.options.jobs && !context.options.is_repeatable();
    let is_companions = |id: &str| finder_of(context, id) >= context.programs.builds().len();
    let (mut postponed, mut next_turn) = (VecDeque::new(), Instant::now() + POSTPONEMENT);
    loop {
        let wait = next_turn.saturating_duration_since(Instant::now());
        match ids.recv_timeout(if postponed.is_empty() { Duration::MAX } else { wait }) {
            Ok(id) if shares_core => {
                if !is_companions(&id) {
                    minimize(&id, FIRST_TIME_ON_SHARED_CORE);
                }
                if context.options.output().bugs().unminimized().contains(&id) {
                    postponed.push_back(id);
                }
            }
            Ok(id) => minimize(&id, TIME_PER_BUG),
            Err(RecvTimeoutError::Timeout) => {
                postponed.pop_front().iter().for_each(|id| minimize(id, TIME_PER_BUG));
                next_turn = Instant::now() + POSTPONEMENT;
            }
            Err(RecvTimeoutError::Disconnected) => {
                return postponed.iter().for_each(|id| minimize(id, TIME_PER_BUG));
            }
        }
    }
}

fn finder_of(Context { options, programs, .. }: &Context, id: &str) -> usize {
    let bugs = options.output().bugs();
    programs.standalone.iter().position(|program| bugs.was_found_by(id, program)).unwrap_or(TARGET)
}

fn minimize(context: &Context, id: &str, time: Duration) -> Result<()> {
    if context.programs.runs_share_files() {
        // The campaign needs those files for as long as it runs.
        context.end.wait();
    }
    let final_time =
        if context.options.is_repeatable() { FINAL_TIME_IF_REPEATABLE } else { FINAL_TIME };
    if context.has_ended_for(final_time) {
        return Ok(());
    }
    let (started, time) =
        (Instant::now(), if context.options.is_repeatable() { final_time } else { time });
    let must_stop = || stop::is_interrupted() || context.has_ended_for(final_time + REPORT_TIME);
    let minimizer = Minimizer {
        runner: context.runner(finder_of(context, id), &must_stop),
        jobs: 1,
        is_out_of_time: &|| started.elapsed() > time || context.has_ended_for(final_time),
        on_progress: &|_| {},
    };
    context.options.output().bugs().minimize(id, &minimizer)
}
