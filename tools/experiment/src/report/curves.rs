//! How edges grew and bugs fell over the trials' time.

use super::results::Results;
use super::summary::Summary;
use crate::plan::Entry;
use crate::store::Record;
use anyhow::Result;
use maud::Markup;
use memrezz_page::{Curve, Floor, chart};

/// A chart for each program whose edges were counted.
pub fn growth(results: &Results) -> Result<Vec<Markup>> {
    let seconds = results.plan.settings.seconds as f64;
    let draw = |entry: &Entry| {
        let curves = for_each_contestant(results, entry, |trials| growth_curve(trials, seconds));
        let has_points = curves.iter().any(|curve| !curve.points.is_empty());
        has_points.then(|| chart(&entry.name(), &curves, Floor::LeastValue))
    };
    results.plan.entries.iter().filter_map(draw).collect()
}

/// A chart for each bug that some trial found.
pub fn survival(results: &Results) -> Result<Vec<Markup>> {
    let seconds = results.plan.settings.seconds as f64;
    let draw = |(entry, bug): (&Entry, &str)| {
        let curves =
            for_each_contestant(results, entry, |trials| survival_curve(trials, bug, seconds));
        chart(&format!("{}: {bug}", entry.name()), &curves, Floor::Zero)
    };
    results.bugs().into_iter().map(draw).collect()
}

/// One that has no trials keeps its place, so that each has one colour throughout.
fn for_each_contestant(
    results: &Results,
    entry: &Entry,
    draw: impl Fn(&[&Record]) -> Curve,
) -> Vec<Curve> {
    let curve = |name: &str| match results.finished(entry, name).as_slice() {
        [] => Curve::default(),
        trials => Curve { name: name.to_owned(), ..draw(trials) },
    };
    results.plan.settings.contestants.iter().map(|contestant| curve(contestant.name())).collect()
}

fn growth_curve(trials: &[&Record], seconds: f64) -> Curve {
    let count = trials.iter().map(|trial| trial.edge_growth.len()).min().unwrap_or(0);
    let at = |step: usize| {
        let edges = trials.iter().map(|trial| trial.edge_growth[step] as f64);
        Some((seconds * step as f64 / (count - 1).max(1) as f64, Summary::of(edges.collect())?))
    };
    let steps: Vec<_> = (0..count).filter_map(at).collect();
    let lows = steps.iter().map(|(time, edges)| (*time, edges.low));
    let highs = steps.iter().rev().map(|(time, edges)| (*time, edges.high));
    Curve {
        points: steps.iter().map(|(time, edges)| (*time, edges.median)).collect(),
        band: lows.chain(highs).collect(),
        ..Curve::default()
    }
}

/// Kaplan and Meier's estimate. A trial that missed the bug is censored when it ended.
fn survival_curve(trials: &[&Record], bug: &str, seconds: f64) -> Curve {
    let end = |trial: &&Record| match trial.bugs.get(bug) {
        Some(&found) => (found, false),
        None => (trial.ended_at_bug().unwrap_or(seconds), true),
    };
    let mut ends: Vec<_> = trials.iter().map(end).collect();
    ends.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let (mut percent, mut points) = (100.0, vec![(0.0, 100.0)]);
    for (index, &(time, is_censored)) in ends.iter().enumerate() {
        points.push((time, percent));
        if !is_censored {
            percent *= 1.0 - 1.0 / (ends.len() - index) as f64;
            points.push((time, percent));
        }
    }
    Curve { points, ..Curve::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Measure;

    #[test]
    fn a_trial_that_ended_early_stops_counting() {
        let found =
            |seconds| Record { bugs: [("bug".into(), seconds)].into(), ..Record::default() };
        let ended =
            Record { measurements: [(Measure::SecondsToBug, 2.0)].into(), ..Record::default() };
        let trials = [&found(1.0), &ended, &found(3.0), &Record::default()];
        let points = survival_curve(&trials, "bug", 9.0).points;
        assert_eq!(points[2..], [(1.0, 75.0), (2.0, 75.0), (3.0, 75.0), (3.0, 37.5), (9.0, 37.5)]);
    }

    #[test]
    fn the_band_spans_the_trials_around_their_median() {
        let trial = |last| Record { edge_growth: vec![1, last], ..Record::default() };
        let curve = growth_curve(&[&trial(5), &trial(9), &trial(6)], 10.0);
        assert_eq!(curve.points, [(0.0, 1.0), (10.0, 6.0)]);
        assert_eq!(curve.band, [(0.0, 1.0), (10.0, 5.0), (10.0, 9.0), (0.0, 1.0)]);
    }
}
