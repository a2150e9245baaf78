//! What the searches assume about inputs that are text.

use std::ops::Range;

pub const PUNCTUATION: &[u8] = b" \n\t!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~";

/// Mutants of text gather other bytes, so most is enough.
pub fn is_text(input: &[u8]) -> bool {
    let is_printable = |byte: &&u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    4 * input.iter().filter(is_printable).count() >= 3 * input.len()
}

pub fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// Words, and each other byte alone.
pub fn tokens(input: &[u8]) -> Vec<Range<usize>> {
    let mut end = 0;
    let range = |token: &[u8]| {
        end += token.len();
        end - token.len()..end
    };
    input.chunk_by(|&a, &b| is_letter(a) && is_letter(b)).map(range).collect()
}
