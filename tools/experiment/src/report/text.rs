//! Tables and numbers, as Markdown.

use super::comparison::Ratio;
use super::summary::Summary;
use std::collections::BTreeSet;

/// A heading over a table, or nothing if there are no rows.
pub fn section(title: &str, header: &[&str], rows: Vec<Vec<String>>) -> String {
    titled(title, table(header, rows))
}

pub fn titled(title: &str, table: String) -> String {
    if table.is_empty() { table } else { format!("## {title}\n\n{table}") }
}

/// Columns that no row fills are left out.
pub fn table(header: &[&str], rows: Vec<Vec<String>>) -> String {
    let is_filled = |&column: &usize| rows.iter().any(|row| !row[column].is_empty());
    let columns: Vec<_> = (0..header.len()).filter(is_filled).collect();
    if columns.is_empty() {
        return String::new();
    }
    let line = |cells: Vec<&str>| {
        let cells: Vec<_> = columns
            .iter()
            .map(|&at| cells[at].trim().replace('\n', " ").replace('|', "\\|"))
            .collect();
        format!("| {} |", cells.join(" | "))
    };
    let head = [line(header.to_vec()), format!("|{}", "---|".repeat(columns.len()))];
    let body = rows.iter().map(|row| line(row.iter().map(String::as_str).collect()));
    head.into_iter().chain(body).collect::<Vec<_>>().join("\n")
}

pub fn distinct<'a>(values: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(BTreeSet::from_iter(values)).join("; ")
}

pub fn times(ratio: Ratio) -> String {
    let Ratio { value, is_upper_bound } = ratio;
    if value.is_nan() {
        "undefined".to_owned()
    } else if value.is_infinite() {
        "∞".to_owned()
    } else {
        format!("{}{value:.*}×", if is_upper_bound { "under " } else { "" }, decimals(value))
    }
}

/// A miss, which is infinite, took more than `budget`.
pub fn spread(summary: &Summary, budget: u64) -> String {
    let show =
        |value: f64| if value.is_finite() { number(value) } else { format!("over {budget}") };
    let (low, high) = (show(summary.low), show(summary.high));
    let median = median(summary, budget);
    if low == high { median } else { format!("{median} ({low}–{high})") }
}

pub fn median(summary: &Summary, budget: u64) -> String {
    let over = if summary.median.is_finite() { "" } else { "over " };
    format!("{over}{}", number(summary.least_median(budget)))
}

/// Two or three significant digits for small values, and whole numbers with commas for the rest.
pub fn number(value: f64) -> String {
    if value < 100.0 && value.fract() != 0.0 {
        return format!("{value:.*}", if value < 10.0 { decimals(value) } else { 1 });
    }
    memrezz_page::grouped(value.round() as u64)
}

/// Two, or as many as show two significant digits.
fn decimals(value: f64) -> usize {
    if value > 0.0 { (1.0 - value.log10().floor()).max(2.0) as usize } else { 2 }
}

/// Such as `1 trial` or `20 trials`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", memrezz_page::grouped(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_number_is_not_shown_as_nothing() {
        let expected = ["0", "0.0021", "0.25", "12.3", "1,235"];
        assert_eq!([0.0, 0.0021, 0.25, 12.34, 1234.6].map(number), expected);
    }

    #[test]
    fn a_cell_stays_in_its_place() {
        assert_eq!(table(&["a"], vec![vec!["b|c\nd\n".into()]]), "| a |\n|---|\n| b\\|c d |");
    }
}
