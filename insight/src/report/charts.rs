//! A campaign's curves, as SVG.

use crate::campaign::Instance;
use anyhow::Result;
use maud::{Markup, PreEscaped, html};
use memrezz_fuzzer::history::{self, Sample};
use poloto::build::{markers, plot};

const MAX_POINTS: usize = 200;
const SIZE: [f64; 2] = [780.0, 440.0];
/// Leaves out the margins for a title and for the axes' names, which the caption replaces.
const VIEW_BOX: &str = "85 70 650 310";

type Curve = Vec<(f64, f64)>;
type Figure = fn(&Sample) -> u64;

/// There are none until an instance has two samples.
pub fn draw(instances: &[Instance]) -> Result<Vec<Markup>> {
    let histories = Histories(instances.iter().map(|i| history::read(&i.folder)).collect());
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
    charts.into_iter().map(|(title, curves)| figure(title, &curves)).collect()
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

    fn sum(&self, figure: Figure) -> Curve {
        self.combine(figure, |a, b| a + b)
    }

    fn most(&self, figure: Figure) -> Curve {
        self.combine(figure, f64::max)
    }

    fn combine(&self, figure: Figure, join: fn(f64, f64) -> f64) -> Curve {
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

fn slopes(curve: &Curve) -> Curve {
    let slope =
        |&[(start, from), (end, to)]: &[(f64, f64); 2]| (end, (to - from).max(0.0) / (end - start));
    curve.array_windows().map(slope).collect()
}

fn figure(title: &str, curves: &[(&'static str, Curve)]) -> Result<Markup> {
    let points = || curves.iter().flat_map(|(_, curve)| curve);
    let (unit, seconds) = match points().map(|point| point.0).fold(0.0, f64::max) {
        ..300.0 => ("seconds", 1.0),
        ..18_000.0 => ("minutes", 60.0),
        _ => ("hours", 3600.0),
    };
    let (scale, size) = match points().map(|point| point.1).fold(0.0, f64::max) {
        ..10_000.0 => ("", 1.0),
        ..10_000_000.0 => (", in thousands", 1e3),
        _ => (", in millions", 1e6),
    };
    let lines = curves.iter().map(|(name, curve)| {
        plot(*name).line(curve.iter().map(|&(time, value)| (time / seconds, value / size)))
    });
    let plots = poloto::plots!(lines.collect::<Vec<_>>(), markers([0.0], [0.0, 1.0]));
    let frame = poloto::frame().with_viewbox(SIZE).with_tick_lines([false, true]).build();
    let chart = frame.data(plots).build_and_label(("", "", ""));
    Ok(html! {
        figure {
            figcaption { b { (title) } (scale) span.faint { " (time in " (unit) ")" } }
            svg viewBox=(VIEW_BOX) role="img" aria-label=(title) {
                (PreEscaped(chart.headless().render_string()?))
            }
        }
    })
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
