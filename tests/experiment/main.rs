//! Experiments from file to report, on this machine and on Slurm.

mod demo;
mod local;
mod slurm;
#[path = "../support/mod.rs"]
mod support;
