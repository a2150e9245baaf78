//! Shots that give a number in the input the value that passes a limit, or wraps a size.

use super::change::{Change, Manner};
use super::gauge::{Gauge, Limit};
use super::lead::Lead;
use super::session::Session;
use super::tries::{CHEAP_TRY, PURSUIT_TRY, Venture};
use crate::scheduler::MILLISECOND;
use anyhow::Result;
use std::collections::BTreeMap;

const MOST_SHOTS: usize = 48;
const MOST_COST: u64 = 30 * MILLISECOND;

impl Session<'_, '_> {
    /// These shots are not followed up.
    pub fn shoot_values(&mut self, leads: &[Lead]) -> Result<()> {
        let mut by_gauge = BTreeMap::<Gauge, Vec<Lead>>::new();
        leads.iter().for_each(|lead| by_gauge.entry(lead.gauge).or_default().push(*lead));
        let mut groups: Vec<_> = by_gauge.into_values().collect();
        groups.sort_by(|a, b| self.promise(&b[0]).total_cmp(&self.promise(&a[0])));
        let (mut fired, most_cost) = (Vec::new(), self.shooter.cost() + MOST_COST);
        for mut group in groups {
            self.rand.shuffle(&mut group);
            // The lowest byte of a count wraps a size by the least, which leaves the smallest object.
            if matches!(group[0].gauge.limit, Limit::Width(_)) {
                group.sort_by(|a, b| a.line.slope().total_cmp(&b.line.slope()));
            }
            let Lead { gauge, manner, .. } = group[0];
            let is_long = manner != Manner::Greater;
            if fired.len() >= MOST_SHOTS
                || is_long && !self.tries.affords(Venture::Width, self.rand)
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
                    let started = self.shooter.cost();
                    let failed = self.shooter.shoot(&changes, gauge)?;
                    if is_long {
                        self.tries.note_venture(Venture::Width, self.shooter.cost() - started);
                    }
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
}
