//! What the timings so far say about the builds.

/// A build must be this much faster to take over, so that noise does not decide.
const MARGIN: f64 = 1.02;
const NEWEST_WEIGHT: f64 = 0.5;
/// A build that is many times as slow sits out as many samplings, up to this.
const MOST_SITTING_OUT: u32 = 16;

pub struct Ranking(Vec<Standing>);

#[derive(Clone, Default)]
struct Standing {
    /// The logarithm of its time over that of the build in use. `None` before its first timing.
    cost: Option<f64>,
    sits_out: u32,
}

impl Ranking {
    pub fn new(builds: usize) -> Self {
        Self(vec![Standing::default(); builds])
    }

    /// The builds to time against the one in use.
    pub fn rivals(&mut self, active: usize) -> Vec<usize> {
        let takes_part = |(build, standing): (usize, &mut Standing)| {
            let sits_out = standing.sits_out;
            standing.sits_out = sits_out.saturating_sub(1);
            (build != active && sits_out == 0).then_some(build)
        };
        self.0.iter_mut().enumerate().filter_map(takes_part).collect()
    }

    /// Takes builds with their times over that of the build in use.
    pub fn update(&mut self, costs: &[(usize, f64)]) {
        for &(build, ratio) in costs {
            let standing = &mut self.0[build];
            let earlier = standing.cost.unwrap_or(ratio.ln());
            let cost = earlier + NEWEST_WEIGHT * (ratio.ln() - earlier);
            let sits_out = (ratio.min(cost.exp()) as u32).saturating_sub(1).min(MOST_SITTING_OUT);
            *standing = Standing { cost: Some(cost), sits_out };
        }
    }

    /// Returns the build to use from now on, and how many times as fast as `active` it is.
    pub fn choose(&mut self, active: usize) -> (usize, f64) {
        self.0[active].cost = Some(0.0);
        let timed = self.0.iter().enumerate().filter_map(|(build, own)| Some((build, own.cost?)));
        let fastest = timed.min_by(|a, b| a.1.total_cmp(&b.1));
        let Some((best, cost)) = fastest.filter(|(_, cost)| -cost > MARGIN.ln()) else {
            return (active, 1.0);
        };
        self.0.iter_mut().flat_map(|standing| &mut standing.cost).for_each(|own| *own -= cost);
        (best, (-cost).exp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clear_gain_switches_but_a_slight_or_single_one_does_not() {
        let mut ranking = Ranking::new(3);
        ranking.update(&[(1, 0.99), (2, 1.5)]);
        assert_eq!(ranking.choose(0).0, 0);
        ranking.update(&[(1, 0.99), (2, 0.8)]);
        assert_eq!(ranking.choose(0).0, 0);
        ranking.update(&[(1, 0.99), (2, 0.8)]);
        assert_eq!(ranking.choose(0).0, 2);
        assert_eq!(ranking.choose(2), (2, 1.0));
    }

    #[test]
    fn a_far_slower_build_is_timed_less_often_but_not_never() {
        let mut ranking = Ranking::new(3);
        ranking.update(&[(1, 1.2), (2, 3.5)]);
        let rivals = [(); 3].map(|()| ranking.rivals(0));
        assert_eq!(rivals, [vec![1], vec![1], vec![1, 2]]);
    }
}
