//! Words to put into inputs: the user's, the compiler's, and those seen in comparisons.

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use libafl_bolts::rands::Rand;
use memrezz_target::inputs;
use memrezz_target::terminal::{counted, shown, warn};
use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

const MAX_BYTES: usize = 1 << 24;
const MAX_WORD_BYTES: usize = 4096;
/// Comparisons also see data, of which there is no end.
const MAX_OBSERVED_WORDS: usize = 1024;
const ADVICE: &str = "write each word as \"text\" or name=\"te\\x78t\"";

#[derive(Clone, Default)]
pub struct Dictionary {
    given: Vec<Vec<u8>>,
    compiled: Vec<Vec<u8>>,
    observed: Vec<Vec<u8>>,
    /// From the tables of a lexer.
    learned: Vec<Vec<u8>>,
    known: HashSet<Vec<u8>>,
}

impl Dictionary {
    /// Adds a dictionary file, or a folder with one word in each file.
    pub fn load(&mut self, path: &Path) -> Result<()> {
        let words = if path.is_dir() { read_folder(path) } else { read_file(path) }?;
        if words.iter().all(Vec::is_empty) {
            warn(&format!("the dictionary {} gives no word", shown(path)));
        }
        self.given.extend(words.into_iter().filter(|word| !word.is_empty()));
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

    /// Returns whether the word was new.
    pub fn add_learned(&mut self, word: &[u8]) -> bool {
        let is_new = !self.learned.iter().any(|known| known == word);
        self.learned.extend(is_new.then(|| word.to_vec()));
        is_new
    }

    pub fn given_len(&self) -> usize {
        self.given.len()
    }

    pub fn len(&self) -> usize {
        self.given.len() + self.compiled.len() + self.observed.len() + self.learned.len()
    }

    /// Each source is as likely as the others, so a few given words are not lost among many.
    pub fn pick(&self, rand: &mut impl Rand) -> Option<&[u8]> {
        let sources = [&self.given, &self.compiled, &self.observed, &self.learned];
        let mut filled = sources.into_iter().filter(|words| !words.is_empty());
        let words = filled.nth(rand.below_or_zero(filled.clone().count()))?;
        rand.choose(words).map(Vec::as_slice)
    }
}

fn read_folder(folder: &Path) -> Result<Vec<Vec<u8>>> {
    let files = inputs::list(folder).with_context(|| cannot_read(folder))?.files;
    if let Some((len, largest)) = files.last() {
        ensure!(
            *len <= MAX_WORD_BYTES as u64,
            "the word in {} is over {MAX_WORD_BYTES} bytes long; shorten it, or if it lists words, \
             give -x that file",
            largest.display()
        );
    }
    check_size(folder, files.iter().map(|&(len, _)| len as usize).sum())?;
    let read = |file: &Path| inputs::read(file, MAX_WORD_BYTES).with_context(|| cannot_read(file));
    files.iter().map(|(_, file)| read(file)).collect()
}

/// As in AFL++, `FILE@N` leaves out the words whose level is above N.
fn read_file(path: &Path) -> Result<Vec<Vec<u8>>> {
    let with_level = path.to_str().filter(|_| !path.exists()).and_then(|text| {
        let (file, level) = text.rsplit_once('@')?;
        Some((Path::new(file), level.parse().ok()?))
    });
    let (path, most_level) = with_level.unwrap_or((path, u32::MAX));
    let bytes = inputs::read(path, MAX_BYTES + 1).with_context(|| cannot_read(path))?;
    check_size(path, bytes.len())?;
    let Parsed { words, faults } = parse(&decoded(&bytes)?, most_level);
    // Some of AFL++'s own dictionaries have a faulty line, which it passes over.
    if let Some((line, fault)) = faults.first() {
        let problem = format!("{}, line {line}: {fault}; {ADVICE}", shown(path));
        ensure!(!words.is_empty(), problem);
        warn(&format!("{problem}. Left out: {}", counted(faults.len(), "faulty line")));
    }
    Ok(words)
}

/// Without a byte order mark, the bytes stay as they are.
fn decoded(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
        .read_to_end(&mut text)?;
    Ok(text)
}

fn check_size(path: &Path, bytes: usize) -> Result<()> {
    let (shown, most) = (path.display(), MAX_BYTES >> 20);
    ensure!(bytes <= MAX_BYTES, "the dictionary {shown} is over {most} MiB; shorten it");
    Ok(())
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read the dictionary {}; check the path after -x", path.display())
}

#[derive(Debug, Default, PartialEq)]
struct Parsed {
    words: Vec<Vec<u8>>,
    /// The number of each line that gives no word, and what is wrong there.
    faults: Vec<(usize, &'static str)>,
}

fn parse(text: &[u8], most_level: u32) -> Parsed {
    let lines = text.split(|&byte| byte == b'\n').zip(1..).flat_map(|(line, number)| {
        line.split(|&byte| byte == b'\r').map(move |part| (part.trim_ascii(), number))
    });
    let lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with(b"#"));
    // AFL++ ships one such list, `ruby.dict`.
    let is_bare = |line: &[u8]| line.iter().all(|&byte| byte.is_ascii_graphic() && byte != b'"');
    let is_bare_list = lines.clone().all(|(line, _)| is_bare(line));
    let mut parsed = Parsed::default();
    for (line, number) in lines.filter(|(line, _)| is_bare_list || level(line) <= most_level) {
        match if is_bare_list { Ok(line.to_vec()) } else { parse_line(line) } {
            Ok(word) if word.len() <= MAX_WORD_BYTES => parsed.words.push(word),
            Ok(_) => parsed.faults.push((number, "the word is over 4096 bytes long")),
            Err(fault) => parsed.faults.push((number, fault)),
        }
    }
    parsed
}

/// The N of `name@N="text"`, or 0.
fn level(line: &[u8]) -> u32 {
    let name = line.iter().take_while(|&&byte| byte != b'"');
    let rest = name.skip_while(|&&byte| byte != b'@').skip(1);
    let digits = rest.map_while(|&byte| char::from(byte).to_digit(10));
    digits.fold(0, |level, digit| level.saturating_mul(10).saturating_add(digit))
}

fn parse_line(line: &[u8]) -> Result<Vec<u8>, &'static str> {
    if line.contains(&0) {
        return Err("it holds a zero byte, as UTF-16 does (save the file as UTF-8)");
    }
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
    Ok(word)
}

