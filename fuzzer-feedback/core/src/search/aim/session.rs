//! One session: learns what moves an entry's distances, and chooses the shots.

use super::at_guard;
use super::change::{self, Change, Manner};
use super::gauge::{Gauge, Limit, Readings};
use super::lead::{CONFIRMING_COPIES, Lead};
use super::recursion::Probe;
use super::shots::{Failed, Line, Point, Pursuit, Shooter};
use super::tries::{CHEAP_TRY, HIT, PURSUIT_TRY, SHOT_TRY, Tries, Venture};
use crate::scheduler::MILLISECOND;
use crate::search::is_pumped;
use anyhow::Result;
use fastrand::Rng;
use memrezz_abi::distance::kind;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

const FEWEST_PROBES: usize = 48;
const MOST_PROBES: usize = 192;
const PROBING_COST: u64 = 30 * MILLISECOND;
const PROBE_COPIES: i64 = 3;
/// A copy of the input may have a terminator, or lack a header.
const COPY_SLACK: u64 = 16;
const MUTANTS_AT_GUARD: usize = 32;

const UNCONFIRMED_TRY: f64 = 0.05;
/// For the object, over the weight of the gauge.
const GUARD_TRY: f64 = 4.0;

pub type Chances = FxHashMap<(Gauge, Manner), bool>;

pub struct Session<'a, 'b> {
    pub shooter: &'a mut Shooter<'b>,
    pub tries: &'a mut Tries,
    pub rand: &'a mut Rng,
}

impl Session<'_, '_> {
    pub fn run(&mut self, base: &Readings) -> Result<()> {
        self.cut_before_reads(base)?;
        let changes = change::candidates(self.shooter.input, self.rand);
        let (leads, probes) = self.probe(base, &changes)?;
        let (values, repeats): (Vec<_>, Vec<_>) = leads.into_iter().partition(|it| {
            it.manner == Manner::Greater || matches!(it.gauge.limit, Limit::Width(_))
        });
        self.shoot_values(&values)?;
        let is_copied = |lead: &Lead| lead.is_field() && lead.gauge.place.kind == kind::FILL;
        self.tries.needs_long_inputs |= repeats.iter().any(is_copied);
        self.descend(&probes)?;
        self.pursue_best(repeats)
    }

    /// A site that reads the input, or a copy of it, gets an input that ends within its last read.
    fn cut_before_reads(&mut self, base: &Readings) -> Result<()> {
        let (input, mut lens) = (self.shooter.input, Vec::new());
        let is_input = |size: u64| size.abs_diff(input.len() as u64) <= COPY_SLACK;
        for read in base.list.iter().filter(|it| it.place.is_read() && is_input(it.size)) {
            let gauge = Gauge { place: read.place, limit: Limit::End };
            if (0..input.len() as i64).contains(&read.to_end)
                && self.tries.allows(gauge, Manner::Shorter, self.rand)
            {
                self.tries.note(gauge, Manner::Shorter, CHEAP_TRY);
                lens.push(input.len() - 1 - read.to_end as usize);
            }
        }
        lens.sort_unstable();
        lens.dedup();
        let cuts: Vec<_> = lens.into_iter().map(|len| input[..len].to_vec()).collect();
        self.shooter.runner.screen(&cuts)
    }

