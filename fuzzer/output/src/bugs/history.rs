//! What a bug's folder remembers from one build of its target to the next.

use memrezz_target::process::Runner;
use memrezz_target::verdict::{Report, Signature, culprit};
use serde::{Deserialize, Serialize};
use std::fs;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Open,
    Fixed,
}

/// A part of `report.json`.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct History {
    pub state: State,
    /// How often it has come back after a fix.
    pub regressions: u32,
    /// The id that its present line would give it, once that is not its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
    /// Of the build that last gave it its state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line_hash: Option<String>,
    /// Whether another host had it open before this one did.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub from_other_host: bool,
}

impl History {
    /// For a bug that `runner`'s target has just shown.
    pub(crate) fn seen(self, id: &str, report: &Report, runner: &Runner) -> Self {
        Self {
            state: State::Open,
            regressions: self.regressions + u32::from(self.state == State::Fixed),
            moved_to: Some(Signature::of(report).id()).filter(|present| present != id),
            build_hash: Some(build_hash(runner)),
            line_hash: line_hash(report),
            from_other_host: self.from_other_host && self.state == State::Open,
        }
    }
}

/// By content, since a checkout or a cache gives files new times.
pub(crate) fn build_hash(runner: &Runner) -> String {
    let (libraries, mut hash) = (runner.signs.get().libraries.clone(), Xxh3::new());
    for file in [&runner.target.program].into_iter().chain(&libraries) {
        hash.update(&fs::read(file).unwrap_or_default());
    }
    runner.target.args.iter().for_each(|arg| hash.update(arg.as_encoded_bytes()));
    format!("{:016x}", hash.digest())
}

/// Of the text of a bug's line, without its spaces. `None` if the source is not at hand.
pub(crate) fn line_hash(report: &Report) -> Option<String> {
    let (file, line) = culprit(report)?.place()?;
    let source =
        fs::metadata(file).ok().filter(fs::Metadata::is_file).and_then(|_| fs::read(file).ok())?;
    let mut text = source.split(|&byte| byte == b'\n').nth(line as usize - 1)?.to_vec();
    text.retain(|byte| !byte.is_ascii_whitespace());
    Some(format!("{:016x}", xxh3_64(&text)))
}
