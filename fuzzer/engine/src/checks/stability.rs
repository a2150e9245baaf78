//! Whether one input takes the same edges each time.

use crate::choice::Behaviour;
use crate::client::{Client, Executor};
use anyhow::Result;
use std::collections::HashSet;
use std::time::Duration;

const MAX_SEEDS: usize = 3;
const RUNS: usize = 4;
const LEAST_STABLE_PERCENT: usize = 90;

pub fn check(
    client: &mut Client,
    survivors: &[Vec<u8>],
    timeout: Duration,
) -> Result<Option<String>> {
    let (mut taken, mut unstable) = (HashSet::new(), HashSet::new());
    for input in survivors.iter().take(MAX_SEEDS) {
        // What a harness sets up on first use is no instability.
        if client.executor() == Executor::Persistent {
            Behaviour::observe(client, input, timeout)?;
        }
        let runs = (0..RUNS).map(|_| Behaviour::observe(client, input, timeout));
        let mut runs = runs.collect::<Result<Vec<_>>>()?;
        runs.retain(|behaviour| behaviour.failure.is_none());
        for Behaviour { run, .. } in &runs {
            taken.extend(run.hits.iter().map(|hit| hit.edge));
            unstable.extend(run.differing_edges(&runs[0].run));
        }
    }
    let remedy = match client.executor() {
        Executor::Persistent => {
            "If state outlives a run, reset it or use --executor snapshot; otherwise take"
        }
        Executor::Fork | Executor::Snapshot => "Take",
    };
    let (taken, unstable) = (taken.len(), unstable.len());
    Ok((100 * (taken - unstable) < LEAST_STABLE_PERCENT * taken).then(|| {
        format!(
            "runs are unstable: {unstable} of {taken} edges vary between runs of one input, and \
             cannot guide the campaign. {remedy} random numbers, clocks and threads out of the target"
        )
    }))
}
