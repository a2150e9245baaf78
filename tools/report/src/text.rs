//! Words and numbers for people.

pub use memrezz_page::grouped;
pub use memrezz_target::terminal::{clock, counted, say};

/// Text from outside, which can neither drive a terminal nor pass for another line.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
