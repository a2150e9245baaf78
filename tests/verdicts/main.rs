//! The exit status: no false pass, and no false alarm.

mod correct_programs;
mod crashes;
mod hangs;
mod hidden_bugs;
mod scripts;
mod untested;
mod users_files;
#[allow(dead_code)]
#[path = "../campaign/workspace.rs"]
mod workspace;

use workspace::{Ending, Workspace, finish, in_repository};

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

    /// The folder of the one bug in `output`.
    #[track_caller]
    fn only_bug(&self, output: &str) -> String {
        let bugs = self.names(&format!("{output}/bugs"));
        let [id] = &bugs[..] else { panic!("one bug, not {bugs:?}") };
        format!("{output}/bugs/{id}")
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// With MemRezz's commands and LLVM's in `PATH`, and the fixtures' folder in `$FIXTURES`.
    fn shell(&self, script: &str) -> Ending {
        let commands = std::path::Path::new(env!("CARGO_BIN_EXE_memrezz")).with_file_name("");
        let (llvm, rest) = (env!("MEMREZZ_LLVM_PROGRAMS"), std::env::var("PATH").unwrap());
        let mut shell = self.command("sh", "-ec");
        shell.arg(script).env("PATH", format!("{}:{llvm}:{rest}", commands.display()));
        finish(shell.env("FIXTURES", in_repository("tests/verdicts/fixtures")))
    }
}
