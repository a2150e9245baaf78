//! A program's version script may hide the runtime, as `local: *;` does. Libraries would then miss
//! it, and the C library would allocate from a heap of its own.
//!
//! No flag overrides such a script, and GNU ld takes no second one. So the linker gets a copy that
//! names the runtime's symbols: a name wins over any pattern, and the rest keeps its meaning.

use super::linker_words::{self, Word};
use crate::memory_file;
use crate::request::Request;
use anyhow::{Context, Result};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Takes the place of a name, since a list may not be empty.
const MATCHES_NOTHING: &[u8] = b"memrezz_matches_nothing*";

pub struct Copy {
    pub original: OsString,
    pub path: String,
}

pub fn keep_visible(request: &mut Request, names: &[&str]) -> Result<Vec<Copy>> {
    let (mut copies, mut has_named) = (Vec::new(), false);
    linker_words::rewrite(request, |word| {
        // The linker has the better message for a file that cannot be read.
        let (original, text) = match word {
            Word::Value("version-script", path) => {
                (path, std::fs::read(path).ok().map(|text| edit(&text, 0, names, &mut has_named)))
            }
            // For lld, this list is a version script too.
            Word::Value("retain-symbols-file", path) => {
                let added = format!("\n{}\n", names.join("\n"));
                (path, std::fs::read(path).ok().map(|text| [text, added.into()].concat()))
            }
            Word::Value("T" | "script", path) | Word::Other(path) => {
                let edit = |text: Vec<u8>| {
                    Some(edit(&text, version_command(&text)?, names, &mut has_named))
                };
                (path, read_linker_script(path).and_then(edit))
            }
            _ => return Ok(None),
        };
        let Some(text) = text else { return Ok(None) };
        let path = memory_file::with(&text).with_context(|| format!("cannot copy {original:?}"))?;
        copies.push(Copy { original: original.into(), path: path.clone() });
        Ok(Some(path.into()))
    })?;
    Ok(copies)
}

/// A linker takes any input of unknown format for a script.
fn read_linker_script(path: &OsStr) -> Option<Vec<u8>> {
    let mut file = File::open(Path::new(path).is_file().then_some(path)?).ok()?;
    let mut text = vec![0; 4];
    file.read_exact(&mut text).ok()?;
    let is_known = [b"\x7FELF", b"!<ar", b"!<th", super::bitcode::MAGIC].contains(&&text[..]);
    (!is_known && file.read_to_end(&mut text).is_ok()).then_some(text)
}

/// Splits a script into words, marks, comments and blanks, which together are all of it.
fn tokens(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends_word = |byte: &u8| byte.is_ascii_whitespace() || b"{};:\"#".contains(byte);
    std::iter::from_fn(move || {
        let through = |skip: usize, end: &[u8]| {
            memchr::memmem::find(&text[skip..], end).map(|at| skip + at + end.len())
        };
        let length = match text {
            [] => return None,
            [b'/', b'*', ..] => through(2, b"*/"),
            [b'#', ..] => through(1, b"\n"),
            [b'"', ..] => through(1, b"\""),
            [first, ..] if ends_word(first) => Some(1),
            _ => (1..text.len()).find(|&at| ends_word(&text[at]) || text[at..].starts_with(b"/*")),
        };
        text.split_off(..length.unwrap_or(text.len()))
    })
}

fn has_meaning(token: &[u8]) -> bool {
    !token[0].is_ascii_whitespace() && token[0] != b'#' && !token.starts_with(b"/*")
}

/// How many tokens of a linker script come before the versions in its `VERSION { ... }`.
fn version_command(text: &[u8]) -> Option<usize> {
    let words: Vec<_> = tokens(text).enumerate().filter(|(_, token)| has_meaning(token)).collect();
    let pair = words.windows(2).find(|pair| pair[0].1 == b"VERSION" && pair[1].1 == b"{")?;
    Some(pair[1].0 + 1)
}

/// Moves `names` into the first of all versions, since a name may be in only one. The versions
/// begin after `skipped` tokens.
fn edit(text: &[u8], skipped: usize, names: &[&str], has_named: &mut bool) -> Vec<u8> {
    let mut tokens: Vec<_> = tokens(text).collect();
    let words: Vec<_> = (skipped..tokens.len()).filter(|&at| has_meaning(tokens[at])).collect();
    let mut depth = 0;
    for &at in &words {
        depth += i32::from(tokens[at] == b"{") - i32::from(tokens[at] == b"}");
        let name = String::from_utf8_lossy(tokens[at]);
        if depth < 0 {
            break;
        } else if depth > 0 && names.contains(&name.trim_matches('"')) {
            tokens[at] = MATCHES_NOTHING;
        }
    }
    let (list, labelled) = (format!(" {};", names.join("; ")), b" global:");
    let body = words.iter().position(|&at| tokens[at] == b"{").map(|brace| &words[brace..]);
    match body.filter(|_| !std::mem::replace(has_named, true)) {
        Some(&[_, label, colon, ..]) if tokens[label] == b"global" && tokens[colon] == b":" => {
            tokens.insert(colon + 1, list.as_bytes())
        }
        Some(&[brace, ..]) => _ = tokens.splice(brace + 1..brace + 1, [labelled, list.as_bytes()]),
        _ => {}
    }
    tokens.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str) -> String {
        let skipped = version_command(text.as_bytes()).unwrap_or(0);
        String::from_utf8(edit(text.as_bytes(), skipped, &["a", "b"], &mut false)).unwrap()
    }

    #[test]
    fn the_first_version_gets_the_names() {
        for (text, expected) in [
            ("{local:*;};", "{ global: a; b;local:*;};"),
            (
                "# {\nV1 { /* { */ global : c; }; V2 {*;};",
                "# {\nV1 { /* { */ global : a; b; c; }; V2 {*;};",
            ),
            ("V {};", "V { global: a; b;};"),
            (
                "X { a } VERSION { V { *; }; } Y { a }",
                "X { a } VERSION { V { global: a; b; *; }; } Y { a }",
            ),
        ] {
            assert_eq!(edited(text), expected);
        }
    }

    #[test]
    fn a_name_leaves_the_list_that_had_it() {
        assert_eq!(
            edited("{ local: a; ab; };"),
            "{ global: a; b; local: memrezz_matches_nothing*; ab; };"
        );
    }
}
