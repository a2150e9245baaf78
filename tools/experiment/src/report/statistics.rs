//! Rank statistics, which assume nothing about how trials are distributed.
//!
//! `statrs` has a Mann-Whitney test, but its exact p-value depends on which sample comes first.

/// The chance of a false finding that a report accepts.
pub const SIGNIFICANCE: f64 = 0.05;
/// The p-value is exact if a sample is no larger than this. With ties, the normal approximation can
/// call three trials against three significant, which no order of them is.
const LARGEST_EXACT_SAMPLE: usize = 20;

#[derive(Clone, Copy, Debug)]
pub struct Difference {
    /// Vargha and Delaney's A12: the chance that a value of the first sample is the greater.
    pub a12: f64,
    /// Of the two-sided Mann-Whitney U test.
    pub p: f64,
}

impl Difference {
    /// Neither sample may be empty.
    pub fn between(first: &[f64], second: &[f64]) -> Self {
        let all = [first, second].concat();
        let (m, n, total) = (first.len() as f64, second.len() as f64, all.len() as f64);
        let ranks = ranks(&all);
        let (own, others) = ranks.split_at(first.len());
        let u = own.iter().sum::<f64>() - m * (m + 1.0) / 2.0;
        let smaller = if own.len() <= others.len() { own } else { others };
        let p = if smaller.len() <= LARGEST_EXACT_SAMPLE {
            2.0 * lesser_tail(smaller, &ranks)
        } else {
            let ties: f64 = all.iter().map(|value| count_equal(&all, *value).powi(2) - 1.0).sum();
            let variance = m * n / 12.0 * (total + 1.0 - ties / (total * (total - 1.0)));
            libm::erfc(((u - m * n / 2.0).abs() - 0.5) / (2.0 * variance).sqrt())
        };
        Self { a12: u / (m * n), p: p.min(1.0) }
    }

    /// The least p-value that samples of these sizes can give.
    pub fn least_p(first: usize, second: usize) -> f64 {
        let values: Vec<_> = (0..first + second).map(|value| value as f64).collect();
        Self::between(&values[..first], &values[first..]).p
    }
}

/// The chance that as many of `all` ranks as were `drawn` sum to no more than those, or to no less,
/// whichever is smaller.
fn lesser_tail(drawn: &[f64], all: &[f64]) -> f64 {
    // Ties make halves.
    let doubled = |rank: &f64| (2.0 * rank) as usize;
    let sums = 2 * all.len() * drawn.len() + 1;
    // By the count of ranks, and then by their sum.
    let mut ways = vec![vec![0.0; sums]; drawn.len() + 1];
    ways[0][0] = 1.0;
    for rank in all.iter().map(doubled) {
        for count in (0..drawn.len()).rev() {
            (rank..sums).for_each(|sum| ways[count + 1][sum] += ways[count][sum - rank]);
        }
    }
    let (ways, sum) = (&ways[drawn.len()], drawn.iter().map(doubled).sum::<usize>());
    let total = |ways: &[f64]| ways.iter().sum::<f64>();
    total(&ways[..=sum]).min(total(&ways[sum..])) / total(ways)
}

/// From 1 for the least. Equal values share the mean of their ranks.
pub fn ranks(values: &[f64]) -> Vec<f64> {
    let rank = |&value: &f64| {
        let below = values.iter().filter(|&&other| other < value).count() as f64;
        below + (count_equal(values, value) + 1.0) / 2.0
    };
    values.iter().map(rank).collect()
}

fn count_equal(values: &[f64], value: f64) -> f64 {
    values.iter().filter(|&&other| other == value).count() as f64
}

/// Holm's correction of the p-values of one family of tests.
pub fn corrected(p_values: &[f64]) -> Vec<f64> {
    let scaled = |p: f64| p * p_values.iter().filter(|&&other| other >= p).count() as f64;
    let correct = |&p: &f64| {
        let as_small = p_values.iter().filter(|&&other| other <= p);
        as_small.map(|&other| scaled(other)).fold(0.0, f64::max).min(1.0)
    };
    p_values.iter().map(correct).collect()
}

/// How many of `count` ordered values lie outside each end of a 95% confidence interval of their
/// median. `None` if even their whole range gives less confidence.
pub fn outside_median_interval(count: usize) -> Option<usize> {
    let log_factorial = |n: usize| libm::lgamma(n as f64 + 1.0);
    let chance_of_exactly = |below: usize| {
        let log_ways = log_factorial(count) - log_factorial(below) - log_factorial(count - below);
        (log_ways - count as f64 * std::f64::consts::LN_2).exp()
    };
    let mut miss = 0.0;
    (0..count / 2)
        .take_while(|&outside| {
            miss += 2.0 * chance_of_exactly(outside);
            miss <= SIGNIFICANCE
        })
        .last()
}

/// The expected values come from SciPy 1.17, and Holm's from statsmodels. The p-values with ties or
/// ten trials come from listing every split of the values, and that with 25 from the formula.
#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(actual: &[f64], expected: &[f64]) {
        assert_eq!(actual.len(), expected.len());
        assert!(actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9), "{actual:?}");
    }

    #[test]
    fn differences_agree_with_the_references_in_either_order() {
        const MISS: f64 = f64::INFINITY;
        let run = |start: f64, count: u32| {
            (0..count).map(|step| start + f64::from(step)).collect::<Vec<_>>()
        };
        let cases: [(&[f64], &[f64], f64, f64); _] = [
            (&[19., 22., 16., 29., 24.], &[20., 11., 17., 12.], 0.85, 0.111_111_111_1),
            (&[6., 7., 8., 9., 10.], &[1., 2., 3., 4., 5.], 1.0, 0.007_936_507_9),
            (&[3., 1.], &[2., 9., 8., 7., 6., 5., 4.], 0.071_428_571_4, 0.111_111_111_1),
            (&[1., 2., 2., 3., 5., 8.], &[2., 3., 3., 9., 9., 13.], 0.25, 0.177_489_177_5),
            (&run(0.0, 10), &run(3.5, 10), 0.21, 0.028_805_559_8),
            (&run(0.0, 25), &run(4.0, 25), 0.3528, 0.075_690_634_2),
            (&[1., 1., 1.], &[2., 2., 2.], 0.0, 0.1),
            (&[1.5, 2.5, 4., MISS], &[3., MISS, MISS, MISS], 0.218_75, 0.257_142_857_1),
            (&[7., 7., 7.], &[7., 7., 7.], 0.5, 1.0),
        ];
        for (first, second, a12, p) in cases {
            let (forth, back) =
                (Difference::between(first, second), Difference::between(second, first));
            assert_close(&[forth.a12, forth.p, back.a12, back.p], &[a12, p, 1.0 - a12, p]);
        }
        assert_close(&[Difference::least_p(5, 5)], &[0.007_936_507_9]);
    }

    #[test]
    fn corrections_agree_with_multipletests() {
        assert_close(&corrected(&[0.01, 0.04, 0.03, 0.005, 0.5]), &[0.04, 0.09, 0.09, 0.025, 0.5]);
    }

    #[test]
    fn intervals_agree_with_quantile_test() {
        let expected = [None, None, Some(0), Some(1), Some(5)];
        assert_eq!([1, 5, 6, 10, 20].map(outside_median_interval), expected);
    }

    #[test]
    fn ranks_agree_with_rankdata() {
        assert_close(&ranks(&[30., 10., 30., 20.]), &[3.5, 1.0, 3.5, 2.0]);
    }
}
