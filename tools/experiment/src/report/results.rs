//! An experiment's finished trials.

use super::summary::Summary;
use crate::measure::Measure;
use crate::plan::{Entry, Plan};
use crate::store::{Record, Store};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use strum::IntoEnumIterator;

#[derive(Default)]
pub struct Row {
    pub program: String,
    pub contestant: String,
    pub record: Record,
}

pub struct Results<'a> {
    pub plan: &'a Plan,
    pub rows: Vec<Row>,
}

pub fn advice(plan: &Plan) -> String {
    format!("run `memrezz experiment run {}`", plan.path.display())
}

impl<'a> Results<'a> {
    pub fn load(plan: &'a Plan, store: &Store) -> Result<Self> {
        let mut rows = Vec::new();
        for (entry, contestant) in plan.pairs() {
            for record in store.records(entry, contestant, plan.trials_of(contestant))? {
                let (program, contestant) = (entry.name(), contestant.name().to_owned());
                ensure!(
                    record.budget_seconds == plan.settings.seconds,
                    "the trials of {contestant} on {program} had another budget; {}",
                    advice(plan)
                );
                rows.push(Row { program, contestant, record });
            }
        }
        Ok(Self { plan, rows }.with_early_edges())
    }

    /// A published trial may carry the edges of another `early_seconds`.
    pub fn with_early_edges(mut self) -> Self {
        let step = self.plan.settings.early_step();
        for Row { record, .. } in &mut self.rows {
            let edges = step.and_then(|step| record.edge_growth.get(step));
            record.measurements.remove(&Measure::EarlyEdges);
            record.measurements.extend(edges.map(|&edges| (Measure::EarlyEdges, edges as f64)));
        }
        self
    }

    pub fn machines(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().map(|row| row.record.machine.as_str())
    }

    pub fn records(&self, entry: &Entry, contestant: &str) -> Vec<&Record> {
        let program = entry.name();
        let rows =
            self.rows.iter().filter(|row| row.program == program && row.contestant == contestant);
        rows.map(|row| &row.record).collect()
    }

    pub fn finished(&self, entry: &Entry, contestant: &str) -> Vec<&Record> {
        let mut records = self.records(entry, contestant);
        records.retain(|record| record.failure.is_none());
        records
    }

    /// Those that some trial has a value for.
    pub fn measures(&self) -> impl Iterator<Item = Measure> {
        let is_taken = |measure: &Measure| {
            self.rows.iter().any(|row| row.record.measurements.contains_key(measure))
        };
        Measure::iter().filter(is_taken)
    }

    /// Those that some trial found, by program.
    pub fn bugs(&self) -> Vec<(&Entry, &str)> {
        let mut bugs = Vec::new();
        for entry in &self.plan.entries {
            let rows = self.rows.iter().filter(|row| row.program == entry.name());
            let own: BTreeSet<_> = rows.flat_map(|row| row.record.bugs.keys()).collect();
            bugs.extend(own.into_iter().map(|bug| (entry, bug.as_str())));
        }
        bugs
    }

    /// Failed trials are left out. One that missed the bug counts as infinitely slow.
    pub fn values(&self, entry: &Entry, contestant: &str, measure: Measure) -> Vec<f64> {
        let missed = measure == Measure::SecondsToBug && self.plan.settings.until_bug;
        let values = self.finished(entry, contestant).into_iter().filter_map(|record| {
            record.measurements.get(&measure).copied().or(missed.then_some(f64::INFINITY))
        });
        values.collect()
    }

    pub fn summary(&self, entry: &Entry, contestant: &str, measure: Measure) -> Option<Summary> {
        Summary::of(self.values(entry, contestant, measure))
    }
}