    fn probe<'c>(
        &mut self,
        base: &Readings,
        changes: &'c [Change],
    ) -> Result<(Vec<Lead<'c>>, Vec<Probe<'c>>)> {
        let (input, by_place) = (self.shooter.input, base.by_place());
        let (mut leads, mut probes) = (Vec::new(), Vec::new());
        for (count, change) in changes.iter().enumerate().take(MOST_PROBES) {
            if self.shooter.cost() > PROBING_COST * if count < FEWEST_PROBES { 4 } else { 1 } {
                break;
            }
            let amount = match change {
                Change::Repeat(_) | Change::Chain(_) => PROBE_COPIES,
                Change::Add { bytes, .. } if is_probed_downwards(input, bytes.start) => -1,
                _ => 1,
            };
            let Ok(readings) = self.shooter.measure(&[(change, amount)])? else { continue };
            let manner = change.manner(input);
            let is_deeper = |(gauge, left): &(Gauge, i64)| {
                manner != Manner::Greater
                    && by_place.get(&gauge.place).is_none_or(|before| *left < before.to_end)
            };
            let deepened: Vec<_> = readings.recursions().filter(is_deeper).collect();
            probes.extend((!deepened.is_empty()).then_some(Probe { change, amount, deepened }));
            for (gauge, distance, fall) in readings.moved_from(&by_place) {
                // A value can be changed the other way. Copies cannot.
                let is_usable = manner == Manner::Greater || fall > 0;
                let own = Point { amount: 0, distance };
                let probed = Point { amount, distance: distance - fall };
                let line = if fall > 0 { Line(own, probed) } else { Line(probed, own) };
                let lead = Lead { change, manner, gauge, size: by_place[&gauge.place].size, line };
                leads.extend((is_usable && self.promise(&lead) > 0.0).then_some(lead));
            }
        }
        Ok((leads, probes))
    }

    pub fn promise(&self, lead: &Lead) -> f64 {
        lead.gauge.weight() * self.tries.hope(lead.subject(), lead.manner)
    }

    fn pursue_best(&mut self, mut leads: Vec<Lead>) -> Result<()> {
        // Among equals, the shortest shot.
        leads.sort_by_cached_key(|lead| {
            let len = lead.line.crossing().saturating_mul(lead.change.growth() as i64);
            (Reverse(self.promise(lead).to_bits()), len)
        });
        let mut chances = Chances::default();
        leads.retain(|lead| {
            self.has_chance(lead.subject(), lead.manner, &mut chances) || lead.is_field()
        });
        let most_cost = self.shooter.cost() + 2 * self.shooter.patience();
        let mut guards = Vec::<(Lead, i64)>::new();
        while let Some(&lead) = leads.first().filter(|_| self.shooter.cost() < most_cost) {
            let completes_pair = lead.completes_pair(&guards);
            if !self.has_chance(lead.subject(), lead.manner, &mut chances) && !completes_pair {
                leads.retain(|it| (it.subject(), it.manner) != (lead.subject(), lead.manner));
                continue;
            }
            if lead.is_unconfirmed() {
                let earlier = leads.len();
                self.confirm(lead.change, &mut leads)?;
                // Nearly every change moves something in a pool, and few go on doing so.
                if lead.goes_by_object() && leads.len() < earlier {
                    self.tries.note(lead.subject(), lead.manner, UNCONFIRMED_TRY);
                    chances.remove(&(lead.subject(), lead.manner));
                }
                continue;
            }
            let group: Vec<_> = leads.extract_if(.., |other| lead.goes_with(other)).collect();
            let weight = self.pursue(lead, completes_pair, &mut guards)?;
            let subjects: FxHashSet<_> = group.iter().map(|it| (it.subject(), it.manner)).collect();
            for (subject, manner) in subjects {
                self.tries.note(subject, manner, weight);
                if weight > CHEAP_TRY {
                    chances.insert((subject, manner), false);
                }
            }
        }
        Ok(())
    }

    /// Each subject is given its chance once, however many changes move it.
    pub fn has_chance(&mut self, subject: Gauge, manner: Manner, chances: &mut Chances) -> bool {
        *chances
            .entry((subject, manner))
            .or_insert_with(|| self.tries.allows(subject, manner, self.rand))
    }

    /// Returns what the try counts for. One shot shows whether a site has a guard at all. To find
    /// the guard and try there takes a hundred, and the sites of an object mostly share theirs.
    fn pursue<'c>(
        &mut self,
        lead: Lead<'c>,
        completes_pair: bool,
        guards: &mut Vec<(Lead<'c>, i64)>,
    ) -> Result<f64> {
        let Lead { change, manner, gauge, line, .. } = lead;
        let grows = !gauge.has_fixed_object();
        let seeks_guard = completes_pair
            || self.tries.allows(lead.object(), manner, self.rand)
                && (!grows || self.tries.affords(Venture::GrowingBuffer, self.rand));
        if !seeks_guard {
            return Ok(if self.shooter.shoot_past(change, gauge, line)? { HIT } else { SHOT_TRY });
        }
        let started = self.shooter.cost();
        let weight = match self.shooter.pursue(change, gauge, line)? {
            Pursuit::Hit => HIT,
            Pursuit::Lost => CHEAP_TRY,
            Pursuit::Guarded(amount) => {
                self.try_at_guard(lead, amount, guards)?;
                guards.push((lead, amount));
                self.tries.note(lead.object(), manner, GUARD_TRY / gauge.weight());
                PURSUIT_TRY
            }
        };
        if grows {
            self.tries.note_venture(Venture::GrowingBuffer, self.shooter.cost() - started);
        }
        Ok(weight)
    }

    /// One run tells for all the leads of `change` whether their distances go on falling.
    fn confirm(&mut self, change: &Change, leads: &mut Vec<Lead>) -> Result<()> {
        let readings = self.shooter.measure(&[(change, CONFIRMING_COPIES)])?;
        let by_place = readings.map(|it| it.by_place()).unwrap_or_default();
        leads.retain_mut(|lead| {
            if !std::ptr::eq(lead.change, change) || !lead.is_unconfirmed() {
                return true;
            }
            let point = by_place.get(&lead.gauge.place).and_then(|it| lead.gauge.read(it));
            let point = point.map(|distance| Point { amount: CONFIRMING_COPIES, distance });
            let point = point.filter(|&point| lead.line.leads_to(point));
            point.inspect(|&point| lead.line = Line(lead.line.1, point)).is_some()
        });
        Ok(())
    }

    fn try_at_guard(&mut self, lead: Lead, amount: i64, guards: &[(Lead, i64)]) -> Result<()> {
        let (input, change, rand) = (self.shooter.input, lead.change, &mut *self.rand);
        let in_same_object =
            guards.iter().filter(|it| it.0.gauge.place.context == lead.gauge.place.context);
        let pairs = in_same_object
            .map(|(other, most)| change::apply(input, &[(change, amount), (other.change, *most)]));
        // A buffer that grows has a guard at every size, and most such guards are right.
        let of_field = at_guard::doubled(input, change, amount)
            .chain(at_guard::refilled(input, change, amount));
        let mutants = std::iter::repeat_with(|| at_guard::mutant(input, change, amount, rand));
        let most_cost = self.shooter.cost() + self.shooter.patience();
        for shot in pairs
            .chain(of_field.take_while(|_| lead.is_field()))
            .chain(mutants.take(MUTANTS_AT_GUARD))
        {
            let failed = self.shooter.fire(&shot)?.filter(|_| is_pumped(&shot, input.len()));
            if failed == Some(Failed::Crashed) && lead.is_field() {
                self.shooter.back_off(&shot, amount as usize)?;
            }
            if failed.is_some() || self.shooter.cost() > most_cost {
                break;
            }
        }
        Ok(())
    }
}

/// A byte may be a length that fits its data exactly, which can only be lowered.
fn is_probed_downwards(input: &[u8], at: usize) -> bool {
    input[at] == u8::MAX || (2..input.len() - at).contains(&input[at].into())
}
