//! An UpSet plot of the bugs, with a row for each set of finders.

use super::results::Results;
use maud::{Markup, html};
use std::collections::BTreeMap;

pub fn plot(results: &Results) -> Markup {
    let contestants = &results.plan.settings.contestants;
    let mut groups: BTreeMap<Vec<bool>, Vec<String>> = BTreeMap::new();
    for (entry, bug) in results.bugs() {
        let has_found =
            |name| results.finished(entry, name).iter().any(|trial| trial.bugs.contains_key(bug));
        let finders = contestants.iter().map(|contestant| has_found(contestant.name()));
        groups.entry(finders.collect()).or_default().push(format!("{}: {bug}", entry.name()));
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, bugs)| std::cmp::Reverse(bugs.len()));
    let most = groups.first().map_or(1, |(_, bugs)| bugs.len());
    let total = |column: usize| -> usize {
        groups.iter().filter(|(finders, _)| finders[column]).map(|(_, bugs)| bugs.len()).sum()
    };
    html! {
        table.upset {
            tr { @for contestant in contestants { th { (contestant.name()) } } th { "bugs" } }
            @for (finders, bugs) in &groups {
                tr {
                    @for &has_found in finders { td.faint[!has_found] { @if has_found { "●" } @else { "○" } } }
                    td {
                        details {
                            summary { span.bar style={ "width:" (80 * bugs.len() / most) "%" } {} " " (bugs.len()) }
                            @for bug in bugs { p { code { (bug) } } }
                        }
                    }
                }
            }
            tr { @for column in 0..contestants.len() { td { (total(column)) } } td { "in total" } }
        }
    }
}
