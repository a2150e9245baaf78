//! A program's version script with `local: *;` would hide the runtime. Libraries would then miss
//! it, and the C library would allocate from a heap of its own.
//!
//! No flag overrides such a script, and GNU ld takes no second one. So the linker gets a copy.

use crate::memory_file;
use anyhow::{Context, Result};
use std::ffi::OsString;

/// Takes the place of `*`, since a list may not be empty.
const MATCHES_NOTHING: &str = "memrezz_hides_nothing*";

pub fn keep_runtime_visible(arguments: &mut [OsString]) -> Result<()> {
    replace_paths(arguments, |path| {
        // The linker has the better message for a file that cannot be read.
        let Ok(script) = std::fs::read_to_string(path) else { return Ok(path.to_owned()) };
        let copy = without_catch_all(&script);
        if copy == script {
            return Ok(path.to_owned());
        }
        memory_file::with(copy.as_bytes()).with_context(|| format!("cannot copy {path}"))
    })
}

fn replace_paths(
    arguments: &mut [OsString],
    replace: impl Fn(&str) -> Result<String>,
) -> Result<()> {
    let is_option = |word: &str| matches!(word, "--version-script" | "-version-script");
    let mut path_is_next = false;
    let mut linker_word = |word: &str| {
        let is_path = std::mem::replace(&mut path_is_next, is_option(word));
        match word.split_once('=') {
            _ if is_path => replace(word),
            Some((option, path)) if is_option(option) => Ok(format!("{option}={}", replace(path)?)),
            _ => Ok(word.to_owned()),
        }
    };
    let mut is_for_linker = false;
    for argument in arguments {
        let was_announced = std::mem::replace(&mut is_for_linker, argument == "-Xlinker");
        let Some(text) = argument.to_str() else { continue };
        if was_announced {
            *argument = linker_word(text)?.into();
        } else if let Some(words) = text.strip_prefix("-Wl,") {
            let words: Vec<_> = words.split(',').map(&mut linker_word).collect::<Result<_>>()?;
            *argument = format!("-Wl,{}", words.join(",")).into();
        }
    }
    Ok(())
}

fn without_catch_all(script: &str) -> String {
    let mut is_local = false;
    let rewrite = |statement: &str| {
        let body = statement.trim_end_matches([':', ';']).trim_end();
        let last_word = body.rsplit(|c: char| c.is_whitespace() || "{/".contains(c)).next();
        match last_word {
            Some(label @ ("local" | "global")) if statement.ends_with(':') => {
                is_local = label == "local"
            }
            Some("*") if is_local && statement.ends_with(';') => {
                return format!("{}{MATCHES_NOTHING};", &body[..body.len() - 1]);
            }
            _ => is_local &= !statement.contains('}'),
        }
        statement.to_owned()
    };
    script.split_inclusive([':', ';']).map(rewrite).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_catch_all_is_taken_out() {
        assert_eq!(
            without_catch_all("V1 { global: a*; /* x */ local : b*; * ; }; V2 { *; };"),
            "V1 { global: a*; /* x */ local : b*; memrezz_hides_nothing*; }; V2 { *; };"
        );
        assert_eq!(without_catch_all("{local:*;};"), "{local:memrezz_hides_nothing*;};");
        assert_eq!(without_catch_all("{ global: *; };"), "{ global: *; };");
    }

    #[test]
    fn every_spelling_of_the_option_is_found() {
        for line in [
            "-Wl,-s,--version-script=PATH,-O1 a.o",
            "-Wl,-version-script,PATH -Wl,a.o",
            "-Wl,--version-script -Wl,PATH",
            "-Xlinker --version-script -Xlinker PATH",
            "-Xlinker --version-script=PATH",
        ] {
            let words = |line: &str| line.split(' ').map(OsString::from).collect::<Vec<_>>();
            let mut arguments = words(line);
            replace_paths(&mut arguments, |path| Ok(format!("[{path}]"))).unwrap();
            assert_eq!(arguments, words(&line.replace("PATH", "[PATH]")));
        }
    }
}
