//! What an experiment's own page and the page for several share: budget, tally, ratios and figures.

use super::comparison::{self, Ratio, Ratios};
use super::results::Results;
use super::text::{counted, distinct, median, table, times};
use crate::plan::{Comparison, Plan, Programs};
use std::collections::BTreeSet;

pub fn budget(plan: &Plan) -> String {
    let settings = &plan.settings;
    let runs = settings.runs.map(|runs| format!("{} or at most ", counted(runs.get(), "run")));
    let fewer = settings.contestants.iter().filter(|who| plan.trials_of(who) < settings.trials);
    let fewer: Vec<_> =
        fewer.map(|who| format!("{} for `{}`", plan.trials_of(who), who.name())).collect();
    let replay = settings.replay.as_ref().map(|replay| {
        format!(
            " The fixed corpus is grown for {}, and each trial replays it for {}.",
            duration(replay.corpus_seconds),
            duration(replay.seconds)
        )
    });
    let early =
        settings.early_seconds.map(|it| format!(" Early edges are those after {}.", duration(it)));
    format!(
        "Budget: {}{} of {}{}, each on one core, with inputs of at most {}.{}{}",
        counted(settings.trials.into(), "trial"),
        if fewer.is_empty() { String::new() } else { format!(" ({})", fewer.join(", ")) },
        runs.unwrap_or_default(),
        duration(settings.seconds),
        counted(settings.max_input_bytes as u64, "byte"),
        replay.unwrap_or_default(),
        early.unwrap_or_default(),
    )
}

fn duration(seconds: u64) -> String {
    if seconds.is_multiple_of(3600) {
        counted(seconds / 3600, "hour")
    } else {
        counted(seconds, "second")
    }
}

pub fn machines(results: &Results) -> String {
    format!("Machine: {}.", distinct(results.machines()))
}

pub fn tally(results: &Results) -> String {
    let planned =
        results.plan.pairs().map(|(_, contestant)| results.plan.trials_of(contestant)).sum::<u32>();
    let failed = results.rows.iter().filter(|row| row.record.failure.is_some()).count();
    let warning = match BTreeSet::from_iter(results.machines()).len() {
        0 | 1 => "",
        _ => " **They ran on different machines, which may explain any difference.**",
    };
    format!(
        "Trials: {} of {planned} finished, {failed} failed.{warning}",
        results.rows.len() - failed
    )
}

pub fn figures(results: &Results) -> String {
    let rows = results.plan.settings.figures.iter().map(|figure| {
        let summary = |entry| results.summary(entry, figure.contestant.get_ref(), figure.measure);
        let cells = results.plan.entries.iter().filter_map(|entry| {
            let budget = results.plan.settings.seconds;
            Some(format!("**{}** {}", median(&summary(entry)?, budget), entry.name()))
        });
        let cells = cells.reduce(|all, next| format!("{all}; {next}"));
        vec![
            figure.measure.title().to_owned(),
            format!("`{}`", figure.contestant),
            cells.unwrap_or("not measured".into()),
            figure.claim.clone(),
        ]
    });
    table(&["Measure", "Contestant", "Median", "Claim"], rows.collect())
}

pub fn comparisons(results: &Results) -> String {
    let all = &results.plan.settings.comparisons;
    let has_subsets = all.iter().any(|comparison| comparison.programs != Programs::All);
    let rows = all.iter().map(|comparison| {
        let programs = match comparison.programs {
            Programs::All if has_subsets => "all",
            Programs::All => "",
            Programs::Unmodified => "unmodified",
            Programs::Harnesses => "harnesses",
        };
        let ratios = comparison::ratios(results, comparison);
        let ratios = ratios.as_ref();
        let extreme = |(program, ratio): &(String, Ratio)| format!("{} {program}", times(*ratio));
        let is_met = ratios.and_then(|ratios| ratios.meet(comparison));
        vec![
            comparison.measure.title().to_owned(),
            format!("`{}`", comparison.contestant),
            rivals(comparison),
            programs.to_owned(),
            ratios.map_or("not measured".into(), |ratios| {
                format!("**{}**{}", times(ratios.mean), interval(ratios))
            }),
            comparison.claim.clone(),
            ratios.map(|ratios| extreme(&ratios.lowest)).unwrap_or_default(),
            ratios.map(|ratios| extreme(&ratios.highest)).unwrap_or_default(),
            goal(comparison),
            is_met.map_or("", |is_met| if is_met { "yes" } else { "no" }).into(),
        ]
    });
    let header = [
        "Measure",
        "Contestant",
        "Against",
        "Programs",
        "Ratio",
        "Claim",
        "Lowest",
        "Highest",
        "Goal",
        "Met",
    ];
    table(&header, rows.collect())
}

pub fn rivals(comparison: &Comparison) -> String {
    let names: Vec<_> = comparison.against.iter().map(|name| format!("`{name}`")).collect();
    let best = if names.len() > 1 { "best of " } else { "" };
    let manner = [(comparison.paired, ", in pairs"), (comparison.summed, ", summed")];
    let manner = manner.into_iter().find_map(|(holds, words)| holds.then_some(words));
    format!("{best}{}{}", names.join(", "), manner.unwrap_or_default())
}

fn interval(ratios: &Ratios) -> String {
    ratios.interval.map(|(low, high)| format!(" ({low:.2}–{high:.2})")).unwrap_or_default()
}

fn goal(comparison: &Comparison) -> String {
    let parts = [
        comparison.at_least.map(|bound| format!("≥ {bound}×")),
        comparison.at_most.map(|bound| format!("≤ {bound}×")),
        comparison.on_each.then(|| "on each".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
