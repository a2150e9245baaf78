//! One trial: a campaign, and what is measured during and after it.

pub mod arena;
pub mod campaign;
mod coverage;
mod findings;
mod overhead;
