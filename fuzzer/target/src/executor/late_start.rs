//! Moves a target's snapshots past the start-up in its `main`, and says what came of that.

use super::interface::{Executor, Failure, Request};
use anyhow::Result;
use memrezz_abi::channel::{AT_INPUT, LateStart};
use memrezz_fuzzer_feedback::Run;
use std::time::Duration;
use syscalls::Sysno;

/// A start-up that takes longer is worth skipping even if each run must then be forked.
const LONG_START_UP: Duration = Duration::from_millis(2);

pub const DISAGREEMENT: &str = "runs from a later snapshot do not behave as forked runs do";

pub const ESCAPES: &str = "most runs could not be restored to a later snapshot";
/// It may do so only for now, as for another's lock file.
const EXITS: &str = "the program has exited before it touched its input";

/// For an executor that takes snapshots, and an input that its target survives. Returns any objection.
pub fn attempt(
    executor: &mut dyn Executor,
    survivor: &[u8],
    timeout: Duration,
) -> Result<Option<String>> {
    if executor.hello().can_start_late == 0 {
        return Ok(None);
    }
    if let Err(error) = executor.start_late() {
        return Ok(Some(format!("{error:#}")));
    }
    let exits = executor.late_start().is_some_and(|it| it.obstacle == Sysno::exit_group as u32);
    let outcome = executor.inspect(survivor, Request::new(0, timeout), &mut Run::default())?;
    // Comparisons pass over runs that time out.
    let objection = if exits {
        Some(EXITS)
    } else {
        (outcome.failure == Some(Failure::Timeout)).then_some(DISAGREEMENT)
    };
    objection.inspect(|_| executor.give_up_late_start());
    Ok(objection.map(str::to_owned))
}

/// Never, unless a choice `may_time` runs.
pub fn saves_much(executor: &dyn Executor, may_time: bool) -> bool {
    may_time
        && executor
            .late_start()
            .is_some_and(|it| Duration::from_nanos(it.nanoseconds) > LONG_START_UP)
}

/// A run may change what it has mapped itself, but not what came before its snapshot.
pub fn may_cause_escapes(executor: &dyn Executor) -> bool {
    let on_memory = [Sysno::mmap, Sysno::mprotect, Sysno::mremap, Sysno::munmap, Sysno::madvise];
    executor.late_start().is_some()
        && on_memory.map(|it| it as u32).contains(&executor.usage().escape_reason)
}

pub fn is_at_input(executor: &dyn Executor) -> bool {
    executor.late_start().is_some_and(|it| it.obstacle == AT_INPUT)
}

pub fn describe(LateStart { nanoseconds, obstacle }: LateStart) -> String {
    let time = format!("{:.1} ms into main", nanoseconds as f64 / 1e6);
    if obstacle == AT_INPUT {
        return format!("runs start at the first touch of the input, {time}");
    }
    let call = Sysno::new(obstacle as usize).map_or("an unknown call", |call| call.name());
    format!(
        "runs start {time}, before the input is touched: they could not share what `{call}` does there"
    )
}
