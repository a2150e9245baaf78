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
    // A lock that start-up holds in the name of its thread is one that no run can take again.
    let outcome = executor.inspect(survivor, Request::new(0, timeout), &mut Run::default())?;
    if outcome.failure == Some(Failure::Timeout) {
        executor.give_up_late_start();
        return Ok(Some(DISAGREEMENT.to_owned()));
    }
    Ok(None)
}

pub fn saves_much(executor: &dyn Executor) -> bool {
    executor.late_start().is_some_and(|it| Duration::from_nanos(it.nanoseconds) > LONG_START_UP)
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
