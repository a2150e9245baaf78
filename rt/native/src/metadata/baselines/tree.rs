//! A set of bytes, as an AVL tree of ranges that neither overlap nor touch.
//!
//! A change copies the path that it would alter, and swaps in the new root. So there is no lock for
//! a signal handler, a `fork` or a cancelled thread to find held, and start-up's nodes are never
//! written again: a run faults on none of their pages, and a snapshot restores only the root.

use crate::sync::Setting;
use arrayvec::ArrayVec;
use core::ops::Range;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::*};

/// No node. Its cell stays zero.
const NONE: u32 = 0;
/// A root's index is its low half. The high half counts the changes.
const ONE_CHANGE: u64 = 1 << 32;
/// Above any tree whose nodes have 32-bit numbers.
const MOST_HEIGHT: usize = 48;
const CELLS_AT_ONCE: usize = 32;

/// Where a node is kept. It may be reused while a slow reader still looks at it.
#[derive(Default)]
pub struct Cell {
    ends: [AtomicUsize; 2],
    children: [AtomicU32; 2],
    height: AtomicU32,
    next_free: AtomicU32,
}

struct Node {
    bytes: Range<usize>,
    children: [u32; 2],
}

pub struct Tree {
    cells: Setting<&'static [Cell]>,
    root: AtomicU64,
    used: AtomicUsize,
    /// Cells below this are not reused.
    frozen: Setting<usize>,
    /// A change takes one list for itself, so threads seldom share any.
    free_lists: [AtomicU32; 32],
}

/// Why an attempt must be made again.
enum Retry {
    Outdated,
    NoCells,
}

impl Tree {
    pub const fn new() -> Self {
        Self {
            cells: Setting::new(&[]),
            root: AtomicU64::new(0),
            used: AtomicUsize::new(1),
            frozen: Setting::new(0),
            free_lists: [const { AtomicU32::new(NONE) }; _],
        }
    }

    /// The cells are zero. Once they run out, changes are dropped.
    pub fn give_memory(&self, cells: &'static [Cell]) {
        self.cells.set(cells);
    }

    /// Keeps every present node as it is for ever. Call while nothing else uses the tree.
    pub fn freeze(&self) {
        self.frozen.set(self.used.load(Relaxed));
        self.free_lists.iter().for_each(|head| head.store(NONE, Relaxed));
    }

    /// The lowest range that holds any of `bytes`.
    #[inline(always)]
    pub fn first(&self, bytes: &Range<usize>) -> Option<Range<usize>> {
        loop {
            if let Ok(found) = self.version().first(bytes) {
                return found;
            }
        }
    }

    pub fn insert(&self, bytes: Range<usize>) {
        let Range { start, end } = bytes;
        self.change(|change| {
            let Some(low) = change.old.first(&(start.saturating_sub(1)..end + 1))? else {
                return change.put(start, start..end).map(|()| true);
            };
            let high = if low.end < end { change.old.first(&(low.end..end + 1))? } else { None };
            if let Some(high) = &high {
                change.put(high.start, 0..0)?;
            }
            let joined_end = high.map_or(low.end.max(end), |high| high.end);
            change.put(low.start, low.start.min(start)..joined_end)?;
            Ok(joined_end >= end)
        });
    }

    pub fn remove(&self, bytes: Range<usize>) {
        self.change(|change| {
            let Some(old) = change.old.first(&bytes)? else { return Ok(true) };
            let (low, high) = (old.start..bytes.start, bytes.end..old.end);
            if !low.is_empty() && !high.is_empty() {
                change.put(high.start, high.clone())?;
            }
            change.put(old.start, if low.is_empty() { high } else { low })?;
            Ok(old.end >= bytes.end)
        });
    }

    #[inline(always)]
    fn version(&self) -> Version<'_> {
        Version { tree: self, root: self.root.load(Acquire) }
    }

    /// Takes steps, each of which others see whole or not at all, until one says that it was the last.
    fn change(&self, step: impl Fn(&mut Change) -> Result<bool, Retry>) {
        let mut lists = self.free_lists.iter().filter(|head| head.load(Relaxed) != NONE);
        let take = |head: &AtomicU32| Some(head.swap(NONE, Acquire)).filter(|&list| list != NONE);
        let mut free = lists.find_map(take).unwrap_or(NONE);
        loop {
            let old = self.version();
            let mut change = Change { old, root: old.root as u32, free, replaced: ArrayVec::new() };
            match step(&mut change).and_then(|is_last| change.commit().map(|()| is_last)) {
                Ok(is_last) => {
                    free = change.free;
                    if is_last {
                        break;
                    }
                }
                Err(Retry::Outdated) => {}
                Err(Retry::NoCells) if self.add_cells(&mut free) => {}
                Err(Retry::NoCells) => break,
            }
        }
        self.free_lists
            .iter()
            .any(|head| head.compare_exchange(NONE, free, Release, Relaxed).is_ok());
    }

    fn add_cells(&self, free: &mut u32) -> bool {
        let first = self.used.fetch_add(CELLS_AT_ONCE, Relaxed);
        let fresh = first..first + CELLS_AT_ONCE;
        let has_room = fresh.end <= self.cells.len();
        fresh.rev().filter(|_| has_room).for_each(|index| self.push(index as u32, free));
        has_room
    }

    fn push(&self, index: u32, free: &mut u32) {
        self.cells[index as usize].next_free.store(core::mem::replace(free, index), Relaxed);
    }
}

