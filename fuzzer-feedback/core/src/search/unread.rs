//! The entries that a search has yet to look at.

use crate::feature_set::Finds;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const MANY_EDGES: usize = 16;

#[derive(Default)]
pub struct Unread(BinaryHeap<(bool, Reverse<usize>, usize)>);

impl Unread {
    pub fn add_if_first_edge(&mut self, entry: usize, input: &[u8], finds: &Finds) {
        if finds.first_edges > 0 {
            self.0.push((finds.first_edges >= MANY_EDGES, Reverse(input.len()), entry));
        }
    }

    /// Those that have opened much code come first, as seeds do. Then the shortest does: there it is
    /// least in doubt where the target has read a value.
    pub fn take(&mut self) -> Option<usize> {
        self.0.pop().map(|(.., entry)| entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_with_many_first_edges_come_before_short_ones() {
        let mut unread = Unread::default();
        for (entry, (len, first_edges)) in
            [(9, 1), (1, 0), (50, 40), (3, 1)].into_iter().enumerate()
        {
            unread.add_if_first_edge(
                entry,
                &vec![0; len],
                &Finds { first_edges, ..Finds::default() },
            );
        }
        assert_eq!(std::iter::from_fn(|| unread.take()).collect::<Vec<_>>(), [2, 3, 0]);
    }
}
