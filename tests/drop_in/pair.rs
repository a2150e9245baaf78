//! One program, built by MemRezz and by plain clang, each in a folder of its own.

use crate::support::{Ending, Workspace};
use std::fmt::Debug;

pub fn project() -> Workspace {
    Workspace::copy_of("tests/drop_in/fixtures")
}

impl Workspace {
    /// Returns what the script printed on stdout.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.shell(script).expect(0, "").stdout.clone()
    }
}

/// MemRezz's, and the peer's.
pub struct Pair(pub [Workspace; 2]);

impl Pair {
    /// `script` builds with `$CC` and `$CXX`.
    #[track_caller]
    pub fn build(script: &str) -> Self {
        let pair = [project(), project()];
        pair[0].run(script);
        pair[1].run(&format!("CC=$LLVM/clang CXX=$LLVM/clang++\n{script}"));
        Self(pair)
    }

    /// Runs `script` in an empty folder beside each build, with nothing of MemRezz on `PATH`. The two
    /// must look alike to `view`, which also gets the names of the files that were left.
    #[track_caller]
    pub fn agree<T: PartialEq + Debug>(
        &self,
        script: &str,
        view: impl Fn(&Ending, Vec<String>) -> T,
    ) -> T {
        let script =
            format!("rm -rf here; mkdir here; cd here; PATH=/usr/bin:/bin; ulimit -c 0\n{script}");
        let endings = self.0.each_ref().map(|work| work.shell(&script));
        let [own, peers] = [0, 1].map(|side| view(&endings[side], self.0[side].names("here")));
        assert_eq!(
            own, peers,
            "{script}\nMemRezz:\n{}\nThe peer:\n{}",
            endings[0].text, endings[1].text
        );
        own
    }
}

/// The kind of error that the summary names.
pub fn kind(ending: &Ending) -> Option<String> {
    let summary = ending.text.lines().find_map(|line| line.strip_prefix("SUMMARY: "))?;
    let word = summary.split_once(": ")?.1.split(' ').next()?;
    Some(if summary.contains("leaked") { "leak" } else { word.trim_end_matches(':') }.to_owned())
}
