//! From finished trials to the raw CSV, and the page in Markdown and HTML.

mod claims;
mod comparison;
mod curves;
mod html;
mod markdown;
mod overview;
mod raw;
mod results;
mod significance;
mod statistics;
mod summary;
mod text;
mod upset;

pub use text::{counted, number};

use crate::files;
use crate::plan::Plan;
use crate::store::Store;
use anyhow::{Context, Result, ensure};
use memrezz_target::terminal::say;
use results::{Results, Row, advice};
use std::path::Path;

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

#[cfg(test)]
mod tests;
