//! A file's name or a target's words never reach the terminal as commands.

use std::io::Write;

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
