//! The options on how to run a target that campaigns and tools share.

use crate::memory::MemoryLimit;
use crate::target::Target;

#[derive(clap::Args)]
pub struct RunOptions {
    /// Limit the memory that a run holds allocated, or none [default: 2048, or less on a small
    /// machine]
    #[arg(short = 'm', value_name = "MB")]
    pub memory_limit: Option<MemoryLimit>,

    /// Leave the files that runs create, even where they affect later runs
    #[arg(long)]
    keep_files: bool,

    /// Go on even if the target never reads its input, or its code has no checks
    #[arg(long)]
    pub allow_untested: bool,
}

impl RunOptions {
    /// For so many runs at once.
    pub fn apply(&self, target: &mut Target, jobs: usize) {
        target.memory_limit = self.memory_limit.unwrap_or_else(|| MemoryLimit::protective(jobs));
        target.keeps_files = self.keep_files;
    }
}
