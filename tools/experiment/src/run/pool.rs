//! Working through a list in order, with one thread for each core.

use anyhow::Result;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Calls `work(task, core)` for each task. After an error no more tasks are begun.
pub fn for_each<T: Sync>(
    tasks: &[T],
    cores: &[usize],
    work: impl Fn(&T, usize) -> Result<()> + Sync,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let worker = |core| -> Result<()> {
        while let Some(task) = tasks.get(next.fetch_add(1, Ordering::Relaxed)) {
            work(task, core).inspect_err(|_| next.store(tasks.len(), Ordering::Relaxed))?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = cores.iter().map(|&core| scope.spawn(move || worker(core))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a worker panicked"))
    })
}
