//! One session: learns what moves an entry's distances, and chooses the shots.

use super::at_guard;
use super::change::{self, Change, Manner};
use super::gauge::{Gauge, Limit, Readings};
use super::shots::{Line, Point, Pursuit, Shooter};
use super::tries::Tries;
use crate::scheduler::MILLISECOND;
use crate::search::is_pumped;
use anyhow::Result;
use fastrand::Rng;
use memrezz_abi::distance::{Place, kind};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const FEWEST_PROBES: usize = 16;
const MOST_PROBES: usize = 192;
const PROBING_COST: u64 = 30 * MILLISECOND;
const PROBE_COPIES: i64 = 3;
/// Most leads are a single change of path, which more copies do not repeat. A limit that fewer
/// copies reach is left to random mutants.
const CONFIRMING_COPIES: i64 = 12;
const MOST_PURSUITS: usize = 6;
const MOST_VALUE_SHOTS: usize = 48;
/// A copy of the input may have a terminator, or lack a header.
const COPY_SLACK: u64 = 16;
const MUTANTS_AT_GUARD: usize = 32;

/// What a try counts for, by how sure its failure makes the next.
const CHEAP_TRY: f64 = 0.25;
const STACK_TRY: f64 = 0.5;
const PURSUIT_TRY: f64 = 2.0;
const HIT: f64 = 6.0;

/// A change that moves a gauge.
#[derive(Clone, Copy)]
struct Lead<'a> {
    change: &'a Change,
    manner: Manner,
    gauge: Gauge,
    line: Line,
}

impl Lead<'_> {
    /// What its tries are counted for. A recursion passes many sites and shares them with others,
    /// so it goes by the size of its frames.
    fn subject(&self) -> Gauge {
        let frames = Place { context: self.line.slope() as u32, ..Place::default() };
        let place = if self.gauge.limit == Limit::Stack { frames } else { self.gauge.place };
        Gauge { place, ..self.gauge }
    }

    /// Whether it is a second field in an object that the first has filled up to its guard.
    fn completes_pair(&self, guards: &[(Self, i64)]) -> bool {
        let is_field = |it: &Self| it.manner == Manner::Longer && it.gauge == self.gauge;
        let fields = guards.iter().filter(|(it, _)| is_field(it));
        self.gauge.has_fixed_object() && is_field(self) && fields.count() == 1
    }

    fn is_unconfirmed(&self) -> bool {
        self.line.1.amount < CONFIRMING_COPIES
    }

    /// The sites that one change takes through one object meet the same guard.
    fn goes_with(&self, other: &Self) -> bool {
        let (own, others) = (self.gauge, other.gauge);
        std::ptr::eq(self.change, other.change)
            && own.limit == others.limit
            && (own.limit == Limit::Stack
                || own.has_fixed_object() && own.place.context == others.place.context
                || self.line.crossing() == other.line.crossing())
    }
}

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
        self.pursue_best(repeats)?;
        Ok(())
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
                let lead = Lead { change, manner, gauge, line };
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
                    // Only a measured run shows that it has left an array in a structure.
                    let failed = match gauge.has_fixed_object() {
                        true => self.shooter.measure(&changes)?.err(),
                        false => self.shooter.fire(&change::apply(self.shooter.input, &changes))?,
                    };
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
        let most_cost = self.shooter.cost() + 2 * self.shooter.patience();
        let (mut guards, mut pursuits) = (Vec::<(Lead, i64)>::new(), 0);
        // Each gauge is given its chance once, however many changes move it.
        let mut chances = FxHashMap::default();
        while let Some(&lead) =
            leads.first().filter(|_| pursuits < MOST_PURSUITS && self.shooter.cost() < most_cost)
        {
            let has_chance = chances
                .entry((lead.subject(), lead.manner))
                .or_insert_with(|| self.tries.allows(lead.subject(), lead.manner, self.rand));
            let is_due = *has_chance || lead.completes_pair(&guards);
            if is_due && lead.is_unconfirmed() {
                self.confirm(lead.change, &mut leads)?;
                continue;
            }
            let is_taken = |other: &mut Lead| match is_due {
                true => lead.goes_with(other),
                false => other.subject() == lead.subject() && other.manner == lead.manner,
            };
            let mut group: Vec<_> = leads.extract_if(.., is_taken).collect();
            if !is_due {
                continue;
            }
            // The first recursion to fill the stack says nothing of those that would follow it.
            group.truncate(if lead.gauge.limit == Limit::Stack { 1 } else { usize::MAX });
            pursuits += 1;
            let (pursuit, weight) = match lead.gauge.limit {
                Limit::Stack => {
                    (self.shooter.pursue_stack(lead.change, lead.gauge, lead.line)?, STACK_TRY)
                }
                _ => (self.shooter.pursue(lead.change, lead.gauge, lead.line)?, CHEAP_TRY),
            };
            let weight = match pursuit {
                Pursuit::Hit => HIT,
                Pursuit::Lost => weight,
                Pursuit::Guarded(amount) => {
                    self.try_at_guard(lead, amount, &guards)?;
                    guards.push((lead, amount));
                    PURSUIT_TRY
                }
            };
            for lead in group {
                self.tries.note(lead.subject(), lead.manner, weight);
                if weight > CHEAP_TRY {
                    chances.insert((lead.subject(), lead.manner), false);
                }
            }
        }
        Ok(())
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
        let is_field = lead.gauge.has_fixed_object() && lead.manner == Manner::Longer;
        let of_field = at_guard::doubled(input, change, amount)
            .chain(at_guard::refilled(input, change, amount));
        let mutants = std::iter::repeat_with(|| at_guard::mutant(input, change, amount, rand));
        let most_cost = self.shooter.cost() + self.shooter.patience();
        for shot in
            pairs.chain(of_field.take_while(|_| is_field)).chain(mutants.take(MUTANTS_AT_GUARD))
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
