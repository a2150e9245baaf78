//! From finished trials to the raw CSV, and the page in Markdown and HTML.

mod comparison;
mod curves;
mod html;
mod markdown;
mod raw;
mod significance;
mod statistics;
mod summary;
mod upset;

pub use markdown::number;

use crate::files;
use crate::measure::Measure;
use crate::plan::{Entry, Plan};
use crate::store::{Record, Store};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use summary::Summary;

struct Row {
    program: String,
    contestant: String,
    record: Record,
}

struct Results<'a> {
    plan: &'a Plan,
    rows: Vec<Row>,
}

pub fn write(plan: &Plan, store: &Store) -> Result<()> {
    let mut rows = Vec::new();
    for (entry, contestant) in plan.pairs() {
        for record in store.records(entry, contestant, plan.trials_of(contestant))? {
            rows.push(Row { program: entry.name(), contestant: contestant.name().into(), record });
        }
    }
    let run = format!("run `memrezz experiment run {}`", plan.path.display());
    ensure!(!rows.is_empty(), "no trial has finished; {run}");
    if let Some(row) = rows.iter().find(|row| row.record.budget_seconds != plan.settings.seconds) {
        anyhow::bail!(
            "the trials of {} on {} had another budget; {run}",
            row.contestant,
            row.program
        );
    }
    let results = Results { plan, rows };
    let markdown = markdown::page(&results);
    let html = html::page(&results, &markdown)?;
    for (extension, contents) in [("csv", raw::csv(&results)?), ("md", markdown), ("html", html)] {
        let path = plan.path.with_extension(extension);
        files::write(&path, contents)?;
        println!("{}", path.display());
    }
    Ok(())
}

impl Results<'_> {
    fn records(&self, entry: &Entry, contestant: &str) -> Vec<&Record> {
        let program = entry.name();
        let rows =
            self.rows.iter().filter(|row| row.program == program && row.contestant == contestant);
        rows.map(|row| &row.record).collect()
    }

    fn finished(&self, entry: &Entry, contestant: &str) -> Vec<&Record> {
        let mut records = self.records(entry, contestant);
        records.retain(|record| record.failure.is_none());
        records
    }

    /// Those that some trial has a value for.
    fn measures(&self) -> impl Iterator<Item = Measure> {
        let is_taken = |measure: &Measure| {
            self.rows.iter().any(|row| row.record.measurements.contains_key(measure))
        };
        Measure::ALL.into_iter().filter(is_taken)
    }

    /// Those that some trial found, by program.
    fn bugs(&self) -> Vec<(&Entry, &str)> {
        let mut bugs = Vec::new();
        for entry in &self.plan.entries {
            let rows = self.rows.iter().filter(|row| row.program == entry.name());
            let own: BTreeSet<_> = rows.flat_map(|row| row.record.bugs.keys()).collect();
            bugs.extend(own.into_iter().map(|bug| (entry, bug.as_str())));
        }
        bugs
    }

    /// Failed trials are left out. One that missed the bug counts as infinitely slow.
    fn values(&self, entry: &Entry, contestant: &str, measure: Measure) -> Vec<f64> {
        let missed = measure == Measure::SecondsToBug && self.plan.settings.until_bug;
        let values = self.finished(entry, contestant).into_iter().filter_map(|record| {
            record.measurements.get(&measure).copied().or(missed.then_some(f64::INFINITY))
        });
        values.collect()
    }

    fn summary(&self, entry: &Entry, contestant: &str, measure: Measure) -> Option<Summary> {
        Summary::of(self.values(entry, contestant, measure))
    }
}

#[cfg(test)]
mod tests;
