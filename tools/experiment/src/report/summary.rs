//! The statistics of a handful of trials.

use super::statistics::outside_median_interval;

#[derive(Debug, PartialEq)]
pub struct Summary {
    pub median: f64,
    /// A 95% confidence interval of the median or, if the values are too few, their range.
    pub low: f64,
    pub high: f64,
    /// The lower of the middle values.
    below_median: f64,
    pub count: usize,
    pub finite_count: usize,
}

impl Summary {
    pub fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let count = values.len();
        let outside = outside_median_interval(count).unwrap_or(0);
        let (low, high) = (*values.get(outside)?, values[count - 1 - outside]);
        let below_median = values[(count - 1) / 2];
        let median = f64::midpoint(below_median, values[count / 2]);
        let finite_count = values.iter().filter(|value| value.is_finite()).count();
        Some(Self { median, low, high, below_median, count, finite_count })
    }

    /// The median, or the least that it can be if misses make it infinite: they took over `budget`.
    pub fn least_median(&self, budget: u64) -> f64 {
        let budget = budget as f64;
        if self.median.is_finite() {
            self.median
        } else {
            self.below_median.min(budget).midpoint(budget)
        }
    }
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_of_odd_and_even_counts() {
        let median = |values: &[f64]| Summary::of(values.to_vec()).map(|summary| summary.median);
        assert_eq!(median(&[9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median(&[9.0, 1.0, 2.0, 4.0]), Some(3.0));
        assert_eq!(median(&[1.0, f64::INFINITY]), Some(f64::INFINITY));
        assert_eq!(median(&[]), None);
    }

    #[test]
    fn geometric_mean_of_ratios() {
        assert!((geometric_mean(&[2.0, 8.0, 4.0]) - 4.0).abs() < 1e-12);
    }
}
