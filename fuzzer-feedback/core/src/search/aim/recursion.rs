//! Shots at the stack's limit.
//!
//! A program may walk one tree in several passes, and the first that fills the stack hides the rest.
//! So each recursion gets the change that deepens it most beside those that come before it.

use super::change::{self, Change, Manner};
use super::gauge::{Gauge, Readings};
use super::lead::CONFIRMING_COPIES;
use super::session::{Chances, Session};
use super::shots::{Failed, Line, MOST_GROWTH, Point};
use super::tries::{HIT, PURSUIT_TRY, SHOT_TRY};
use crate::scheduler::MILLISECOND;
use anyhow::Result;

/// A megabyte of input takes long even in linear time. A fresh recursion gets this much more.
const PATIENCE: u64 = 200 * MILLISECOND;
/// A measured run has larger frames, so a plain one needs more of them to fill the stack: from 1.2 to
/// 2.6 times as many in most functions. More are not always better, as they take longer and may
/// meet another limit first.
const MARGIN: f64 = 2.75;
const OTHER_MARGINS: (f64, f64) = (1.3, 8.0);
/// For a second shot, if the first has finished.
const FURTHER: i64 = 4;
/// Below the first, another recursion is sure to fill the stack before this one. From the second on,
/// it is sure not to.
const EXPOSURES: (f64, f64) = (0.4, 2.0);
/// What a try counts for beside its cost. Many ways of nesting have a limit that another lacks.
const MISS: f64 = 0.05;
/// The hope of a recursion that has had only quick misses.
const FRESH: f64 = 0.5;
const MOST_STEPS_DOWN: usize = 6;

/// A change, and the stack that a few copies leave to each recursion that they deepen.
pub struct Probe<'a> {
    pub change: &'a Change,
    pub amount: i64,
    pub deepened: Vec<(Gauge, i64)>,
}

#[derive(Clone, Copy)]
struct Lead<'a> {
    change: &'a Change,
    gauge: Gauge,
    line: Line,
    /// Its slope over the steepest of the recursions before it.
    exposure: f64,
}

impl Session<'_, '_> {
    pub fn descend(&mut self, probes: &[Probe]) -> Result<()> {
        let most_cost = self.shooter.cost() + 2 * self.shooter.patience();
        let (mut chances, mut leads) = (Chances::default(), Vec::new());
        for probe in probes {
            // Counted, so that every recursion has drawn its chance.
            let has_chance = |it: &&(Gauge, i64)| self.has_chance(it.0, Manner::More, &mut chances);
            if probe.deepened.iter().filter(has_chance).count() > 0
                && self.shooter.cost() < most_cost
                && let Ok(readings) = self.shooter.measure(&[(probe.change, CONFIRMING_COPIES)])?
            {
                leads.extend(confirmed(probe, &readings));
            }
        }
        leads.retain(|lead| {
            chances[&(lead.gauge, Manner::More)]
                && lead.exposure >= EXPOSURES.0
                && lead.line.crossing() <= self.shooter.room_for(lead.change)
        });
        // The best last, and among equals the shortest shot.
        let rank = |lead: &Lead| {
            let steepness = lead.line.slope() / lead.change.growth() as f64;
            (self.tries.hope(lead.gauge, Manner::More), lead.exposure, steepness)
        };
        leads.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).expect("slopes are positive"));
        while let Some(lead) = leads.pop().filter(|_| self.shooter.cost() < most_cost) {
            let started = self.shooter.cost();
            let weight = self.fill_stack(lead)?;
            let weight = weight + (self.shooter.cost() - started) as f64 / PATIENCE as f64;
            self.tries.note(lead.gauge, Manner::More, weight);
            // A limit on the depth may hold for one way of nesting alone.
            let goes_on =
                weight < SHOT_TRY && self.tries.allows(lead.gauge, Manner::More, self.rand);
            leads.retain(|other| {
                other.gauge != lead.gauge || goes_on && other.line.slope() != lead.line.slope()
            });
        }
        Ok(())
    }

    /// Measures a little way, and then shoots plainly: a stack that only a measured run fills is no
    /// bug. Returns what the try counts for.
    fn fill_stack(&mut self, Lead { change, gauge, mut line, exposure }: Lead) -> Result<f64> {
        let amount = MOST_GROWTH * line.1.amount;
        if amount <= line.crossing() / 4 {
            match self.shooter.follow((change, gauge), line, amount)? {
                Ok(Some(point)) => line = Line(line.1, point),
                Ok(None) => return Ok(MISS),
                // A crash would come before most slow work.
                Err(_) => {}
            }
        }
        let room = self.shooter.room_for(change);
        let (least, most) = OTHER_MARGINS;
        let is_fresh = self.tries.hope(gauge, Manner::More) > FRESH;
        let margin = if is_fresh { MARGIN } else { least * (most / least).powf(self.rand.f64()) };
        let patience = self.shooter.patience() + if is_fresh { PATIENCE } else { 0 };
        let first = (line.crossing() as f64 * margin) as i64;
        for amount in [first, first.saturating_mul(FURTHER)].map(|it| it.min(room)) {
            match self.shoot_plainly(change, amount, patience)? {
                Some(Failed::Crashed) if exposure >= EXPOSURES.1 => return Ok(HIT),
                Some(Failed::Crashed) => {
                    return self.step_down(change, amount).and(Ok(PURSUIT_TRY));
                }
                None if amount < room => {}
                _ => break,
            }
        }
        Ok(MISS)
    }

    fn shoot_plainly(
        &mut self,
        change: &Change,
        amount: i64,
        patience: u64,
    ) -> Result<Option<Failed>> {
        let input = change::apply(self.shooter.input, &[(change, amount)]);
        Ok(self.shooter.run_for(&input, 0, patience)?.err())
    }

    /// Fewer copies may let an earlier recursion through, and still be too many for a later one.
    fn step_down(&mut self, change: &Change, mut amount: i64) -> Result<()> {
        for _ in 0..MOST_STEPS_DOWN {
            amount = amount * 3 / 4;
            if self.shoot_plainly(change, amount, self.shooter.patience())? != Some(Failed::Crashed)
            {
                break;
            }
        }
        Ok(())
    }
}

/// The recursions that go on deepening in `readings`, which list them as the run came to them.
fn confirmed<'a>(probe: &Probe<'a>, readings: &Readings) -> Vec<Lead<'a>> {
    let mut steepest = 0.0;
    let lead = |(gauge, distance)| {
        let &(_, before) = probe.deepened.iter().find(|it| it.0 == gauge && it.1 > distance)?;
        let probed = Point { amount: probe.amount, distance: before };
        let line = Line(probed, Point { amount: CONFIRMING_COPIES, distance });
        let exposure = f64::min(line.slope() / steepest, EXPOSURES.1);
        steepest = line.slope().max(steepest);
        Some(Lead { change: probe.change, gauge, line, exposure })
    };
    readings.recursions().filter_map(lead).collect()
}
