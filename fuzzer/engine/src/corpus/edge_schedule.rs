//! Chooses among the entries that were kept for their edges.
//!
//! As in AFL, each edge has a favoured entry: the smallest and fastest that takes it. Those of edges
//! that few mutants reach get most turns, so effort spreads over the program and not over the corpus.

use super::changed::Changed;
use super::entry::EntryId;
use super::picker::Picker;
use libafl_bolts::rands::Rand;
use memrezz_fuzzer_feedback::Hit;

/// A challenger must be this much better, so that noise in timing changes no favoured entry.
const CHALLENGE: f64 = 0.8;
/// An entry's weight apart from rare edges, before its turns wear it down.
const FAVOURED_WEIGHT: f64 = 0.3;
const OTHER_WEIGHT: f64 = 0.1;
const MAX_RARITY: f64 = 4.0;
/// For a favoured entry that has had no turn.
const FRESH_BOOST: f64 = 8.0;
const MAX_LUCK: f64 = 4.0;
/// Of the turns. The rest may find other ways to the changes.
const CHANGED_SHARE: f64 = 0.9;

struct Member {
    id: EntryId,
    cost: u64,
    len: usize,
    turns: u32,
    /// Its finds, each counting half as much with every later turn.
    luck: f64,
    /// How many times its due its turns take, because mutants are slow, hang or crash.
    overrun: f64,
    /// The edges it has been favoured for. Those it has lost are dropped when it is weighed.
    won: Vec<u32>,
    wins: u32,
}

impl Member {
    fn burden(&self) -> f64 {
        self.cost as f64 * (self.len + 1) as f64
    }
}

#[derive(Clone, Copy, Default)]
struct Edge {
    favoured: Option<u32>,
    /// How many turns have spent their runs on this edge.
    heat: u32,
}

#[derive(Default)]
pub struct EdgeSchedule {
    members: Vec<Member>,
    edges: Vec<Edge>,
    picker: Picker,
    pub changed: Changed,
    sum_of_log_costs: f64,
    sum_of_log_lens: f64,
    pub favoured: usize,
    pub waiting: usize,
    pub waiting_favoured: usize,
}

impl EdgeSchedule {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn id(&self, member: usize) -> EntryId {
        self.members[member].id
    }

    pub fn is_favoured(&self, member: usize) -> bool {
        self.members[member].wins > 0
    }

    /// The geometric mean over the members, which a few slow ones hardly move.
    pub fn usual_cost(&self) -> u64 {
        (self.sum_of_log_costs / self.len().max(1) as f64).exp() as u64
    }

    pub fn add_to_costs(&mut self, cost: u64) {
        self.members.iter_mut().for_each(|member| member.cost += cost);
        self.sum_of_log_costs = self.members.iter().map(|it| log_of(it.cost)).sum();
    }

    /// Returns the new member's number.
    pub fn add(&mut self, id: EntryId, cost: u64, len: usize, hits: &[Hit]) -> usize {
        let number = self.picker.push();
        let won = Vec::new();
        self.members.push(Member {
            id,
            cost,
            len,
            turns: 0,
            luck: 0.0,
            overrun: 1.0,
            won,
            wins: 0,
        });
        self.sum_of_log_costs += log_of(cost);
        self.sum_of_log_lens += (len as f64).ln_1p();
        self.waiting += 1;
        self.challenge(number, hits);
        number
    }

    /// For a member that has been trimmed.
    pub fn shrink(&mut self, number: usize, cost: u64, len: usize, hits: &[Hit]) {
        let member = &mut self.members[number];
        self.sum_of_log_lens += (len as f64).ln_1p() - (member.len as f64).ln_1p();
        let cost = member.cost.min(cost);
        self.sum_of_log_costs += log_of(cost) - log_of(member.cost);
        (member.cost, member.len) = (cost, len);
        self.challenge(number, hits);
    }

