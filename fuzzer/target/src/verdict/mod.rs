//! From the evidence of a run to its [`Verdict`], its [`Report`], and the [`Signature`] of its bug.

mod cause;
mod evidence;
mod judgement;
mod report;
mod samples;
mod signature;
mod symbolizer;

pub use cause::title;
pub(crate) use evidence::EvidenceFile;
pub use judgement::Verdict;
pub(crate) use judgement::{End, Facts, judge};
pub use report::{Access, Frame, Report};
pub use signature::{Caller, Signature, culprit, deciding_frames};
pub use symbolizer::{symbolize, use_llvm};
