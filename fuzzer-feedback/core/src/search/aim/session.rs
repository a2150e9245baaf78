//! One session: learns what moves an entry's distances, and chooses the shots.

use super::at_guard;
use super::change::{self, Change, Manner};
use super::gauge::{Gauge, Limit, Readings};
use super::lead::{CONFIRMING_COPIES, Lead};
use super::shots::{Failed, Line, Point, Pursuit, Shooter};
use super::tries::Tries;
use crate::scheduler::MILLISECOND;
use crate::search::is_pumped;
use anyhow::Result;
use fastrand::Rng;
use memrezz_abi::distance::{Place, kind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const FEWEST_PROBES: usize = 48;
const MOST_PROBES: usize = 192;
const PROBING_COST: u64 = 30 * MILLISECOND;
const PROBE_COPIES: i64 = 3;
const MOST_VALUE_SHOTS: usize = 48;
/// A copy of the input may have a terminator, or lack a header.
const COPY_SLACK: u64 = 16;
const STACK_PATIENCE: u64 = 200 * MILLISECOND;
const MUTANTS_AT_GUARD: usize = 32;

/// What a try counts for, by how sure its failure makes the next.
const CHEAP_TRY: f64 = 0.25;
const STACK_TRY: f64 = 0.5;
const SHOT_TRY: f64 = 1.0;
const PURSUIT_TRY: f64 = 2.0;
/// For the object, over the weight of the gauge.
const GUARD_TRY: f64 = 4.0;
const HIT: f64 = 6.0;

pub struct Session<'a, 'b> {
    pub shooter: &'a mut Shooter<'b>,
    pub tries: &'a mut Tries,
    pub rand: &'a mut Rng,
}

impl Session<'_, '_> {
    pub fn run(&mut self, base: &Readings) -> Result<()> {
        self.cut_before_reads(base)?;
        let changes = change::candidates(self.shooter.input, self.rand);
        let leads = self.probe(base, &changes)?;
        let (values, repeats): (Vec<_>, Vec<_>) = leads.into_iter().partition(|it| {
            it.manner == Manner::Greater || matches!(it.gauge.limit, Limit::Width(_))
        });
        self.shoot_values(&values)?;
        self.pursue_best(repeats)
    }

    /// A site that reads the input, or a copy of it, gets an input that ends within its last read.
    fn cut_before_reads(&mut self, base: &Readings) -> Result<()> {
        let (input, mut lens) = (self.shooter.input, Vec::new());
        let is_input = |size: u64| size.abs_diff(input.len() as u64) <= COPY_SLACK;
        for read in base.list.iter().filter(|it| it.place.kind == kind::LOAD && is_input(it.size)) {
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

    fn probe<'c>(&mut self, base: &Readings, changes: &'c [Change]) -> Result<Vec<Lead<'c>>> {
        let (input, by_place, mut leads) = (self.shooter.input, base.by_place(), Vec::new());
        for (count, change) in changes.iter().enumerate().take(MOST_PROBES) {
            if self.shooter.cost() > PROBING_COST * if count < FEWEST_PROBES { 4 } else { 1 } {
                break;
            }
            let amount = match change {
                Change::Repeat(_) => PROBE_COPIES,
                Change::Add { bytes, .. } if input[bytes.start] == u8::MAX => -1,
                _ => 1,
            };
            let Ok(readings) = self.shooter.measure(&[(change, amount)])? else { continue };
            let manner = change.manner(input);
            for (gauge, distance, fall) in readings.moved_from(&by_place) {
                // A value can be changed the other way. Copies cannot, and values make no frames.
                let is_usable = match manner {
                    Manner::Greater => gauge.limit != Limit::Stack,
                    _ => fall > 0,
                };
                let own = Point { amount: 0, distance };
                let probed = Point { amount, distance: distance - fall };
                let line = if fall > 0 { Line(own, probed) } else { Line(probed, own) };
                let lead = Lead { change, manner, gauge, size: by_place[&gauge.place].size, line };
                leads.extend((is_usable && self.promise(&lead) > 0.0).then_some(lead));
            }
        }
        Ok(leads)
    }

    fn promise(&self, lead: &Lead) -> f64 {
        lead.gauge.weight() * self.tries.hope(lead.subject(), lead.manner)
    }

    /// These shots cost no more than a probe, and are not followed up.
    fn shoot_values(&mut self, leads: &[Lead]) -> Result<()> {
        let mut by_gauge = BTreeMap::<Gauge, Vec<Lead>>::new();
        leads.iter().for_each(|lead| by_gauge.entry(lead.gauge).or_default().push(*lead));
        let mut groups: Vec<_> = by_gauge.into_values().collect();
        groups.sort_by(|a, b| self.promise(&b[0]).total_cmp(&self.promise(&a[0])));
        let (mut fired, most_cost) = (Vec::new(), self.shooter.cost() + PROBING_COST);
        for mut group in groups {
            self.rand.shuffle(&mut group);
            // The lowest byte of a count wraps a size by the least, which leaves the smallest object.
            if matches!(group[0].gauge.limit, Limit::Width(_)) {
                group.sort_by(|a, b| a.line.slope().total_cmp(&b.line.slope()));
            }
            let Lead { gauge, manner, .. } = group[0];
            if fired.len() >= MOST_VALUE_SHOTS
                || self.shooter.cost() > most_cost
                || !self.tries.allows(gauge, manner, self.rand)
            {
                continue;
            }
            self.tries.note(gauge, manner, CHEAP_TRY);
            for shot in self.value_shots(&group) {
                if !fired.contains(&shot) {
                    let changes: Vec<_> =
                        shot.iter().map(|(change, amount)| (change, *amount)).collect();
                    let failed = self.shooter.shoot(&changes, gauge)?;
                    fired.push(shot);
                    if failed.is_some() {
                        self.tries.note(gauge, manner, PURSUIT_TRY);
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// For leads with one gauge. What one byte cannot hold is carried into its neighbours, on either
    /// side, or shared among all the bytes that add to the distance.
    fn value_shots(&self, leads: &[Lead]) -> Vec<Vec<(Change, i64)>> {
        let (input, Lead { change, line, .. }) = (self.shooter.input, leads[0]);
        let amount = line.crossing();
        let room =
            |at: usize, amount: i64| amount.clamp(-i64::from(input[at]), i64::from(!input[at]));
        let at = match change {
            Change::Add { bytes, .. } if room(bytes.start, amount) != amount => bytes.start,
            _ if amount > self.shooter.room_for(change) => return Vec::new(),
            _ => return vec![vec![(change.clone(), amount)]],
        };
        let width = if amount.abs() < 1 << 16 { 2 } else { 4 };
        let sides = [
            (at..input.len().min(at + width), false),
            ((at + 1).saturating_sub(width)..at + 1, true),
        ];
        let carried = sides
            .map(|(bytes, is_big_endian)| vec![(Change::Add { bytes, is_big_endian }, amount)]);
        let (mut shared, mut left) = (Vec::new(), 1.0);
        for lead in leads {
            if let (Change::Add { bytes, .. }, true) = (lead.change, left > 0.0) {
                let whole = lead.line.crossing() as f64;
                let part = room(bytes.start, ((left * whole).abs().ceil() * whole.signum()) as i64);
                left -= part as f64 / whole;
                shared.push((lead.change.clone(), part));
            }
        }
        carried.into_iter().chain((left <= 0.0).then_some(shared)).collect()
    }

    fn pursue_best(&mut self, mut leads: Vec<Lead>) -> Result<()> {
        // Among equals, the shortest shot.
        leads.sort_by_cached_key(|lead| {
            let len = lead.line.crossing().saturating_mul(lead.change.growth() as i64);
            (Reverse(self.promise(lead).to_bits()), len)
        });
        // Each subject is given its chance once, however many changes move it.
        let mut chances = FxHashMap::default();
        leads.retain(|lead| self.has_chance(lead, &mut chances) || lead.is_field());
        let most_cost = self.shooter.cost() + 2 * self.shooter.patience();
        let mut guards = Vec::<(Lead, i64)>::new();
        while let Some(&lead) = leads.first().filter(|_| self.shooter.cost() < most_cost) {
            let completes_pair = lead.completes_pair(&guards);
            if !self.has_chance(&lead, &mut chances) && !completes_pair {
                leads.retain(|it| (it.subject(), it.manner) != (lead.subject(), lead.manner));
                continue;
            }
            if lead.is_unconfirmed() {
                self.confirm(lead.change, &mut leads)?;
                continue;
            }
            let mut group: Vec<_> = leads.extract_if(.., |other| lead.goes_with(other)).collect();
            // The first recursion to fill the stack says nothing of those that would follow it.
            group.truncate(if lead.gauge.limit == Limit::Stack { 1 } else { usize::MAX });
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

    fn has_chance(&mut self, lead: &Lead, chances: &mut FxHashMap<(Gauge, Manner), bool>) -> bool {
        let (subject, manner) = (lead.subject(), lead.manner);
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
        if gauge.limit == Limit::Stack {
            return self.pursue_stack(lead);
        }
        if !completes_pair && !self.tries.allows(lead.object(), manner, self.rand) {
            return Ok(if self.shooter.shoot_past(change, gauge, line)? { HIT } else { SHOT_TRY });
        }
        Ok(match self.shooter.pursue(change, gauge, line)? {
            Pursuit::Hit => HIT,
            Pursuit::Lost => CHEAP_TRY,
            Pursuit::Guarded(amount) => {
                self.try_at_guard(lead, amount, guards)?;
                guards.push((lead, amount));
                self.tries.note(lead.object(), manner, GUARD_TRY / gauge.weight());
                PURSUIT_TRY
            }
        })
    }

    /// A megabyte of input takes long even in linear time. Where such shots keep timing out, they
    /// get less.
    fn pursue_stack(&mut self, Lead { change, gauge, line, .. }: Lead) -> Result<f64> {
        let any_recursion = Gauge { place: Place::default(), limit: Limit::Stack };
        let is_patient = self.tries.allows(any_recursion, Manner::More, self.rand);
        let patience = self.shooter.patience() + if is_patient { STACK_PATIENCE } else { 0 };
        Ok(match self.shooter.pursue_stack((change, gauge), line, patience)? {
            Some(Failed::Crashed) => HIT,
            Some(Failed::CutShort) if is_patient => {
                self.tries.note(any_recursion, Manner::More, CHEAP_TRY);
                SHOT_TRY
            }
            _ => STACK_TRY,
        })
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
            if self.shooter.fire(&shot)?.is_some() && is_pumped(&shot, input.len())
                || self.shooter.cost() > most_cost
            {
                break;
            }
        }
        Ok(())
    }
}
