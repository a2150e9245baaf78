use super::*;
use crate::measure::{GROWTH_STEPS, Measure};
use crate::plan::tests::EXAMPLE;
use crate::store::Record;
use std::path::Path;

fn plan(text: &str) -> Plan {
    Plan::parse(Path::new("example.toml"), text).unwrap()
}

fn row(program: &str, contestant: &str, measurements: &[(Measure, f64)]) -> Row {
    let record = Record {
        trial: 1,
        fingerprint: "abc".into(),
        measurements: measurements.iter().copied().collect(),
        ..Record::default()
    };
    Row { program: program.into(), contestant: contestant.into(), record }
}

fn speeds(trials: &[(&str, &str, f64)]) -> Vec<Row> {
    trials
        .iter()
        .map(|&(program, who, speed)| row(program, who, &[(Measure::RunsPerSecond, speed)]))
        .collect()
}

fn assert_shows(page: &str, expected: &str) {
    assert!(page.contains(expected), "no `{expected}` in:\n{page}");
}

#[test]
fn the_ratio_is_a_geometric_mean_of_medians_against_the_best_rival() {
    let text = EXAMPLE.replace(r#"["zlib", "libxml2"]"#, r#"["pcre2", "sqlite"]"#);
    let plan = plan(&text.replace(r#"["afl"]"#, r#"["afl", "libfuzzer"]"#));
    let rows = speeds(&[
        ("pcre2:harness", "ours", 1000.0),
        ("pcre2:harness", "ours", 2000.0),
        ("pcre2:harness", "ours", 9000.0),
        ("pcre2:harness", "afl", 1000.0),
        ("pcre2:harness", "libfuzzer", 500.0),
        ("sqlite:harness", "ours", 800.0),
        ("sqlite:harness", "afl", 50.0),
        ("sqlite:harness", "libfuzzer", 100.0),
    ]);
    let page = markdown::page(&Results { plan: &plan, rows });
    assert_shows(&page, "| **4.00×** | 2.00× pcre2:harness | 8.00× sqlite:harness |");
    assert_shows(&page, "| ≥ 3× | yes |");
    assert_shows(&page, "| pcre2:harness | 2,000 (1,000–9,000) | 1,000 | 500 |");
}

#[test]
fn pairs_are_trials_with_one_number_and_the_hardest_rival_counts() {
    let text = EXAMPLE.replace(r#"["zlib", "libxml2"]"#, r#"["pcre2"]"#);
    let plan = plan(&text.replace(r#"["afl"]"#, r#"["libfuzzer", "afl"], paired = true"#));
    let mut rows = Vec::new();
    for (who, all) in [
        ("ours", &[100.0, 300.0, 900.0][..]),
        ("afl", &[50.0, 1000.0, 300.0]),
        ("libfuzzer", &[10.0, 30.0]),
    ] {
        for (trial, &speed) in (1..).zip(all) {
            let mut row = row("pcre2:harness", who, &[(Measure::RunsPerSecond, speed)]);
            row.record.trial = trial;
            rows.push(row);
        }
    }
    assert_shows(&markdown::page(&Results { plan: &plan, rows }), "`afl`, in pairs | **2.00×** |");
}

#[test]
fn a_failed_trial_is_not_a_zero_and_a_missing_program_gives_no_ratio() {
    let plan = plan(EXAMPLE);
    let mut rows = speeds(&[("zlib:minigzip", "ours", 900.0), ("zlib:minigzip", "afl", 100.0)]);
    rows.push(row("zlib:minigzip", "ours", &[]));
    rows[2].record.failure = Some("it broke:\ndetails".into());
    let results = Results { plan: &plan, rows };
    let page = markdown::page(&results);
    assert_shows(&page, "| zlib:minigzip | 900; 1 failed | 100 |");
    assert_shows(&page, "| `afl` | not measured |");
    assert_shows(&page, "| zlib:minigzip | ours | 1 | it broke |");
    assert_shows(&raw::csv(&results).unwrap(), "\nzlib:minigzip,ours,1,failed,0,,,");
}

#[test]
fn a_missed_bug_counts_as_slower_than_the_budget() {
    let text = EXAMPLE.replace(r#"["zlib", "libxml2"]"#, "[\"c-ares\"]\nuntil_bug = true");
    let plan = plan(
        &text.replace(r#""runs_per_second", at_least = 3"#, r#""seconds_to_bug", at_most = 1"#),
    );
    let found = |seconds| row("c-ares:harness", "ours", &[(Measure::SecondsToBug, seconds)]);
    let missed = |who| row("c-ares:harness", who, &[]);
    let rows = vec![found(1.5), found(2.5), missed("ours"), missed("afl")];
    let page = markdown::page(&Results { plan: &plan, rows });
    assert_shows(&page, "| 2.50 (1.50–over 5); found in 2 of 3 | over 5; found in 0 of 1 |");
    assert_shows(&page, "| **under 0.50×** |");

    // The rival's median is somewhere above 3, not above the budget.
    let lucky = row("c-ares:harness", "afl", &[(Measure::SecondsToBug, 1.0)]);
    let page =
        markdown::page(&Results { plan: &plan, rows: vec![found(4.5), lucky, missed("afl")] });
    assert_shows(&page, "| over 3 (1–over 5); found in 1 of 2 |");
    assert_shows(&page, "| ≤ 1× | no |");
}

#[test]
fn only_independent_trials_are_tested_and_only_ranked_measures_are_better() {
    let page = |measure: Measure, own, theirs| {
        let text = EXAMPLE.replace(r#"["zlib", "libxml2"]"#, r#"["zlib"]"#);
        let plan = plan(&text.replace("runs_per_second", &measure.to_string()));
        let trials = [("ours", own), ("afl", theirs)].repeat(5).into_iter();
        let rows = trials.map(|(who, value)| row("zlib:minigzip", who, &[(measure, value)]));
        markdown::page(&Results { plan: &plan, rows: rows.collect() })
    };
    assert!(!page(Measure::BuildCpuSeconds, 1.0, 2.0).contains("## Tests"));
    assert_shows(&page(Measure::CorpusInputs, 2.0, 1.0), "| 0.0079 | higher |");
    assert_shows(&page(Measure::PageFaultsPerRun, 0.0, 0.0), "| **1.00×** |");
}

#[test]
fn a_clear_difference_is_significant_only_with_enough_trials() {
    let plan = plan(&EXAMPLE.replace(r#"["zlib", "libxml2"]"#, r#"["zlib"]"#));
    let page = |trials: u32| {
        let trial = |number| {
            [("ours", 900), ("afl", 100)]
                .map(|(who, speed)| ("zlib:minigzip", who, f64::from(speed + number)))
        };
        let rows = speeds(&(0..trials).flat_map(trial).collect::<Vec<_>>());
        markdown::page(&Results { plan: &plan, rows })
    };
    assert_shows(&page(3), "**Too few trials to conclude.**");
    assert_shows(&page(3), "| 1.00 | 0.1000 | 0.1000 | too few trials |");
    assert_shows(&page(5), "| 1.00 | 0.0079 | 0.0079 | better |");
    assert!(!page(5).contains("Too few"));
    assert_shows(
        &page(11),
        "| zlib:minigzip | 905 (901–909) | 105 (101–109) |\n| Mean rank, 1 is best | 1.00 | 2.00 |",
    );
}

#[test]
fn the_html_page_shows_who_found_which_bug_and_keeps_their_names_text() {
    let plan = plan(&EXAMPLE.replace(r#"["zlib", "libxml2"]"#, "[\"zlib\"]\ncount_bugs = true"));
    let mut rows = speeds(&[("zlib:minigzip", "ours", 9.0), ("zlib:minigzip", "afl", 1.0)]);
    rows[0].record.bugs = [("shared".into(), 1.5), ("in <script>".into(), 2.5)].into();
    rows[1].record.bugs = [("shared".into(), 4.5)].into();
    rows[1].record.edge_growth = vec![1, 2];
    rows.push(row("zlib:minigzip", "afl", &[]));
    rows[2].record.failure = Some("it printed <script>".into());
    let results = Results { plan: &plan, rows };
    let markdown = markdown::page(&results);
    assert_shows(&markdown, "| `in <script>` | 2.50; found in 1 of 1 | over 5; found in 0 of 1 |");
    let page = html::page(&results, &markdown).unwrap();
    assert!(!page.contains("<script>"), "{page}");
    assert_eq!(page.matches("<svg").count(), 3);
    assert_shows(&page, "<td>2</td><td>1</td><td>0</td><td>in total</td>");
}

#[test]
fn early_edges_are_read_off_the_growth_at_the_time_that_is_asked_for_now() {
    let settings = "[\"zlib\"]\ncount_edges = true\nearly_seconds = 1";
    let text = EXAMPLE.replace(r#"["zlib", "libxml2"]"#, settings);
    let plan = plan(&text.replace("runs_per_second", "early_edges"));
    let rows = [("ours", 3), ("afl", 2)].map(|(who, edges_per_step)| {
        let mut row = row("zlib:minigzip", who, &[(Measure::EarlyEdges, 7.0)]);
        row.record.edge_growth = (0..=GROWTH_STEPS).map(|step| step * edges_per_step).collect();
        row
    });
    let page = markdown::page(&Results { plan: &plan, rows: rows.into() }.with_early_edges());
    assert_shows(&page, "Early edges are those after 1 second.");
    assert_shows(&page, "| zlib:minigzip | 36 | 24 |");
    assert_shows(&page, "| **1.50×** |");
}

#[test]
fn the_csv_reads_back_as_it_was_written() {
    let plan = plan(EXAMPLE);
    let mut rows = speeds(&[("zlib:minigzip", "ours", 9.5)]);
    rows[0].record.bugs = [("a, \"b\"".into(), 1.5), ("c d".into(), 2.0)].into();
    rows[0].record.edge_growth = vec![1, 2];
    rows.push(row("zlib:minigzip", "afl", &[]));
    rows[1].record.failure = Some("it broke:\ndetails".into());
    let written = raw::csv(&Results { plan: &plan, rows }).unwrap();
    let rows = raw::rows(&written).unwrap();
    assert_eq!(rows[0].record.bugs["a, \"b\""], 1.5);
    assert_eq!(rows[1].record.failure.as_deref(), Some("it broke"));
    assert_eq!(raw::csv(&Results { plan: &plan, rows }).unwrap(), written);
}

#[test]
fn the_csv_keeps_the_digits_of_small_values() {
    let rows = vec![row("zlib:minigzip", "ours", &[(Measure::PageFaultsPerRun, 0.000_123_44)])];
    assert_shows(&raw::csv(&Results { plan: &plan(EXAMPLE), rows }).unwrap(), ",0.0001234,");
}

#[test]
fn an_edited_csv_is_read_rightly_or_refused() {
    let text = "program,contestant,trial,status,budget_seconds,started_unix_time,fingerprint,edges\n\
        zlib:minigzip,ours,1,finished,5,9,abc,70\n";
    let saved = format!("\u{feff}{text},,,,,,,\n").replace(',', ", ").replace('\n', "\r\n");
    let rows = raw::rows(&saved).unwrap();
    assert_eq!((rows.len(), rows[0].record.measurements[&Measure::Edges]), (1, 70.0));
    for (from, to, expected) in [
        ("edges", "Edges", "unknown column `Edges`"),
        ("edges", "trial", "two columns are named `trial`"),
        (",", ";", "with commas"),
        ("finished", "done", "line 2: `status` is `done`"),
        ("70", "NaN", "line 2: `edges` is `NaN`"),
    ] {
        assert_shows(&format!("{:#}", raw::rows(&text.replace(from, to)).err().unwrap()), expected);
    }
}

#[test]
fn the_summary_sets_claims_beside_figures_and_marks_what_was_not_run() {
    let text = EXAMPLE.replace(r#"["zlib", "libxml2"]"#, r#"["zlib"]"#);
    let figure = r#"figure = [{ contestant = "afl", measure = "runs_per_second", claim = "90" }]"#;
    let plan = plan(&(text.replace("at_least = 3", r#"claim = "2× (a paper)""#) + figure));
    let mut rows = speeds(&[("zlib:minigzip", "ours", 900.0), ("zlib:minigzip", "afl", 100.0)]);
    rows[0].record.machine = "another".into();
    let all = [Results { plan: &plan, rows }, Results { plan: &plan, rows: Vec::new() }];
    let page = claims::page(&all, Path::new("all.md"));
    assert_shows(&page, "| **9.00×** | 2× (a paper) |");
    assert_shows(&page, "| `afl` | **100** zlib:minigzip | 90 |");
    assert_shows(&page, "They ran on different machines");
    assert_shows(
        &page,
        "## [Example](<example.toml>)\n\n**Not run.** Budget: 3 trials of 5 seconds",
    );
}

#[test]
fn the_summary_states_every_budget_and_shows_an_experiment_without_comparisons() {
    let text =
        EXAMPLE.split("comparison =").next().unwrap().replace("seconds = 5", "seconds = 7200");
    let plan = plan(&text.replace(r#"toolchain = "afl""#, r#"toolchain = "afl", trials = 1"#));
    let rows = speeds(&[("zlib:minigzip", "ours", 900.0)]);
    let page = claims::page(&[Results { plan: &plan, rows }], Path::new("all.md"));
    assert_shows(&page, "Budget: 3 trials (1 for `afl`) of 2 hours");
    assert_shows(&page, "| zlib:minigzip | 900 |");
}

#[test]
fn a_summed_ratio_takes_programs_without_bugs_and_has_an_interval() {
    let text =
        EXAMPLE.replace(r#"["zlib", "libxml2"]"#, "[\"pcre2\", \"sqlite\"]\ncount_bugs = true");
    let plan = plan(
        &text.replace(r#""runs_per_second", at_least = 3"#, r#""distinct_bugs", summed = true"#),
    );
    let page = |trials: usize| {
        let counts = [
            ("pcre2:harness", "ours", [4.0, 4.0, 4.0, 4.0, 4.0]),
            ("sqlite:harness", "ours", [0.0, 2.0, 1.0, 1.0, 1.0]),
            ("pcre2:harness", "afl", [2.0; 5]),
            ("sqlite:harness", "afl", [0.0; 5]),
        ];
        let rows = counts.iter().flat_map(|(program, who, all)| {
            all[..trials].iter().map(|&bugs| row(program, who, &[(Measure::DistinctBugs, bugs)]))
        });
        markdown::page(&Results { plan: &plan, rows: rows.collect() })
    };
    assert_shows(&page(5), "`afl`, summed | **2.50×** (2.20–2.80) |");
    assert_shows(&page(2), "`afl`, summed | **2.50×** |");
}
