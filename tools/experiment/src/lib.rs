//! Real programs to fuzz, and comparative runs on them.
//!
//! A *recipe* describes a *subject* and its *programs*, and the *builder* turns it into *targets*
//! with a *toolchain*. A *plan* sets *contestants* against each other on those programs; the
//! *runner* runs their *trials* into the *store*, and the *report* reads nothing else.

mod cache;
mod digest;
mod experiment_command;
mod files;
mod footprint;
mod fuzzer;
mod machine;
mod measure;
mod names;
mod plan;
mod process;
mod report;
mod run;
mod store;
mod subject;
mod subject_command;
mod trial;

pub use experiment_command::ExperimentCommand;
pub use subject_command::SubjectCommand;
