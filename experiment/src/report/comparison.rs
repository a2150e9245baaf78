//! The ratios that an experiment file asks for.

use super::Results;
use super::summary::geometric_mean;
use crate::measure::Measure;
use crate::plan::{Comparison, Entry};

pub struct Ratios {
    pub mean: f64,
    pub lowest: (String, f64),
    pub highest: (String, f64),
}

/// A comparison's contestant against its best rival on one program.
pub struct Match<'a> {
    pub entry: &'a Entry,
    pub rival: &'a str,
    /// Of their medians.
    pub ratio: f64,
}

/// One for each program; `None` where a figure is missing.
pub fn matches<'a>(
    results: &'a Results,
    comparison: &'a Comparison,
) -> impl Iterator<Item = Option<Match<'a>>> {
    let entries = results.plan.entries.iter().filter(|entry| comparison.programs.includes(entry));
    entries.map(move |entry| {
        let measure = comparison.measure;
        let median = |name: &'a String| Some((name, results.summary(entry, name, measure)?.median));
        let rivals = comparison.against.iter().map(|name| median(name.get_ref()));
        let rivals = rivals.collect::<Option<Vec<_>>>()?.into_iter();
        let (rival, mut best) =
            rivals.min_by(|a, b| measure.badness(a.1).total_cmp(&measure.badness(b.1)))?;
        if measure == Measure::SecondsToBug {
            // A rival that missed the bug gets the benefit of the doubt.
            best = best.min(results.plan.settings.seconds as f64);
        }
        Some(Match { entry, rival, ratio: median(comparison.contestant.get_ref())?.1 / best })
    })
}

/// `None` unless every program was measured, since a mean over the others could flatter.
pub fn ratios(results: &Results, comparison: &Comparison) -> Option<Ratios> {
    let each =
        matches(results, comparison).map(|each| each.map(|each| (each.entry.name(), each.ratio)));
    let mut each: Vec<_> = each.collect::<Option<_>>()?;
    each.sort_by(|a, b| a.1.total_cmp(&b.1));
    let values: Vec<_> = each.iter().map(|(_, ratio)| *ratio).collect();
    Some(Ratios {
        lowest: each.first()?.clone(),
        highest: each.last()?.clone(),
        mean: geometric_mean(&values),
    })
}

impl Ratios {
    /// `None` if the comparison sets no goal.
    pub fn meet(&self, goal: &Comparison) -> Option<bool> {
        let (low, high) =
            if goal.on_each { (self.lowest.1, self.highest.1) } else { (self.mean, self.mean) };
        let verdicts =
            [goal.at_least.map(|bound| low >= bound), goal.at_most.map(|bound| high <= bound)];
        verdicts.into_iter().flatten().reduce(|both, next| both && next)
    }
}
