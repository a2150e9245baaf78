//! Deciding from a sanitizer's report whether an input shows a recipe's known bug.

use super::recipe::Bug;
use super::target::Target;
use crate::files;
use crate::process::{self, Running};
use anyhow::Result;
use memrezz_target::cleanup::private_folder;
use std::path::Path;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// Frames above the named function may be an intercepted `memcpy` and inlined helpers.
const FRAMES_SEARCHED: usize = 4;

pub struct Verdict {
    pub has_failed: bool,
    pub output: String,
}

impl Verdict {
    pub fn shows(&self, bug: &Bug) -> bool {
        self.has_failed && describes(&self.output, bug)
    }
}

pub fn check(target: &Target, input: &Path) -> Result<Verdict> {
    let scratch = private_folder()?;
    let log = scratch.path().join("log");
    let mut command = target.command(input)?;
    command
        .current_dir(&scratch)
        .env("ASAN_OPTIONS", "detect_leaks=0:allocator_may_return_null=1:handle_abort=1");
    process::log_to(&mut command, &log)?;
    let status = Running::start(&mut command)?.wait_for(TIME_LIMIT)?;
    let output = files::read_text(&log)?;
    let has_failed = status.is_some_and(|status| !status.success());
    Ok(Verdict { has_failed, output })
}

/// Only the first stack counts: the later ones say where the object was allocated or freed.
fn describes(report: &str, bug: &Bug) -> bool {
    let is_frame = |line: &&str| line.trim_start().starts_with('#');
    // A stack runs out anywhere below the function that recurses.
    let searched = if bug.kind == "stack-overflow" { usize::MAX } else { FRAMES_SEARCHED };
    report
        .lines()
        .skip_while(|line| !(line.contains("ERROR: ") && line.contains(&bug.kind)))
        .skip_while(|line| !is_frame(line))
        .take_while(is_frame)
        .take(searched)
        .any(|frame| frame.split([' ', '(']).any(|word| word == bug.function))
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPORT: &str = "\
==7==ERROR: MemRezz: heap-buffer-overflow on address 0x51
READ of size 1 at 0x51 thread T0
    #0 0x10 in memcpy
    #1 0x20 in parse_string /src/json.c:7:9

allocated by thread T0 here:
    #0 0x30 in read_file /src/main.c:3:1
";

    fn described(kind: &str, function: &str) -> bool {
        describes(REPORT, &Bug { kind: kind.into(), function: function.into(), input: None })
    }

    #[test]
    fn needs_the_kind_and_the_whole_name_in_the_access_stack() {
        assert!(described("heap-buffer-overflow", "parse_string"));
        assert!(!described("heap-use-after-free", "parse_string"));
        assert!(!described("heap-buffer-overflow", "parse"));
        assert!(!described("heap-buffer-overflow", "read_file"));
    }
}
