//! `--changed`: runs each harness's corpus, to see which reach the changes.

use crate::harness::Harness;
use anyhow::Result;
use memrezz_fuzzer_feedback::Run;
use memrezz_output::{Output, Subfolder};
use memrezz_target::changes::Changes;
use memrezz_target::executor::{ChannelExecutor, Executor, ExecutorKind, MAX_INPUT_LEN, Request};
use memrezz_target::terminal::say;
use memrezz_target::{inputs, seed_archive, stop};
use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::xxh3_64;

/// Of the budget, for all harnesses together.
const SHARE: f64 = 0.1;
const LEAST_TIME: Duration = Duration::from_millis(500);
/// To tell how commonly a harness reaches the changes.
const ENOUGH_INPUTS: usize = 100;
const TIMEOUT: Duration = Duration::from_millis(200);

/// The greater is the better claim.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Reach {
    edges: usize,
    inputs_per_million: usize,
}

/// The numbers of the harnesses that reach a change, the best first.
pub fn rank(
    harnesses: &[Harness],
    changes: &Changes,
    output: &Output,
    budget: Duration,
) -> Vec<usize> {
    let time = budget.mul_f64(SHARE / harnesses.len() as f64).max(LEAST_TIME);
    // What keeps a harness from running is named by its slice.
    let reaches: Vec<_> =
        harnesses.iter().map(|it| survey(it, changes, output, time).unwrap_or_default()).collect();
    let mut ranked: Vec<_> = (0..harnesses.len()).filter(|&it| reaches[it].edges > 0).collect();
    ranked.sort_by_key(|&it| Reverse(&reaches[it]));
    let names: Vec<_> = ranked.iter().map(|&it| &*harnesses[it].name).collect();
    say(&match names.is_empty() {
        true => "no harness is seen to reach a changed line, so none comes first".to_owned(),
        false => format!("these reach changed lines, and come first: {}", names.join(", ")),
    });
    ranked
}

fn survey(harness: &Harness, changes: &Changes, output: &Output, time: Duration) -> Result<Reach> {
    let mut executor = ChannelExecutor::alone(&harness.target()?, ExecutorKind::Persistent)?;
    let code = changes.code_in(&executor).unwrap_or_default();
    let changed: HashSet<_> = code.into_iter().flat_map(|it| it.edges).collect();
    if changed.is_empty() {
        return Ok(Reach::default());
    }
    let seeds = seed_archive::list(&harness.seeds)?;
    let family = output.members_of(Some(&harness.name)).into_iter();
    let queue = family
        .filter(|it| it.name() == harness.name || it.is_inbox())
        .flat_map(|it| it.inputs(Subfolder::Queue));
    let mut paths: Vec<_> =
        queue.map(|it| it.path).chain(seeds.files.into_iter().map(|(_, it)| it)).collect();
    // Shuffled, since there may be time for only some.
    paths.sort_by_cached_key(|path| xxh3_64(path.as_os_str().as_encoded_bytes()));
    let max_len = harness.settings.max_len.unwrap_or(MAX_INPUT_LEN);
    let given = paths.iter().filter_map(|path| inputs::read(path, max_len).ok());

    let (started, mut run, mut reached) = (Instant::now(), Run::default(), HashSet::<u32>::new());
    let (mut runs, mut reaching) = (0, 0);
    // A new harness may have no input yet.
    for input in std::iter::once(b"0000".to_vec()).chain(given) {
        executor.inspect(&input, Request::new(0, TIMEOUT), &mut run)?;
        let mut edges = run.hits.iter().filter_map(|hit| changed.get(&hit.edge)).peekable();
        (runs, reaching) = (runs + 1, reaching + usize::from(edges.peek().is_some()));
        reached.extend(edges);
        if reaching >= ENOUGH_INPUTS || started.elapsed() > time || stop::is_requested() {
            break;
        }
    }
    Ok(Reach { edges: reached.len(), inputs_per_million: 1_000_000 * reaching / runs })
}
