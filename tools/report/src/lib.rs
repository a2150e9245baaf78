//! Views of a campaign.

mod bug;
mod campaign;
pub mod coverage;
mod llvm;
pub mod report;
pub mod status;
mod text;

pub use llvm::Llvm;
