//! Says why a target aborted or trapped, from its last words or its stack.

use super::report::{LAST_WORDS_HEADING, Report};
use super::signature::Signature;

const MAX_CHARS: usize = 160;
/// Clang names a frame so for `__builtin_verbose_trap`, with a category and a message after it.
const TRAP_FRAME: &str = "__clang_trap_msg$";

/// One line on what happened, and where.
pub fn title(report: &Report) -> String {
    let signature = Signature::of(report);
    cause(report).map_or_else(|| signature.to_string(), |cause| format!("{signature}: {cause}"))
}

/// Such as ``assertion `n > 0' failed``. `None` where the kind of error says all that is known.
fn cause(report: &Report) -> Option<String> {
    let (_, quoted) = report.text.split_once(LAST_WORDS_HEADING).unwrap_or_default();
    let lines: Vec<&str> = quoted.lines().filter_map(|line| line.strip_prefix("> ")).collect();
    let mut functions = report.frames.iter().filter_map(|frame| frame.function.as_deref());
    let mut of_trap = || functions.find_map(|name| name.strip_prefix(TRAP_FRAME)?.split_once('$'));
    let cause = (0..lines.len())
        .rev()
        .find_map(|index| of_line(lines[index], lines.get(index + 1).copied()))
        .or_else(|| {
            of_trap()
                .map(|(_category, message)| from_assertion(message).unwrap_or(message.to_owned()))
        })?;
    Some(format!("{:.MAX_CHARS$}", cause.trim()))
}

fn of_line(line: &str, next: Option<&str>) -> Option<String> {
    if let Some((_, name)) = line.split_once("terminate called after throwing an instance of ") {
        let what = next.and_then(|next| next.trim_start().strip_prefix("what():"));
        let what = what.map(|what| format!(": {}", what.trim())).unwrap_or_default();
        return Some(format!("uncaught {}{what}", name.trim_matches('\'')));
    }
    if let Some((_, exception)) = line.split_once("uncaught exception of type ") {
        return Some(format!("uncaught {exception}"));
    }
    if let Some((check, _)) = line.strip_prefix("*** ").and_then(|rest| rest.split_once(" ***")) {
        return Some(check.to_owned());
    }
    let is_whole = line == "pure virtual method called";
    from_assertion(line).or_else(|| is_whole.then(|| line.to_owned()))
}

/// The C and C++ libraries put the place first, which a title has already.
fn from_assertion(line: &str) -> Option<String> {
    let start = line.find("Assertion ").or_else(|| line.find("assertion "))?;
    let words = line[start + 1..].trim_end_matches('.');
    words.contains("failed").then(|| format!("a{words}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_librarys_last_words_are_understood() {
        for (printed, expected) in [
            (
                "a.out: a.c:3: int f(int): Assertion `n > 0' failed.",
                Some("assertion `n > 0' failed"),
            ),
            (
                "terminate called after throwing an instance of 'std::out_of_range'\n  what():  stoi",
                Some("uncaught std::out_of_range: stoi"),
            ),
            ("terminate called after throwing an instance of 'int'", Some("uncaught int")),
            (
                "libc++abi: terminating due to uncaught exception of type E: no",
                Some("uncaught E: no"),
            ),
            ("*** buffer overflow detected ***: terminated", Some("buffer overflow detected")),
            (
                "vector:1: assertion __n < size() failed: index out of bounds",
                Some("assertion __n < size() failed: index out of bounds"),
            ),
            (
                "pure virtual method called\nterminate called without an active exception",
                Some("pure virtual method called"),
            ),
            ("reading the assertion file", None),
        ] {
            let report = Report::parse(&format!("{printed}\n==1==ERROR: Tool: ABRT on\n")).unwrap();
            assert_eq!(cause(&report).as_deref(), expected);
        }
    }
}
