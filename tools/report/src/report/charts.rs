//! A campaign's curves.

use anyhow::Result;
use maud::Markup;
use memrezz_output::Instance;
use memrezz_output::history::Sample;
use memrezz_page::{Curve, Floor, chart};

const MAX_POINTS: usize = 200;

type Points = Vec<(f64, f64)>;
type Figure = fn(&Sample) -> u64;

/// There are none until an instance has two samples.
pub fn draw(instances: &[Instance]) -> Result<Vec<Markup>> {
    let histories = Histories(instances.iter().map(Instance::history).collect());
    if histories.times().len() < 2 {
        return Ok(Vec::new());
    }
    // The order of the curves gives each signal one colour in all charts.
    let finds = vec![
        ("store", histories.sum(|of| of.store_finds)),
        ("load", histories.sum(|of| of.load_finds)),
        ("edge", histories.sum(|of| of.edge_finds)),
    ];
    let features = vec![
        ("store", histories.most(|of| of.store_features)),
        ("load", histories.most(|of| of.load_features)),
    ];
    let charts = [
        ("Edges", vec![("", histories.most(|of| of.edges))]),
        ("Finds by signal", finds),
        ("Memory features", features),
        ("Runs a second", vec![("", slopes(&histories.sum(|of| of.runs)))]),
    ];
    let curve =
        |(name, points): (&str, Points)| Curve { name: name.into(), points, band: Vec::new() };
    let draw = |(title, curves): (_, Vec<_>)| {
        chart(title, &curves.into_iter().map(curve).collect::<Vec<_>>(), Floor::Zero)
    };
    charts.into_iter().map(draw).collect()
}

struct Histories(Vec<Vec<Sample>>);

impl Histories {
    /// In milliseconds: those of the longest history, thinned out.
    fn times(&self) -> Vec<u64> {
        let longest = self.0.iter().max_by_key(|samples| samples.last().map(|s| s.milliseconds));
        let all = longest.into_iter().flatten().map(|sample| sample.milliseconds);
        let mut times: Vec<u64> = all.collect();
        let end = times.last().copied().unwrap_or(0);
        times.reverse();
        times.dedup_by(|earlier, kept| *kept - *earlier < end / MAX_POINTS as u64);
        times.reverse();
        times
    }

    fn sum(&self, figure: Figure) -> Points {
        self.combine(figure, |a, b| a + b)
    }

    fn most(&self, figure: Figure) -> Points {
        self.combine(figure, f64::max)
    }

    fn combine(&self, figure: Figure, join: fn(f64, f64) -> f64) -> Points {
        let at =
            |time| self.0.iter().map(|samples| value_at(samples, time, figure)).fold(0.0, join);
        self.times().into_iter().map(|time| (time as f64 / 1000.0, at(time))).collect()
    }
}

/// Instances take their samples at different times, so values between two are interpolated.
fn value_at(samples: &[Sample], time: u64, figure: Figure) -> f64 {
    let (before, after) = samples.split_at(samples.partition_point(|s| s.milliseconds <= time));
    let Some(last) = before.last() else { return 0.0 };
    let rise = after.first().map_or(0.0, |next| {
        let part =
            (time - last.milliseconds) as f64 / (next.milliseconds - last.milliseconds) as f64;
        part * (figure(next) as f64 - figure(last) as f64)
    });
    figure(last) as f64 + rise
}

fn slopes(curve: &Points) -> Points {
    let slope =
        |&[(start, from), (end, to)]: &[(f64, f64); 2]| (end, (to - from).max(0.0) / (end - start));
    curve.array_windows().map(slope).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(samples: &[(u64, u64)]) -> Vec<Sample> {
        let sample = |&(milliseconds, runs): &(u64, u64)| {
            let mut sample = Sample::default();
            (sample.milliseconds, sample.runs) = (milliseconds, runs);
            sample
        };
        samples.iter().map(sample).collect()
    }

    #[test]
    fn speed_is_that_of_the_instances_that_were_running() {
        let steady = runs(&[(0, 0), (1000, 10), (2000, 20), (3000, 30)]);
        let stopped_early = runs(&[(0, 0), (2000, 200)]);
        let total = Histories(vec![stopped_early, steady]).sum(|of| of.runs);
        assert_eq!(slopes(&total), [(1.0, 110.0), (2.0, 110.0), (3.0, 10.0)]);
    }
}
