//! The Markdown page as HTML, with what only pictures show.

use super::results::Results;
use super::{curves, upset};
use anyhow::Result;
use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, Options, Parser};

pub fn page(results: &Results, markdown: &str) -> Result<String> {
    let (growth, survival) = (curves::growth(results)?, curves::survival(results)?);
    // The pictures go after the comparisons, and before the first table of a measure.
    let first_measure = results.measures().next().map(|measure| format!("## {}", measure.title()));
    let middle = first_measure.and_then(|heading| markdown.find(&heading));
    let (opening, tables) = markdown.split_at(middle.unwrap_or(markdown.len()));
    let body = html! {
        (from_markdown(opening))
        @if !growth.is_empty() {
            h2 { "Edges over time" }
            p { "Medians on the neutral build. The bands are the intervals that the tables give." }
            div.charts { @for chart in growth { (chart) } }
        }
        @if !survival.is_empty() {
            h2 { "Survival of each bug" }
            p { "The percentage of trials that had not yet found it. Lower is better." }
            div.charts { @for chart in survival { (chart) } }
            h2 { "Who found what" }
            p { "Each row counts the bugs that exactly the marked contestants found, in any trial." }
            (upset::plot(results))
        }
        (from_markdown(tables))
    };
    Ok(memrezz_page::document(&results.plan.settings.title, body))
}

/// A failure's reason quotes the target, so markup in the text stays text.
fn from_markdown(text: &str) -> Markup {
    let events = Parser::new_ext(text, Options::ENABLE_TABLES).map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        event => event,
    });
    let mut markup = String::new();
    pulldown_cmark::html::push_html(&mut markup, events);
    PreEscaped(markup)
}