    /// Weights fall as other members heat the same edges. They are brought up to date only when
    /// picked, and the pick stands with the chance that keeps it fair.
    pub fn pick(&mut self, rand: &mut impl Rand) -> Option<usize> {
        let is_for_changes = !self.changed.picker.is_empty() && rand.coinflip(CHANGED_SHARE);
        let picker: fn(&Self) -> &Picker =
            if is_for_changes { |it| &it.changed.picker } else { |it| &it.picker };
        loop {
            let number = picker(self).pick(rand)?;
            let earlier = picker(self).weight(number);
            self.weigh(number);
            if rand.next_float() * earlier <= picker(self).weight(number) {
                return Some(number);
            }
        }
    }

    /// Takes the edges of one mutant as a sample of where a turn's runs went.
    pub fn heat(&mut self, hits: &[Hit]) {
        for hit in hits {
            if let Some(edge) = self.edges.get_mut(hit.edge as usize) {
                edge.heat = edge.heat.saturating_add(1);
            }
        }
    }

    pub fn end_turn(&mut self, number: usize, finds: usize, overrun: f64) {
        let member = &mut self.members[number];
        if member.turns == 0 {
            self.waiting -= 1;
            self.waiting_favoured -= usize::from(member.wins > 0);
        }
        member.turns += 1;
        member.luck = (member.luck / 2.0 + finds as f64).min(MAX_LUCK);
        member.overrun = member.overrun.midpoint(overrun.max(1.0));
        // An edge that mutants seldom keep must cool its favoured entry's claim all the same.
        for &edge in &member.won {
            let heat = &mut self.edges[edge as usize].heat;
            *heat = member.turns.max(*heat);
        }
        self.weigh(number);
    }

    fn challenge(&mut self, number: usize, hits: &[Hit]) {
        self.changed.note(number, hits);
        let needed = hits.last().map_or(0, |hit| hit.edge as usize + 1);
        self.edges.resize(needed.max(self.edges.len()), Edge::default());
        let burden = self.members[number].burden();
        for hit in hits {
            let favoured = self.edges[hit.edge as usize].favoured.map(|number| number as usize);
            if favoured.is_some_and(|other| burden >= CHALLENGE * self.members[other].burden()) {
                continue;
            }
            if let Some(loser) = favoured {
                self.count_wins(loser, -1);
            }
            self.edges[hit.edge as usize].favoured = Some(number as u32);
            self.members[number].won.push(hit.edge);
            self.count_wins(number, 1);
        }
        self.weigh(number);
    }

    fn count_wins(&mut self, number: usize, change: i32) {
        let member = &mut self.members[number];
        let was_favoured = member.wins > 0;
        member.wins = member.wins.strict_add_signed(change);
        if member.wins == 0 {
            member.won = Vec::new();
        }
        if was_favoured != (member.wins > 0) {
            self.favoured = self.favoured.strict_add_signed(change as isize);
            let change = if member.turns == 0 { change as isize } else { 0 };
            self.waiting_favoured = self.waiting_favoured.strict_add_signed(change);
        }
    }

    fn weigh(&mut self, number: usize) {
        let usual_cost = self.usual_cost() as f64;
        let usual_len = (self.sum_of_log_lens / self.len() as f64).exp();
        let (member, edges) = (&mut self.members[number], &self.edges);
        member.won.retain(|&edge| edges[edge as usize].favoured == Some(number as u32));
        let coolness =
            member.won.iter().map(|&edge| 1.0 / (1.0 + f64::from(edges[edge as usize].heat)));
        let rarity = coolness.map(|coolness| coolness * coolness).sum::<f64>().sqrt();
        // Long inputs breed long entries with new hit counts, each of them dear to every stage.
        let brevity = (usual_len / (member.len + 1) as f64).min(1.0);
        let base = if member.wins > 0 { FAVOURED_WEIGHT } else { OTHER_WEIGHT * brevity };
        let claim = rarity.min(MAX_RARITY) + base / f64::from(1 + member.turns);
        let speed = (usual_cost / member.cost.max(1) as f64).sqrt().clamp(0.1, 2.0);
        let boost =
            if member.turns == 0 && member.wins > 0 { FRESH_BOOST } else { 1.0 + member.luck };
        let weight = claim * speed * boost / member.overrun;
        self.picker.set(number, weight);
        self.changed.weigh(number, weight);
    }
}

