//! Makes new inputs from old ones.

mod dictionary;
mod edits;
mod havoc;
mod patches;
mod tried;

pub use dictionary::Dictionary;
pub use edits::Material;
pub use havoc::{Havoc, LengthLimit};
pub use patches::{Patcher, Plan};
pub use tried::TriedInputs;
