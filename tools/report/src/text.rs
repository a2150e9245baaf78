//! Words and numbers for people.

pub use memrezz_fuzzer::tools::terminal::{counted, say};
pub use memrezz_page::grouped;

/// Text from outside, which can neither drive a terminal nor pass for another line.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// Such as `1:02:03`.
pub fn clock(seconds: u64) -> String {
    format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_keep_their_hours() {
        assert_eq!(clock(100 * 3600 + 62), "100:01:02");
    }
}