fn log_of(cost: u64) -> f64 {
    (cost.max(1) as f64).ln()
}

#[cfg(test)]
mod tests {
    use super::*;
    use libafl_bolts::rands::StdRand;

    fn hits(edges: &[u32]) -> Vec<Hit> {
        edges.iter().map(|&edge| Hit { edge, count: 1 }).collect()
    }

    #[test]
    fn a_smaller_entry_takes_over_the_edges_it_shares() {
        let mut schedule = EdgeSchedule::default();
        schedule.add(0, 1000, 100, &hits(&[1, 2]));
        schedule.add(1, 1000, 10, &hits(&[1]));
        assert_eq!(schedule.favoured, 2);
        schedule.add(2, 1000, 10, &hits(&[1, 2]));
        assert_eq!([0, 1, 2].map(|member| schedule.is_favoured(member)), [false, true, true]);
        assert_eq!((schedule.favoured, schedule.waiting_favoured), (2, 2));
    }

    #[test]
    fn length_costs_turns_only_to_an_entry_that_holds_no_edge() {
        let mut schedule = EdgeSchedule::default();
        for (id, (len, edge)) in [(9, 1), (9, 1), (999, 1), (999, 2)].into_iter().enumerate() {
            schedule.add(id, 1000, len, &hits(&[edge]));
        }
        let weights = |schedule: &mut EdgeSchedule| {
            (0..4).for_each(|member| schedule.weigh(member));
            [0, 1, 2, 3].map(|member| schedule.picker.weight(member))
        };
        let [favoured, short, long, long_favoured] = weights(&mut schedule);
        assert_eq!(((short / long).round(), favoured), (10.0, long_favoured));

        schedule.shrink(3, 1000, 9, &hits(&[2]));
        let [_, short, long, _] = weights(&mut schedule);
        assert_eq!((short / long).round(), 32.0);
    }

    #[test]
    fn the_usual_cost_follows_a_trimmed_entry() {
        let mut schedule = EdgeSchedule::default();
        schedule.add(0, 1000, 10, &hits(&[1]));
        schedule.add(1, 100_000, 100, &hits(&[2]));
        schedule.shrink(1, 4000, 10, &hits(&[2]));
        assert!(schedule.usual_cost().abs_diff(2000) <= 1, "{}", schedule.usual_cost());
    }

    #[test]
    fn a_rare_edge_gets_more_turns_than_a_common_one() {
        let (mut schedule, mut rand) = (EdgeSchedule::default(), StdRand::with_seed(1));
        let paths: Vec<_> =
            [hits(&[0])].into_iter().chain((1..20).map(|e| hits(&[0, e]))).collect();
        for (id, path) in paths.iter().enumerate() {
            schedule.add(id, 1000, 10, path);
        }
        let mut turns = [0; 20];
        for _ in 0..4000 {
            let member = schedule.pick(&mut rand).unwrap();
            schedule.heat(&paths[member]);
            schedule.end_turn(member, 0, 1.0);
            turns[member] += 1;
        }
        assert!(turns[1..].iter().all(|&rare| 2 * rare > 3 * turns[0]), "{turns:?}");
        assert_eq!(schedule.waiting, 0);
    }

    #[test]
    fn a_change_that_one_entry_reaches_gets_as_many_turns_as_one_that_many_do() {
        let (changed, mut rand) = (Changed::new([100, 101, 102]), StdRand::with_seed(1));
        let mut schedule = EdgeSchedule { changed, ..EdgeSchedule::default() };
        for id in 0..100 {
            let last = if id == 0 {
                100
            } else if id < 20 {
                101
            } else {
                103
            };
            schedule.add(id, 1000, 10, &hits(&[id as u32, last]));
        }
        let mut turns = [0; 100];
        (0..1000).for_each(|_| turns[schedule.pick(&mut rand).unwrap()] += 1);
        let [rare, common, others] = [0..1, 1..20, 20..100].map(|it| turns[it].iter().sum::<u32>());
        assert!(rare > 300 && common > 300 && (40..120).contains(&others), "{turns:?}");
        assert_eq!([101, 102].map(|edge| schedule.changed.is_reached(edge)), [true, false]);
    }
}
