//! `@file` arguments.

use crate::memory_file;
use anyhow::{Context, Result};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// Past this depth a file must include itself, which clang will report.
const DEEPEST: usize = 16;
/// Well below the least room that Linux gives a command line.
const LONGEST_COMMAND: usize = 100_000;

/// As for clang, an argument that names no readable file stays as it is.
pub fn expand(arguments: Vec<OsString>) -> Vec<OsString> {
    (0..DEEPEST).fold(arguments, |arguments, _| {
        let read = |argument: &OsString| {
            std::fs::read(OsStr::from_bytes(argument.as_bytes().strip_prefix(b"@")?)).ok()
        };
        arguments
            .into_iter()
            .flat_map(|argument| {
                read(&argument).map_or_else(|| vec![argument], |text| split(&text))
            })
            .collect()
    })
}

/// GNU's rules, which are not the shell's: a backslash escapes inside both kinds of quotes, and
/// nothing starts a comment.
fn split(text: &[u8]) -> Vec<OsString> {
    let (mut words, mut word, mut quote) = (Vec::new(), Vec::new(), None);
    let mut bytes = text.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(text).iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => word.push(bytes.next().unwrap_or(byte)),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => quote = Some(byte),
            _ if byte.is_ascii_whitespace() && quote.is_none() => {
                words.push(std::mem::take(&mut word))
            }
            _ => word.push(byte),
        }
    }
    words.push(word);
    words.into_iter().filter(|word| !word.is_empty()).map(OsString::from_vec).collect()
}

/// Puts a very long command line back into a file.
pub fn shorten(arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    if arguments.iter().map(|argument| argument.len() + 9).sum::<usize>() <= LONGEST_COMMAND {
        return Ok(arguments);
    }
    Ok(vec![holding(&arguments)?])
}

/// The argument that stands for all of these.
pub fn holding(arguments: &[OsString]) -> Result<OsString> {
    let mut text = Vec::new();
    for argument in arguments {
        text.extend(argument.as_bytes().iter().flat_map(|&byte| [b'\\', byte]));
        text.push(b'\n');
    }
    let path = memory_file::with(&text).context("cannot write a response file")?;
    Ok(format!("@{path}").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_split_as_clang_splits_them() {
        let words = split("\u{FEFF}-c 'a b.c'\r\n-DX=\\\"y\\\" \"it's\" #z".as_bytes());
        assert_eq!(words, ["-c", "a b.c", "-DX=\"y\"", "it's", "#z"]);
    }

    #[test]
    fn a_long_command_survives_the_trip_through_a_file() {
        let arguments: Vec<OsString> =
            (0..20_000).map(|index| format!("a \"{index}\\.o").into()).collect();
        let short = shorten(arguments.clone()).unwrap();
        assert_eq!(short.len(), 1);
        assert_eq!(expand(short), arguments);
    }
}
