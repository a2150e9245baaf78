//! The CSV: one line for each trial.

use super::results::{Results, Row};
use crate::measure::Measure;
use crate::store::Record;
use anyhow::{Context, Result, bail, ensure};
use std::collections::HashMap;
use std::fmt::Display;
use std::str::FromStr;
use strum::IntoEnumIterator;

/// Each column's name, with what it holds for `row`.
fn cells(Row { program, contestant, record }: &Row) -> Vec<(String, String)> {
    let status = if record.failure.is_some() { "failed" } else { "finished" };
    let growth: Vec<_> = record.edge_growth.iter().map(usize::to_string).collect();
    let bugs: Vec<_> = record.bugs.iter().map(|(bug, time)| format!("{time:.3} {bug}")).collect();
    let cell = |name: &str, value: &dyn Display| (name.to_owned(), value.to_string());
    let mut cells = vec![
        cell("program", program),
        cell("contestant", contestant),
        cell("trial", &record.trial),
        cell("status", &status),
        cell("budget_seconds", &record.budget_seconds),
    ];
    cells.extend(Measure::iter().map(|measure| {
        let value = record.measurements.get(&measure).map(|&value| rounded(value).to_string());
        (measure.to_string(), value.unwrap_or_default())
    }));
    cells.extend([
        cell("edge_growth", &growth.join(" ")),
        cell("bugs", &bugs.join("; ")),
        cell("executor", &record.executor.as_deref().unwrap_or_default()),
        cell("started_unix_time", &record.started_unix_time),
        cell("fingerprint", &record.fingerprint),
        cell("fuzzer", &record.fuzzer),
        cell("compiler", &record.compiler),
        cell("machine", &record.machine),
        cell("failure", &record.short_failure().unwrap_or_default()),
    ]);
    cells
}

fn columns() -> Vec<String> {
    cells(&Row::default()).into_iter().map(|(name, _)| name).collect()
}

pub fn csv(results: &Results) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns())?;
    for row in &results.rows {
        writer.write_record(cells(row).into_iter().map(|(_, value)| value))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// To three decimals, or to four digits if that keeps more: a ratio may divide by it.
fn rounded(value: f64) -> f64 {
    let text = if value < 1.0 { format!("{value:.3e}") } else { format!("{value:.3}") };
    text.parse().unwrap_or(value)
}

/// Columns that came later may be missing. An unknown one is refused, since a report would drop it.
pub fn rows(text: &str) -> Result<Vec<Row>> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(text.as_bytes());
    let (header, known) = (reader.headers()?.clone(), columns());
    for (index, name) in header.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        ensure!(
            known.iter().any(|column| column == name),
            "the first line has the unknown column `{name}`; it must name the report's own columns, with commas between them"
        );
        ensure!(
            header.iter().take(index).all(|other| other != name),
            "two columns are named `{name}`"
        );
    }
    let mut rows = Vec::new();
    for line in reader.records() {
        let line = line?;
        if line.iter().any(|cell| !cell.is_empty()) {
            let number = line.position().map_or(0, csv::Position::line);
            let cells = header.iter().zip(&line).collect();
            rows.push(row(&cells).with_context(|| format!("line {number}"))?);
        }
    }
    Ok(rows)
}

fn row(cells: &HashMap<&str, &str>) -> Result<Row> {
    let text = |column: &str| cells.get(column).copied().unwrap_or_default();
    let given = |column: &str| Some(text(column)).filter(|cell| !cell.is_empty());
    let needed = |column: &str| given(column).with_context(|| format!("there is no `{column}`"));
    let measure = |measure: Measure| {
        let column = measure.to_string();
        given(&column).map(|cell| Ok((measure, number(&column, cell)?)))
    };
    let bug = |item: &str| {
        let (seconds, bug) = item.split_once(' ').context("a bug has no time")?;
        Ok((bug.to_owned(), number("bugs", seconds)?))
    };
    let record = Record {
        trial: number("trial", needed("trial")?)?,
        fingerprint: needed("fingerprint")?.into(),
        started_unix_time: number("started_unix_time", needed("started_unix_time")?)?,
        budget_seconds: number("budget_seconds", needed("budget_seconds")?)?,
        machine: text("machine").into(),
        fuzzer: text("fuzzer").into(),
        compiler: text("compiler").into(),
        executor: given("executor").map(String::from),
        failure: match needed("status")? {
            "finished" => None,
            "failed" => Some(text("failure").into()),
            other => bail!("`status` is `{other}`, not `finished` or `failed`"),
        },
        measurements: Measure::iter().filter_map(measure).collect::<Result<_>>()?,
        edge_growth: text("edge_growth")
            .split_whitespace()
            .map(|edges| number("edge_growth", edges))
            .collect::<Result<_>>()?,
        bugs: text("bugs").split_terminator("; ").map(bug).collect::<Result<_>>()?,
    };
    ensure!(record.trial > 0, "`trial` is 0, and trials count from 1");
    Ok(Row { program: needed("program")?.into(), contestant: needed("contestant")?.into(), record })
}

/// Rust would also take `NaN`, `inf` and negative numbers, which no trial measures.
fn number<T: FromStr>(column: &str, cell: &str) -> Result<T> {
    let is_amount = cell.parse::<f64>().is_ok_and(|value| value.is_finite() && value >= 0.0);
    let number = cell.parse().ok().filter(|_| is_amount);
    number.with_context(|| {
        format!("`{column}` is `{cell}`, which is not a number as the report writes it")
    })
}
