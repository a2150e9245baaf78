//! `memrezz status`.

use crate::bug::Bug;
use crate::campaign::Campaign;
use crate::text::{clock, counted, grouped, one_line, say};
use anyhow::Result;
use memrezz_output::signals::{self, Yield};
use memrezz_output::status::{Companions, Status, Switching};
use memrezz_target::wall_clock::time_of_day;
use serde_json::json;
use std::path::PathBuf;

const JSON_VERSION: u32 = 1;

pub const HANGS_HEADING: &str = "Hangs, and runs over the memory limit";
pub const INSTANCE_COLUMNS: [&str; 9] =
    ["instance", "state", "executor", "strategy", "time", "runs/s", "edges", "corpus", "stable"];
pub const SIGNAL_COLUMNS: [&str; 6] = ["signal", "time", "entries", "edges", "crashes", "bugs"];

#[derive(clap::Args)]
pub struct Args {
    /// The campaign's output folder, or the store that --sync names
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let campaign = Campaign::read(&args.output)?;
    say(&if args.json { to_json(&campaign) } else { to_text(&campaign) });
    Ok(())
}

fn to_json(campaign: &Campaign) -> String {
    let listed = |bugs: &[Bug]| -> Vec<_> {
        let entry = |bug: &Bug| json!({"id": bug.own.id, "summary": bug.own.summary, "callers": bug.callers, "memory_ancestry": bug.own.memory_ancestry});
        bugs.iter().map(entry).collect()
    };
    let status = json!({
        "version": JSON_VERSION,
        "running": campaign.running(),
        "total": campaign.total(),
        "instances": campaign.instances,
        "bugs": listed(&campaign.bugs),
        "hangs": listed(&campaign.hangs),
        "fixed": listed(&campaign.fixed),
        "untriaged_crashes": campaign.untriaged.len(),
    });
    format!("{status:#}")
}

fn to_text(campaign: &Campaign) -> String {
    let mut lines = Vec::new();
    if let Some(target) = campaign.target() {
        let rows = [("target", target)].into_iter().chain(overview(campaign));
        lines.extend(rows.map(|(label, value)| format!("{label:<10}{value}")));
        lines.push(String::new());
        lines
            .extend(table(INSTANCE_COLUMNS, campaign.instances.iter().map(instance_row).collect()));
        lines.extend(table(SIGNAL_COLUMNS, signal_rows(campaign)));
    }
    lines.push(counted(campaign.bugs.len(), "bug"));
    lines.extend(campaign.bugs.iter().flat_map(bug_lines));
    if !campaign.hangs.is_empty() {
        lines.push(HANGS_HEADING.to_owned());
        lines.extend(campaign.hangs.iter().flat_map(bug_lines));
    }
    lines.extend((!campaign.fixed.is_empty()).then(|| "Fixed".to_owned()));
    lines.extend(campaign.fixed.iter().map(|bug| format!("  {}", bug.own.summary)));
    lines.extend(campaign.untriaged_note());
    lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n")
}

fn bug_lines(bug: &Bug) -> Vec<String> {
    let report = format!("    {}", bug.folder.report_path().display());
    let callers = bug.callers.iter().map(|caller| format!("    also through {caller}"));
    [format!("  {}{}", bug.own.summary, bug.repetition), report]
        .into_iter()
        .chain(callers)
        .chain(bug.ancestry().map(|it| format!("    found {it}")))
        .collect()
}

