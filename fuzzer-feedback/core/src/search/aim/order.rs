//! Which entry to aim from next: the one that reaches the most promising sites which have had the
//! fewest sessions.

use super::gauge::{Gauge, Limit, Readings};
use memrezz_abi::distance::{Distances, Place, kind};
use memrezz_abi::feature::Feature;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const MOST_PLACES_PER_ENTRY: usize = 32;
/// For a site that has been at one distance in every entry. Most load a field, and always will be.
const UNMOVED_WEIGHT: f64 = 0.03;
/// Below this, an entry's sites have all had their share.
const LEAST_PROMISE: f64 = 1e-4;

/// A session on a slower or a longer entry tries a smaller part of its changes.
const CHEAP_RUN: f64 = 1e5;
const SHORT_INPUT: f64 = 256.0;
const STORE_RECORD_WEIGHT: f64 = 4.0;

struct Seen {
    to_end: i64,
    has_moved: bool,
    sessions: u32,
}

#[derive(Default)]
pub struct Order {
    /// Entries whose distances have not been read yet, by the bits of their promise.
    unread: BinaryHeap<(u64, usize)>,
    seen: FxHashMap<Place, Seen>,
    /// For each entry, how many times dearer than the cheapest its session is, and the places that
    /// it was the first to reach or to move.
    entries: FxHashMap<usize, (f64, Vec<Place>)>,
    /// By the bits of the promise that each had when it was last weighed, which order as it does.
    heap: BinaryHeap<(u64, Reverse<usize>)>,
}

impl Order {
    /// The records among an entry's new `features` hint at the sites that it has reached or moved.
    pub fn add_unread(&mut self, entry: usize, len: usize, features: &[Feature]) {
        let weight = |it: &Feature| if it.is_store() { STORE_RECORD_WEIGHT } else { 1.0 };
        let hints: f64 = features.iter().filter(|it| it.is_record()).map(weight).sum();
        self.unread.push((((1.0 + hints) / (1.0 + len as f64 / SHORT_INPUT)).to_bits(), entry));
    }

    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    pub fn next_unread(&mut self) -> Option<usize> {
        self.unread.pop().map(|(_, entry)| entry)
    }

    pub fn add(&mut self, entry: usize, len: usize, readings: &Readings) {
        let mut places = Vec::new();
        for &Distances { place, size, to_end, .. } in &readings.list {
            // An allocation nears its limit as it grows.
            let to_end = if place.kind == kind::ALLOCATION { !size as i64 } else { to_end };
            let Some(seen) = self.seen.get_mut(&place) else {
                self.seen.insert(place, Seen { to_end, has_moved: false, sessions: 0 });
                places.push(place);
                continue;
            };
            let moves = to_end < seen.to_end || to_end != seen.to_end && !seen.has_moved;
            (seen.to_end, seen.has_moved) = (to_end.min(seen.to_end), seen.has_moved || moves);
            places.extend(moves.then_some(place));
        }
        places.sort_by(|&a, &b| self.promise_of(b).total_cmp(&self.promise_of(a)));
        places.truncate(MOST_PLACES_PER_ENTRY);
        if !places.is_empty() {
            let burden =
                (1.0 + readings.cost as f64 / CHEAP_RUN) * (1.0 + len as f64 / SHORT_INPUT);
            self.entries.insert(entry, (burden, places));
            self.heap.push((self.promise(entry).to_bits(), Reverse(entry)));
        }
    }

    pub fn note_session(&mut self, readings: &Readings) {
        for distances in &readings.list {
            self.seen.entry(distances.place).and_modify(|seen| seen.sessions += 1);
        }
    }

    /// An entry that is picked stays, with half its promise until it is weighed again.
    pub fn pick(&mut self) -> Option<usize> {
        loop {
            let (earlier, Reverse(entry)) = self.heap.pop()?;
            let (earlier, now) = (f64::from_bits(earlier), self.promise(entry));
            let is_best = now >= earlier;
            let next = if is_best { earlier / 2.0 } else { now };
            if next > LEAST_PROMISE {
                self.heap.push((next.to_bits(), Reverse(entry)));
            } else {
                self.entries.remove(&entry);
            }
            if is_best {
                return Some(entry);
            }
        }
    }

    fn promise(&self, entry: usize) -> f64 {
        let (burden, places) = &self.entries[&entry];
        // A session follows only its best few leads, so many dull places must not add up to much.
        let sum: f64 = places.iter().map(|&place| self.promise_of(place).powi(4)).sum();
        (sum / burden).powf(0.25)
    }

    fn promise_of(&self, place: Place) -> f64 {
        let seen = &self.seen[&place];
        let is_live = seen.has_moved || [kind::FILL, kind::RECURSION].contains(&place.kind);
        let weight = Gauge { place, limit: Limit::End }.weight();
        let weight = weight * if is_live { 1.0 } else { UNMOVED_WEIGHT };
        weight / f64::from(1 + seen.sessions).powi(2)
    }
}
