//! A change that moves a gauge, and what its shots say about others.

use super::change::{Change, Manner};
use super::gauge::{Gauge, Limit};
use super::shots::Line;
use memrezz_abi::distance::{Place, kind};

/// Most leads are a single change of path, which more copies do not repeat. A limit that fewer
/// copies reach is left to random mutants.
pub const CONFIRMING_COPIES: i64 = 12;

#[derive(Clone, Copy)]
pub struct Lead<'a> {
    pub change: &'a Change,
    pub manner: Manner,
    pub gauge: Gauge,
    /// Of the object.
    pub size: u64,
    pub line: Line,
}

impl Lead<'_> {
    /// What its tries are counted for.
    pub fn subject(&self) -> Gauge {
        if self.goes_by_object() { self.object() } else { self.gauge }
    }

    /// Hundreds of sites may touch one pool or one growing buffer.
    pub fn goes_by_object(&self) -> bool {
        let Self { gauge, manner, .. } = *self;
        matches!(gauge.limit, Limit::End | Limit::Start)
            && !gauge.has_fixed_object()
            && ![kind::FILL, kind::COMPARISON].contains(&gauge.place.kind)
            && manner != Manner::Greater
    }

    /// Stands for all the sites that do the same to objects of this size.
    pub fn object(&self) -> Gauge {
        let site = u32::MAX - u32::from(self.gauge.has_fixed_object());
        Gauge { place: Place { site, context: self.size as u32, ..self.gauge.place }, ..self.gauge }
    }

    /// Whether it lengthens a name in an object of a fixed size.
    pub fn is_field(&self) -> bool {
        self.gauge.has_fixed_object() && self.manner == Manner::Longer
    }

    /// Whether it is a second field in an object that the first has filled up to its guard.
    pub fn completes_pair(&self, guards: &[(Self, i64)]) -> bool {
        let fields = guards.iter().filter(|(it, _)| it.is_field() && it.gauge == self.gauge);
        self.is_field() && fields.count() == 1
    }

    pub fn is_unconfirmed(&self) -> bool {
        self.line.1.amount < CONFIRMING_COPIES
    }

    /// The sites that one change takes through one object meet the same guard.
    pub fn goes_with(&self, other: &Self) -> bool {
        let (own, others) = (self.gauge, other.gauge);
        std::ptr::eq(self.change, other.change)
            && own.limit == others.limit
            && (own.has_fixed_object() && own.place.context == others.place.context
                || self.line.crossing() == other.line.crossing())
    }
}
