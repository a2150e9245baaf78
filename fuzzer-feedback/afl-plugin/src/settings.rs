//! What the user and AFL++ have put in the environment.

use anyhow::{Context, Result};
use memrezz_fuzzer_feedback::Strategy;
use std::env;
use std::path::PathBuf;

/// AFL++ clears and scans the whole map for each run, so more slots cost time.
const DEFAULT_SLOTS: u32 = 4096;
const MOST_SLOTS: u32 = 1 << 20;

pub struct Settings {
    pub strategy: Strategy,
    pub slots: u32,
    /// The instance's output folder. Tools such as `afl-showmap` have none.
    pub folder: Option<PathBuf>,
    pub resumes: bool,
    /// From AFL++'s own random numbers, so that its `-s` holds for the searches too.
    pub seed: u64,
}

impl Settings {
    /// Call before AFL++ reads its seeds, which removes the sign of a resume.
    pub fn read(seed: u64) -> Result<Self> {
        let strategy = variable("MEMREZZ_STRATEGY").unwrap_or("hybrid".to_owned());
        let strategy = strategy
            .parse()
            .with_context(|| format!("MEMREZZ_STRATEGY={strategy:?} is not a strategy"))?;
        let slots = variable("MEMREZZ_AFL_SLOTS").map_or(Ok(DEFAULT_SLOTS), |text| {
            let slots = text.parse().ok().filter(|slots| (1..=MOST_SLOTS).contains(slots));
            slots.with_context(|| {
                format!("MEMREZZ_AFL_SLOTS={text:?} is not a number from 1 to {MOST_SLOTS}")
            })
        })?;
        let folder = env::var_os("__AFL_OUT_DIR").map(PathBuf::from);
        let resumes = folder.as_ref().is_some_and(|folder| folder.join("_resume").is_dir());
        Ok(Self { strategy, slots, folder, resumes, seed })
    }
}

fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}
