//! Runs changed forms of one entry, and follows one distance as far as it falls.

use super::change::{self, Change};
use super::gauge::{Gauge, Readings};
use crate::scheduler::MILLISECOND;
use crate::search::{Outcome, Runner, is_pumped};
use anyhow::Result;
use memrezz_abi::channel::flags::LOG_DISTANCES;

/// A long input may run for this long, and for this part of the campaign's age. Many targets take
/// quadratic time over one.
const LEAST_PATIENCE: u64 = 30 * MILLISECOND;
const AGES_PER_PATIENCE: u64 = 300;
/// An input grows by this factor at most from one run to the next, so that an early guard, or a
/// target that takes quadratic time, shows before it costs much.
pub const MOST_GROWTH: i64 = 24;
const MOST_STEPS: usize = 8;
const GALLOP: i64 = 8;
const LONGER_FIELDS: usize = 6;

/// Why a run has no readings.
#[derive(Clone, Copy, PartialEq)]
pub enum Failed {
    Crashed,
    CutShort,
}

/// An amount of a change, and the distance there.
#[derive(Clone, Copy)]
pub struct Point {
    pub amount: i64,
    pub distance: i64,
}

/// Two points, of which the second is the closer.
#[derive(Clone, Copy)]
pub struct Line(pub Point, pub Point);

impl Line {
    /// The least amount that passes the limit, if the distance goes on falling as it has.
    pub fn crossing(self) -> i64 {
        let Self(far, near) = self;
        let (run, fall) =
            (i128::from(near.amount - far.amount), i128::from(far.distance - near.distance));
        let more = i128::from(near.distance.max(0)) * run / fall + run.signum();
        (i128::from(near.amount) + more).clamp(-1 << 50, 1 << 50) as i64
    }

    /// How far the distance falls for each 1 of the amount.
    pub fn slope(self) -> f64 {
        (self.0.distance - self.1.distance) as f64 / (self.1.amount - self.0.amount).abs() as f64
    }

    /// Whether `point` has fallen from the nearer one at least half as steeply.
    pub fn leads_to(self, point: Point) -> bool {
        Self(self.1, point).slope() >= self.slope() / 2.0
    }
}

pub enum Pursuit {
    Hit,
    /// The greatest amount that the distance follows.
    Guarded(i64),
    /// The distance does not go on falling, or no input is long enough.
    Lost,
}

pub struct Shooter<'a> {
    pub input: &'a [u8],
    pub runner: &'a mut dyn Runner,
    started: u64,
    /// The sites whose ways out of an array have been reported.
    left_arrays: Vec<u32>,
}

impl<'a> Shooter<'a> {
    pub fn new(input: &'a [u8], runner: &'a mut dyn Runner) -> Self {
        Self { input, started: runner.now(), runner, left_arrays: Vec::new() }
    }

    pub fn cost(&self) -> u64 {
        self.runner.now() - self.started
    }

    pub fn patience(&self) -> u64 {
        LEAST_PATIENCE + self.started / AGES_PER_PATIENCE
    }

    /// The greatest amount of `change` that an input has room for.
    pub fn room_for(&self, change: &Change) -> i64 {
        let room = self.runner.max_len().saturating_sub(self.input.len());
        room.checked_div(change.growth()).map_or(i64::MAX, |amount| amount as i64)
    }

    fn run(&mut self, input: &[u8], flags: u32) -> Result<Result<Readings, Failed>> {
        let patience = if is_pumped(input, self.input.len()) { self.patience() } else { 0 };
        self.run_for(input, flags, patience)
    }

    pub fn run_for(
        &mut self,
        input: &[u8],
        flags: u32,
        patience: u64,
    ) -> Result<Result<Readings, Failed>> {
        if input.len() > self.runner.max_len() {
            return Ok(Err(Failed::CutShort));
        }
        Ok(match self.runner.inspect(input, flags, patience)? {
            Outcome::Finished(it) => Ok(Readings { list: it.distances, cost: it.cost }),
            Outcome::Crashed => Err(Failed::Crashed),
            Outcome::CutShort => Err(Failed::CutShort),
        })
    }

    /// A plain run.
    pub fn fire(&mut self, input: &[u8]) -> Result<Option<Failed>> {
        Ok(self.run(input, 0)?.err())
    }

