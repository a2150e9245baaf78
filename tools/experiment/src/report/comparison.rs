//! The ratios that an experiment file asks for.

use super::results::Results;
use super::statistics::SIGNIFICANCE;
use super::summary::{Summary, geometric_mean};
use crate::plan::{Comparison, Entry};
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
pub struct Ratio {
    pub value: f64,
    /// The true ratio is less, since a rival that missed the bug is given the budget as its time.
    pub is_upper_bound: bool,
}

pub struct Ratios {
    pub mean: Ratio,
    /// For a ratio of sums, its 95% confidence interval.
    pub interval: Option<(f64, f64)>,
    pub lowest: (String, Ratio),
    pub highest: (String, Ratio),
}

/// A comparison's contestant against its best rival on one program.
pub struct Match<'a> {
    pub entry: &'a Entry,
    pub rival: &'a str,
    pub ratio: Ratio,
}

/// One for each program; `None` where a figure is missing.
pub fn matches<'a>(
    results: &'a Results,
    comparison: &'a Comparison,
) -> impl Iterator<Item = Option<Match<'a>>> {
    let entries = results.plan.entries.iter().filter(|entry| comparison.programs.includes(entry));
    let compare = if comparison.paired { by_pairs } else { by_medians };
    entries.map(move |entry| compare(results, comparison, entry))
}

fn by_medians<'a>(
    results: &Results,
    comparison: &'a Comparison,
    entry: &'a Entry,
) -> Option<Match<'a>> {
    let (measure, budget) = (comparison.measure, results.plan.settings.seconds);
    let summary = |name: &'a String| Some((name, results.summary(entry, name, measure)?));
    let rivals = comparison.against.iter().map(|name| summary(name.get_ref()));
    let rivals = rivals.collect::<Option<Vec<_>>>()?.into_iter();
    let badness = |rival: &Summary| measure.badness(rival.least_median(budget));
    let (rival, best) = rivals.min_by(|a, b| badness(&a.1).total_cmp(&badness(&b.1)))?;
    let own = summary(comparison.contestant.get_ref())?.1.median;
    let value = quotient(own, best.least_median(budget));
    Some(Match { entry, rival, ratio: Ratio { value, is_upper_bound: best.median.is_infinite() } })
}

/// Trials with one number share a random seed and run in turn, so what the seed and the machine's
/// changing speed do to them cancels.
fn by_pairs<'a>(
    results: &Results,
    comparison: &'a Comparison,
    entry: &'a Entry,
) -> Option<Match<'a>> {
    let measure = comparison.measure;
    let by_number = |name: &str| -> BTreeMap<_, _> {
        let trials = results.finished(entry, name).into_iter();
        trials.filter_map(|trial| Some((trial.trial, *trial.measurements.get(&measure)?))).collect()
    };
    let own = by_number(comparison.contestant.get_ref());
    let against = |rival: &'a String| {
        let theirs = by_number(rival).into_iter();
        let pairs =
            theirs.filter_map(|(number, theirs)| Some(quotient(*own.get(&number)?, theirs)));
        let value = Summary::of(pairs.collect())?.median;
        Some(Match { entry, rival, ratio: Ratio { value, is_upper_bound: false } })
    };
    let all = comparison.against.iter().map(|name| against(name.get_ref()));
    let badness = |each: &Match| measure.badness(each.ratio.value);
    all.collect::<Option<Vec<_>>>()?.into_iter().max_by(|a, b| badness(a).total_cmp(&badness(b)))
}

/// Two counts of nothing are equal too.
fn quotient(own: f64, theirs: f64) -> f64 {
    if own == theirs { 1.0 } else { own / theirs }
}

/// `None` unless every program was measured, since a mean over the others could flatter.
pub fn ratios(results: &Results, comparison: &Comparison) -> Option<Ratios> {
    let each =
        matches(results, comparison).map(|each| each.map(|each| (each.entry.name(), each.ratio)));
    let mut each: Vec<_> = each.collect::<Option<_>>()?;
    each.sort_by(|a, b| a.1.value.total_cmp(&b.1.value));
    let values: Vec<_> = each.iter().map(|(_, ratio)| ratio.value).collect();
    let is_upper_bound = each.iter().any(|(_, ratio)| ratio.is_upper_bound);
    let (value, interval) = match comparison.summed {
        true => of_sums(results, comparison),
        false => (geometric_mean(&values), None),
    };
    Some(Ratios {
        interval,
        lowest: each.first()?.clone(),
        highest: each.last()?.clone(),
        mean: Ratio { value, is_upper_bound },
    })
}

/// Each program counts with the mean of its trials. The interval is the bootstrap's, over the trials
/// of each program, and needs as many of them as a median's does.
fn of_sums(results: &Results, comparison: &Comparison) -> (f64, Option<(f64, f64)>) {
    const FEWEST_TRIALS: usize = 5;
    const SAMPLES: usize = 4000;
    let trials = [&comparison.contestant, &comparison.against[0]].map(|name| {
        let entries = results.plan.entries.iter().filter(|it| comparison.programs.includes(it));
        entries.map(|it| results.values(it, name.get_ref(), comparison.measure)).collect::<Vec<_>>()
    });
    let ratio = |pick: &mut dyn FnMut(&[f64], usize) -> f64| {
        let [own, theirs] = trials.each_ref().map(|programs| {
            let mean = |all: &Vec<f64>| {
                (0..all.len()).map(|it| pick(all, it)).sum::<f64>() / all.len() as f64
            };
            programs.iter().map(mean).sum()
        });
        quotient(own, theirs)
    };
    let mut rand = fastrand::Rng::with_seed(0);
    let mut samples: Vec<_> =
        (0..SAMPLES).map(|_| ratio(&mut |all, _| all[rand.usize(..all.len())])).collect();
    samples.sort_by(f64::total_cmp);
    let tail = (SAMPLES as f64 * SIGNIFICANCE / 2.0) as usize;
    let has_enough = trials.iter().flatten().all(|all| all.len() >= FEWEST_TRIALS);
    (
        ratio(&mut |all, index| all[index]),
        has_enough.then(|| (samples[tail], samples[SAMPLES - 1 - tail])),
    )
}

impl Ratios {
    /// `None` if the comparison sets no goal.
    pub fn meet(&self, goal: &Comparison) -> Option<bool> {
        let (low, high) =
            if goal.on_each { (self.lowest.1, self.highest.1) } else { (self.mean, self.mean) };
        let verdicts = [
            goal.at_least.map(|bound| low.value >= bound),
            goal.at_most.map(|bound| high.value <= bound),
        ];
        verdicts.into_iter().flatten().reduce(|both, next| both && next)
    }
}
