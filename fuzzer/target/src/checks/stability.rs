//! Whether one input takes the same edges each time.

use crate::executor::selection::Behaviour;
use crate::executor::{Executor, ExecutorKind};
use anyhow::Result;
use std::collections::HashSet;
use std::time::Duration;

const MAX_SEEDS: usize = 3;
const RUNS: usize = 4;
const LEAST_STABLE_PERCENT: usize = 90;

pub fn check(
    executor: &mut dyn Executor,
    survivors: &[Vec<u8>],
    timeout: Duration,
) -> Result<Option<String>> {
    let (mut taken, mut unstable) = (HashSet::new(), HashSet::new());
    for input in survivors.iter().take(MAX_SEEDS) {
        // What a harness sets up on first use is no instability.
        if executor.kind() == ExecutorKind::Persistent {
            Behaviour::observe(executor, input, timeout)?;
        }
        let runs = (0..RUNS).map(|_| Behaviour::observe(executor, input, timeout));
        let mut runs = runs.collect::<Result<Vec<_>>>()?;
        runs.retain(|behaviour| behaviour.failure.is_none());
        for Behaviour { run, .. } in &runs {
            taken.extend(run.hits.iter().map(|hit| hit.edge));
            unstable.extend(run.differing_edges(&runs[0].run));
        }
    }
    let remedy = match executor.kind() {
        ExecutorKind::Persistent => {
            "If state outlives a run, reset it or use --executor snapshot; otherwise take"
        }
        ExecutorKind::Fork | ExecutorKind::Snapshot => "Take",
    };
    let (taken, unstable) = (taken.len(), unstable.len());
    Ok((100 * (taken - unstable) < LEAST_STABLE_PERCENT * taken).then(|| {
        format!(
            "runs are unstable: {unstable} of {taken} edges vary between runs of one input, and \
             cannot guide the campaign. {remedy} random numbers, clocks and threads out of the target"
        )
    }))
}
