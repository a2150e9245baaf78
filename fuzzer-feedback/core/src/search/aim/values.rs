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
/// Beyond this, data for a count is dear, and the object is seldom a buffer for one field.
const MOST_BACKED_DISTANCE: i64 = 1 << 16;
/// What a counted item is taken to need in the input, unless it takes more in the object.
const ITEM_BYTES: i64 = 4;

type Shot = Vec<(Change, i64)>;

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
            let bare = self.value_shots(&group);
            let backed = self.backed_by_data(&bare, group[0]);
            let venture = is_long.then_some(Venture::Width);
            let bare = bare.into_iter().map(|shot| (shot, venture));
            for (shot, venture) in
                bare.chain(backed.into_iter().map(|it| (it, Some(Venture::Count))))
            {
                if !fired.contains(&shot) {
                    let changes: Vec<_> =
                        shot.iter().map(|(change, amount)| (change, *amount)).collect();
                    let started = self.shooter.cost();
                    let failed = self.shooter.shoot(&changes, gauge)?;
                    if let Some(venture) = venture {
                        self.tries.note_venture(venture, self.shooter.cost() - started);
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

    /// A length or a count holds only as far as the input has data for it. So each shot at a write is
    /// made again with more data, right behind the number and at the input's end.
    fn backed_by_data(
        &mut self,
        shots: &[Shot],
        Lead { gauge, manner, line, .. }: Lead,
    ) -> Vec<Shot> {
        let (len, distance) = (self.shooter.input.len(), line.1.distance);
        let wanted = 2 * distance.max(ITEM_BYTES * line.crossing());
        if (manner, gauge.limit) != (Manner::Greater, Limit::End)
            || gauge.place.is_read()
            || line.crossing() < 0
            || distance > MOST_BACKED_DISTANCE
            || !self.tries.affords(Venture::Count, self.rand)
        {
            return Vec::new();
        }
        let last_byte = Change::repeat(len - 1..len);
        let added = wanted.min(self.shooter.room_for(&last_byte));
        let mut backed = Vec::new();
        for shot in shots {
            let [number @ (Change::Add { bytes, .. } | Change::Number(bytes), _)] = &shot[..]
            else {
                continue;
            };
            // A separator, or another field of the header, may come before the data.
            let start = bytes.end + self.rand.usize(..=1) * self.rand.usize(1..=4);
            let end = start + [1, line.slope().ceil() as usize][self.rand.usize(..2)];
            let item = (end < len).then(|| Change::repeat(start..end));
            for data in item.into_iter().chain([last_byte.clone()]) {
                let copies = added / data.growth() as i64;
                backed.push(vec![number.clone(), (data, copies)]);
            }
        }
        backed
    }

    /// For leads with one gauge. What one byte cannot hold is carried into its neighbours, on either
    /// side, or shared among all the bytes that add to the distance.
    fn value_shots(&self, leads: &[Lead]) -> Vec<Shot> {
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
