//! Harnesses whose `main` is libFuzzer's, or that of AFL++'s driver.

use super::Target;
use memchr::memmem;

const MARKS: [&str; 2] =
    ["libFuzzer: deadly signal", "To run the target function on individual input"];

/// From a program's bytes.
pub fn has_engine(program: &[u8]) -> bool {
    MARKS.iter().any(|mark| memmem::find(program, mark.as_bytes()).is_some())
}

/// The command line that runs one input with no fuzzer. Given no file, libFuzzer would start to
/// fuzz, and AFL++'s driver would read nothing.
pub fn standalone(target: &Target) -> Target {
    let mut target = target.clone();
    if target.reads_stdin() && std::fs::read(&target.program).is_ok_and(|file| has_engine(&file)) {
        target.args.push("@@".into());
    }
    target
}
