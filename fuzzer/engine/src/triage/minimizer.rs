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
/// On a shared core the campaign earns one part in this many of its time for minimising.
const CAMPAIGN_PER_MINIMIZING: u32 = 50;
/// For all that is left when the campaign ends.
const FINAL_TIME: Duration = Duration::from_secs(2);
/// A campaign that must repeat should leave the same inputs on a busy machine too.
const FINAL_TIME_IF_REPEATABLE: Duration = Duration::from_secs(30);
/// After the final time, for the report of the best input so far.
const REPORT_TIME: Duration = Duration::from_secs(2);

/// With no core to spare, minimising takes its time from fuzzing. Each bug then gets a short turn
/// first, unless it is a companion's. Turns wait until the campaign can afford them, or has ended.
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
    let mut turns = Turns::new(Instant::now());
    let mut has_ended = false;
    while !(has_ended && turns.next().is_none()) {
        let wait =
            turns.next().map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
        match ids.recv_timeout(wait) {
            Ok(id) if !shares_core => minimize(&id, TIME_PER_BUG),
            Ok(id) if is_companions(&id) => turns.postponed.push_back(id),
            Ok(id) => turns.first.push_back(id),
            Err(error) => {
                has_ended = error == RecvTimeoutError::Disconnected;
                let Some((id, time)) = turns.take() else { continue };
                let started = Instant::now();
                minimize(&id, time);
                turns.charge(started.elapsed());
                if time < TIME_PER_BUG
                    && context.options.output().bugs().unminimized().contains(&id)
                {
                    turns.postponed.push_back(id);
                }
            }
        }
    }
}

/// The bugs that wait for a shared core.
struct Turns {
    first: VecDeque<String>,
    postponed: VecDeque<String>,
    /// When the campaign will have earned all that was spent.
    paid_off: Instant,
}

impl Turns {
    fn new(now: Instant) -> Self {
        Self { first: VecDeque::new(), postponed: VecDeque::new(), paid_off: now }
    }

    /// A short turn is paid for afterwards, and a long one beforehand.
    fn next(&self) -> Option<Instant> {
        let saved_up = self.paid_off + TIME_PER_BUG * CAMPAIGN_PER_MINIMIZING;
        self.first.front().map(|_| self.paid_off).or(self.postponed.front().map(|_| saved_up))
    }

    fn take(&mut self) -> Option<(String, Duration)> {
        let first = self.first.pop_front().map(|id| (id, FIRST_TIME_ON_SHARED_CORE));
        first.or_else(|| self.postponed.pop_front().map(|id| (id, TIME_PER_BUG)))
    }

    fn charge(&mut self, time: Duration) {
        self.paid_off += time * CAMPAIGN_PER_MINIMIZING;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_turns_come_first_and_each_waits_until_the_last_is_paid_for() {
        let start = Instant::now();
        let mut turns = Turns::new(start);
        turns.postponed.push_back("slow".into());
        turns.first.extend(["a".into(), "b".into()]);
        let taken = std::iter::from_fn(|| {
            let (due, (id, time)) = (turns.next()?, turns.take()?);
            turns.charge(time);
            Some(format!("{id} at {:?} for {time:?}", due - start))
        });
        let expected = ["a at 0ns for 200ms", "b at 10s for 200ms", "slow at 520s for 10s"];
        assert_eq!(taken.collect::<Vec<_>>(), expected);
    }
}
