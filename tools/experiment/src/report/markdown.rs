//! The page: comparisons first, then a table for each measure, then what was measured and where.

use super::results::{Results, Row};
use super::summary::Summary;
use super::text::{distinct, section, spread, table, times, titled};
use super::{overview, significance, statistics};
use crate::measure::Measure;
use crate::plan::{Contestant, Entry};
use strum::IntoEnumIterator;

pub fn page(results: &Results) -> String {
    let settings = &results.plan.settings;
    let mut blocks = vec![
        format!("# {}", settings.title),
        settings.description.trim().to_owned(),
        introduction(results),
        titled(
            "Comparisons\n\nEach ratio is the geometric mean, over the programs, of the ratio of \
             medians or, in pairs, of the median ratio of trials with one number. A summed ratio \
             is of the totals over the programs, with its 95% confidence interval.",
            overview::comparisons(results),
        ),
        titled("Figures", overview::figures(results)),
    ];
    blocks.extend(Measure::iter().map(|each| titled(each.title(), measure_table(results, each))));
    blocks.extend([bug_table(results), tests(results), contestants(results), failures(results)]);
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

fn introduction(results: &Results) -> String {
    let name = results.plan.name();
    format!(
        "Written by `memrezz experiment report` from [{name}.toml]({name}.toml); every trial is in \
         [{name}.csv]({name}.csv).\n\n\
         - {}\n\
         - {}\n\
         - {}\n\
         - Cells show the median, and in brackets its 95% confidence interval; with fewer than six \
           trials, the least and the most.",
        overview::budget(results.plan),
        overview::tally(results),
        overview::machines(results),
    )
}

fn tests(results: &Results) -> String {
    let (mut rows, mut too_few) = (Vec::new(), false);
    for comparison in &results.plan.settings.comparisons {
        let tests = significance::tests(results, comparison);
        too_few |= tests.iter().any(|test| !test.can_conclude);
        rows.extend(tests.into_iter().map(|test| {
            vec![
                comparison.measure.title().to_owned(),
                format!("`{}`", comparison.contestant),
                format!("`{}`", test.rival),
                test.program.clone(),
                times(test.ratio),
                format!("{:.2}", test.a12),
                format!("{:.4}", test.p),
                format!("{:.4}", test.corrected_p),
                test.verdict().to_owned(),
            ]
        }));
    }
    let mut title = "Tests\n\nA12 is the chance that a trial of the contestant beats one of its \
        rival. The p-values are from the two-sided Mann-Whitney U test, with Holm's correction \
        over the programs of each comparison."
        .to_owned();
    if too_few {
        title += "\n\n**Too few trials to conclude.** Where the verdict says so, no outcome could \
            have been significant at 5%; trust only differences well beyond the spread.";
    }
    let header = [
        "Measure",
        "Contestant",
        "Rival",
        "Program",
        "Ratio",
        "A12",
        "p",
        "Corrected p",
        "Verdict",
    ];
    section(&title, &header, rows)
}

pub fn measure_table(results: &Results, measure: Measure) -> String {
    let plan = results.plan;
    let has_values = |contestant: &&Contestant| {
        plan.entries
            .iter()
            .any(|entry| results.summary(entry, contestant.name(), measure).is_some())
    };
    let columns: Vec<_> = plan.settings.contestants.iter().filter(has_values).collect();
    if columns.is_empty() {
        return String::new();
    }
    let rows = plan.entries.iter().map(|entry| {
        let cells = columns.iter().map(|contestant| cell(results, entry, contestant, measure));
        std::iter::once(entry.name()).chain(cells).collect()
    });
    let names = columns.iter().map(|contestant| contestant.name());
    let header: Vec<_> = std::iter::once("Program").chain(names).collect();
    table(&header, rows.chain(mean_ranks(results, &columns, measure)).collect())
}

/// A table's last row. `None` unless there is a contest, and every contestant ran every program.
fn mean_ranks(results: &Results, columns: &[&Contestant], measure: Measure) -> Option<Vec<String>> {
    let entries = &results.plan.entries;
    let mut sums = vec![0.0; columns.len()];
    for entry in entries {
        let badness = |contestant: &&Contestant| {
            Some(measure.badness(results.summary(entry, contestant.name(), measure)?.median))
        };
        let ranks = statistics::ranks(&columns.iter().map(badness).collect::<Option<Vec<_>>>()?);
        sums.iter_mut().zip(ranks).for_each(|(sum, rank)| *sum += rank);
    }
    let means = sums.iter().map(|sum| format!("{:.2}", sum / entries.len() as f64));
    (measure.is_ranked() && columns.len() > 1)
        .then(|| std::iter::once("Mean rank, 1 is best".to_owned()).chain(means).collect())
}

fn cell(results: &Results, entry: &Entry, contestant: &Contestant, measure: Measure) -> String {
    if !contestant.runs(entry) {
        return String::new();
    }
    let records = results.records(entry, contestant.name());
    let failed = records.iter().filter(|record| record.failure.is_some()).count();
    let summary = results.summary(entry, contestant.name(), measure);

    let parts = [
        summary.as_ref().map(|summary| match measure {
            Measure::SecondsToBug => time_to_find(summary, results),
            _ => spread(summary, results.plan.settings.seconds),
        }),
        (failed > 0).then(|| format!("{failed} failed")),
        (summary.is_none() && failed == 0).then(|| "not measured".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn bug_table(results: &Results) -> String {
    let settings = &results.plan.settings;
    let bugs = if settings.count_bugs { results.bugs() } else { Vec::new() };
    let rows = bugs.into_iter().map(|(entry, bug)| {
        let cells = settings.contestants.iter().map(|contestant| {
            let trials = results.finished(entry, contestant.name()).into_iter();
            let times = trials.map(|trial| trial.bugs.get(bug).copied().unwrap_or(f64::INFINITY));
            Summary::of(times.collect())
                .map(|times| time_to_find(&times, results))
                .unwrap_or_default()
        });
        [entry.name(), format!("`{}`", bug.replace('`', "'"))].into_iter().chain(cells).collect()
    });
    let names = settings.contestants.iter().map(Contestant::name);
    let header: Vec<_> = ["Program", "Bug"].into_iter().chain(names).collect();
    section("Seconds to each bug", &header, rows.collect())
}

fn time_to_find(times: &Summary, results: &Results) -> String {
    let spread = spread(times, results.plan.settings.seconds);
    format!("{spread}; found in {} of {}", times.finite_count, times.count)
}

fn contestants(results: &Results) -> String {
    let rows = results.plan.settings.contestants.iter().map(|contestant| {
        let own = results.rows.iter().filter(|row| row.contestant == contestant.name());
        let records = || own.clone().map(|row| &row.record);
        vec![
            format!("`{}`", contestant.name()),
            contestant.description.clone(),
            distinct(records().map(|record| record.fuzzer.as_str())),
            distinct(records().map(|record| record.compiler.as_str())),
            distinct(records().filter_map(|record| record.executor.as_deref())),
        ]
    });
    section("Contestants", &["Name", "Set-up", "Fuzzer", "Compiler", "Executors"], rows.collect())
}

fn failures(results: &Results) -> String {
    let describe = |row: &Row| {
        let reason = row.record.short_failure()?;
        Some(vec![
            row.program.clone(),
            row.contestant.clone(),
            row.record.trial.to_string(),
            reason.into(),
        ])
    };
    let rows = results.rows.iter().filter_map(describe);
    section("Failed trials", &["Program", "Contestant", "Trial", "Reason"], rows.collect())
}
