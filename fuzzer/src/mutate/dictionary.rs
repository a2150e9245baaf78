//! Words to put into inputs: the user's, the compiler's, and those seen in comparisons.

use crate::inputs;
use anyhow::{Context, Result, anyhow, ensure};
use libafl_bolts::rands::Rand;
use std::collections::HashSet;
use std::path::Path;

const MAX_FILE_BYTES: usize = 1 << 24;
const MAX_WORD_BYTES: usize = 4096;
/// Comparisons also see data, of which there is no end.
const MAX_OBSERVED_WORDS: usize = 1024;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(Clone, Default)]
pub struct Dictionary {
    given: Vec<Vec<u8>>,
    compiled: Vec<Vec<u8>>,
    observed: Vec<Vec<u8>>,
    known: HashSet<Vec<u8>>,
}

impl Dictionary {
    /// Adds a dictionary file, or a folder with one word in each file.
    pub fn load(&mut self, path: &Path) -> Result<()> {
        let shown = path.display();
        let cannot_read = || format!("cannot read the dictionary {shown}; check the path after -x");
        if path.is_dir() {
            for (_, file) in inputs::list(path).with_context(cannot_read)?.files {
                self.given.push(inputs::read(&file, MAX_WORD_BYTES).with_context(cannot_read)?);
            }
            return Ok(());
        }
        let text = inputs::read(path, MAX_FILE_BYTES + 1).with_context(cannot_read)?;
        ensure!(text.len() <= MAX_FILE_BYTES, "the dictionary {shown} is over 16 MiB; shorten it");
        let words = parse(&text).map_err(|(line, fault)| {
            anyhow!(
                "{shown}, line {line}: {fault}; write each word as \"text\" or name=\"te\\x78t\""
            )
        })?;
        self.given.extend(words);
        Ok(())
    }

    /// Adds the target's own dictionary, in which each word follows its length.
    pub fn add_compiled(&mut self, mut packed: &[u8]) {
        while let Some((&len, rest)) = packed.split_first()
            && let Some((word, rest)) = rest.split_at_checked(len.into())
        {
            if !word.is_empty() && self.known.insert(word.to_vec()) {
                self.compiled.push(word.to_vec());
            }
            packed = rest;
        }
    }

    pub fn add_observed(&mut self, word: &[u8]) {
        if self.observed.len() < MAX_OBSERVED_WORDS && self.known.insert(word.to_vec()) {
            self.observed.push(word.to_vec());
        }
    }

    pub fn len(&self) -> usize {
        self.given.len() + self.compiled.len() + self.observed.len()
    }

    /// Each source is as likely as the others, so a few given words are not lost among many.
    pub fn pick(&self, rand: &mut impl Rand) -> Option<&[u8]> {
        let sources = [&self.given, &self.compiled, &self.observed];
        let mut filled = sources.into_iter().filter(|words| !words.is_empty());
        let words = filled.nth(rand.below_or_zero(filled.clone().count()))?;
        rand.choose(words).map(Vec::as_slice)
    }
}

/// The error is a line number and what is wrong there.
fn parse(text: &[u8]) -> Result<Vec<Vec<u8>>, (usize, &'static str)> {
    let lines = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).split(|&byte| byte == b'\n');
    let lines = lines.map(<[u8]>::trim_ascii).zip(1..);
    lines
        .filter(|(line, _)| !line.is_empty() && !line.starts_with(b"#"))
        .map(|(line, number)| parse_line(line).map_err(|fault| (number, fault)))
        .collect()
}

fn parse_line(line: &[u8]) -> Result<Vec<u8>, &'static str> {
    let opening = memchr::memchr(b'"', line).ok_or("the word is not in quotes")?;
    let mut rest =
        line[opening + 1..].strip_suffix(b"\"").ok_or("the line does not end in a quote")?;
    let mut word = Vec::new();
    while !rest.is_empty() {
        let (byte, used) = match *rest {
            [b'\\', escaped @ (b'\\' | b'"'), ..] => (escaped, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'x', high, low, ..] => (hex_digit(high)? << 4 | hex_digit(low)?, 4),
            [b'\\', ..] => return Err("a backslash starts no known escape"),
            _ => (rest[0], 1),
        };
        word.push(byte);
        rest = &rest[used..];
    }
    if word.len() > MAX_WORD_BYTES { Err("the word is over 4096 bytes long") } else { Ok(word) }
}

fn hex_digit(digit: u8) -> Result<u8, &'static str> {
    let value = char::from(digit).to_digit(16).ok_or("\\x needs two hexadecimal digits")?;
    Ok(value as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn untidy_files_are_read() {
        let text = b"\xEF\xBB\xBF# comment\r\n\r\n  kw@2 = \"a b\"  \r\n\"\\x00\\\\\\\"\xFF\"";
        assert_eq!(parse(text).unwrap(), [&b"a b"[..], b"\0\\\"\xFF"]);
    }

    #[test]
    fn a_bad_line_is_named_by_number() {
        for bad in ["word", "\"open", "\"", "\"\\x4\"", "\"\\xZZ\"", "\"\\q\"", "\"a\\\""] {
            assert_eq!(parse(format!("\"ok\"\n\n{bad}\n").as_bytes()).unwrap_err().0, 3, "{bad}");
        }
    }

    #[test]
    fn a_damaged_compiled_dictionary_yields_its_whole_words() {
        let mut dictionary = Dictionary::default();
        dictionary.add_compiled(b"\x02ab\x00\x02ab\x01c\x09d");
        assert_eq!(dictionary.compiled, [&b"ab"[..], b"c"]);
    }
}
