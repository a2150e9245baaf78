//! What the tools show. A file's name or a target's words never reach the terminal as commands.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use memrezz_triage::{Bug, printable};
use std::io::Write;
use std::path::Path;

pub use memrezz_triage::say;

pub fn warn(text: &str) {
    let _ = writeln!(std::io::stderr(), "memrezz: {}", printable(text));
}

/// On one line, so that a name cannot pose as a result.
pub fn shown(path: &Path) -> String {
    path.to_string_lossy().replace('\n', "\\n")
}

/// Such as `1 bug` or `2 crashes`.
pub fn counted(count: usize, noun: &str) -> String {
    let plural = if noun.ends_with("sh") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { plural })
}

/// Two lines on a bug or a hang. `remark` follows its summary.
pub fn announcement(bug: &Bug, remark: &str) -> String {
    let noun = if bug.report.is_crash() { "bug" } else { "failure" };
    let caller = bug.new_caller.as_ref().map_or(String::new(), |it| format!(", also through {it}"));
    let repetition = repetition(bug.repeats, bug.earlier_inputs);
    format!(
        "{noun}: {}{caller}{repetition}{remark}\n  report: {}",
        bug.signature,
        shown(&bug.report_path)
    )
}

/// What to say after the summary of a bug that its input alone does not repeat.
pub fn repetition(repeats: Option<bool>, earlier_inputs: usize) -> String {
    match (repeats, earlier_inputs) {
        (Some(false), _) => ", which did not recur in a new process".to_owned(),
        (_, 0) => String::new(),
        (_, count) => format!(", after {}", counted(count, "earlier input")),
    }
}

/// Drawn on stderr, and only if that is a terminal.
pub fn progress_bar(job: &'static str, steps: usize) -> ProgressBar {
    styled(ProgressBar::new(steps as u64), "{msg} {wide_bar} {pos}/{len}, {eta} left")
        .with_message(job)
}

/// For a job of unknown length.
pub fn spinner() -> ProgressBar {
    styled(ProgressBar::new_spinner(), "{spinner} {msg} ({elapsed})")
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
