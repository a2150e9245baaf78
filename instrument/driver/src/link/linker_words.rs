//! The words of a command line that clang hands to the linker.

use crate::request::Request;
use crate::response_files;
use anyhow::Result;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The linker's options whose values matter here.
const TAKE_A_VALUE: &[&str] =
    &["version-script", "retain-symbols-file", "dependency-file", "script", "output", "o", "T"];

pub enum Word<'a> {
    /// The value of one of [`TAKE_A_VALUE`], however it is spelled.
    Value(&'static str, &'a OsStr),
    Option(&'a OsStr),
    /// An input, or the value of another option.
    Other(&'a OsStr),
}

/// Visits the words in order. If `visit` returns a text, that replaces the word's.
pub fn rewrite(
    request: &mut Request,
    visit: impl FnMut(Word) -> Result<Option<OsString>>,
) -> Result<()> {
    let (mut reader, mut is_announced) = (Reader { visit, waiting: None }, false);
    for (index, argument) in request.arguments.iter_mut().enumerate() {
        let is_word = std::mem::replace(&mut is_announced, argument == "-Xlinker")
            || request.linker_files.binary_search(&index).is_ok()
            || argument.as_bytes().starts_with(b"-T");
        if is_word || reader.waiting == Some("T") && !argument.as_bytes().starts_with(b"-") {
            *argument = reader.word(argument)?;
        } else if let Some(words) = argument.as_bytes().strip_prefix(b"-Wl,") {
            let words = words.split(|&byte| byte == b',').map(OsStr::from_bytes);
            let words: Vec<_> = words.map(|word| reader.word(word)).collect::<Result<_>>()?;
            *argument = OsString::from_iter(["-Wl,".into(), words.join(OsStr::new(","))]);
        }
    }
    Ok(())
}

struct Reader<F> {
    visit: F,
    /// The option whose value is the next word.
    waiting: Option<&'static str>,
}

impl<F: FnMut(Word) -> Result<Option<OsString>>> Reader<F> {
    fn word(&mut self, word: &OsStr) -> Result<OsString> {
        let words = response_files::expand(vec![word.to_owned()]);
        let new: Vec<_> = words.iter().map(|word| self.plain_word(word)).collect::<Result<_>>()?;
        match &new[..] {
            _ if new == words => Ok(word.to_owned()),
            [only] if words == [word] => Ok(only.clone()),
            _ => response_files::holding(&new),
        }
    }

    fn plain_word(&mut self, word: &OsStr) -> Result<OsString> {
        let bytes = word.as_bytes();
        let (option, value) = match self.waiting.take() {
            Some(option) => (Some(option), Some(bytes)),
            None => split(bytes),
        };
        let text = OsStr::from_bytes(value.unwrap_or(bytes));
        let replacement = match (option, value) {
            (Some(option), Some(_)) => (self.visit)(Word::Value(option, text))?,
            (Some(_), None) => {
                self.waiting = option;
                None
            }
            (None, _) if bytes.starts_with(b"-") => (self.visit)(Word::Option(word))?,
            (None, _) => (self.visit)(Word::Other(word))?,
        };
        let lead = OsStr::from_bytes(&bytes[..bytes.len() - text.len()]);
        Ok(replacement.map_or_else(|| word.into(), |text| OsString::from_iter([lead, &text])))
    }
}

/// Which of [`TAKE_A_VALUE`] a word is, and the value if it holds that too.
fn split(word: &[u8]) -> (Option<&'static str>, Option<&[u8]>) {
    let name = word.strip_prefix(b"--").or(word.strip_prefix(b"-")).unwrap_or_default();
    let matching =
        TAKE_A_VALUE.iter().find_map(|&option| match name.strip_prefix(option.as_bytes())? {
            [] => Some((Some(option), None)),
            [b'=', value @ ..] => Some((Some(option), Some(value))),
            value => (option == "T").then_some((Some(option), Some(value))),
        });
    matching.unwrap_or_default()
}

/// Options that go straight to the linker, unread by clang.
#[derive(Debug, Default, PartialEq)]
pub struct Options {
    pub output: Option<PathBuf>,
    pub dependency_file: Option<PathBuf>,
    /// A library's calls reach its own functions, whatever the program defines.
    pub binds_symbolically: bool,
}

impl Options {
    pub fn of(request: &Request) -> Result<Self> {
        let mut options = Self::default();
        rewrite(&mut request.clone(), |word| {
            match word {
                Word::Value("o" | "output", path) => options.output = Some(path.into()),
                Word::Value("dependency-file", path) => options.dependency_file = Some(path.into()),
                Word::Option(option) if option == "-Bno-symbolic" => {
                    options.binds_symbolically = false
                }
                Word::Option(option) => {
                    options.binds_symbolically |= option.as_bytes().starts_with(b"-Bsymbolic")
                }
                _ => {}
            }
            Ok(None)
        })?;
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Request {
        Request::read(line.split(' ').map(OsString::from).collect()).unwrap()
    }

    #[test]
    fn every_spelling_of_a_value_is_found() {
        for line in [
            "-Wl,-s,--version-script=PATH,-O1 a.o",
            "-Wl,-version-script,PATH -Wl,a.o",
            "-Wl,--version-script -Wl,PATH",
            "-Wl,--version-script PATH",
            "-Xlinker --version-script -Xlinker PATH",
            "-Xlinker --version-script=PATH -o a",
            "-T PATH a.c",
            "-TPATH -Wl,--script=PATH,-T,PATH",
        ] {
            let mut request = read(line);
            let bracket = |word: Word| match word {
                Word::Value(_, path) => Ok(Some(format!("[{}]", path.display()).into())),
                _ => Ok(None),
            };
            rewrite(&mut request, bracket).unwrap();
            assert_eq!(request.arguments, read(&line.replace("PATH", "[PATH]")).arguments);
        }
    }
}