/// The figures of all instances together, each with its label. Builds and companions are the first
/// instance's.
pub fn overview(campaign: &Campaign) -> Vec<(&'static str, String)> {
    let (total, instances) = (campaign.total(), counted(campaign.instances.len(), "instance"));
    let now = time_of_day();
    let state = match (campaign.running(), total.last_find) {
        (0, _) => format!("stopped after {}", clock(total.seconds)),
        (running, last_find) => {
            let finds = match last_find {
                0 => "no find yet".to_owned(),
                _ => format!("last find {} ago", clock(now.saturating_sub(last_find))),
            };
            format!("running for {}, {running} of {instances}, {finds}", clock(total.seconds))
        }
    };
    let [edge, store, load] = [total.edge_finds, total.store_finds, total.load_finds].map(grouped);
    let [crashes, hangs, ooms] = [total.crashes, total.hangs, total.ooms].map(grouped);
    let ooms =
        if total.ooms > 0 { format!(", {ooms} over the memory limit") } else { String::new() };
    let mut rows = vec![
        ("state", state),
        ("runs", format!("{} at {}/s", grouped(total.runs), grouped(total.runs_per_second))),
        ("edges", format!("{} of {}", grouped(total.edges), grouped(total.total_edges))),
        ("corpus", counted(total.corpus as usize, "input")),
        ("finds", format!("{edge} edge, {store} store, {load} load")),
        ("saved", format!("{crashes} crashing, {hangs} hanging{ooms}")),
    ];
    let first = campaign.instances.first();
    if let Some(Switching { sanitizer, switches, sampling_share, .. }) =
        first.and_then(|own| own.switching.as_ref())
    {
        rows.push((
            "build",
            format!("{sanitizer}; switches: {switches}; sampling: {sampling_share} of the time"),
        ));
    }
    if let Some(Companions { runs, backlog, share }) = first.and_then(|own| own.companions.as_ref())
    {
        let [runs, backlog] = [*runs, *backlog].map(grouped);
        rows.push((
            "companion",
            format!("{runs} checked in {share} of the time, {backlog} waiting"),
        ));
    }
    rows
}

/// One cell for each of [`INSTANCE_COLUMNS`].
pub fn instance_row(instance: &Status) -> [String; 9] {
    let figures = &instance.figures;
    [
        instance.name.clone(),
        if instance.is_running { "running" } else { "stopped" }.to_owned(),
        instance.executor.clone(),
        instance.strategy.clone(),
        clock(figures.seconds),
        grouped(figures.runs_per_second),
        grouped(figures.edges),
        grouped(figures.corpus),
        instance.stability.clone(),
    ]
}

/// Of all instances together, with one cell for each of [`SIGNAL_COLUMNS`]. A bug counts for each
/// memory signal in its ancestry.
pub fn signal_rows(campaign: &Campaign) -> Vec<[String; 6]> {
    let total_of = |signal| {
        let all = campaign.instances.iter().filter_map(|it| it.signals.get(signal).copied());
        let total = all.reduce(|mut total, next| {
            total.add(next);
            total
        });
        Some((signal, total?))
    };
    let totals: Vec<(&str, Yield)> = signals::ALL.into_iter().filter_map(total_of).collect();
    let time: f64 = totals.iter().map(|(_, it)| it.nanoseconds as f64).sum();
    let row = |&(signal, Yield { nanoseconds, entries, edges, crashes }): &(&str, Yield)| {
        let ancestries = campaign.bugs.iter().filter_map(|bug| bug.own.memory_ancestry.as_ref());
        let bugs = ancestries.filter(|it| it.iter().any(|name| name == signal)).count();
        let bugs =
            if signals::OF_MEMORY.contains(&signal) { bugs.to_string() } else { String::new() };
        let share = format!("{:.1}%", 100.0 * nanoseconds as f64 / time.max(1.0));
        [signal.to_owned(), share, grouped(entries), grouped(edges), grouped(crashes), bugs]
    };
    totals.iter().map(row).collect()
}

/// With an empty line after it, or nothing if there are no rows.
fn table<const N: usize>(header: [&str; N], mut rows: Vec<[String; N]>) -> Vec<String> {
    if rows.is_empty() {
        return Vec::new();
    }
    rows.insert(0, header.map(String::from));
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &[String; N]| {
        let cells =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column)));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).chain([String::new()]).collect()
}
