//! Parses the reports of MemRezz and ASan, which have one layout, and those of MSan, UBSan and
//! libFuzzer.

use memrezz_abi::deep::{Check, Checks, SILENCING_HINT};
use memrezz_abi::evidence::kind;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

const LAST_LINES: usize = 3;
pub(super) const LAST_WORDS_HEADING: &str = "Before it aborted, the target printed:";
const MAX_LINE_CHARS: usize = 500;
const UBSAN_HEADLINE: &str = ": runtime error: ";
const UBSAN_SUMMARY: &str = "SUMMARY: UndefinedBehaviorSanitizer: ";
/// The headlines whose kind is not their first word.
const PHRASES: [(&str, &str); 4] = [
    ("detected memory leaks", kind::LEAK),
    ("fuzz target exited", kind::EXIT),
    ("fuzz target overwrites", kind::OVERWRITTEN_INPUT),
    ("deadly signal", "deadly-signal"),
];

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Report {
    /// Such as `heap-buffer-overflow` or `SEGV`.
    pub kind: String,
    pub access: Option<Access>,
    /// The stack of the error itself, innermost first.
    pub frames: Vec<Frame>,
    /// The report as printed, and after an abort, what the target said before it.
    #[serde(skip)]
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Access {
    pub is_write: bool,
    pub size: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub module: Option<String>,
    pub offset: Option<u64>,
}

impl Report {
    /// Finds the last report in a target's stderr. An earlier one can only be text it echoed.
    pub fn parse(stderr: &str) -> Option<Self> {
        let lines: Vec<&str> = stderr.lines().collect();
        let usual = lines.iter().rposition(|line| headline(line).is_some());
        let first = usual.max(last_ubsan_headline(&lines))?;
        let (start, description) = headline(lines[first]).unwrap_or_default();
        let rest = &lines[first + 1..];
        let stack = rest.iter().map(|line| Frame::parse(line)).skip_while(Option::is_none);
        // The summary words some kinds better: `bad-free` for `attempting free on address`.
        let summary = rest.iter().find_map(|line| after_tool_name(line.strip_prefix("SUMMARY: ")?));
        let words = summary.unwrap_or(description).trim_start_matches("attempting ");
        let phrase = PHRASES.iter().find(|(phrase, _)| description.starts_with(phrase));
        let kind = phrase.map_or(words.split([' ', ':']).next()?, |(_, kind)| kind);
        let text = std::iter::once(&lines[first][start..]).chain(rest.iter().copied());
        let mut text: String = text.flat_map(|line| [line, "\n"]).collect();
        if kind == "ABRT" {
            text += &last_words(&lines[..first]);
        }
        Some(Self {
            kind: kind.to_owned(),
            access: rest.iter().find_map(|line| Access::parse(line)),
            frames: stack.map_while(|frame| frame).collect(),
            text,
        })
    }

    /// For a target that died without a word.
    pub fn of_signal(number: i32) -> Self {
        let name = Signal::try_from(number).map_or(format!("SIG{number}"), |name| name.to_string());
        let sentence = format!("the target was ended by {name}, and left no report");
        Self::of_kind(name.trim_start_matches("SIG"), &sentence)
    }

    /// For the status by which libFuzzer or a sanitizer tells of an error.
    pub(crate) fn of_status(status: i32) -> Self {
        let kind = match status {
            23 => kind::LEAK.to_owned(),
            70 => kind::TIMEOUT.to_owned(),
            71 => kind::OUT_OF_MEMORY.to_owned(),
            _ => format!("exit-status-{status}"),
        };
        let sentence = format!("the target exited with status {status}, which stands for an error");
        Self::of_kind(&kind, &sentence)
    }

    /// With no stack.
    pub fn of_kind(kind: &str, sentence: &str) -> Self {
        let text = format!("==0==ERROR: MemRezz: {kind}: {sentence}\n");
        Self { kind: kind.to_owned(), access: None, frames: Vec::new(), text }
    }

    /// The one that has found it, if a plain run cannot.
    pub fn deep_check(&self) -> Option<Check> {
        let line = self.text.lines().skip_while(|&line| line != SILENCING_HINT).nth(1)?;
        Check::from_name(line.split_once(':')?.0.trim())
    }

    /// What a run needs to repeat it.
    pub fn deep_checks(&self) -> Checks {
        self.deep_check().map_or(Checks::NONE, Checks::only)
    }

    /// For a report whose frames are bare: whether the first is a stand-in for a library function.
    pub fn is_in_library_call(&self) -> bool {
        self.frames.first().is_some_and(|frame| frame.function.is_some())
    }

    /// As opposed to one of clang's sanitizers.
    pub fn is_by_memrezz(&self) -> bool {
        self.text.lines().next().is_some_and(|line| line.contains("ERROR: MemRezz: "))
    }

    /// As opposed to a hang, or a run over the memory limit.
    pub fn is_crash(&self) -> bool {
        ![kind::TIMEOUT, kind::OUT_OF_MEMORY].contains(&self.kind.as_str())
    }
}

/// A failed assertion or an uncaught exception explains itself only there. They go after the
/// report, whose first line other tools expect to be the headline.
fn last_words(before_report: &[&str]) -> String {
    let is_rule = |line: &str| line.ends_with(":DEADLYSIGNAL") || line.bytes().all(|c| c == b'=');
    let lines: Vec<_> = before_report.iter().filter(|line| !is_rule(line)).collect();
    let quote = |line: &&&str| format!("> {line:.MAX_LINE_CHARS$}\n");
    let quoted: String =
        lines[lines.len().saturating_sub(LAST_LINES)..].iter().map(quote).collect();
    if quoted.is_empty() { quoted } else { format!("\n{LAST_WORDS_HEADING}\n{quoted}") }
}

/// Interpreters print such lines too, so UBSan's summary must follow.
fn last_ubsan_headline(lines: &[&str]) -> Option<usize> {
    let summary = lines.iter().rposition(|line| line.starts_with(UBSAN_SUMMARY))?;
    let is_start = |line: &&str| line.contains(UBSAN_HEADLINE) || headline(line).is_some();
    lines[..summary].iter().rposition(is_start)
}

/// Splits `==PID==ERROR: Tool: description` into where it starts and the description. The target's
/// own output may come before it on the line. MSan calls its errors warnings.
fn headline(line: &str) -> Option<(usize, &str)> {
    let of_libfuzzer = || line.rsplit_once("== ERROR: ");
    let warning = || line.rsplit_once("==WARNING: ");
    let of_msan = || warning().filter(|(_, after)| after.starts_with("MemorySanitizer: use-of-"));
    let (before, after) = line.rsplit_once("==ERROR: ").or_else(of_libfuzzer).or_else(of_msan)?;
    let start = before.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix("==")?.len();
    Some((start, after_tool_name(after)?))
}

fn after_tool_name(text: &str) -> Option<&str> {
    text.split_once(": ").map(|(_tool, rest)| rest)
}

impl Access {
    fn parse(line: &str) -> Option<Self> {
        let (verb, rest) = line.split_once(" of size ")?;
        let size = rest.split(' ').next()?.parse().ok()?;
        matches!(verb, "READ" | "WRITE").then_some(Self { is_write: verb == "WRITE", size })
    }
}

impl Frame {
    /// Its file and line.
    pub fn place(&self) -> Option<(&str, u32)> {
        self.file.as_deref().zip(self.line.filter(|&line| line > 0))
    }

    /// With debugging symbols, Debian's libc names its sources as `./stdlib/abort.c`.
    pub fn is_in_c_library(&self) -> bool {
        self.module.as_ref().is_some_and(|module| module.contains("/libc.so"))
            || self.file.as_ref().is_some_and(|file| !file.starts_with('/'))
    }

    /// Parses `#0 0x1 in function file:line:column`, with `(module+0x1)` in place of an unknown
    /// file, and without `in function` when that is unknown.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let (number, rest) = line.trim().strip_prefix('#')?.split_once(" 0x")?;
        number.parse::<u32>().ok()?;
        let rest = rest.trim_start_matches(|c: char| c.is_ascii_hexdigit());
        let rest = rest.split_once(" (BuildId: ").map_or(rest, |(before, _)| before);
        let function = |text: &str| text.trim().strip_prefix("in ").map(str::to_owned);

        if let Some((before, module, offset)) = split_module(rest) {
            let (module, offset) = (Some(module.to_owned()), Some(offset));
            return Some(Self { function: function(before), module, offset, ..Self::default() });
        }
        let (rest, last) = split_number(rest);
        let (rest, second_last) = split_number(rest);
        let (line, column) = if second_last.is_some() { (second_last, last) } else { (last, None) };
        let Some(gap) = gap_before_path(rest).or(rest.rfind(' ').filter(|_| line.is_some())) else {
            return Some(Self { function: function(rest), ..Self::default() });
        };
        let file = Some(rest[gap + 1..].to_owned());
        Some(Self { function: function(&rest[..gap]), file, line, column, ..Self::default() })
    }
}