/// The tree at one moment.
#[derive(Clone, Copy)]
struct Version<'a> {
    tree: &'a Tree,
    root: u64,
}

impl Version<'_> {
    /// Cells are reused only after a change, so what was read before one is sound.
    #[inline(always)]
    fn confirm<T>(self, value: T) -> Result<T, Retry> {
        if self.tree.root.load(Acquire) == self.root { Ok(value) } else { Err(Retry::Outdated) }
    }

    #[inline(always)]
    fn node(self, index: u32) -> Result<Node, Retry> {
        let cell = &self.tree.cells[index as usize];
        let bytes = cell.ends[0].load(Acquire)..cell.ends[1].load(Acquire);
        self.confirm(Node { bytes, children: [0, 1].map(|side| cell.children[side].load(Acquire)) })
    }

    /// An outdated height only unbalances a tree that will not be committed.
    fn height(self, index: u32) -> u32 {
        self.tree.cells[index as usize].height.load(Relaxed)
    }

    #[inline(always)]
    fn first(self, bytes: &Range<usize>) -> Result<Option<Range<usize>>, Retry> {
        let (mut index, mut lowest) = (self.root as u32, 0..0);
        while index != NONE {
            let node = self.node(index)?;
            let is_below = node.bytes.end <= bytes.start;
            index = node.children[usize::from(is_below)];
            lowest = if is_below { lowest } else { node.bytes };
        }
        Ok(Some(lowest).filter(|lowest| !lowest.is_empty() && lowest.start < bytes.end))
    }
}

/// A new version in the making, which shares what it leaves alone with the old.
struct Change<'a> {
    old: Version<'a>,
    root: u32,
    free: u32,
    /// A removal replaces up to three nodes at each level, and another `put` one.
    replaced: ArrayVec<u32, { 4 * MOST_HEIGHT }>,
}

