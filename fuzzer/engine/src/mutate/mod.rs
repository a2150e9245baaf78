//! Makes new inputs from old ones.

mod dictionary;
mod edits;
mod encoded;
mod fragments;
mod havoc;
mod input_to_state;
mod layout;
mod patches;
mod sized;
mod tried;

pub use dictionary::Dictionary;
pub use edits::{Material, short_len, short_range};
pub use fragments::recombine;
pub use havoc::{Havoc, LengthLimit};
pub use input_to_state::{Plan, Planner};
pub use layout::Layout;
pub use sized::{SizeField, SizedInput};
pub use tried::TriedInputs;
