//! The HTML page. The template escapes every value; only the charts go in as they are.

use super::{charts, closest};
use crate::blockers::{UNREACHABLE_HEADING, facts, place};
use crate::bug::{Bug, file_name, in_words};
use crate::campaign::Campaign;
use crate::source;
use crate::status::{
    HANGS_HEADING, INSTANCE_COLUMNS, SIGNAL_COLUMNS, instance_row, overview, signal_rows,
};
use crate::text::{counted, grouped};
use anyhow::Result;
use maud::{Markup, html};
use memrezz_blockers::Answer;
use memrezz_output::closest_sites::ClosestSite;
use memrezz_target::terminal::printable;
use std::fs::{self, File};
use std::io::Read;

const CONTEXT_LINES: u32 = 4;
const SHOWN_INPUT_BYTES: usize = 512;

pub fn render(campaign: &Campaign, blockers: &Answer) -> Result<String> {
    let target = campaign.target();
    let target = target.as_deref();
    let title = target.map_or("MemRezz".to_owned(), |path| format!("MemRezz: {}", file_name(path)));
    let (charts, sites) = (charts::draw(&campaign.folders)?, closest::sites(&campaign.folders));
    let signals = signal_rows(campaign);
    let instances = campaign.instances.iter().map(instance_row).collect();
    let body = html! {
        h1 { (title) }
        @if let Some(target) = target {
            p.faint { code { (target) } }
            dl { @for (label, value) in overview(campaign) { div { dt { (label) } dd { (value) } } } }
        }
        h2 { (counted(campaign.bugs.len(), "bug")) }
        @if let Some(note) = campaign.untriaged_note() { p { (note) } }
        @for bug in &campaign.bugs { (bug_section(bug)) }
        @if !campaign.hangs.is_empty() {
            h2 { (HANGS_HEADING) }
            @for hang in &campaign.hangs { (bug_section(hang)) }
        }
        @if !campaign.fixed.is_empty() {
            h2 { "Fixed" }
            ul { @for bug in &campaign.fixed { li { (bug.own.summary) } } }
        }
        @if !charts.is_empty() {
            h2 { "Progress" }
            div.charts { @for chart in charts { (chart) } }
        }
        (blockers_section(blockers))
        @if !signals.is_empty() { (table_section("Signals", SIGNAL_COLUMNS, signals)) }
        @if !sites.is_empty() { (closest_section(&sites)) }
        @if target.is_some() { (table_section("Instances", INSTANCE_COLUMNS, instances)) }
    };
    Ok(printable(&memrezz_page::document(&title, body)))
}

fn bug_section(bug: &Bug) -> Markup {
    let report = fs::read(bug.folder.report_path()).unwrap_or_default();
    let mut input = Vec::new();
    let has_input = File::open(bug.folder.input_path())
        .and_then(|file| file.take(SHOWN_INPUT_BYTES as u64).read_to_end(&mut input))
        .is_ok();
    html! {
        article id=(bug.own.id) {
            h3 { (bug.own.summary) (bug.repetition) }
            p {
                @if let Some(access) = bug.own.report.access { "It is " (in_words(access)) ". " }
                @if let Some(ancestry) = bug.ancestry() { "It was found " (ancestry) ". " }
                @if bug.folder.script_path().exists() {
                    "To replay it: " code { (bug.folder.script_path().display()) }
                } @else {
                    "Its input is " code { (bug.folder.input_path().display()) }
                }
            }
            @if !bug.callers.is_empty() {
                p { "It is also reached through " (bug.callers.join(", ")) ". Each has a folder in " code { "callers/" } "." }
            }
            @if let Some((file, line)) = bug.culprit().and_then(|frame| frame.place()) {
                (excerpt(file, line))
            }
            details { summary { "Report" } pre { (String::from_utf8_lossy(&report)) } }
            @if has_input {
                details {
                    summary { "Input, " (counted(bug.own.input_bytes, "byte")) }
                    pre.input { (input.escape_ascii()) @if bug.own.input_bytes > SHOWN_INPUT_BYTES { "…" } }
                }
            }
        }
    }
}

fn excerpt(file: &str, line: u32) -> Markup {
    html! {
        p.faint { code { (file) ":" (line) } }
        pre.source {
            @for (number, text) in source::excerpt(file, line, CONTEXT_LINES) {
                span.culprit[number == line] { i { (number) } (text) "\n" }
            }
        }
    }
}

fn blockers_section(Answer { blockers, unreachable_functions, notes }: &Answer) -> Markup {
    let rows = unreachable_functions
        .iter()
        .map(|it| [place(it), it.blocks.to_string(), file_name(&it.target).to_owned()]);
    html! {
        @if !blockers.is_empty() || !notes.is_empty() { h2 { "Where it is stuck" } }
        @for note in notes { p.faint { (note) } }
        @for blocker in blockers {
            article {
                h3 { (place(&blocker.code)) ": " (counted(blocker.code.blocks, "unreached block")) " behind it" }
                @if blocker.code.line > 0 { (excerpt(&blocker.code.file, blocker.code.line)) }
                table { @for (label, text) in facts(blocker) { tr { th { (label) } td { (text) } } } }
            }
        }
        @if rows.len() > 0 { (table_section(UNREACHABLE_HEADING, ["function", "blocks", "target"], rows.collect())) }
    }
}

fn closest_section(sites: &[ClosestSite]) -> Markup {
    html! {
        h2 { "Closest to overflowing" }
        p.faint {
            "The bytes that were left between an access and the end of its object, in the first "
            "input to reach it and at the closest. Sites that inputs have moved come first. "
            "Correct code reaches 0 too: these are bounds to review, not bugs."
        }
        table {
            tr {
                th.number { "at first" } th.number { "closest" } th { "access" }
                th { "place" } th { "source" } th { "input" }
            }
            @for site in sites {
                tr {
                    td.number { (grouped(site.gap.bytes_left_at_first)) }
                    td.number { b { (grouped(site.gap.bytes_left)) } }
                    td { @if site.gap.is_store { "store" } @else { "load" } }
                    td title=(site.file) {
                        code { (site.function) } " "
                        span.faint { (file_name(&site.file)) @if site.line > 0 { ":" (site.line) } }
                    }
                    td { @for (_, text) in source::excerpt(&site.file, site.line, 0) { code { (text.trim()) } } }
                    td.faint title=(site.input) { (site.input.split(',').next().unwrap_or_default()) }
                }
            }
        }
    }
}

fn table_section<const N: usize>(
    title: &str,
    columns: [&str; N],
    rows: Vec<[String; N]>,
) -> Markup {
    html! {
        h2 { (title) }
        table {
            tr { @for column in columns { th { (column) } } }
            @for row in rows { tr { @for cell in row { td { (cell) } } } }
        }
    }
}
