//! The distances of one run, each from a site to something that it must not pass.

use memrezz_abi::distance::{Distances, FAR, Place, kind};
use rustc_hash::FxHashMap;

/// The widths of the integers in which programs compute sizes that can wrap.
const WIDTHS: [u8; 2] = [16, 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Limit {
    End,
    Start,
    Stack,
    /// An allocation's size must fit this many bits.
    Width(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Gauge {
    pub place: Place,
    pub limit: Limit,
}

impl Gauge {
    /// How likely a missing guard is there, and how bad.
    pub fn weight(self) -> f64 {
        let fixed = if self.has_fixed_object() { 3.0 } else { 1.0 };
        match (self.limit, self.place.kind) {
            (_, kind::RECURSION) => 12.0,
            (Limit::Width(_), _) => 1.0,
            (_, kind::FILL) => 4.0 * fixed,
            (_, kind::COMPARISON) => 3.0,
            (_, kind::STORE) => 1.5 * fixed,
            _ => 0.4 * fixed,
        }
    }

    pub fn has_fixed_object(self) -> bool {
        matches!(self.limit, Limit::End | Limit::Start) && self.place.context != 0
    }

    /// `None` if the run says nothing of that limit.
    pub fn read(self, distances: &Distances) -> Option<i64> {
        let distance = match self.limit {
            Limit::End | Limit::Stack => distances.to_end,
            Limit::Start => distances.to_start,
            Limit::Width(_) if distances.place.kind != kind::ALLOCATION => FAR,
            Limit::Width(bits) => ((1u64 << bits) - 1).checked_sub(distances.size)? as i64,
        };
        // Far beyond any object, it comes from a wild pointer or from spoilt memory.
        (distance.unsigned_abs() < 1 << 48).then_some(distance)
    }
}

pub struct Readings {
    pub list: Vec<Distances>,
    pub cost: u64,
}

impl Readings {
    pub fn get(&self, gauge: Gauge) -> Option<i64> {
        gauge.read(self.list.iter().find(|it| it.place == gauge.place)?)
    }

    pub fn by_place(&self) -> FxHashMap<Place, Distances> {
        self.list.iter().map(|it| (it.place, *it)).collect()
    }

    /// Each with the stack that it left, in the order in which the run came to them.
    pub fn recursions(&self) -> impl Iterator<Item = (Gauge, i64)> {
        let recursions = self.list.iter().filter(|it| it.place.kind == kind::RECURSION);
        recursions.map(|it| (Gauge { place: it.place, limit: Limit::Stack }, it.to_end))
    }

    /// The gauges of objects that differ from `base`, with their distances there and how far they have fallen.
    pub fn moved_from<'a>(
        &'a self,
        base: &'a FxHashMap<Place, Distances>,
    ) -> impl Iterator<Item = (Gauge, i64, i64)> + 'a {
        let figures = |it: &Distances| (it.size, it.to_end, it.to_start);
        let of_objects = self.list.iter().filter(|it| it.place.kind != kind::RECURSION);
        let pairs = of_objects.filter_map(|new| Some((base.get(&new.place)?, new)));
        pairs.filter(move |(old, new)| figures(old) != figures(new)).flat_map(|(old, new)| {
            let limits = [Limit::End, Limit::Start].into_iter();
            limits.chain(WIDTHS.map(Limit::Width)).filter_map(|limit| {
                let gauge = Gauge { place: new.place, limit };
                let (before, after) = (gauge.read(old)?, gauge.read(new)?);
                (before != after && before >= 0).then_some((gauge, before, before - after))
            })
        })
    }
}
