//! Turns a campaign's failures into bug folders, on threads of their own.

mod confirmer;
mod context;
mod minimizer;
mod review;

pub use confirmer::{Confirmer, Crash, Job};
pub use review::review;
