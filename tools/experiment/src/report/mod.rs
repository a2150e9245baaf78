//! From finished trials to the raw CSV, and the page in Markdown and HTML.

mod claims;
mod comparison;
mod curves;
mod html;
mod markdown;
mod overview;
mod raw;
mod significance;
mod statistics;
mod summary;
mod text;
mod upset;

pub use text::{counted, number};

use crate::files;
use crate::measure::Measure;
use crate::plan::{Entry, Plan};
use crate::store::{Record, Store};
use anyhow::{Context, Result, ensure};
use memrezz_triage::say;
use std::collections::BTreeSet;
use std::path::Path;
use strum::IntoEnumIterator;
use summary::Summary;

#[derive(Default)]
struct Row {
    program: String,
    contestant: String,
    record: Record,
}

struct Results<'a> {
    plan: &'a Plan,
    rows: Vec<Row>,
}

/// Fills the store with what it lacks of the CSV beside the experiment file. So published trials can
/// be reported on and added to anywhere, and a report does not drop them.
pub fn adopt_published(plan: &Plan, store: &Store) -> Result<()> {
    let path = plan.path.with_extension("csv");
    if !path.exists() {
        return Ok(());
    }
    let adopt = |row: &Row| store.adopt(&row.program, &row.contestant, &row.record);
    raw::rows(&files::read_utf8(&path)?)
        .and_then(|rows| rows.iter().try_for_each(adopt))
        .with_context(|| {
            format!(
                "cannot take the trials in {}; restore that file, or move it away",
                path.display()
            )
        })
}

/// With a `summary`, an experiment may be without trials, and is marked there as not run.
pub fn write(experiments: &[(Plan, Store)], summary: Option<&Path>) -> Result<()> {
    let all = experiments.iter().map(|(plan, store)| Results::load(plan, store));
    let all = all.collect::<Result<Vec<_>>>()?;
    let mut pages = Vec::new();
    for results in &all {
        let path = &results.plan.path;
        if results.rows.is_empty() {
            ensure!(summary.is_some(), "no trial has finished; {}", advice(results.plan));
            continue;
        }
        let markdown = markdown::page(results);
        let html = html::page(results, &markdown)?;
        for (extension, contents) in [("csv", raw::csv(results)?), ("md", markdown), ("html", html)]
        {
            pages.push((path.with_extension(extension), contents));
        }
    }
    if let Some(path) = summary {
        pages.push((path.to_owned(), claims::page(&all, path)));
    }
    for (path, contents) in pages {
        files::write(&path, contents)?;
        say(&path.to_string_lossy());
    }
    Ok(())
}

fn advice(plan: &Plan) -> String {
    format!("run `memrezz experiment run {}`", plan.path.display())
}

impl<'a> Results<'a> {
    fn load(plan: &'a Plan, store: &Store) -> Result<Self> {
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
        Ok(Self { plan, rows })
    }

    fn machines(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().map(|row| row.record.machine.as_str())
    }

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
        Measure::iter().filter(is_taken)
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
