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

/// `None` unless every program was measured, since a mean over the others could flatter.
pub fn ratios(results: &Results, comparison: &Comparison) -> Option<Ratios> {
    let entries = results.plan.entries.iter().filter(|entry| comparison.programs.includes(entry));
    let each = entries.map(|entry| Some((entry.name(), ratio(results, comparison, entry)?)));
    let mut each: Vec<_> = each.collect::<Option<_>>()?;
    each.sort_by(|a, b| a.1.total_cmp(&b.1));
    let values: Vec<_> = each.iter().map(|(_, ratio)| *ratio).collect();
    Some(Ratios {
        lowest: each.first()?.clone(),
        highest: each.last()?.clone(),
        mean: geometric_mean(&values),
    })
}

fn ratio(results: &Results, comparison: &Comparison, entry: &Entry) -> Option<f64> {
    let measure = comparison.measure;
    let median = |name: &str| Some(results.summary(entry, name, measure)?.median);
    let rivals = comparison.against.iter().map(|name| median(name.get_ref()));
    let better = if measure.less_is_better() { f64::min } else { f64::max };
    let mut best = rivals.collect::<Option<Vec<_>>>()?.into_iter().reduce(better)?;
    if measure == Measure::SecondsToBug {
        // A rival that missed the bug gets the benefit of the doubt.
        best = best.min(results.plan.settings.seconds as f64);
    }
    Some(median(comparison.contestant.get_ref())? / best)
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
