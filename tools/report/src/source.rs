//! Lines of the target's source.

use std::fs;
use std::path::Path;

/// Paths come from what the target printed, and a page gets passed on. So only source is quoted.
const EXTENSIONS: [&str; 18] = [
    "c", "cc", "cp", "cpp", "cxx", "c++", "h", "hh", "hpp", "hxx", "inc", "inl", "ipp", "tcc",
    "def", "l", "y", "rl",
];
const MAX_LINE_CHARS: usize = 200;

/// `line` and up to `context` lines on each side, with their numbers. There are none if the file
/// is gone, or has become too short.
pub fn excerpt(file: &str, line: u32, context: u32) -> Vec<(u32, String)> {
    let is_source = |path: &Path| {
        let extension = path.extension().unwrap_or_default();
        path.is_file() && EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    let path = Path::new(file).canonicalize().ok().filter(|path| is_source(path));
    let bytes = path.and_then(|path| fs::read(path).ok()).unwrap_or_default();
    let lines: Vec<(u32, String)> = (1u32..)
        .zip(String::from_utf8_lossy(&bytes).lines())
        .filter(|(number, _)| number.abs_diff(line) <= context)
        .map(|(number, text)| (number, text.chars().take(MAX_LINE_CHARS).collect()))
        .collect();
    if lines.iter().any(|(number, _)| *number == line) { lines } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_that_exist_in_a_source_file_are_quoted() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name).display().to_string();
        fs::write(path("a.c"), "one\ntwo\nthree\n").unwrap();
        fs::write(path("notes.txt"), "private\n").unwrap();
        assert_eq!(excerpt(&path("a.c"), 1, 1), [(1, "one".into()), (2, "two".into())]);
        assert_eq!(excerpt(&path("a.c"), 4, 1), []);
        assert_eq!(excerpt(&path("notes.txt"), 1, 1), []);
    }
}
