//! What a campaign allows each run, for the tools that run its corpus again.

use crate::executor::ExecutorKind;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub max_len: usize,
    pub timeout: Duration,
    /// If the user chose one.
    pub executor: Option<ExecutorKind>,
}

impl Default for Limits {
    /// Those of `memrezz-fuzz` and of AFL++.
    fn default() -> Self {
        Self { max_len: 1 << 20, timeout: Duration::from_secs(1), executor: None }
    }
}
