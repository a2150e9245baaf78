//! The papers' checks, kept for comparison.
//!
//! Two baselines need no code here. `token-lite` is the default with no boundary or padding, as
//! [`Sanitizer`] says, and MemFuzz's address filter differs in what the runtime makes of a log.

mod paper;
mod shadow;
mod tree;

use crate::metadata::Metadata;
use memrezz_abi::module::Sanitizer;

pub fn metadata_of(sanitizer: Sanitizer) -> Option<&'static Metadata> {
    match sanitizer {
        Sanitizer::TokenPaper => Some(&paper::PAPER),
        Sanitizer::MinShadow => Some(&shadow::SHADOW),
        Sanitizer::Tree => Some(&tree::TREE),
        Sanitizer::Token | Sanitizer::TokenLite | Sanitizer::None => None,
    }
}
