//! The exit status: no false pass, and no false alarm.

mod correct_programs;
mod crashes;
mod hangs;
mod hidden_bugs;
mod scripts;
#[path = "../support/mod.rs"]
mod support;
mod untested;
mod users_files;

use support::Workspace;

const PROGRAM: &str = "tests/verdicts/fixtures/program.c";
const HARNESS: &str = "tests/verdicts/fixtures/harness.c";
const OVERFLOW: &str = "heap-buffer-overflow in overflow at common.h:";

fn program(flags: &str) -> Workspace {
    Workspace::with_source(PROGRAM, flags)
}

fn harness(flags: &str) -> Workspace {
    Workspace::with_source(HARNESS, &format!("-fsanitize=fuzzer {flags}"))
}

impl Workspace {
    /// Each word becomes a file of that name.
    fn inputs(&self, folder: &str, words: &str) {
        words.split(' ').for_each(|word| self.write(&format!("{folder}/{word}"), word));
    }

    /// The words then come from mutants, not from seeds.
    fn dictionary(&self, words: &str) {
        self.write("words", String::from_iter(words.split(' ').map(|it| format!("\"{it} \"\n"))));
    }
}
