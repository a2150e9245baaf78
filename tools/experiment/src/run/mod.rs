//! An experiment's trials, on this machine's cores or on a cluster.

mod controller;
pub mod cores;
pub mod pool;
pub mod progress;
pub mod runner;
pub mod slurm;
