//! MemRezz's own settings. Each is a variable and a flag.

use anyhow::{Result, anyhow, bail};
use memrezz_abi::module::{Feedback, Sanitizer};
use std::ffi::OsString;

const FLAG_PREFIX: &str = "--memrezz-";
const NAMES: [(&str, &str); 6] = [
    ("MEMREZZ_SANITIZER", "sanitizer"),
    ("MEMREZZ_FEEDBACK", "feedback"),
    ("MEMREZZ_STATIC_FILTER", "static-filter"),
    ("MEMREZZ_KEEP_BRANCHES", "keep-branches"),
    ("MEMREZZ_STATS", "stats"),
    ("MEMREZZ_COVERAGE", "coverage"),
];

#[derive(Debug, PartialEq)]
pub struct Settings {
    pub sanitizer: Sanitizer,
    feedback: Feedback,
    filters_logs: bool,
    keeps_branches: bool,
    prints_statistics: bool,
    /// The build is for `memrezz coverage`.
    pub counts_lines: bool,
}

/// A value, and the variable or flag that gave it.
type Given = Option<(String, String)>;

impl Settings {
    /// Removes the flags from `arguments`. A flag wins over its variable.
    pub fn take(
        arguments: &mut Vec<OsString>,
        variable: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Self> {
        let mut given = NAMES.map(|(name, _)| {
            variable(name)
                .filter(|value| !value.is_empty())
                .map(|value| (value.to_string_lossy().into_owned(), name.to_owned()))
        });
        for flag in arguments.extract_if(.., |argument| {
            argument.as_encoded_bytes().starts_with(FLAG_PREFIX.as_bytes())
        }) {
            let flag = flag.to_string_lossy();
            let (name, value) = flag.split_once('=').unwrap_or((&flag, "1"));
            let Some(index) = NAMES.iter().position(|(_, own)| name[FLAG_PREFIX.len()..] == **own)
            else {
                bail!(
                    "unknown flag {name}; the flags are {}",
                    NAMES.map(|(_, own)| format!("{FLAG_PREFIX}{own}")).join(", ")
                );
            };
            given[index] = Some((value.to_owned(), name.to_owned()));
        }
        let [sanitizer, feedback, filter, branches, statistics, coverage] = given;
        let counts_lines = choose(coverage, &[false, true], switch)?.unwrap_or(false);
        let usual_feedback = if counts_lines { Feedback::None } else { Feedback::default() };
        Ok(Self {
            sanitizer: choose(sanitizer, Sanitizer::ALL, Sanitizer::name)?.unwrap_or_default(),
            feedback: choose(feedback, Feedback::ALL, Feedback::name)?.unwrap_or(usual_feedback),
            filters_logs: choose(filter, &[false, true], switch)?.unwrap_or(true),
            keeps_branches: choose(branches, &[false, true], switch)?.unwrap_or(true),
            prints_statistics: choose(statistics, &[false, true], switch)?.unwrap_or(false),
            counts_lines,
        })
    }

    /// A word that differs for any two settings.
    pub fn summary(&self) -> String {
        let values: Vec<_> = self.for_pass().map(|(_, value)| value).collect();
        format!("{},{}", values.join(","), switch(self.counts_lines))
    }

    /// The variables that the pass reads.
    pub fn for_pass(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let values = [
            self.sanitizer.name(),
            self.feedback.name(),
            switch(self.filters_logs),
            switch(self.keeps_branches),
            switch(self.prints_statistics),
        ];
        NAMES.into_iter().map(|(variable, _)| variable).zip(values)
    }
}

fn switch(is_on: bool) -> &'static str {
    if is_on { "1" } else { "0" }
}

fn choose<T: Copy>(
    given: Given,
    choices: &[T],
    name: impl Fn(T) -> &'static str,
) -> Result<Option<T>> {
    let find = |(value, source): (String, String)| {
        let names = || choices.iter().map(|&choice| name(choice)).collect::<Vec<_>>().join(", ");
        choices
            .iter()
            .copied()
            .find(|&choice| name(choice) == value)
            .ok_or_else(|| anyhow!("{source} cannot be {value:?}; use one of {}", names()))
    };
    given.map(find).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(arguments: &[&str], sanitizer: &str) -> Result<(Settings, Vec<OsString>)> {
        let mut arguments = arguments.iter().map(OsString::from).collect();
        let settings = Settings::take(&mut arguments, |name| {
            (name == "MEMREZZ_SANITIZER").then(|| sanitizer.into())
        })?;
        Ok((settings, arguments))
    }

    #[test]
    fn a_flag_wins_over_its_variable_and_does_not_reach_clang() {
        let (settings, rest) =
            take(&["-c", "--memrezz-sanitizer=token-lite", "--memrezz-stats", "a.c"], "none")
                .unwrap();
        let expected = Settings {
            sanitizer: Sanitizer::TokenLite,
            feedback: Feedback::Tuned,
            filters_logs: true,
            keeps_branches: true,
            prints_statistics: true,
            counts_lines: false,
        };
        assert_eq!((settings, rest), (expected, vec!["-c".into(), "a.c".into()]));
    }

    #[test]
    fn a_bad_value_or_flag_is_refused_with_the_choices() {
        let message = |arguments, sanitizer| take(arguments, sanitizer).unwrap_err().to_string();
        assert_eq!(
            message(&[], "asan"),
            "MEMREZZ_SANITIZER cannot be \"asan\"; use one of token, token-lite, token-paper, min-shadow, tree, none"
        );
        assert!(
            message(&["--memrezz-sanitiser=none"], "")
                .contains("the flags are --memrezz-sanitizer,")
        );
    }
}
