//! Curves over time, as SVG.

use anyhow::Result;
use maud::{Markup, PreEscaped, html};
use poloto::build::{markers, plot};

const SIZE: [f64; 2] = [780.0, 440.0];
/// Leaves out the margins for a title, a legend and the axes' names, which the caption replaces.
const VIEW_BOX: &str = "75 80 580 300";
/// As many as the style has. Each takes two of poloto's numbers: a line's, and its band's.
const COLOURS: usize = 8;

/// Times are in seconds.
#[derive(Default)]
pub struct Curve {
    pub name: String,
    pub points: Vec<(f64, f64)>,
    /// The outline of a band around the curve, if it has one.
    pub band: Vec<(f64, f64)>,
}

/// Where the axis of values starts.
#[derive(Clone, Copy)]
pub enum Floor {
    Zero,
    LeastValue,
}

/// A curve's place in the list gives it its colour.
pub fn chart(title: &str, curves: &[Curve], floor: Floor) -> Result<Markup> {
    let points = || curves.iter().flat_map(|curve| &curve.points);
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
    let least = match floor {
        Floor::Zero => 0.0,
        Floor::LeastValue => points().map(|point| point.1 / size).reduce(f64::min).unwrap_or(0.0),
    };
    let scaled = |points: &[(f64, f64)]| -> Vec<_> {
        points.iter().map(|&(time, value)| (time / seconds, value / size)).collect()
    };
    let shapes = curves.iter().flat_map(|curve| {
        [plot("").line(scaled(&curve.points)), plot("").line_fill_raw(scaled(&curve.band))]
    });
    let plots = poloto::plots!(shapes.collect::<Vec<_>>(), markers([0.0], [least, least + 1.0]));
    let mut frame = poloto::frame();
    frame.with_viewbox(SIZE).with_tick_lines([false, true]).num_css_class(Some(2 * COLOURS));
    let svg = frame.build().data(plots).build_and_label(("", "", "")).headless().render_string()?;
    Ok(html! {
        figure {
            figcaption {
                b { (title) } (scale) span.faint { " (time in " (unit) ")" }
                @for (index, curve) in curves.iter().enumerate() {
                    @if !curve.name.is_empty() {
                        " " span class={ "key poloto" (2 * (index % COLOURS)) } { (curve.name) }
                    }
                }
            }
            svg viewBox=(VIEW_BOX) role="img" aria-label=(title) { (PreEscaped(svg)) }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text_and_units_follow_the_values() {
        let curve =
            Curve { name: "<b>".into(), points: vec![(0.0, 0.0), (600.0, 2e4)], band: Vec::new() };
        let chart = chart("Edges", &[curve], Floor::Zero).unwrap().into_string();
        for part in ["&lt;b&gt;", "in thousands", "time in minutes"] {
            assert!(chart.contains(part), "{chart}");
        }
    }
}
