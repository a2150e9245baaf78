//! A copy of the fixtures, in which tests type commands as a user would.

use crate::support::{Ending, Workspace};

/// Each object of `library.c` has this many bytes.
const OBJECT_BYTES: usize = 13;

pub fn project() -> Workspace {
    Workspace::copy_of("tests/driver/fixtures")
}

impl Workspace {
    /// Returns what the script printed on stdout.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let ending = self.shell(script);
        assert_eq!(ending.status, Some(0), "{script}\n{}", ending.text);
        ending.stdout
    }

    /// Also demands silence on stderr, since `configure` takes a warning for a failure.
    #[track_caller]
    pub fn run_quietly(&self, script: &str) -> String {
        let ending = self.shell(script);
        assert_eq!((ending.status, &*ending.stderr), (Some(0), ""), "{script}");
        ending.stdout
    }

    /// Returns what the script printed on stderr.
    #[track_caller]
    pub fn fails_with(&self, script: &str, message: &str) -> String {
        let Ending { status, stderr, .. } = self.shell(script);
        assert!(
            status != Some(0) && stderr.contains(message),
            "{script}: {status:?}, expected {message:?} in\n{stderr}"
        );
        stderr
    }

    /// Demands that `program` may touch each object's last byte, and not the next.
    #[track_caller]
    pub fn detects_bugs(&self, program: &str) {
        for region in ["heap", "stack", "global"] {
            self.run_quietly(&format!("{program} {region} {}", OBJECT_BYTES - 1));
            self.fails_with(
                &format!("MEMREZZ_OPTIONS=symbolize=0 {program} {region} {OBJECT_BYTES}"),
                &format!("MemRezz: {region}-buffer-overflow"),
            );
        }
    }

    /// Demands a report whose first frame has the function and the file of the bug.
    #[track_caller]
    pub fn locates_bug(&self, program: &str) {
        let report =
            self.fails_with(&format!("{program} heap {OBJECT_BYTES}"), "heap-buffer-overflow");
        let frame = report.lines().find(|line| line.contains("#0 ")).unwrap_or_default();
        assert!(frame.contains(" in poke") && frame.contains("library.c:"), "{report}");
    }
}

/// Runs a script that builds `program` from `main.c` and `library.c`, and tries the result.
#[track_caller]
pub fn builds_a_sanitized_program(script: &str) -> Workspace {
    let project = project();
    project.run_quietly(script);
    project.detects_bugs("./program");
    project
}
