//! Whether the differences that an experiment asks about could be chance.

use super::comparison;
use super::comparison::Ratio;
use super::results::Results;
use super::statistics::{self, Difference, SIGNIFICANCE};
use crate::measure::Measure;
use crate::plan::Comparison;

/// One comparison on one program.
pub struct Test {
    measure: Measure,
    pub program: String,
    pub rival: String,
    pub ratio: Ratio,
    /// The chance that a trial of the contestant is better than one of its rival.
    pub a12: f64,
    pub p: f64,
    pub corrected_p: f64,
    /// Whether any outcome of so few trials could have been significant.
    pub can_conclude: bool,
}

/// The programs of one comparison are one family of tests. A measure of the build has none.
pub fn tests(results: &Results, comparison: &Comparison) -> Vec<Test> {
    let measure = comparison.measure;
    if measure.is_of_the_build() {
        return Vec::new();
    }
    let matches: Vec<_> = comparison::matches(results, comparison).flatten().collect();
    let test = |each: &comparison::Match| {
        let [own, theirs] = [comparison.contestant.get_ref().as_str(), each.rival]
            .map(|name| results.values(each.entry, name, measure));
        let Difference { a12, p } = Difference::between(&own, &theirs);
        let least_p = Difference::least_p(own.len(), theirs.len()).min(p);
        Test {
            measure,
            program: each.entry.name(),
            rival: each.rival.to_owned(),
            ratio: each.ratio,
            a12: if measure.less_is_better() { 1.0 - a12 } else { a12 },
            p,
            corrected_p: p,
            can_conclude: least_p * matches.len() as f64 <= SIGNIFICANCE,
        }
    };
    let mut tests: Vec<_> = matches.iter().map(test).collect();
    let corrected = statistics::corrected(&tests.iter().map(|test| test.p).collect::<Vec<_>>());
    tests.iter_mut().zip(corrected).for_each(|(test, p)| test.corrected_p = p);
    tests
}

impl Test {
    pub fn verdict(&self) -> &'static str {
        let (wins, loses) =
            if self.measure.is_ranked() { ("better", "worse") } else { ("higher", "lower") };
        match self.corrected_p <= SIGNIFICANCE {
            true if self.a12 > 0.5 => wins,
            true => loses,
            false if self.can_conclude => "not significant",
            false => "too few trials",
        }
    }
}