fn hex_digit(digit: u8) -> Result<u8, &'static str> {
    let value = char::from(digit).to_digit(16).ok_or("\\x needs two hexadecimal digits")?;
    Ok(value as u8)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn untidy_files_are_read() {
        let text = b"\xEF\xBB\xBF# comment\r\n\r\n  kw@2 = \"a b\"  \r\n\"\\x00\\\\\\\"\xFF\"";
        assert_eq!(parse(&decoded(text).unwrap(), 2).words, [&b"a b"[..], b"\0\\\"\xFF"]);
        assert_eq!(parse(b"\"a\"\r\"b\"\r", 0).words, [b"a", b"b"]);
    }

    #[test]
    fn utf16_is_read_if_it_is_marked_and_named_if_not() {
        let text: Vec<u8> = "\u{feff}\"é\"\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(parse(&decoded(&text).unwrap(), 0).words, ["é".as_bytes()]);
        let unmarked = parse(&decoded(&text[2..]).unwrap(), 0);
        assert!(unmarked.words.is_empty() && unmarked.faults[0].1.contains("UTF-16"));
    }

    #[test]
    fn a_file_without_quotes_or_spaces_lists_bare_words() {
        assert_eq!(parse(b"# names\n!=\nempty?\n-@1\n", 0).words, [&b"!="[..], b"empty?", b"-@1"]);
        assert_eq!(parse(b"word\nsome prose\n", 0).faults.len(), 2);
        assert_eq!(parse("name=“word”".as_bytes(), 0).faults.len(), 1);
    }

    #[test]
    fn a_bad_line_is_left_out_and_named_by_number() {
        for bad in ["word", "\"open", "\"", "\"\\x4\"", "\"\\xZZ\"", "\"\\q\"", "\"a\\\""] {
            let Parsed { words, faults } = parse(format!("\"a\"\n\n{bad}\n\"b\"").as_bytes(), 0);
            assert_eq!(words, [b"a", b"b"], "{bad}");
            assert!(matches!(faults[..], [(3, _)]), "{bad}");
        }
    }

    #[test]
    fn a_damaged_compiled_dictionary_yields_its_whole_words() {
        let mut dictionary = Dictionary::default();
        dictionary.add_compiled(b"\x02ab\x00\x02ab\x01c\x09d");
        assert_eq!(dictionary.compiled, [&b"ab"[..], b"c"]);
    }

    #[test]
    fn a_word_is_learned_once() {
        let mut dictionary = Dictionary::default();
        let news = [b"if", b"do", b"if"].map(|word| dictionary.add_learned(word));
        assert_eq!((news, dictionary.len()), ([true, true, false], 2));
    }

    #[test]
    fn a_level_after_the_path_leaves_out_higher_ones_and_no_word_is_empty() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("d"), "\"@9\"\n\"\"\na@1=\"a\"\nb@10=\"b\"").unwrap();
        let count = |name| {
            let mut dictionary = Dictionary::default();
            dictionary.load(&folder.path().join(name)).unwrap();
            dictionary.len()
        };
        assert_eq!(["d@0", "d@9", "d"].map(count), [1, 2, 3]);
    }

    fn line_of(word: &[u8]) -> String {
        let escape = |&byte: &u8| match byte {
            b'"' | b'\\' => format!("\\{}", char::from(byte)),
            b' '..=b'~' => char::from(byte).to_string(),
            _ => format!("\\x{byte:02X}"),
        };
        format!("\"{}\"", word.iter().map(escape).collect::<String>())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_words_read_back(
            words in vec(vec(any::<u8>(), 0..20), 0..8),
            before in " {0,2}([a-z_]{1,4}(@[0-9])? ?= ?)?",
            after in " {0,2}\r?\n(#[ -~]{0,8}\n)?",
        ) {
            let lines = words.iter().map(|word| format!("{before}{}{after}", line_of(word)));
            prop_assert_eq!(parse(lines.collect::<String>().as_bytes(), 9), Parsed { words, faults: Vec::new() });
        }

        #[test]
        fn any_text_is_read_but_for_its_faulty_lines(text in r#"("?[\\x4fn"@=#é ]{0,6}"?\n){0,4}"#) {
            let Parsed { words, faults } = parse(text.as_bytes(), 4);
            prop_assert!(words.concat().len() <= text.len());
            for (number, _) in faults {
                prop_assert!(parse_line(text.lines().nth(number - 1).unwrap().trim().as_bytes()).is_err());
            }
        }
    }
}
