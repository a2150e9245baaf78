//! The fuzzer's end of [`memrezz_abi::channel`]: starts a target and runs inputs in it.

mod afl_build;
mod batch;
mod channel;
mod companion;
mod cpu_time;
mod failed_run;
mod heap_size;
mod history;
mod input_file;
mod integrity;
mod interface;
pub mod late_start;
mod launch;
mod segment;
pub mod selection;
mod server;
mod servers;
mod shared;
mod watchdog;

pub use batch::{Batch, MAX_BATCH_LEN, MAX_INPUT_LEN};
pub use channel::ChannelExecutor;
pub use companion::Companion;
pub use failed_run::{FailedRun, FailedRuns, hash_of_stack};
pub use interface::{Executor, ExecutorKind, Failure, Outcome, Request, Usage};
pub use shared::{Shared, View};
