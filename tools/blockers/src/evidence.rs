//! What the operands of one branch are, and whether inputs move them.

use anyhow::Result;
use memrezz_abi::channel::flags::{LOG_COMPARISONS, WATCH};
use memrezz_abi::comparison::Comparison;
use memrezz_abi::comparison::shape::*;
use memrezz_fuzzer_feedback::Run;
use memrezz_target::blocks::Branch;
use memrezz_target::executor::{Executor, MAX_INPUT_LEN, Request};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const MOST_SAMPLES: usize = 12;
const MOST_CHANGED_BYTES: usize = 256;
const TIME_FOR_CHANGES: Duration = Duration::from_secs(1);
const APPENDED_BYTES: usize = 8;
const MOST_SHOWN: usize = 4;

pub struct Evidence {
    /// Inputs that reach the branch, with what it compared. The first is the smallest.
    pub runs: Vec<(Vec<u8>, Vec<Comparison>)>,
    /// `None` if no operands were seen.
    pub is_affected: Option<bool>,
}

impl Evidence {
    pub fn gather(
        branch: &Branch,
        samples: &[&(PathBuf, Vec<u8>)],
        timeout: Duration,
        executor: &mut dyn Executor,
    ) -> Result<Self> {
        executor.batch_mut().channel.watched = branch.sites.iter().copied().collect();
        let mut watch = |input: Vec<u8>| {
            executor.inspect(
                &input,
                Request::new(LOG_COMPARISONS | WATCH, 4 * timeout),
                &mut Run::default(),
            )?;
            let own = executor.comparisons().iter().filter(|it| branch.sites.contains(&it.site));
            anyhow::Ok(
                Some(own.copied().collect::<Vec<_>>())
                    .filter(|it| !it.is_empty())
                    .map(|it| (input, it)),
            )
        };
        let mut inputs: Vec<_> =
            samples.iter().take(MOST_SAMPLES).map(|(_, it)| it.clone()).collect();
        let longer = inputs.first().map(|it| [it, &[b' '; APPENDED_BYTES][..]].concat());
        inputs.extend(longer.filter(|it| it.len() <= MAX_INPUT_LEN));
        let runs: Vec<_> = inputs
            .into_iter()
            .map(&mut watch)
            .filter_map(Result::transpose)
            .collect::<Result<_>>()?;
        let Some((smallest, first)) = runs.first() else {
            return Ok(Self { runs, is_affected: None });
        };

        let (usual, started) = (values(first), Instant::now());
        let mut is_affected = runs.iter().any(|(_, seen)| values(seen) != usual);
        for at in (0..smallest.len()).step_by(smallest.len().div_ceil(MOST_CHANGED_BYTES).max(1)) {
            if is_affected || started.elapsed() > TIME_FOR_CHANGES {
                break;
            }
            let mut changed = smallest.clone();
            changed[at] ^= 1;
            is_affected = watch(changed)?.is_some_and(|(_, seen)| values(&seen) != usual);
        }
        Ok(Self { runs, is_affected: Some(is_affected) })
    }

    pub fn comparisons(&self) -> impl Iterator<Item = &Comparison> {
        self.runs.iter().flat_map(|(_, seen)| seen)
    }

    /// A few distinct pairs.
    pub fn operands(&self) -> Vec<[String; 2]> {
        let mut seen = BTreeSet::new();
        self.comparisons()
            .map(spelt)
            .filter(|it| seen.insert(it.clone()))
            .take(MOST_SHOWN)
            .collect()
    }
}

fn values(comparisons: &[Comparison]) -> BTreeSet<[String; 2]> {
    comparisons.iter().map(spelt).collect()
}

/// Addresses differ from run to run, so only what they say of each other counts.
fn spelt(comparison: &Comparison) -> [String; 2] {
    let [left, right] = [0, 1].map(|side| comparison.unsigned(side));
    let side = |side: usize| match comparison.signed(side) {
        _ if comparison.has(IS_BYTES) => quoted(comparison.operand(side)),
        _ if comparison.has(IS_FLOAT) => comparison.float(side).to_string(),
        _ if comparison.has(IS_CASE) && side == 1 => "the cases".to_owned(),
        0 if comparison.has(IS_POINTER) => "NULL".to_owned(),
        _ if comparison.has(IS_POINTER) && side == 1 && left != 0 && comparison.has(IS_ORDERED) => {
            format!("that {:+}", right.wrapping_sub(left) as i64)
        }
        _ if comparison.has(IS_POINTER) => "an address".to_owned(),
        small @ -1..10_000 => small.to_string(),
        negative @ -10_000..-1 if comparison.has(IS_SIGNED) => negative.to_string(),
        _ => format!("{:#x}", comparison.unsigned(side)),
    };
    [side(0), side(1)]
}

/// As a dictionary has it.
pub fn quoted(word: &[u8]) -> String {
    let escaped = word.iter().map(|&byte| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
