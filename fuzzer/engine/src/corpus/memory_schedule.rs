//! Chooses among the entries that showed memory features.
//!
//! Turns go to leads, not to entries: a site's approach to one end of its object, or its offsets.
//! So a site that floods the corpus gets no more time than one with a single entry.

use super::entry::EntryId;
use super::picker::Picker;
use libafl_bolts::rands::Rand;
use memrezz_abi::domain::{Domain, Storage};
use memrezz_abi::feature::{Feature, distance};
use std::collections::HashMap;

/// For a record that has never moved. Most never will.
const UNMOVED_WEIGHT: f64 = 0.1;
const MAX_ADVANCES: u32 = 8;
/// Within this many bytes of an end, a record counts double.
const NEAR: u64 = 64;
const MEMBERS_WEIGHT: f64 = 2.0;
/// With this many entries, a site's offsets count half.
const CROWD: f64 = 64.0;
/// How often a site's newest entry without a turn goes before its others.
const NEWEST_FIRST: f64 = 0.75;

enum Trail {
    Record {
        holder: Option<EntryId>,
        closeness: u32,
        advances: u32,
    },
    /// Of a set. Both lists are in order of age.
    Members {
        entries: Vec<EntryId>,
        waiting: Vec<EntryId>,
        found: usize,
    },
}

struct Lead {
    trail: Trail,
    turns_since_progress: u32,
}

impl Lead {
    fn weight(&self) -> f64 {
        self.promise() / f64::from(1 + self.turns_since_progress)
    }

    fn promise(&self) -> f64 {
        match &self.trail {
            Trail::Record { holder: None, .. } => 0.0,
            Trail::Record { advances: 0, .. } => UNMOVED_WEIGHT,
            &Trail::Record { advances, closeness, .. } => {
                f64::from(advances.min(MAX_ADVANCES))
                    * if distance(closeness) < NEAR { 2.0 } else { 1.0 }
            }
            Trail::Members { entries, .. } if entries.is_empty() => 0.0,
            Trail::Members { found, .. } => MEMBERS_WEIGHT / (1.0 + *found as f64 / CROWD),
        }
    }
}

#[derive(Default)]
pub struct MemorySchedule {
    leads: Vec<Lead>,
    numbers: HashMap<(usize, Domain), usize>,
    /// The leads that each entry has been filed under.
    filed: HashMap<EntryId, Vec<usize>>,
    picker: Picker,
}

impl MemorySchedule {
    /// Makes `id` the holder of the records among `features`.
    pub fn add_records(&mut self, id: EntryId, features: &[Feature]) {
        for record in features.iter().filter(|feature| feature.is_record()) {
            let advances = match self.trail(record) {
                Some(Trail::Record { advances, .. }) => advances + 1,
                _ => 0,
            };
            let trail =
                Trail::Record { holder: Some(id), closeness: record.value as u32, advances };
            let number = self.lead(record);
            self.leads[number].trail = trail;
            self.note_progress(number, id);
        }
    }

    /// Files `id` under the least crowded site that it has a new offset or element for.
    pub fn add_members(&mut self, id: EntryId, features: &[Feature]) {
        let crowd = |member: &&Feature| match self.trail(member) {
            Some(Trail::Members { found, .. }) => *found,
            _ => 0,
        };
        let is_of_site =
            |it: &&Feature| matches!(it.domain().storage(), Storage::SiteSet | Storage::Map);
        let Some(member) = features.iter().filter(is_of_site).min_by_key(crowd) else { return };
        let number = self.lead(member);
        if let Trail::Members { entries, waiting, found } = &mut self.leads[number].trail {
            entries.push(id);
            waiting.push(id);
            *found += 1;
        }
        self.note_progress(number, id);
    }

    /// What would be lost with the entry: most for a record that moves, or the newest of a set.
    pub fn claim(&self, id: EntryId) -> f64 {
        let claim = |lead: &Lead| match &lead.trail {
            Trail::Record { holder, .. } => f64::from(*holder == Some(id)) * lead.promise(),
            Trail::Members { entries, .. } => {
                lead.promise() / (entries.len() - entries.partition_point(|&it| it < id)) as f64
            }
        };
        self.filed
            .get(&id)
            .into_iter()
            .flatten()
            .map(|&it| claim(&self.leads[it]))
            .fold(0.0, f64::max)
    }

    pub fn remove(&mut self, id: EntryId) {
        for number in self.filed.remove(&id).unwrap_or_default() {
            match &mut self.leads[number].trail {
                Trail::Record { holder, .. } => _ = holder.take_if(|holder| *holder == id),
                Trail::Members { entries, waiting, .. } => {
                    [entries, waiting].into_iter().for_each(|list| list.retain(|&it| it != id));
                }
            }
            self.picker.set(number, self.leads[number].weight());
        }
    }

    /// Counts a turn against the lead that it picks.
    pub fn pick(&mut self, rand: &mut impl Rand) -> Option<EntryId> {
        let number = self.picker.pick(rand)?;
        let lead = &mut self.leads[number];
        lead.turns_since_progress += 1;
        self.picker.set(number, lead.weight());
        match &mut lead.trail {
            Trail::Record { holder, .. } => *holder,
            Trail::Members { entries, waiting, .. } => waiting
                .pop_if(|_| rand.coinflip(NEWEST_FIRST))
                .or_else(|| rand.choose(entries).copied()),
        }
    }

    fn trail(&self, feature: &Feature) -> Option<&Trail> {
        let number = self.numbers.get(&(feature.site(), feature.domain()))?;
        Some(&self.leads[*number].trail)
    }

    fn lead(&mut self, feature: &Feature) -> usize {
        *self.numbers.entry((feature.site(), feature.domain())).or_insert_with(|| {
            let trail = Trail::Members { entries: Vec::new(), waiting: Vec::new(), found: 0 };
            self.leads.push(Lead { trail, turns_since_progress: 0 });
            self.picker.push()
        })
    }

    fn note_progress(&mut self, number: usize, id: EntryId) {
        self.filed.entry(id).or_default().push(number);
        self.leads[number].turns_since_progress = 0;
        self.picker.set(number, self.leads[number].weight());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use libafl_bolts::rands::StdRand;
    use memrezz_abi::feature::closeness;

    #[test]
    fn an_advancing_record_outweighs_a_flood_and_only_its_holder_is_picked() {
        let (mut schedule, mut rand) = (MemorySchedule::default(), StdRand::with_seed(1));
        for id in 0..4 {
            let record = Feature::new(Domain::NearEnd, 1, true, closeness(10 - id).into());
            schedule.add_records(id, &[record]);
        }
        for id in 4..1000 {
            schedule.add_members(id, &[Feature::new(Domain::Offset, 2, true, id as u64)]);
        }
        let picks: Vec<usize> = (0..1000).map(|_| schedule.pick(&mut rand).unwrap()).collect();
        assert!(picks.iter().all(|&id| id >= 3));
        let holders = picks.iter().filter(|&&id| id == 3).count();
        assert!((700..1000).contains(&holders), "{holders}");
    }
}
