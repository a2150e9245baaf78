//! A file of suppressions. Each line is a kind, a colon, and a pattern.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use memrezz_abi::deep::Check;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Deep(Check),
    Leak,
    /// An error in a library function: by its name, by a function above it, or by such a one's file.
    CallNamed,
    CallViaFunction,
    CallViaLibrary,
    TwoDefinitions,
}

const SANITIZERS_KINDS: [(&str, Kind); 5] = [
    ("leak", Kind::Leak),
    ("interceptor_name", Kind::CallNamed),
    ("interceptor_via_fun", Kind::CallViaFunction),
    ("interceptor_via_lib", Kind::CallViaLibrary),
    ("odr_violation", Kind::TwoDefinitions),
];

impl Kind {
    pub fn names() -> impl Iterator<Item = &'static str> {
        Check::NAMES.iter().copied().chain(SANITIZERS_KINDS.iter().map(|it| it.0))
    }

    fn named(name: &str) -> Option<Self> {
        let sanitizers = || SANITIZERS_KINDS.iter().find(|it| it.0 == name).map(|it| it.1);
        Check::from_name(name).map(Self::Deep).or_else(sanitizers)
    }
}

#[derive(Debug, PartialEq)]
pub struct Rule {
    pub kind: Kind,
    pattern: String,
}

impl Rule {
    /// A sanitizer's pattern may match any part of a name, unless it has `^` or `$`.
    fn new(kind: Kind, pattern: &str) -> Self {
        if let Kind::Deep(_) = kind {
            return Self { kind, pattern: pattern.trim_start_matches("./").into() };
        }
        let (start, rest) = pattern.strip_prefix('^').map_or(("*", pattern), |rest| ("", rest));
        let (rest, end) = rest.strip_suffix('$').map_or((rest, "*"), |rest| (rest, ""));
        Self { kind, pattern: format!("{start}{rest}{end}") }
    }

    pub fn matches(&self, name: &str) -> bool {
        matches(&self.pattern, name)
    }

    /// A function goes with or without its parameters, and a file by any end of its path.
    pub fn names(&self, function: Option<&str>, source: Option<&str>) -> bool {
        let functions = function
            .into_iter()
            .flat_map(|name| name.match_indices('(').map(|(at, _)| &name[..at]).chain([name]));
        let path = source.map(|it| it.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':'));
        let files = path
            .into_iter()
            .flat_map(|path| path.match_indices('/').map(|(at, _)| &path[at + 1..]).chain([path]));
        functions.chain(files).any(|name| self.matches(name))
    }
}

/// The error is a line and its number.
pub fn parse(text: &str) -> Result<Vec<Rule>, (usize, &str)> {
    let lines =
        (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|it| it.split('\r')));
    let lines = lines.map(|(number, line)| (number, line.split('#').next().unwrap_or(line).trim()));
    let rule = |(number, line): (usize, _)| {
        let (kind, pattern) = str::split_once(line, ':').ok_or((number, line))?;
        let kind = Kind::named(kind.trim()).filter(|_| !pattern.trim().is_empty());
        Ok(Rule::new(kind.ok_or((number, line))?, pattern.trim()))
    };
    lines.filter(|(_, line)| !line.is_empty()).map(rule).collect()
}

/// `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let rest = rest.trim_start_matches('*');
    name.strip_prefix(start).is_some_and(|name| {
        (0..=name.len()).filter_map(|skipped| name.get(skipped..)).any(|end| matches(rest, end))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved_and_a_wrong_line_is_named() {
        let rules = parse("\u{feff}# Known\r\n\r\n bounds : a::b # why\rleak:c.c").unwrap();
        let bounds = Rule::new(Kind::Deep(Check::Bounds), "a::b");
        assert_eq!(rules, [bounds, Rule::new(Kind::Leak, "c.c")]);
        assert_eq!(parse("return:a\nbound:b"), Err((2, "bound:b")));
        assert_eq!(parse("uninit:"), Err((1, "uninit:")));
    }

    #[test]
    fn a_pattern_names_a_whole_function_or_the_end_of_a_path() {
        let is_named = |pattern| {
            let rule = Rule::new(Kind::Deep(Check::Bounds), pattern);
            rule.names(Some("io::read(char*)"), Some("/src/lib/io.cc:4:2"))
        };
        let whole = ["io::read", "io::read(char*)", "io::*", "io.cc", "./lib/io.cc", "lib/*"];
        assert_eq!(whole.map(is_named), [true; 6]);
        assert_eq!(["read", "io::rea", "o.cc", "src/io.cc"].map(is_named), [false; 4]);
    }

    #[test]
    fn a_sanitizers_pattern_matches_any_part_unless_it_is_anchored() {
        let matches = |pattern| Rule::new(Kind::Leak, pattern).matches("make_object");
        assert_eq!(["_obj", "^make", "object$", "m*t"].map(matches), [true; 4]);
        assert_eq!(["^object", "make$", "other"].map(matches), [false; 3]);
    }
}
