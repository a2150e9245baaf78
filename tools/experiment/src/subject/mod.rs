//! Subjects: their recipes and sources, and their builds by each toolchain.

mod builder;
mod filter_share;
pub mod known_bug;
mod packages;
mod recipe;
mod source;
mod target;
mod toolchain;

pub use builder::Builder;
pub use recipe::{Bug, Recipe};
pub use target::Target;
pub use toolchain::{Catalog, Toolchain, ToolchainSpec};
