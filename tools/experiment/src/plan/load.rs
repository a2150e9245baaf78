//! Reads an experiment, and refuses one that could not run, or could not answer what it asks.

use super::settings::Name;
use super::{Comparison, Entry, FuzzerKind, Plan, Programs, Settings};
use crate::measure::{GROWTH_STEPS, Measure};
use crate::subject::Catalog;
use crate::{files, names};
use anyhow::{Context, Result, bail, ensure};
use std::path::Path;

/// The random seeds above these are for the fixed corpus, and for restarts.
const MOST_TRIALS: u32 = 0xFFFE;

impl Plan {
    pub fn load(path: &Path) -> Result<Self> {
        let text = files::read_utf8(path)?;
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

    fn check_settings(&self) -> Result<()> {
        let settings = &self.settings;
        ensure!(!self.entries.is_empty(), "`subjects` names no program");
        ensure!(self.pairs().next().is_some(), "no contestant runs any of the `subjects`");
        ensure!(
            (1..=MOST_TRIALS).contains(&settings.trials),
            "`trials` must be from 1 to {MOST_TRIALS}"
        );
        ensure!(settings.seconds >= 2, "`seconds` must be at least 2");
        ensure!(settings.max_input_bytes > 0, "`max_input_bytes` must be at least 1");
        if settings.early_seconds.is_some() {
            ensure!(settings.count_edges, "`early_seconds` needs `count_edges = true`");
            ensure!(
                settings.early_step().is_some(),
                "`early_seconds` must be less than `seconds`, and a multiple of 1/{GROWTH_STEPS} of it"
            );
        }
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
                names::look_up("toolchain", toolchain.get_ref(), toolchains)
                    .with_context(|| line_of(toolchain, text))?;
            }
        }
        Ok(())
    }

    fn check_references(&self, text: &str) -> Result<()> {
        let find =
            |name: &Name| self.contestant(name.get_ref()).with_context(|| line_of(name, text));
        let check_runs = |name: &Name, programs: Programs| {
            let contestant = find(name)?;
            for entry in self.entries.iter().filter(|entry| programs.includes(entry)) {
                let (line, program) = (line_of(name, text), entry.name());
                ensure!(contestant.runs(entry), "{line}: `{name}` does not run {program}");
            }
            Ok(())
        };
        if let Some(replay) = &self.settings.replay {
            check_runs(&replay.corpus_from, Programs::All)?;
        }
        for figure in &self.settings.figures {
            find(&figure.contestant)?;
            self.check_is_taken(figure.measure)
                .with_context(|| line_of(&figure.contestant, text))?;
        }
        for comparison in &self.settings.comparisons {
            for name in comparison.against.iter().chain([&comparison.contestant]) {
                check_runs(name, comparison.programs)?;
            }
            self.check_comparison(comparison)
                .with_context(|| line_of(&comparison.contestant, text))?;
        }
        Ok(())
    }

    fn check_comparison(&self, comparison: &Comparison) -> Result<()> {
        let Comparison { contestant, against, measure, at_least, at_most, .. } = comparison;
        ensure!(!against.is_empty(), "`against` names no contestant");
        ensure!(
            against.iter().all(|rival| rival.get_ref() != contestant.get_ref()),
            "`{contestant}` is compared with itself"
        );
        ensure!(
            self.entries.iter().any(|entry| comparison.programs.includes(entry)),
            "`programs` leaves none of the `subjects` to compare on"
        );
        let bounds: Vec<_> = at_least.iter().chain(at_most).collect();
        ensure!(
            bounds.iter().all(|bound| bound.is_finite() && **bound > 0.0),
            "`at_least` and `at_most` are ratios, and must be above 0"
        );
        ensure!(bounds.is_sorted(), "`at_least` is above `at_most`");
        ensure!(
            !comparison.on_each || !bounds.is_empty(),
            "`on_each` needs `at_least` or `at_most`"
        );
        ensure!(
            *measure != Measure::SecondsToBug || self.settings.runs.is_none(),
            "a miss counts as slower than `seconds`, so remove `runs` to compare `seconds_to_bug`"
        );
        ensure!(
            !comparison.summed
                || against.len() == 1
                    && !comparison.paired
                    && !comparison.on_each
                    && !measure.less_is_better(),
            "`summed` is for a count and one rival, without `paired` or `on_each`"
        );
        ensure!(
            *measure != Measure::SecondsToBug || !comparison.paired,
            "a miss has no ratio, so remove `paired` to compare `seconds_to_bug`"
        );
        self.check_is_taken(*measure)
    }

    fn check_is_taken(&self, measure: Measure) -> Result<()> {
        let settings = &self.settings;
        let setting = match measure {
            Measure::ReplayRunsPerSecond | Measure::ReplayPeakMemoryMib
                if settings.replay.is_none() =>
            {
                "[replay]"
            }
            Measure::Edges if !settings.count_edges => "count_edges = true",
            Measure::EarlyEdges if settings.early_seconds.is_none() => "early_seconds",
            Measure::SecondsToBug if !settings.until_bug => "until_bug = true",
            Measure::DistinctBugs | Measure::FaultyFunctions | Measure::DeepBugs
                if !settings.count_bugs =>
            {
                "count_bugs = true"
            }
            Measure::FuzzerMicrosecondsPerRun | Measure::FuzzerKibPerInput
                if !settings.measure_fuzzer =>
            {
                "measure_fuzzer = true"
            }
            _ => return Ok(()),
        };
        bail!("no trial would measure `{measure}`; add `{setting}`")
    }
}

fn line_of(name: &Name, text: &str) -> String {
    format!("line {}", text[..name.span().start].matches('\n').count() + 1)
}
