//! The CSV: one line for each trial.

use super::{Results, Row};
use crate::measure::Measure;
use crate::store::Record;
use anyhow::{Context, Result};
use std::collections::HashMap;

pub fn csv(results: &Results) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let before = ["program", "contestant", "trial", "status", "budget_seconds"].map(String::from);
    let after = [
        "edge_growth",
        "bugs",
        "executor",
        "started_unix_time",
        "fingerprint",
        "fuzzer",
        "compiler",
        "machine",
        "failure",
    ];
    let measures = Measure::ALL.map(Measure::key);
    writer.write_record(before.into_iter().chain(measures).chain(after.map(String::from)))?;

    for row in &results.rows {
        let record = &row.record;
        let before = [
            row.program.clone(),
            row.contestant.clone(),
            record.trial.to_string(),
            if record.failure.is_some() { "failed" } else { "finished" }.to_owned(),
            record.budget_seconds.to_string(),
        ];
        let values = Measure::ALL.map(|measure| {
            let value = record.measurements.get(&measure);
            value.map(|value| ((value * 1000.0).round() / 1000.0).to_string()).unwrap_or_default()
        });
        let after = [
            record.edge_growth.iter().map(usize::to_string).collect::<Vec<_>>().join(" "),
            record
                .bugs
                .iter()
                .map(|(bug, seconds)| format!("{seconds:.3} {bug}"))
                .collect::<Vec<_>>()
                .join("; "),
            record.executor.clone().unwrap_or_default(),
            record.started_unix_time.to_string(),
            record.fingerprint.clone(),
            record.fuzzer.clone(),
            record.compiler.clone(),
            record.machine.clone(),
            record.short_failure().unwrap_or_default().to_owned(),
        ];
        writer.write_record(before.into_iter().chain(values).chain(after))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Columns that came later may be missing.
pub fn rows(text: &str) -> Result<Vec<Row>> {
    let mut reader = csv::Reader::from_reader(text.trim_start_matches('\u{feff}').as_bytes());
    let lines = reader.deserialize().zip(2..);
    lines.map(|(cells, line)| row(&cells?).with_context(|| format!("line {line}"))).collect()
}

fn row(cells: &HashMap<String, String>) -> Result<Row> {
    let needed = |column| cells.get(column).with_context(|| format!("there is no `{column}`"));
    let text = |column: &str| cells.get(column).cloned().unwrap_or_default();
    let given = |column: &str| Some(text(column)).filter(|cell| !cell.is_empty());
    let measure = |measure: Measure| given(&measure.key()).map(|cell| Ok((measure, cell.parse()?)));
    let bug = |item: &str| {
        let (seconds, bug) = item.split_once(' ').context("a bug has no time")?;
        Ok((bug.to_owned(), seconds.parse()?))
    };
    let record = Record {
        trial: needed("trial")?.parse()?,
        fingerprint: needed("fingerprint")?.clone(),
        started_unix_time: needed("started_unix_time")?.parse()?,
        budget_seconds: needed("budget_seconds")?.parse()?,
        machine: text("machine"),
        fuzzer: text("fuzzer"),
        compiler: text("compiler"),
        executor: given("executor"),
        failure: (needed("status")? != "finished").then(|| text("failure")),
        measurements: Measure::ALL.into_iter().filter_map(measure).collect::<Result<_>>()?,
        edge_growth: text("edge_growth")
            .split_whitespace()
            .map(str::parse)
            .collect::<Result<_, _>>()?,
        bugs: text("bugs").split_terminator("; ").map(bug).collect::<Result<_>>()?,
    };
    Ok(Row {
        program: needed("program")?.clone(),
        contestant: needed("contestant")?.clone(),
        record,
    })
}
