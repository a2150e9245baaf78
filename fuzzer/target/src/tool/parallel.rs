//! Works through a list on several threads, behind a progress bar.

use crate::stop::{self, Stopped};
use crate::terminal::progress_bar;
use anyhow::{Result, bail};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The results, in the order of `items`. Each thread gets its worker from `start`, since a target
/// lives only as long as the thread that started it. The first error ends all the work.
pub fn map<T: Sync, R: Send, W: FnMut(&T) -> Result<R>>(
    job: &'static str,
    items: &[T],
    jobs: usize,
    start: impl Fn() -> Result<W> + Sync,
) -> Result<Vec<R>> {
    let (bar, next) = (progress_bar(job, items.len()), AtomicUsize::new(0));
    bar.tick();
    let work = || {
        let (mut worker, mut results) = (start()?, Vec::new());
        while let index = next.fetch_add(1, Relaxed)
            && let Some(item) = items.get(index)
        {
            results.push((index, worker(item)?));
            if stop::is_requested() {
                bail!(Stopped);
            }
            bar.inc(1);
        }
        Ok(results)
    };
    let mut shares: Vec<Result<Vec<(usize, R)>>> = std::thread::scope(|scope| {
        let spawn = |_| scope.spawn(|| work().inspect_err(|_| stop::request()));
        let threads: Vec<_> = (0..jobs.min(items.len())).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().expect("no worker panics")).collect()
    });
    // The error that stopped the other threads is the one to tell.
    shares.sort_by_key(|share| share.as_ref().is_err_and(|error| error.is::<Stopped>()));
    let mut results: Vec<_> =
        shares.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
