//! Lines and columns of a file, as GitHub's code scanning counts them.

use std::fs;
use std::iter::repeat;
use std::path::Path;

pub const COLUMN_KIND: &str = "utf16CodeUnits";

/// A line's hash covers this many characters from its start, into the lines after it.
const HASHED_UNITS: usize = 100;
const HASH_BASE: u64 = 37;
const END_OF_FILE: u16 = u16::MAX;

pub struct Lines(Vec<Vec<u8>>);

impl Lines {
    /// The path comes from what the target printed, so it may be a pipe or a device.
    pub fn read(file: &Path) -> Option<Self> {
        file.is_file().then(|| fs::read(file).ok())?.map(|bytes| Self::new(&bytes))
    }

    /// For clang and GitHub alike, a line ends in LF, CR LF or CR.
    fn new(bytes: &[u8]) -> Self {
        let lines = bytes.split_inclusive(|&byte| byte == b'\n').flat_map(|line| {
            let text = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
            text.split(|&byte| byte == b'\r')
        });
        let empty_last = (bytes.is_empty() || bytes.ends_with(b"\n")).then_some(&[][..]);
        Self(lines.chain(empty_last).map(<[u8]>::to_vec).collect())
    }

    /// Compilers count columns in bytes, those of a byte order mark included.
    pub fn column(&self, line: u32, byte_column: u32) -> Option<usize> {
        let text = self.0.get((line as usize).checked_sub(1)?)?;
        let before = String::from_utf8_lossy(text.get(..byte_column.saturating_sub(1) as usize)?);
        Some(before.trim_start_matches('\u{feff}').encode_utf16().count() + 1)
    }

    /// SARIF's `primaryLocationLineHash`: the line's hash, and its rank among the lines with that
    /// hash. Another value than GitHub's own would make its upload action warn.
    pub fn fingerprint(&self, line: u32) -> Option<String> {
        let index = (line as usize).checked_sub(1).filter(|&index| index < self.0.len())?;
        let (mut units, mut starts) = (Vec::new(), Vec::new());
        for text in &self.0 {
            starts.push(units.len());
            units.extend(String::from_utf8_lossy(text).replace([' ', '\t'], "").encode_utf16());
            units.push(u16::from(b'\n'));
        }
        *units.last_mut()? = END_OF_FILE;
        let hash_from = |start: usize| {
            let window = units[start..].iter().copied().chain(repeat(0)).take(HASHED_UNITS);
            window.fold(0u64, |hash, unit| hash.wrapping_mul(HASH_BASE).wrapping_add(unit.into()))
        };
        let hash = hash_from(starts[index]);
        let rank = starts[..=index].iter().filter(|&&start| hash_from(start) == hash).count();
        Some(format!("{hash:x}:{rank}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint(text: &str, line: u32) -> Option<String> {
        Lines::new(text.as_bytes()).fingerprint(line)
    }

    #[test]
    fn fingerprints_are_those_of_github() {
        assert_eq!(fingerprint("", 1).unwrap(), "c129715d7a2bc9a3:1");
        assert_eq!(fingerprint("a\nb\nc\nd", 1).unwrap(), "271789c17abda88f:1");
        assert_eq!(fingerprint("a\nb\nc\nd", 3).unwrap(), "180aee12dab6264:1");
        assert_eq!(fingerprint("a\n", 2), fingerprint("", 1));
        assert_eq!(fingerprint("a\n", 3), None);
    }

    #[test]
    fn blanks_and_line_ends_do_not_change_a_fingerprint() {
        for text in ["\ta \r\nb\r\n c\r\n", "a\rb\rc\r", "a\r\nb\rc\n"] {
            for line in 1..=5 {
                assert_eq!(fingerprint(text, line), fingerprint("a\nb\nc\n", line), "{text:?}");
            }
        }
    }

    #[test]
    fn equal_lines_are_numbered() {
        let text = "*next++ = 0;\n".repeat(20);
        assert_eq!(fingerprint(&text, 3), fingerprint(&text, 1).map(|it| it.replace(":1", ":3")));
    }

    #[test]
    fn columns_count_utf16_code_units() {
        let lines = Lines::new("\u{feff}a = b;\n/* é😀 */ c;\n".as_bytes());
        assert_eq!(lines.column(1, 8), Some(5));
        assert_eq!(lines.column(2, 14), Some(11));
        assert_eq!(lines.column(2, 0), Some(1));
        assert_eq!(lines.column(2, 99), None);
    }
}
