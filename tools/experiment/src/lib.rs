//! Real programs to fuzz, and comparative runs on them.
//!
//! A *recipe* describes a *subject* and its *programs*, and the *builder* turns it into *targets*
//! with a *toolchain*. A *plan* sets *contestants* against each other on those programs; the
//! *runner* runs their *trials* into the *store*, and the *report* reads nothing else.

mod builder;
mod cache;
mod campaign;
mod cores;
mod coverage;
mod digest;
mod experiment_command;
mod files;
mod filter_share;
mod findings;
mod footprint;
mod fuzzer;
mod known_bug;
mod machine;
mod measure;
mod names;
mod overhead;
mod packages;
mod plan;
mod pool;
mod process;
mod progress;
mod recipe;
mod replay;
mod report;
mod runner;
mod slurm;
mod source;
mod store;
mod subject_command;
mod target;
mod toolchain;
mod trial;
mod workspace;

pub use experiment_command::ExperimentCommand;
pub use subject_command::SubjectCommand;
