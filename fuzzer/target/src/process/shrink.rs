//! Searches for a shorter and plainer input that still passes a test.

use anyhow::Result;
use std::collections::HashSet;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

/// Stands in for the bytes that must be there but whose value does not matter.
const FILLER: u8 = b'0';
/// Up to this length, short blocks are also tried at every offset, which frees records and words.
const SHORT_INPUT: usize = 256;
const SHORT_BLOCKS: [usize; 5] = [8, 6, 4, 3, 2];

/// Says whether a candidate will do.
pub type Test<'a> = &'a (dyn Fn(&[u8]) -> Result<bool> + Sync);

#[derive(Clone, Copy)]
enum Edit {
    Remove,
    Fill,
}

impl Edit {
    fn apply(self, input: &[u8], block: Range<usize>) -> Vec<u8> {
        let filling = if let Self::Fill = self { vec![FILLER; block.len()] } else { Vec::new() };
        [&input[..block.start], &filling, &input[block.end..]].concat()
    }
}

/// Improves `input` in place, so that it holds the best so far if `test` fails. The result does
/// not depend on `jobs`, the number of candidates that are tested at once.
pub fn shrink(input: &mut Vec<u8>, jobs: usize, test: Test) -> Result<()> {
    let mut search = Search { input, jobs, test, refused: HashSet::new() };
    loop {
        while search.halving(Edit::Remove)? || search.unaligned()? {}
        if !search.halving(Edit::Fill)? {
            return Ok(());
        }
    }
}

/// Leaves out all the items that `test` can do without. They hold the best so far if it fails.
pub fn shrink_list<T: Clone>(
    items: &mut Vec<T>,
    test: &dyn Fn(&[T]) -> Result<bool>,
) -> Result<()> {
    let mut size = items.len().div_ceil(2);
    while size > 0 {
        let (mut start, before) = (0, items.len());
        while start < items.len() {
            let candidate = [&items[..start], &items[items.len().min(start + size)..]].concat();
            if test(&candidate)? { *items = candidate } else { start += size }
        }
        // Leaving one out may have freed another that was tried before it.
        if size > 1 || items.len() == before {
            size = if size == 1 { 0 } else { size.div_ceil(2) };
        }
    }
    Ok(())
}

struct Search<'a> {
    input: &'a mut Vec<u8>,
    jobs: usize,
    test: Test<'a>,
    refused: HashSet<u64>,
}

/// Each step returns whether it changed the input.
impl Search<'_> {
    fn halving(&mut self, edit: Edit) -> Result<bool> {
        let (mut size, mut has_changed) = (self.input.len().next_power_of_two(), false);
        while size > 0 {
            has_changed |= self.sweep(edit, size, size)?;
            size /= 2;
        }
        Ok(has_changed)
    }

    fn unaligned(&mut self) -> Result<bool> {
        let mut has_changed = false;
        for size in SHORT_BLOCKS {
            has_changed |= self.input.len() <= SHORT_INPUT && self.sweep(Edit::Remove, size, 1)?;
        }
        Ok(has_changed)
    }

    /// Goes from the end, since a removal shifts only what follows it.
    fn sweep(&mut self, edit: Edit, size: usize, step: usize) -> Result<bool> {
        let mut starts: Vec<usize> = (0..self.input.len()).step_by(step).collect();
        let mut has_changed = false;
        while !starts.is_empty() {
            let mut batch = Vec::new();
            while batch.len() < self.jobs
                && let Some(start) = starts.pop()
            {
                let candidate = edit.apply(self.input, start..self.input.len().min(start + size));
                if candidate != *self.input && !self.refused.contains(&xxh3_64(&candidate)) {
                    batch.push((start, candidate));
                }
            }
            let verdicts = self.test_all(&batch);
            for ((start, candidate), passes) in batch.into_iter().zip(verdicts) {
                if passes? {
                    (*self.input, has_changed) = (candidate, true);
                    // The rest of the batch was made from the old input.
                    let next = starts.last().map_or(0, |last| last + step);
                    starts.extend((next..start).step_by(step));
                    break;
                }
                self.refused.insert(xxh3_64(&candidate));
            }
        }
        Ok(has_changed)
    }

    fn test_all(&self, batch: &[(usize, Vec<u8>)]) -> Vec<Result<bool>> {
        let Some(((_, first), others)) = batch.split_first() else { return Vec::new() };
        std::thread::scope(|scope| {
            let test = self.test;
            let others: Vec<_> =
                others.iter().map(|(_, candidate)| scope.spawn(move || test(candidate))).collect();
            let others = others.into_iter().map(|thread| thread.join().expect("no test panics"));
            std::iter::once(test(first)).chain(others).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shrunk(input: &[u8], jobs: usize, test: fn(&[u8]) -> bool) -> String {
        let mut input = input.to_owned();
        shrink(&mut input, jobs, &|candidate| Ok(test(candidate))).unwrap();
        String::from_utf8(input).unwrap()
    }

    #[test]
    fn only_what_matters_is_left_however_many_jobs_there_are() {
        let input = format!("{}<abc{}>{}", "x".repeat(999), "yz".repeat(500), "w".repeat(77));
        let test = |input: &[u8]| input.windows(5).any(|w| w[0] == b'<') && input.contains(&b'>');
        let alone = shrunk(input.as_bytes(), 1, test);
        assert_eq!(alone, "<000>");
        assert!([2, 3, 16].iter().all(|&jobs| shrunk(input.as_bytes(), jobs, test) == alone));
    }

    #[test]
    fn of_a_list_only_the_needed_items_stay_and_in_their_order() {
        let mut items: Vec<u32> = (0..1000).collect();
        shrink_list(&mut items, &|items| Ok([3, 500, 501].iter().all(|it| items.contains(it))))
            .unwrap();
        assert_eq!(items, [3, 500, 501]);
    }

    #[test]
    fn records_go_whole_wherever_they_start() {
        let test = |input: &[u8]| match input {
            [b'#', records @ .., b'!'] => records.chunks(3).all(|record| record == b"rec"),
            _ => false,
        };
        assert_eq!(shrunk(b"#recrecrec!", 1, test), "#!");
    }

    #[test]
    fn a_failed_test_leaves_the_best_so_far() {
        let mut input = vec![1; 64];
        let test = |candidate: &[u8]| match candidate.len() {
            0 => Ok(false),
            32.. => Ok(true),
            _ => anyhow::bail!("no time"),
        };
        assert!(shrink(&mut input, 1, &test).is_err());
        assert_eq!(input.len(), 32);
    }
}