impl Change<'_> {
    /// Puts `bytes` in the place of the range that starts at `key`. Either may be absent.
    fn put(&mut self, key: usize, bytes: Range<usize>) -> Result<(), Retry> {
        self.put_below(self.root, key, bytes).map(|root| self.root = root)
    }

    fn put_below(&mut self, index: u32, key: usize, bytes: Range<usize>) -> Result<u32, Retry> {
        if index == NONE {
            return self.make(Node { bytes, children: [NONE; 2] });
        }
        let mut node = self.take_apart(index)?;
        if key != node.bytes.start {
            let child = &mut node.children[usize::from(key > node.bytes.start)];
            *child = self.put_below(*child, key, bytes)?;
        } else if !bytes.is_empty() {
            node.bytes = bytes;
        } else if node.children[1] == NONE {
            return Ok(node.children[0]);
        } else {
            let mut next = self.old.node(node.children[1])?;
            while next.children[0] != NONE {
                next = self.old.node(next.children[0])?;
            }
            node.children[1] = self.put_below(node.children[1], next.bytes.start, 0..0)?;
            node.bytes = next.bytes;
        }
        self.make_balanced(node)
    }

    fn make_balanced(&mut self, mut node: Node) -> Result<u32, Retry> {
        let [left, right] = node.children.map(|child| self.old.height(child));
        if left.abs_diff(right) <= 1 {
            return self.make(node);
        }
        let (high, low) = if left > right { (0, 1) } else { (1, 0) };
        let mut top = self.take_apart(node.children[high])?;
        if self.old.height(top.children[low]) > self.old.height(top.children[high]) {
            let mut inner = self.take_apart(top.children[low])?;
            top.children[low] = inner.children[high];
            inner.children[high] = self.make(top)?;
            top = inner;
        }
        node.children[high] = top.children[low];
        top.children[low] = self.make(node)?;
        self.make(top)
    }

    fn take_apart(&mut self, index: u32) -> Result<Node, Retry> {
        if index as usize >= *self.old.tree.frozen {
            self.replaced.try_push(index).map_err(|_| Retry::Outdated)?;
        }
        self.old.node(index)
    }

    /// The cell stays linked, so the free list is whole if the change is given up.
    fn make(&mut self, node: Node) -> Result<u32, Retry> {
        let index = Some(self.free).filter(|&index| index != NONE).ok_or(Retry::NoCells)?;
        let cell = &self.old.tree.cells[index as usize];
        self.free = cell.next_free.load(Relaxed);
        for (side, end) in [node.bytes.start, node.bytes.end].into_iter().enumerate() {
            cell.ends[side].store(end, Release);
            cell.children[side].store(node.children[side], Release);
        }
        let [left, right] = node.children.map(|child| self.old.height(child));
        cell.height.store(left.max(right) + 1, Relaxed);
        Ok(index)
    }

    fn commit(&mut self) -> Result<(), Retry> {
        let Version { tree, root } = self.old;
        if self.root != root as u32 {
            let new = (root - root % ONE_CHANGE).wrapping_add(ONE_CHANGE) | u64::from(self.root);
            tree.root.compare_exchange(root, new, AcqRel, Relaxed).map_err(|_| Retry::Outdated)?;
            self.replaced.iter().for_each(|&index| tree.push(index, &mut self.free));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use xxhash_rust::xxh3::xxh3_64;

    const EXTENT: usize = 4096;

    fn tree_of(cells: usize) -> Tree {
        let tree = Tree::new();
        tree.give_memory(Vec::from_iter((0..cells).map(|_| Cell::default())).leak());
        tree
    }

    /// Compares random changes to the bytes from `base` on with a flag for each byte.
    fn follow_model(tree: &Tree, base: usize, steps: usize) {
        let mut model = [false; EXTENT];
        for step in 0..steps {
            let random = xxh3_64(&(base * steps + step).to_le_bytes()) as usize;
            let (start, longest) = (random % EXTENT, if step % 50 == 0 { 300 } else { 9 });
            let end = (start + 1 + (random >> 20) % longest).min(EXTENT);
            let (bytes, is_insertion) = (base + start..base + end, random >> 63 == 0);
            let found = tree.first(&bytes).map(|found| found.start.max(bytes.start) - base);
            assert_eq!(found, (start..end).find(|&byte| model[byte]));
            if is_insertion {
                tree.insert(bytes)
            } else {
                tree.remove(bytes)
            }
            model[start..end].fill(is_insertion);
        }
    }

    /// Returns the height, and lists the ranges in order.
    fn walk(version: Version, index: u32, ranges: &mut Vec<Range<usize>>) -> u32 {
        let Some(node) = version.node(index).ok().filter(|_| index != NONE) else { return 0 };
        let left = walk(version, node.children[0], ranges);
        ranges.push(node.bytes);
        let right = walk(version, node.children[1], ranges);
        assert!(left.abs_diff(right) <= 1 && version.height(index) == left.max(right) + 1);
        left.max(right) + 1
    }

    fn ranges(tree: &Tree) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        walk(tree.version(), tree.version().root as u32, &mut ranges);
        assert!(ranges.windows(2).all(|pair| pair[0].end < pair[1].start));
        ranges
    }

    #[test]
    fn it_stays_exact_and_balanced_in_few_cells() {
        let tree = tree_of(1024);
        follow_model(&tree, 0, 50_000);
        assert!(ranges(&tree).len() > 50);
    }

    #[test]
    fn threads_do_not_disturb_one_another() {
        let tree = &tree_of(1 << 14);
        std::thread::scope(|scope| {
            for thread in 0..4 {
                scope.spawn(move || follow_model(tree, thread * EXTENT, 50_000));
            }
        });
        assert!(ranges(tree).len() > 200);
    }

    #[test]
    fn putting_back_the_root_undoes_all_changes_since_freezing() {
        let tree = tree_of(2048);
        follow_model(&tree, 0, 2000);
        tree.freeze();
        let (root, before) = (tree.root.load(Relaxed), ranges(&tree));
        tree.remove(0..EXTENT);
        follow_model(&tree, 0, 5000);
        tree.root.store(root, Relaxed);
        assert_eq!(ranges(&tree), before);
    }

    #[test]
    fn a_full_tree_drops_changes_and_stays_sound() {
        let tree = tree_of(100);
        (0..200).for_each(|index| tree.insert(4 * index..4 * index + 2));
        assert!((50..100).contains(&ranges(&tree).len()));
    }
}
