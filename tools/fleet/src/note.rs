//! What the campaign is told.

use memrezz_target::terminal::say;

/// On one line, as [`memrezz_sync::fleet`] reads it.
pub fn note(text: &str) {
    say(&text.replace('\n', " "));
}
