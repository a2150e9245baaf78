//! What the commands show. A file's name or a target's words never reach the terminal as commands.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::io::Write;
use std::path::Path;

/// `text` without the characters through which a target could drive a terminal or reorder a line.
pub fn printable(text: &str) -> String {
    let is_bidi = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_harmful = |c: char| c.is_control() && c != '\n' && c != '\t' || is_bidi(c);
    text.chars().map(|c| if is_harmful(c) { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

/// A closed stdout, as under `head`, is no reason to leave the work undone.
pub fn say(text: &str) {
    let _ = writeln!(std::io::stdout(), "{}", printable(text));
}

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

/// Such as `1:02:03`.
pub fn clock(seconds: u64) -> String {
    format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_keep_their_hours() {
        assert_eq!(clock(100 * 3600 + 62), "100:01:02");
    }
}
