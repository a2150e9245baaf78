//! The CSV: one line for each trial.

use super::Results;
use crate::measure::Measure;
use anyhow::Result;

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
        ];
        writer.write_record(before.into_iter().chain(values).chain(after))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
