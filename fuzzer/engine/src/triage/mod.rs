//! Turns a campaign's failures into bug folders, on threads of their own.

mod confirmer;
mod context;
mod minimizer;

pub use confirmer::{Confirmer, Crash, Job};
