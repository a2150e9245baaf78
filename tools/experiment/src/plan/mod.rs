//! An experiment file with its recipes and toolchains, checked in full before anything runs.

mod entry;
mod load;
mod settings;

pub use entry::Entry;
pub use settings::{Comparison, Contestant, FuzzerKind, Programs, Replay, Settings};

use crate::names;
use crate::subject::Catalog;
use anyhow::Result;
use std::num::NonZeroU32;
use std::path::PathBuf;

pub struct Plan {
    pub path: PathBuf,
    pub settings: Settings,
    pub entries: Vec<Entry>,
    pub catalog: Catalog,
}

impl Plan {
    pub fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().display().to_string()
    }

    pub fn contestant(&self, name: &str) -> Result<&Contestant> {
        let all = &self.settings.contestants;
        all.iter()
            .find(|contestant| contestant.name() == name)
            .ok_or_else(|| names::unknown("contestant", name, all.iter().map(Contestant::name)))
    }

    /// Every pair that the experiment measures, program by program.
    pub fn pairs(&self) -> impl Iterator<Item = (&Entry, &Contestant)> {
        self.entries.iter().flat_map(|entry| {
            let contestants = self.settings.contestants.iter();
            contestants
                .filter(|contestant| contestant.runs(entry))
                .map(move |contestant| (entry, contestant))
        })
    }

    pub fn trials_of(&self, contestant: &Contestant) -> u32 {
        contestant.trials.map_or(u32::MAX, NonZeroU32::get).min(self.settings.trials)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::files;
    use std::path::Path;

    pub const EXAMPLE: &str = r#"title = "Example"
subjects = ["zlib", "libxml2"]
trials = 3
seconds = 5
max_input_bytes = 100
contestant = [
  { name = "ours", fuzzer = "memrezz", toolchain = "memrezz" },
  { name = "afl", fuzzer = "afl", toolchain = "afl" },
  { name = "libfuzzer", fuzzer = "libfuzzer", toolchain = "libfuzzer-asan" },
]
comparison = [{ contestant = "ours", against = ["afl"], measure = "runs_per_second", at_least = 3 }]
"#;

    fn refusal(from: &str, to: &str) -> String {
        let error = Plan::parse(Path::new("example.toml"), &EXAMPLE.replace(from, to)).err();
        format!("{:#}", error.expect("the file should be refused"))
    }

    #[test]
    fn libfuzzer_meets_only_harnesses() {
        let plan = Plan::parse(Path::new("example.toml"), EXAMPLE).unwrap();
        let pairs = plan.pairs().filter(|(_, contestant)| contestant.name() == "libfuzzer");
        assert_eq!(pairs.map(|(entry, _)| entry.name()).collect::<Vec<_>>(), ["libxml2:harness"]);
        assert_eq!(plan.pairs().count(), 7);
    }

    #[test]
    fn mistakes_are_refused_with_their_line() {
        for (from, to, expected) in [
            ("\"zlib\"", "\"zlip\"", "line 2: unknown subject `zlip`; did you mean `zlib`?"),
            ("\"libxml2\"", "\"libxml2:lint\"", "line 2: unknown program `lint`"),
            ("[\"afl\"]", "[\"alf\"]", "line 11: unknown contestant `alf`; did you mean `afl`?"),
            ("[\"afl\"]", "[\"libfuzzer\"]", "line 11: `libfuzzer` does not run zlib:minigzip"),
            ("toolchain = \"afl\"", "toolchain = \"af\"", "line 8: unknown toolchain `af`"),
            ("name = \"afl\"", "name = \"ours\"", "line 8: a second contestant is named `ours`"),
            (
                "fuzzer = \"afl\"",
                "fuzzer = \"afl\", builds = [\"afl\"]",
                "line 8: only MemRezz takes",
            ),
            ("trials", "trails", "line 3"),
            ("trials", "trails", "did you mean `trials`?"),
            ("\"runs_per_second\"", "\"runs_per_sec\"", "did you mean `runs_per_second`?"),
            ("fuzzer = \"afl\"", "fuzzer = \"command\"", "line 8: `args` must hold a command"),
            ("trials = 3", "trials = 3\nuntil_bug = true", "zlib:minigzip has none"),
            ("trials = 3", "trials = 4000000000", "`trials` must be from 1 to"),
            ("[\"zlib\", \"libxml2\"]", "[]", "`subjects` names no program"),
            ("[\"afl\"]", "[\"ours\"]", "line 11: `ours` is compared with itself"),
            (
                "runs_per_second",
                "edges",
                "line 11: no trial would measure `edges`; add `count_edges",
            ),
            ("runs_per_second", "early_edges", "add `early_seconds`"),
            ("trials = 3", "trials = 3\nearly_seconds = 1", "needs `count_edges"),
            ("seconds = 5", "seconds = 5\nearly_seconds = 5\ncount_edges = true", "less than"),
            ("seconds = 5", "seconds = 7\nearly_seconds = 1\ncount_edges = true", "of 1/60"),
            ("at_least = 3", "at_least = nan", "must be above 0"),
            ("at_least = 3", "at_least = 3, at_most = 2", "`at_least` is above `at_most`"),
            ("\"runs_per_second\"", "\"seconds_to_bug\", paired = true", "remove `paired`"),
            ("at_least = 3", "on_each = true", "`on_each` needs"),
        ] {
            let message = refusal(from, to);
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn the_shipped_experiments_load() {
        let mut paths =
            files::list(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../results")).unwrap();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
        assert!(!paths.is_empty());
        paths.iter().for_each(|path| drop(Plan::load(path).unwrap()));
    }
}
