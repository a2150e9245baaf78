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

/// In place of the word there, over the bytes there, before them, and as a word before them.
pub fn with_word(input: &[u8], at: usize, word: &[u8]) -> Vec<Vec<u8>> {
    let word_len = input[at..].iter().take_while(|&&byte| is_letter(byte)).count();
    let changes = [(word, word_len), (word, word.len()), (word, 0), (&[word, b" "].concat(), 0)];
    changes.map(|(bytes, replaced)| overwritten(input, at, bytes, replaced)).into()
}

/// `bytes` take the place of `replaced` others, or of all the rest.
pub fn overwritten(input: &[u8], at: usize, bytes: &[u8], replaced: usize) -> Vec<u8> {
    [&input[..at], bytes, &input[input.len().min(at + replaced)..]].concat()
}