/// Both a function's name and a path may hold spaces. A slash after one starts the path, unless it
/// divides, as in `operator /` and `decltype(a / b)`.
fn gap_before_path(text: &str) -> Option<usize> {
    let starts_path = |&gap: &usize| !text[gap + 2..].starts_with([' ', '(', '=', '<']);
    text.match_indices(" /").map(|(gap, _)| gap).find(starts_path)
}

fn split_module(text: &str) -> Option<(&str, &str, u64)> {
    let (rest, offset) = text.strip_suffix(')')?.rsplit_once("+0x")?;
    let (before, module) = rest.split_at(rest.find(" (/").or(rest.rfind(" ("))?);
    Some((before, &module[2..], u64::from_str_radix(offset, 16).ok()?))
}

fn split_number(text: &str) -> (&str, Option<u32>) {
    let split = text.rsplit_once(':').and_then(|(rest, last)| Some((rest, last.parse().ok()?)));
    split.map_or((text, None), |(rest, number)| (rest, Some(number)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terminal::printable;

    const STDERR: &str = "\
noise==77==ERROR: MemRezz: heap-buffer-overflow on address 0x10 at pc 0x1
WRITE of size 4 at 0x10 thread T0
    #0 0x51 in memcpy (/my build/app+0x2a)
    #1 0x52 in ns::f(int, char const*) const /my src/a.cpp:12:7
    #2 0x53 in main b.c:3
    #3 0x54  (/lib/libc.so.6+0x27249) (BuildId: 12ab)

allocated here:
    #0 0x55 in malloc (/my build/app+0x99)
SUMMARY: MemRezz: heap-buffer-overflow /my src/a.cpp:12 in ns::f
";

    #[test]
    fn a_report_yields_its_kind_access_and_first_stack() {
        let report = Report::parse(STDERR).unwrap();
        assert_eq!(report.kind, "heap-buffer-overflow");
        assert_eq!(report.access, Some(Access { is_write: true, size: 4 }));
        assert!(report.text.starts_with("==77==ERROR"));
        let [wrapper, method, main, libc] = &report.frames[..] else { panic!("{report:?}") };
        assert_eq!(wrapper.function.as_deref(), Some("memcpy"));
        assert_eq!((wrapper.module.as_deref(), wrapper.offset), (Some("/my build/app"), Some(42)));
        assert_eq!(method.function.as_deref(), Some("ns::f(int, char const*) const"));
        assert_eq!(method.file.as_deref(), Some("/my src/a.cpp"));
        assert_eq!((method.line, method.column), (Some(12), Some(7)));
        assert_eq!((main.file.as_deref(), main.line, main.column), (Some("b.c"), Some(3), None));
        assert_eq!((&libc.function, libc.module.as_deref()), (&None, Some("/lib/libc.so.6")));
    }

    #[test]
    fn a_division_in_a_functions_name_is_no_path() {
        for name in
            ["operator /", "Big::operator /(int) const", "operator/=", "f<decltype(a / b)>()"]
        {
            let frame = Frame::parse(&format!("#0 0x1 in {name} /my src/a.cpp:3:1")).unwrap();
            assert_eq!(
                (frame.function.as_deref(), frame.place()),
                (Some(name), Some(("/my src/a.cpp", 3)))
            );
            let frame = Frame::parse(&format!("#0 0x1 in {name} src/a.cpp:3")).unwrap();
            assert_eq!(
                (frame.function.as_deref(), frame.place()),
                (Some(name), Some(("src/a.cpp", 3)))
            );
        }
    }

    #[test]
    fn a_report_cut_anywhere_parses_once_its_headline_is_there() {
        let headline_end = STDERR.find("heap").unwrap();
        for end in 0..STDERR.len() {
            assert_eq!(Report::parse(&STDERR[..end]).is_some(), end >= headline_end);
        }
    }

    #[test]
    fn a_leak_is_one_kind_whatever_its_size() {
        let stderr = "==1==ERROR: LeakSanitizer: detected memory leaks\n\n    #0 0x1 in f a.c:1\n\n\
            SUMMARY: AddressSanitizer: 12 byte(s) leaked in 1 allocation(s).\n";
        let report = Report::parse(stderr).unwrap();
        assert_eq!((report.kind.as_str(), report.frames.len()), ("memory-leak", 1));
    }

    #[test]
    fn escape_sequences_are_defused() {
        assert_eq!(printable("a\x1b[2J\n"), "a\u{fffd}[2J\n");
    }

    #[test]
    fn msans_warning_is_a_report_whose_stack_is_that_of_the_use() {
        let stderr = "==1==WARNING: MemorySanitizer: use-of-uninitialized-value\n \
            #0 0x1 in use /a.c:6:1\n\n  Uninitialized value was created by\n #0 0x2 in make /a.c:2:1\n\n\
            SUMMARY: MemorySanitizer: use-of-uninitialized-value /a.c:6:1 in use\nExiting\n";
        let report = Report::parse(stderr).unwrap();
        assert_eq!(report.kind, "use-of-uninitialized-value");
        assert_eq!(report.frames.iter().map(|frame| frame.line).collect::<Vec<_>>(), [Some(6)]);
        assert_eq!(Report::parse("==1==WARNING: MemorySanitizer: failed to allocate\n"), None);
    }

    #[test]
    fn ubsans_line_is_a_report_only_with_its_summary() {
        let error = "a.c:8:2: runtime error: division by zero\n #0 0x1 in f /a.c:8:2\n\n";
        assert_eq!(Report::parse(error), None);
        let whole =
            format!("x: runtime error: y\n{error}{UBSAN_SUMMARY}integer-divide-by-zero a.c:8:2\n");
        let report = Report::parse(&whole).unwrap();
        assert_eq!((report.kind.as_str(), report.frames.len()), ("integer-divide-by-zero", 1));
        assert!(report.text.starts_with(error));
        assert_eq!(Report::parse(&(whole + STDERR)).unwrap().kind, "heap-buffer-overflow");
    }
}
