//! Views of a campaign.

pub mod blockers;
mod bug;
mod campaign;
pub mod coverage;
mod llvm;
pub mod report;
mod source;
pub mod status;
mod text;

pub use llvm::Llvm;