    pub fn measure(&mut self, changes: &[(&Change, i64)]) -> Result<Result<Readings, Failed>> {
        let input = change::apply(self.input, changes);
        let readings = self.run(&input, LOG_DISTANCES)?;
        let outside = readings.iter().flat_map(|it| &it.list).filter(|it| it.to_end < 0);
        let known = self.left_arrays.len();
        for site in outside.map(|it| it.place.site) {
            self.left_arrays.extend((!self.left_arrays.contains(&site)).then_some(site));
        }
        if self.left_arrays.len() > known {
            self.runner.check_bounds(&input)?;
        }
        Ok(readings)
    }

    /// `Ok(None)` if the distance there does not follow `line`.
    pub fn follow(
        &mut self,
        (change, gauge): (&Change, Gauge),
        line: Line,
        amount: i64,
    ) -> Result<Result<Option<Point>, Failed>> {
        Ok(self.measure(&[(change, amount)])?.map(|readings| {
            let point = Point { amount, distance: readings.get(gauge)? };
            line.leads_to(point).then_some(point)
        }))
    }

    /// For the end or the start of an object.
    pub fn pursue(&mut self, change: &Change, gauge: Gauge, mut line: Line) -> Result<Pursuit> {
        let mut steps = 0..MOST_STEPS;
        let mut beyond = loop {
            let (reached, crossing) = (line.1.amount, line.crossing());
            if crossing > self.room_for(change) {
                return Ok(Pursuit::Lost);
            } else if steps.next().is_none() {
                return Ok(Pursuit::Guarded(reached));
            }
            let amount = crossing.min(reached * MOST_GROWTH);
            match self.follow((change, gauge), line, amount)? {
                Ok(Some(point)) if point.distance < 0 => return Ok(Pursuit::Hit),
                Ok(Some(point)) => line = Line(line.0, point),
                Ok(None) => break amount,
                Err(Failed::Crashed) => return Ok(Pursuit::Hit),
                Err(Failed::CutShort) => return Ok(Pursuit::Lost),
            }
        };
        // Most guards stand just short of the crossing, so the first tries are there.
        let mut step = if beyond == line.crossing() { 1 } else { i64::MAX };
        let most_cost = self.cost() + self.patience();
        while beyond - line.1.amount > 1 && self.cost() < most_cost {
            let amount = beyond.midpoint(line.1.amount).max(beyond - step);
            step = step.saturating_mul(GALLOP);
            match self.follow((change, gauge), line, amount)? {
                Ok(Some(point)) => line = Line(line.0, point),
                Ok(None) => beyond = amount,
                Err(Failed::Crashed) => return Ok(Pursuit::Hit),
                Err(Failed::CutShort) => return Ok(Pursuit::Lost),
            }
        }
        Ok(Pursuit::Guarded(line.1.amount))
    }

    /// One shot at the crossing, since a guard may stand just behind it, and one a little further,
    /// since a slope is not exact. Returns whether either hit.
    pub fn shoot_past(&mut self, change: &Change, gauge: Gauge, line: Line) -> Result<bool> {
        let (crossing, room) = (line.crossing(), self.room_for(change));
        for amount in [crossing, crossing + crossing / 8].into_iter().filter(|&it| it <= room) {
            if let Some(failed) = self.shoot(&[(change, amount)], gauge)? {
                return Ok(failed == Failed::Crashed);
            }
        }
        Ok(false)
    }

    /// Only a measured run shows that it has left an array in a structure.
    pub fn shoot(&mut self, changes: &[(&Change, i64)], gauge: Gauge) -> Result<Option<Failed>> {
        match gauge.has_fixed_object() {
            true => Ok(self.measure(changes)?.err()),
            false => self.fire(&change::apply(self.input, changes)),
        }
    }

    /// `shot` has crashed with a field lengthened by `amount`. That hides the accesses which follow
    /// the first past the end, so this finds the shortest field that crashes, and runs those just
    /// longer.
    pub fn back_off(&mut self, shot: &[u8], amount: usize) -> Result<()> {
        let start = self.input.iter().zip(shot).take_while(|(a, b)| a == b).count();
        let without = |count: usize| [&shot[..start], &shot[start + count..]].concat();
        let (mut crashing, mut passing) = (0, amount.min(shot.len() - start));
        while passing - crashing > 1 {
            let middle = crashing.midpoint(passing);
            match self.fire(&without(middle))? {
                Some(Failed::Crashed) => crashing = middle,
                Some(Failed::CutShort) => return Ok(()),
                None => passing = middle,
            }
        }
        (crashing.saturating_sub(LONGER_FIELDS)..crashing)
            .try_for_each(|count| self.fire(&without(count)).map(drop))
    }
}
