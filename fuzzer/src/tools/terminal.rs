//! What the tools show. A file's name or a target's words never reach the terminal as commands.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use memrezz_triage::printable;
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
