//! Experiments from file to report, on this machine and on Slurm.

mod local;
mod slurm;
#[path = "../support/mod.rs"]
mod support;
mod workspace;
