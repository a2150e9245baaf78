//! The experiment file, checked in full before anything runs.

use crate::measure::Measure;
use crate::recipe::{Bug, Recipe};
use crate::toolchain::{Catalog, ToolchainSpec};
use crate::{files, names};
use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use toml::Spanned;

type Name = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub title: String,
    #[serde(default)]
    pub description: String,
    /// `SUBJECT` for all of its programs, or `SUBJECT:PROGRAM`.
    subjects: Vec<Name>,
    pub trials: u32,
    pub seconds: u64,
    /// Ends a trial before its `seconds`.
    pub runs: Option<NonZeroU64>,
    pub max_input_bytes: usize,
    /// Start from no seeds.
    #[serde(default)]
    pub from_nothing: bool,
    /// End each trial at the recipe's known bug.
    #[serde(default)]
    pub until_bug: bool,
    #[serde(default)]
    pub count_edges: bool,
    #[serde(default)]
    pub count_bugs: bool,
    /// Measure the time and memory of the fuzzer's own process.
    #[serde(default)]
    pub measure_fuzzer: bool,
    pub replay: Option<Replay>,
    #[serde(default, rename = "toolchain")]
    toolchains: BTreeMap<String, ToolchainSpec>,
    #[serde(rename = "contestant")]
    pub contestants: Vec<Contestant>,
    #[serde(default, rename = "comparison")]
    pub comparisons: Vec<Comparison>,
    #[serde(default, rename = "figure")]
    pub figures: Vec<Figure>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    pub seconds: u64,
    /// The contestant whose campaign grows the fixed corpus, and for how long.
    pub corpus_from: Name,
    pub corpus_seconds: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contestant {
    pub name: Name,
    #[serde(default)]
    pub description: String,
    pub fuzzer: FuzzerKind,
    pub toolchain: Name,
    /// The toolchain of AFL++'s second binary, which logs comparisons.
    pub cmplog: Option<Name>,
    /// The toolchains of the other builds that MemRezz switches among.
    #[serde(default)]
    pub builds: Vec<Name>,
    /// The toolchains of MemRezz's companions.
    #[serde(default)]
    pub companions: Vec<Name>,
    /// The toolchain whose `afl-fuzz` runs the target, if that is not the one that builds it.
    pub afl_from: Option<Name>,
    /// Load MemRezz's plugin into AFL++.
    #[serde(default)]
    pub plugin: bool,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Fewer than the experiment's, for a baseline whose every trial takes the whole budget.
    trials: Option<NonZeroU32>,
    #[serde(default)]
    programs: Programs,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FuzzerKind {
    Memrezz,
    Afl,
    Libfuzzer,
    /// The command line in `args`.
    Command,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Programs {
    #[default]
    All,
    /// Those with their own `main`.
    Unmodified,
    Harnesses,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Comparison {
    pub contestant: Name,
    /// On each program, the best of these counts.
    pub against: Vec<Name>,
    pub measure: Measure,
    #[serde(default)]
    pub programs: Programs,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
    /// The goal must hold on each program, not only on the geometric mean.
    #[serde(default)]
    pub on_each: bool,
    /// What a paper reports for the same ratio.
    #[serde(default)]
    pub claim: String,
}

/// A measure that is of interest by itself, and not as a ratio.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Figure {
    pub contestant: Name,
    pub measure: Measure,
    #[serde(default)]
    pub claim: String,
}

/// One program of one subject.
pub struct Entry {
    pub recipe: Recipe,
    pub program: String,
}

pub struct Plan {
    pub path: PathBuf,
    pub settings: Settings,
    pub entries: Vec<Entry>,
    pub catalog: Catalog,
}

impl Settings {
    pub fn needs_judge(&self) -> bool {
        self.until_bug || self.count_bugs
    }
}

impl Programs {
    pub fn includes(self, entry: &Entry) -> bool {
        match self {
            Self::All => true,
            Self::Unmodified => !entry.is_harness(),
            Self::Harnesses => entry.is_harness(),
        }
    }
}

impl Contestant {
    pub fn name(&self) -> &str {
        self.name.get_ref()
    }

    pub fn toolchains(&self) -> impl Iterator<Item = &Name> {
        let others = self.builds.iter().chain(&self.companions);
        self.cmplog.iter().chain(&self.afl_from).chain(others).chain([&self.toolchain])
    }

    pub fn runs(&self, entry: &Entry) -> bool {
        self.programs.includes(entry)
            && (entry.is_harness() || self.fuzzer != FuzzerKind::Libfuzzer)
    }
}

impl Entry {
    pub fn bug(&self) -> Option<&Bug> {
        self.recipe.bug_of(&self.program)
    }

    pub fn name(&self) -> String {
        format!("{}:{}", self.recipe.name, self.program)
    }

    fn is_harness(&self) -> bool {
        self.recipe.programs[&self.program].harness
    }

    fn load_all(selector: &str, base: &Path) -> Result<Vec<Self>> {
        let (subject, only) =
            selector.split_once(':').map_or((selector, None), |(s, p)| (s, Some(p)));
        let known: Vec<_> = Recipe::load(subject, base)?.programs.into_keys().collect();
        let programs = match only {
            None => known,
            Some(name) if known.iter().any(|known| known == name) => vec![name.to_owned()],
            Some(name) => return Err(names::unknown("program", name, known)),
        };
        programs
            .into_iter()
            .map(|program| Ok(Self { recipe: Recipe::load(subject, base)?, program }))
            .collect()
    }
}

impl Plan {
    pub fn load(path: &Path) -> Result<Self> {
        let text = files::read_text(path)?;
        Self::parse(path, &text).with_context(|| format!("in {}", path.display()))
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let settings: Settings = toml::from_str(text).map_err(names::with_suggestion)?;
        let mut catalog = Catalog::built_in();
        catalog.toolchains.extend(settings.toolchains.clone());
        let mut entries = Vec::new();
        for selector in &settings.subjects {
            let base = path.parent().unwrap_or(Path::new("."));
            entries.extend(
                Entry::load_all(selector.get_ref(), base)
                    .with_context(|| line_of(selector, text))?,
            );
        }
        let plan = Self { path: path.to_owned(), settings, entries, catalog };
        plan.check_settings()?;
        plan.check_contestants(text)?;
        plan.check_references(text)?;
        Ok(plan)
    }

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

    fn check_settings(&self) -> Result<()> {
        let settings = &self.settings;
        ensure!(settings.trials > 0, "`trials` must be at least 1");
        ensure!(settings.seconds >= 2, "`seconds` must be at least 2");
        ensure!(settings.max_input_bytes > 0, "`max_input_bytes` must be at least 1");
        if let Some(replay) = &settings.replay {
            ensure!(replay.seconds > 0, "the replay's `seconds` must be at least 1");
            ensure!(replay.corpus_seconds >= 2, "`corpus_seconds` must be at least 2");
        }
        for (index, entry) in self.entries.iter().enumerate() {
            let name = entry.name();
            ensure!(
                self.entries[..index].iter().all(|other| other.name() != name),
                "`subjects` names {name} twice"
            );
            ensure!(
                !settings.until_bug || entry.bug().is_some(),
                "`until_bug` needs a known bug, and {name} has none"
            );
        }
        Ok(())
    }

    fn check_contestants(&self, text: &str) -> Result<()> {
        let (all, toolchains) = (&self.settings.contestants, &self.catalog.toolchains);
        for (index, contestant) in all.iter().enumerate() {
            let (name, line) = (contestant.name(), line_of(&contestant.name, text));
            names::check_plain("contestant", name).context(line.clone())?;
            ensure!(
                all[..index].iter().all(|other| other.name() != name),
                "{line}: a second contestant is named `{name}`"
            );
            ensure!(
                contestant.cmplog.is_none() || contestant.fuzzer == FuzzerKind::Afl,
                "{line}: only AFL++ takes `cmplog`"
            );
            ensure!(
                contestant.builds.is_empty() && contestant.companions.is_empty()
                    || contestant.fuzzer == FuzzerKind::Memrezz,
                "{line}: only MemRezz takes `builds` and `companions`"
            );
            if contestant.fuzzer == FuzzerKind::Command {
                ensure!(
                    contestant.args.iter().skip(1).any(|arg| arg == "$TARGET"),
                    "{line}: `args` must hold a command, with \"$TARGET\" as one of its arguments"
                );
            }
            ensure!(
                contestant.afl_from.is_none() && !contestant.plugin
                    || contestant.fuzzer == FuzzerKind::Afl,
                "{line}: only AFL++ takes `afl_from` and `plugin`"
            );
            for toolchain in contestant.toolchains() {
                if !toolchains.contains_key(toolchain.get_ref()) {
                    let error = names::unknown("toolchain", toolchain.get_ref(), toolchains.keys());
                    return Err(error.context(line_of(toolchain, text)));
                }
            }
        }
        Ok(())
    }

    fn check_references(&self, text: &str) -> Result<()> {
        let find =
            |name: &Name| self.contestant(name.get_ref()).with_context(|| line_of(name, text));
        let check_runs = |name: &Name, programs: Programs| {
            let contestant = find(name)?;
            match self
                .entries
                .iter()
                .find(|entry| programs.includes(entry) && !contestant.runs(entry))
            {
                Some(entry) => {
                    Err(anyhow!("{}: `{name}` does not run {}", line_of(name, text), entry.name()))
                }
                None => Ok(()),
            }
        };
        if let Some(replay) = &self.settings.replay {
            check_runs(&replay.corpus_from, Programs::All)?;
        }
        for figure in &self.settings.figures {
            find(&figure.contestant)?;
        }
        for comparison in &self.settings.comparisons {
            let line = line_of(&comparison.contestant, text);
            ensure!(!comparison.against.is_empty(), "{line}: `against` names no contestant");
            for name in comparison.against.iter().chain([&comparison.contestant]) {
                check_runs(name, comparison.programs)?;
            }
        }
        Ok(())
    }
}

fn line_of(name: &Name, text: &str) -> String {
    format!("line {}", text[..name.span().start].matches('\n').count() + 1)
}

#[cfg(test)]
pub mod tests {
    use super::*;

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
        ] {
            let message = refusal(from, to);
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn the_shipped_experiments_load() {
        let mut paths =
            files::list(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../results")).unwrap();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
        assert!(!paths.is_empty());
        paths.iter().for_each(|path| drop(Plan::load(path).unwrap()));
    }
}
