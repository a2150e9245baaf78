//! Which members of the schedule for edges reach changed lines.

use super::picker::Picker;
use memrezz_fuzzer_feedback::Hit;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Changed {
    /// For each edge of a changed line, how many members take it.
    takers: FxHashMap<u32, u32>,
    /// By member, the edges of those that it takes.
    taken: Vec<Box<[u32]>>,
    pub picker: Picker,
}

impl Changed {
    pub fn new(edges: impl IntoIterator<Item = u32>) -> Self {
        Self { takers: edges.into_iter().map(|edge| (edge, 0)).collect(), ..Self::default() }
    }

    pub fn is_reached(&self, edge: u32) -> bool {
        self.takers.get(&edge).is_some_and(|&takers| takers > 0)
    }

    /// For the next member, or for one that has been trimmed.
    pub fn note(&mut self, member: usize, hits: &[Hit]) {
        if self.takers.is_empty() {
            return;
        }
        if member == self.taken.len() {
            self.picker.push();
            self.taken.push(Box::default());
        }
        let edges = hits.iter().map(|hit| hit.edge).filter(|it| self.takers.contains_key(it));
        for edge in std::mem::replace(&mut self.taken[member], edges.collect()) {
            self.takers.entry(edge).and_modify(|takers| *takers -= 1);
        }
        for &edge in &self.taken[member] {
            self.takers.entry(edge).and_modify(|takers| *takers += 1);
        }
    }

    /// An edge's turns are shared among those that take it, so a change that every input reaches
    /// does not drown one that few do.
    pub fn weigh(&mut self, member: usize, weight: f64) {
        if let Some(edges) = self.taken.get(member) {
            let share: f64 = edges.iter().map(|edge| 1.0 / f64::from(self.takers[edge])).sum();
            self.picker.set(member, weight * share);
        }
    }
}
